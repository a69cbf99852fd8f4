//! Why a request brought no answer, by what can be done about it.

use super::agent;
use ureq::http::StatusCode;

#[derive(Debug)]
pub enum Failure {
    /// The registry itself says that it does not have what was asked for.
    NotFound,
    /// Any other 404. It usually means a wrong URL, which must not turn every record into a dead letter.
    NoSuchPath,
    /// An outage, which may end by itself.
    Down(String),
    /// Asking again will not help: the credentials or the URL are wrong.
    Refused(String),
}

impl Failure {
    /// For a status other than 200.
    pub fn of_status(status: StatusCode) -> Self {
        let reason = format!("it answered {status}");
        match status.as_u16() {
            408 | 429 | 500.. => Self::Down(reason),
            _ => Self::Refused(reason),
        }
    }

    pub fn reason(&self) -> &str {
        match self {
            Self::NotFound | Self::NoSuchPath => "it answered 404 Not Found",
            Self::Down(reason) | Self::Refused(reason) => reason,
        }
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        match error {
            // The request could not be built, so nothing was sent.
            ureq::Error::Http(cause) => Self::Refused(cause.to_string()),
            other => Self::Down(agent::reason(&other)),
        }
    }
}
