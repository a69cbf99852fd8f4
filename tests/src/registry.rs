//! A stand-in for Confluent's schema registry, which answers as its REST reference says.

use crate::http::{self, Request};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

// The registry's own error codes.
const SUBJECT_NOT_FOUND: u32 = 40401;
const SCHEMA_NOT_FOUND: u32 = 40403;
const STORE_FAILED: u32 = 50001;

pub struct Registry {
    pub url: String,
    state: Arc<State>,
}

struct State {
    answers: Value,
    authorization: Option<&'static str>,
    is_down: AtomicBool,
    answered: Mutex<Vec<String>>,
}

impl Registry {
    /// `answers` has the answer for each path. With an `authorization`, every request needs that header.
    pub fn start(answers: Value, authorization: Option<&'static str>) -> Self {
        let state = Arc::new(State {
            answers,
            authorization,
            is_down: AtomicBool::new(false),
            answered: Mutex::default(),
        });
        let served = state.clone();
        let url = http::serve(move |request| served.answer(&request));
        Self { url, state }
    }

    /// While it is down, every request gets the status 500.
    pub fn set_down(&self, is_down: bool) {
        self.state.is_down.store(is_down, Relaxed);
    }

    /// The path of each request that got one of the answers.
    pub fn answered(&self) -> Vec<String> {
        self.state.answered.lock().unwrap().clone()
    }
}

impl State {
    fn answer(&self, request: &Request) -> Vec<u8> {
        if self.is_down.load(Relaxed) {
            return error(500, STORE_FAILED);
        }
        if request.header("authorization") != self.authorization {
            return error(401, 401);
        }
        let encoded = request.target().split('?').next().unwrap();
        let path = percent_decode_str(encoded).decode_utf8_lossy().into_owned();
        if let Some(answer) = self.answers.get(&path) {
            self.answered.lock().unwrap().push(path);
            return http::response(200, &answer.to_string());
        }
        if path == "/schemas/types" {
            http::response(200, r#"["JSON","PROTOBUF","AVRO"]"#)
        } else if path.starts_with("/schemas/") {
            error(404, SCHEMA_NOT_FOUND)
        } else if path.starts_with("/subjects/") {
            error(404, SUBJECT_NOT_FOUND)
        } else {
            error(404, 404)
        }
    }
}

fn error(status: u16, code: u32) -> Vec<u8> {
    let body = json!({"error_code": code, "message": "no"});
    http::response(status, &body.to_string())
}
