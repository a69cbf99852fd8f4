//! Just enough of an HTTP server to stand in for a registry, or between wasmhouse and ClickHouse.

use percent_encoding::percent_decode_str;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

#[derive(Clone)]
pub struct Request {
    /// The request line and the headers.
    pub head: String,
    /// As it was sent, in chunks or whole.
    pub body: Vec<u8>,
}

impl Request {
    /// The path and the query, as they were sent.
    pub fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    /// The parameters in its URL, decoded.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let decode = |text: &str| {
            let text = text.replace('+', " ");
            percent_decode_str(&text).decode_utf8_lossy().into_owned()
        };
        let (_, query) = self.target().split_once('?').unwrap_or_default();
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        pairs
            .map(|(name, value)| (decode(name), decode(value)))
            .collect()
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut parameters = self.parameters().into_iter();
        let (_, value) = parameters.find(|(other, _)| other == name)?;
        Some(value)
    }

    /// The body without the framing of its chunks.
    pub fn content(&self) -> Vec<u8> {
        if self.header("transfer-encoding").is_none() {
            return self.body.clone();
        }
        let mut content = Vec::new();
        let mut rest = self.body.as_slice();
        while !rest.is_empty() {
            let mut line = String::new();
            rest.read_line(&mut line).unwrap();
            let length = usize::from_str_radix(line.trim(), 16).unwrap();
            content.extend(&rest[..length]);
            rest = &rest[length + "\r\n".len()..];
        }
        content
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        let (_, value) = headers.find(|(other, _)| other.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// None if the client hangs up first.
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut request = Self {
            head: String::new(),
            body: Vec::new(),
        };
        while !request.head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut request.head).ok()? == 0 {
                return None;
            }
        }
        if let Some(length) = request.header("content-length") {
            let length = length.parse().unwrap();
            reader.take(length).read_to_end(&mut request.body).ok()?;
        } else if request.header("transfer-encoding").is_some() {
            request.body = read_chunks(reader)?;
        }
        Some(request)
    }
}

/// Keeps the framing, so that a proxy can send the body on as it came.
fn read_chunks(mut reader: impl BufRead) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let mut line = String::new();
        reader.read_line(&mut line).ok()?;
        let length = u64::from_str_radix(line.trim(), 16).ok()?;
        body.extend(line.as_bytes());
        let mut chunk = reader.by_ref().take(length + "\r\n".len() as u64);
        chunk.read_to_end(&mut body).ok()?;
        if length == 0 {
            return Some(body);
        }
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
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = Arc::new(answer);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || {
                if let Some(request) = Request::read(&stream) {
                    // The test may have killed the client meanwhile.
                    let _ = stream.write_all(&answer(request));
                }
            });
        }
    });
    url
}
