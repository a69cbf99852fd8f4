//! The HTTP client for the schema registry.
//!
//! ureq's own TLS settings trust either the system's authorities or a given list, and `ca` has to be trusted in
//! addition to the system's. So ureq is handed the same kind of `TlsConnector` that ClickHouse's client uses.

use crate::https;
use native_tls::{HandshakeError, TlsConnector, TlsStream};
use std::error::Error as _;
use std::io::{self, Read, Write};
use std::time::Duration;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, TcpConnector,
    Transport, TransportAdapter,
};
use ureq::{Agent, Error};

/// For a whole request, from resolving the host to the last byte of the answer.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Short, so that a connection is not reused just as the server closes it.
const MAX_IDLE: Duration = Duration::from_secs(2);

/// An agent that returns an answer of any status, follows no redirect and ignores the environment's proxy.
pub fn new(tls: TlsConnector) -> Agent {
    let config = Agent::config_builder()
        .timeout_global(Some(TIMEOUT))
        .max_idle_age(MAX_IDLE)
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .user_agent("")
        .build();
    let connector = ().chain(TcpConnector::default()).chain(Tls(tls));
    Agent::with_parts(config, connector, DefaultResolver::default())
}

/// Why a request failed, for a message.
pub fn reason(error: &Error) -> String {
    match error {
        Error::Timeout(_) => "it does not answer".into(),
        Error::BodyExceedsLimit(_) => "length limit exceeded".into(),
        Error::Io(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            "connection closed before message completed".into()
        }
        Error::Io(cause) => https::root_cause(cause),
        Error::NativeTls(cause) if timed_out(cause) => "it does not answer".into(),
        Error::NativeTls(cause) => https::root_cause(cause),
        other => other.to_string(),
    }
}

/// Whether a handshake failed because ureq's time limit was reached.
fn timed_out(error: &native_tls::Error) -> bool {
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>())
        .and_then(io::Error::get_ref)
        .and_then(|cause| cause.downcast_ref::<Error>());
    matches!(cause, Some(Error::Timeout(_)))
}

#[derive(Debug)]
struct Tls(TlsConnector);

impl<Tcp: Transport> Connector<Tcp> for Tls {
    type Out = Either<Tcp, TlsTransport>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        tcp: Option<Tcp>,
    ) -> Result<Option<Self::Out>, Error> {
        let tcp = tcp.ok_or(Error::ConnectionFailed)?;
        if !details.needs_tls() {
            return Ok(Some(Either::A(tcp)));
        }
        // A URL has an IPv6 address in brackets, and a certificate does not.
        let host = details.uri.host().unwrap_or_default();
        let host = host.trim_matches(['[', ']']);
        let mut socket = TransportAdapter::new(tcp.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        let stream = match self.0.connect(host, socket) {
            Ok(stream) => stream,
            Err(HandshakeError::Failure(error)) => return Err(error.into()),
            Err(HandshakeError::WouldBlock(_)) => return Err(Error::ConnectionFailed),
        };
        let buffers = LazyBuffers::new(
            details.config.input_buffer_size(),
            details.config.output_buffer_size(),
        );
        Ok(Some(Either::B(TlsTransport { stream, buffers })))
    }
}

struct TlsTransport {
    stream: TlsStream<TransportAdapter>,
    buffers: LazyBuffers,
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, length: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.stream.get_mut().set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..length])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.stream.get_mut().set_timeout(timeout);
        let length = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(length);
        Ok(length > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.get_mut().get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl std::fmt::Debug for TlsTransport {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("TlsTransport")
    }
}
