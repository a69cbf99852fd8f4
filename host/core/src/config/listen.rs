//! The address that the status page listens at.

use serde::Deserialize;
use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Listen(pub SocketAddr);

impl FromStr for Listen {
    type Err = &'static str;

    /// A host name goes to the system's resolver, which may block. IPv4 is preferred.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = text
            .to_socket_addrs()
            .ok()
            .and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        address.map(Self).ok_or(
            "write an address and a port, like 127.0.0.1:9363, or 0.0.0.0:9363 for all interfaces",
        )
    }
}

impl TryFrom<String> for Listen {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
