//! A stand-in for Confluent's schema registry, which answers as its REST reference says.

use crate::http;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub struct Registry {
    pub url: String,
    pub is_down: Arc<AtomicBool>,
    pub asked: Arc<Mutex<Vec<String>>>,
}

impl Registry {
    /// `answers` has the answer for each path. With an `authorization`, every request needs that header.
    pub fn start(answers: Value, authorization: Option<&'static str>) -> Self {
        let (is_down, asked) = (
            Arc::<AtomicBool>::default(),
            Arc::<Mutex<Vec<String>>>::default(),
        );
        let (down, paths) = (is_down.clone(), asked.clone());
        let url = http::serve(move |request| {
            let path =
                percent_encoding::percent_decode_str(request.target().split('?').next().unwrap())
                    .decode_utf8_lossy();
            let error = |status: u16, code: u32| {
                http::response(
                    status,
                    &json!({"error_code": code, "message": "no"}).to_string(),
                )
            };
            match answers.get(&*path) {
                _ if down.load(Relaxed) => error(500, 50001),
                _ if request.header("authorization") != authorization => error(401, 401),
                Some(answer) => {
                    paths.lock().unwrap().push(path.into_owned());
                    http::response(200, &answer.to_string())
                }
                None if path == "/schemas/types" => {
                    http::response(200, r#"["JSON","PROTOBUF","AVRO"]"#)
                }
                None if path.starts_with("/schemas/") => error(404, 40403),
                None if path.starts_with("/subjects/") => error(404, 40401),
                None => error(404, 404),
            }
        });
        Self {
            url,
            is_down,
            asked,
        }
    }
}
