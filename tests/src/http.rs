//! Just enough of an HTTP server to stand in for a registry, or between wasmhouse and ClickHouse.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

pub struct Request {
    /// The request line and the headers.
    pub head: String,
    /// As it was sent, in chunks or whole.
    pub body: Vec<u8>,
}

impl Request {
    pub fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .filter_map(|line| line.split_once(": "))
            .find(|(it, _)| it.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    fn read(stream: &TcpStream) -> Option<Self> {
        let (mut reader, mut request) = (
            BufReader::new(stream),
            Self {
                head: String::new(),
                body: Vec::new(),
            },
        );
        while !request.head.ends_with("\r\n\r\n") {
            reader
                .read_line(&mut request.head)
                .ok()
                .filter(|&read| read > 0)?;
        }
        let length = request
            .header("content-length")
            .map_or(0, |length| length.parse().unwrap());
        reader
            .by_ref()
            .take(length)
            .read_to_end(&mut request.body)
            .ok()?;
        while request.header("transfer-encoding").is_some() {
            let mut line = String::new();
            reader.read_line(&mut line).ok()?;
            let length = u64::from_str_radix(line.trim(), 16).ok()?;
            request.body.extend(line.as_bytes());
            reader
                .by_ref()
                .take(length + 2)
                .read_to_end(&mut request.body)
                .ok()?;
            if length == 0 {
                break;
            }
        }
        Some(request)
    }
}

pub fn response(status: u16, body: &str) -> Vec<u8> {
    format!(
        "HTTP/1.1 {status} Answer\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .into()
}

/// Serves one request a connection, for as long as the process runs. Gives its URL.
pub fn serve(answer: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || {
                Request::read(&stream).map(|request| stream.write_all(&answer(request)))
            });
        }
    });
    url
}
