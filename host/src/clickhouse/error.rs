//! Sorts ClickHouse's errors by what can be done about them. It goes by the code, not the HTTP status.

use crate::problem::{Problem, excerpt};
use ::clickhouse::error::Error as Raw;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// It passes by itself.
    Retry,
    /// Some rows were refused before any was written.
    Split,
    /// A materialized view failed. The table itself holds the rows by then, so a split would store them twice.
    View,
    Person,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{problem}")]
pub struct Error {
    pub remedy: Remedy,
    /// None where the answer is not ClickHouse's own, or there is none.
    pub code: Option<u32>,
    pub problem: Problem,
}

/// Timeouts, overload, too many parts, read-only replicas, lost quorums and Keeper, cancelled queries, cut bodies.
const PASSING: [u32; 20] =
    [3, 32, 159, 202, 203, 209, 210, 216, 236, 241, 242, 252, 279, 285, 286, 319, 394, 439, 745, 999];
/// Text that does not parse, values that do not convert, constraints, uneven Nested, and errors in DEFAULT expressions.
const BAD_DATA: [u32; 22] =
    [6, 26, 27, 36, 38, 41, 53, 69, 70, 72, 117, 131, 153, 190, 321, 349, 376, 395, 407, 469, 675, 676];

/// Files that cannot be written, synced or renamed, and a full disk.
const DISK: [u32; 9] = [74, 75, 76, 94, 107, 243, 425, 521, 1001];
/// A setting that is unknown, or that the user may not change.
const SETTING: [u32; 2] = [115, 452];

impl Error {
    pub fn is_of_a_setting(&self) -> bool {
        self.code.is_some_and(|code| SETTING.contains(&code))
    }

    /// After one of these a plain MergeTree may know an insert's token, and not have its rows.
    pub fn is_of_the_disk(&self) -> bool {
        self.code.is_some_and(|code| DISK.contains(&code))
    }

    pub(super) fn new(raw: &Raw, url: &str) -> Self {
        let Raw::BadResponse(answer) = raw else {
            let cause = crate::https::root_cause(raw);
            let help = match cause.contains("certificate") {
                true => {
                    "name its authority under [clickhouse], as tls = { ca = \"ca.pem\" }, and use a host name that its certificate has"
                }
                false => {
                    "check that it is running, and that `url` under [clickhouse] has its HTTP port (8123, or 8443 for https)"
                }
            };
            let text = format!("cannot reach ClickHouse at {url}: {cause}");
            let remedy = if matches!(raw, Raw::InvalidParams(_)) { Remedy::Person } else { Remedy::Retry };
            return Self { remedy, code: None, problem: Problem::new(text, help) };
        };
        let code = answer
            .split_once("Code: ")
            .and_then(|(_, rest)| rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok());
        let Some(code) = code else { return Self::unreadable(answer, url) };
        let remedy = match code {
            _ if answer.contains("while pushing to view") => Remedy::View,
            252 if answer.contains("Too many partitions") => Remedy::Split,
            241 if answer.contains("Query memory limit") || answer.contains("(for query)") => Remedy::Split,
            _ if PASSING.contains(&code) => Remedy::Retry,
            _ if BAD_DATA.contains(&code) => Remedy::Split,
            _ => Remedy::Person,
        };
        let help = match code {
            _ if remedy == Remedy::View => "mend or drop the materialized view; the same insert is then tried again",
            192..=194 | 516 => "check `user` and `password` under [clickhouse]",
            164 | 497 => "grant the user that right",
            81 => "create the database, or correct `database` under [clickhouse]",
            _ if SETTING.contains(&code) => "check `settings` under [clickhouse]",
            _ if remedy == Remedy::Split => "correct the record in a plugin, or loosen the table",
            _ => "",
        };
        let message = answer.replace("DB::Exception: ", "");
        let message = message.split(" (version ").next().unwrap_or_default().replace('\n', " ");
        Self {
            remedy,
            code: Some(code),
            problem: Problem::new(format!("ClickHouse answered: {}", excerpt(&message, 1000)), help),
        }
    }

    /// An answer that is not ClickHouse's own, such as a proxy's while the server is away.
    pub(super) fn unreadable(answer: &str, url: &str) -> Self {
        let text =
            format!("{url} did not answer as ClickHouse does: {}", excerpt(&answer.replace(['\r', '\n'], " "), 200));
        // The status is known only from the page, which nearly every proxy starts with it.
        let remedy = match answer.split(|it: char| !it.is_ascii_digit()).find(|number| number.len() == 3) {
            Some("413") => Remedy::Split,
            Some("400" | "401" | "403" | "404" | "405") => Remedy::Person,
            _ => Remedy::Retry,
        };
        Self {
            remedy,
            code: None,
            problem: Problem::new(text, "check `url` under [clickhouse], and any proxy in between"),
        }
    }
}
