//! A proxy in front of ClickHouse that holds, loses and refuses the requests that a test picks. In front of several
//! servers it is a balancer.

use crate::clickhouse::Http;
use crate::http::{self, Request};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The request never arrives.
    Cut,
    /// It is carried out, and the reply never arrives.
    LoseReply,
    /// It arrives only once the proxy is released.
    Delay,
    /// Like `Cut` and `LoseReply`, but the client waits until the proxy is released.
    HoldRequest,
    HoldReply,
    /// It gets ClickHouse's error of this code.
    Refuse(u32),
}

#[derive(Default)]
struct State {
    addresses: Vec<String>,
    /// How many requests have come, which says whose turn it is.
    turn: AtomicUsize,
    /// The server that gets every request, in place of turns.
    pinned: Mutex<Option<usize>>,
    /// The fault for each request that has this text.
    lasting: Mutex<Option<(String, Fault)>>,
    claims_old_version: AtomicBool,
    /// Each with the text of the requests that it is for.
    faults: Mutex<Vec<(String, Fault)>>,
    struck: AtomicUsize,
    releases: AtomicUsize,
    spoils_tokens: AtomicBool,
    seen: Mutex<Vec<String>>,
}

pub struct Proxy {
    pub url: String,
    state: Arc<State>,
}

impl Proxy {
    pub fn to(server: &Http) -> Self {
        Self::balancing(std::slice::from_ref(server))
    }

    /// Gives each request to the next server. It passes over one that refuses connections, but hangs on a frozen one.
    pub fn balancing(servers: &[Http]) -> Self {
        let addresses = servers
            .iter()
            .map(|server| server.url.trim_start_matches("http://").to_owned())
            .collect();
        let state = Arc::new(State {
            addresses,
            ..State::default()
        });
        let own = state.clone();
        Self {
            url: http::serve(move |request| own.answer(request)),
            state,
        }
    }

    /// The proxy as a server, to put behind a balancer.
    pub fn http(&self) -> Http {
        Http {
            url: self.url.clone(),
        }
    }

    /// Requests that arrive from now on all go to this one of the servers.
    pub fn pin(&self, server: usize) {
        *self.state.pinned.lock().unwrap() = Some(server);
    }

    /// For every request from now on that has this text in its statement.
    pub fn always(&self, text: &str, fault: Fault) {
        *self.state.lasting.lock().unwrap() = Some((text.to_owned(), fault));
    }

    /// Makes the server say that it is 23.8.16.
    pub fn claim_old_version(&self) {
        self.state.claims_old_version.store(true, Relaxed);
    }

    /// For the next request that has this text in its statement. An insert's has no backticks here.
    pub fn once(&self, text: &str, fault: Fault) {
        self.state
            .faults
            .lock()
            .unwrap()
            .push((text.to_owned(), fault));
    }

    /// How many faults have taken effect.
    pub fn struck(&self) -> usize {
        self.state.struck.load(Relaxed)
    }

    pub fn release(&self) {
        self.state.releases.fetch_add(1, Relaxed);
    }

    /// Takes out the guard against repeated inserts, by giving each a deduplication token of its own.
    pub fn spoil_tokens(&self) {
        self.state.spoils_tokens.store(true, Relaxed);
    }

    pub fn statements(&self) -> Vec<String> {
        self.state.seen.lock().unwrap().clone()
    }

    pub fn count(&self, text: &str) -> usize {
        self.state
            .seen
            .lock()
            .unwrap()
            .iter()
            .filter(|statement| statement.contains(text))
            .count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.release();
    }
}

impl State {
    /// The servers to try for a request that has just arrived, in order.
    fn route(&self) -> Vec<&str> {
        let mut addresses: Vec<_> = self.addresses.iter().map(String::as_str).collect();
        if let Some(server) = *self.pinned.lock().unwrap() {
            return vec![addresses[server]];
        }
        addresses.rotate_left(self.turn.fetch_add(1, Relaxed) % self.addresses.len());
        addresses
    }

    fn fault_for(&self, statement: &str) -> Option<Fault> {
        let mut faults = self.faults.lock().unwrap();
        if let Some(at) = faults.iter().position(|(text, _)| statement.contains(text)) {
            return Some(faults.remove(at).1);
        }
        let (text, fault) = self.lasting.lock().unwrap().clone()?;
        statement.contains(&text).then_some(fault)
    }

    fn answer(&self, mut request: Request) -> Vec<u8> {
        let route = self.route();
        let body = String::from_utf8_lossy(&request.body[..request.body.len().min(200)]);
        let statement = format!(
            "{} {body}",
            request.target().replace('+', " ").replace("%60", "")
        )
        .replace('`', "");
        let fault = self.fault_for(&statement);
        self.seen.lock().unwrap().push(statement);
        if self.spoils_tokens.load(Relaxed) {
            request.head = request
                .head
                .replace("_token=", &format!("_token={}", fastrand::u64(..)));
        }
        if self.claims_old_version.load(Relaxed) {
            claim_old_version(&mut request);
        }
        let releases = self.releases.load(Relaxed);
        let Some(fault) = fault else {
            return forward(&route, &request).unwrap_or_default();
        };
        if matches!(fault, Fault::LoseReply | Fault::HoldReply) {
            let _ = forward(&route, &request);
        }
        self.struck.fetch_add(1, Relaxed);
        if matches!(fault, Fault::Delay | Fault::HoldRequest | Fault::HoldReply) {
            crate::eventually(|| self.releases.load(Relaxed) > releases);
        }
        match fault {
            Fault::Refuse(code) => http::response(
                500,
                &format!("Code: {code}. DB::Exception: refused by the test"),
            ),
            Fault::Delay => forward(&route, &request)
                .inspect(|_| _ = self.struck.fetch_add(1, Relaxed))
                .unwrap_or_default(),
            _ => Vec::new(),
        }
    }
}

/// Answers are compressed, so this changes the question. The literal is as long as the call, which keeps the body's length.
fn claim_old_version(request: &mut Request) {
    request.head = request.head.replace("version%28%29", "%2723.8.16%27");
    if let Ok(query) = std::str::from_utf8(&request.body) {
        request.body = query.replace("version()", "'23.8.16'").into_bytes();
    }
}

fn forward(route: &[&str], request: &Request) -> std::io::Result<Vec<u8>> {
    let connected = route
        .iter()
        .find_map(|address| TcpStream::connect(address).ok());
    let mut server = connected.ok_or(std::io::ErrorKind::ConnectionRefused)?;
    let head = request
        .head
        .replacen("\r\n", "\r\nConnection: close\r\n", 1);
    server.write_all(&[head.as_bytes(), &request.body].concat())?;
    let mut reply = Vec::new();
    server.read_to_end(&mut reply)?;
    Ok(reply)
}
