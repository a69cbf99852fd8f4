//! Sorts ClickHouse's errors by what can be done about them. It goes by the code, not the HTTP status.

use ::clickhouse::error::Error as Raw;
use wasmhouse_core::problem::{Problem, excerpt};
use wasmhouse_core::schema::account::Account;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorClass {
    /// It passes by itself.
    Transient,
    /// Some rows were refused. None was written, except on the other shards of a Distributed table.
    BadRows,
    /// A materialized view failed. The table itself holds the rows by then, so a split would store them twice.
    ViewFailed,
    NeedsOperator,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{problem}")]
pub struct Error {
    pub class: ErrorClass,
    /// None where the answer is not ClickHouse's own, or there is none.
    pub code: Option<u32>,
    pub problem: Problem,
    /// Whether it arose in a materialized view or its target, after the table itself took the rows.
    pub is_in_view: bool,
    /// Whether the server answers, and must not be used.
    pub(super) is_unfit: bool,
}

/// The message with which our own queries fail on a replica that is behind.
pub(super) const LAGS: &str = "this replica lags";

/// Timeouts, overload, too many parts, read-only replicas, lost quorums and Keeper, cancelled queries, cut bodies,
/// shards that are away, and an ALTER that met another.
const PASSING: [u32; 26] = [
    3, 32, 159, 202, 203, 209, 210, 216, 225, 236, 241, 242, 244, 252, 279, 285, 286, 289, 319,
    394, 439, 517, 519, 667, 745, 999,
];
/// Text that does not parse, values that do not convert, constraints, uneven Nested, and errors in DEFAULT expressions.
const BAD_DATA: [u32; 22] = [
    6, 26, 27, 36, 38, 41, 53, 69, 70, 72, 117, 131, 153, 190, 321, 349, 376, 395, 407, 469, 675,
    676,
];

/// Files that cannot be written, synced or renamed, and a full disk.
const DISK: [u32; 9] = [74, 75, 76, 94, 107, 243, 425, 521, 1001];
/// A setting that is unknown, or that the user may not change.
const SETTING: [u32; 2] = [115, 452];
/// A column, table or database that is not there, and a column of another type.
const OTHER_SCHEMA: [u32; 5] = [10, 16, 53, NO_TABLE, 81];
const NO_TABLE: u32 = 60;
const THROWN: u32 = 395;
const DENIED: u32 = 497;

impl Error {
    /// After one of these a plain MergeTree may know an insert's token, and not have its rows.
    pub fn is_of_the_disk(&self) -> bool {
        self.code.is_some_and(|code| DISK.contains(&code))
    }

    pub fn is_denied(&self) -> bool {
        self.code == Some(DENIED)
    }

    pub fn is_missing_table(&self) -> bool {
        self.code == Some(NO_TABLE)
    }

    /// Whether a read was refused because no replica that was asked has caught up.
    pub fn is_lag(&self) -> bool {
        self.code == Some(THROWN) && self.class == ErrorClass::Transient
    }

    /// Whether the server refused some rows for their values, and not for their number or size.
    pub fn is_of_the_values(&self) -> bool {
        self.class == ErrorClass::BadRows && self.code.is_some_and(|code| BAD_DATA.contains(&code))
    }

    /// For a passing failure of the check whether a replica lags, as without Keeper. It may lag, then.
    pub(super) fn into_lag(self) -> Self {
        if self.class == ErrorClass::Transient {
            Self {
                code: Some(THROWN),
                ..self
            }
        } else {
            self
        }
    }

    /// Whether a replica that has not applied some DDL yet would answer so.
    pub(super) fn may_be_lag(&self) -> bool {
        self.is_lag()
            || !self.is_in_view && self.code.is_some_and(|code| OTHER_SCHEMA.contains(&code))
    }

    /// Whether another replica may do better.
    pub(super) fn is_of_the_server(&self) -> bool {
        self.class == ErrorClass::Transient || self.is_of_the_disk()
    }

    /// Takes a passing error of a view for a lasting one, where each retry would store the rows again.
    pub fn without_retry_in_view(mut self) -> Self {
        if self.is_in_view {
            self.class = ErrorClass::ViewFailed;
        }
        self
    }

    fn without_code(class: ErrorClass, problem: Problem) -> Self {
        Self {
            class,
            code: None,
            problem,
            is_in_view: false,
            is_unfit: false,
        }
    }

    /// One that wasmhouse found, and that a person has to look at.
    pub fn of_ours(problem: Problem) -> Self {
        Self::without_code(ErrorClass::NeedsOperator, problem)
    }

    /// For a server that must not be used. Once a run has started, that is waited out like an outage.
    pub(super) fn unfit(problem: Problem) -> Self {
        Self {
            is_unfit: true,
            ..Self::without_code(ErrorClass::Transient, problem)
        }
    }

    pub(super) fn new(raw: &Raw, url: &str, account: &Account) -> Self {
        let Raw::BadResponse(answer) = raw else {
            return Self::unreachable(raw, url);
        };
        let code = answer.split_once("Code: ").and_then(|(_, rest)| {
            rest.split(|it: char| !it.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        });
        let Some(code) = code else {
            return Self::unreadable(answer, url);
        };
        if code == THROWN && answer.contains(&format!("Exception: {LAGS}")) {
            let problem = Problem::new(
                format!(
                    "the replica at {url} has not caught up with what was written through another"
                ),
                "start the replicas that are away, or look for the cause in system.replication_queue",
            );
            return Self {
                code: Some(code),
                ..Self::without_code(ErrorClass::Transient, problem)
            };
        }
        let is_in_view = answer.contains("while pushing to view");
        let class = class(code, answer, is_in_view);
        let help = match code {
            DENIED => {
                return Self::answered(answer, code, class, grant_for(answer, account), is_in_view);
            }
            _ if class == ErrorClass::ViewFailed => {
                "mend or drop the materialized view; the same insert is then tried again\n\
                a view that counts on input_format_null_as_default = 1 has to say so in its own SETTINGS"
            }
            192..=194 | 516 => "check `user` and `password` under [clickhouse]",
            164 => "grant the user that right",
            81 => "create the database, or correct `database` under [clickhouse]",
            285 | 319 => "start the replicas that are away, or lower `quorum` under [clickhouse]",
            701 => "correct `cluster` under [tables]; system.clusters has the names",
            _ if SETTING.contains(&code) => {
                "check `settings` under [clickhouse], and the constraints in the user's profile"
            }
            _ if class == ErrorClass::BadRows => {
                "correct the record in a plugin, or loosen the table"
            }
            _ => "",
        };
        Self::answered(answer, code, class, help.to_owned(), is_in_view)
    }

    fn answered(
        answer: &str,
        code: u32,
        class: ErrorClass,
        help: String,
        is_in_view: bool,
    ) -> Self {
        let message = answer.replace("DB::Exception: ", "");
        let message = message
            .split(" (version ")
            .next()
            .unwrap_or_default()
            .replace('\n', " ");
        let problem = Problem::new(
            format!("ClickHouse answered: {}", excerpt(&message, 1000)),
            help,
        );
        Self {
            class,
            code: Some(code),
            problem,
            is_in_view,
            is_unfit: false,
        }
    }

    fn unreachable(raw: &Raw, url: &str) -> Self {
        let cause = crate::https::root_cause(raw);
        let help = if cause.contains("certificate") {
            "name its authority under [clickhouse], as tls = { ca = \"ca.pem\" }, and use a host name that its certificate has"
        } else {
            "check that it is running, and that `url` under [clickhouse] has its HTTP port (8123, or 8443 for https)"
        };
        let class = if matches!(raw, Raw::InvalidParams(_)) {
            ErrorClass::NeedsOperator
        } else {
            ErrorClass::Transient
        };
        Self::without_code(
            class,
            Problem::new(format!("cannot reach ClickHouse at {url}: {cause}"), help),
        )
    }

    /// An answer that is not ClickHouse's own, such as a proxy's while the server is away.
    pub(super) fn unreadable(answer: &str, url: &str) -> Self {
        let text = format!(
            "{url} did not answer as ClickHouse does: {}",
            excerpt(&answer.replace(['\r', '\n'], " "), 200)
        );
        // The status is known only from the page, which nearly every proxy starts with it.
        let class = match answer
            .split(|it: char| !it.is_ascii_digit())
            .find(|number| number.len() == 3)
        {
            Some("413") => ErrorClass::BadRows,
            Some("400" | "401" | "403" | "404" | "405") => ErrorClass::NeedsOperator,
            _ => ErrorClass::Transient,
        };
        Self::without_code(
            class,
            Problem::new(
                text,
                "check `url` under [clickhouse], and any proxy in between",
            ),
        )
    }
}

fn class(code: u32, answer: &str, is_in_view: bool) -> ErrorClass {
    let is_too_large = match code {
        252 => answer.contains("Too many partitions"),
        241 => answer.contains("Query memory limit") || answer.contains("(for query)"),
        _ => false,
    };
    // This is about a block's header. Taken for bad rows on a replica that lags, it would make dead letters of good ones.
    let has_other_type = code == 53 && answer.contains("Cannot convert: ");
    if PASSING.contains(&code) && !is_too_large {
        ErrorClass::Transient
    } else if is_in_view {
        ErrorClass::ViewFailed
    } else if is_too_large || BAD_DATA.contains(&code) && !has_other_type {
        ErrorClass::BadRows
    } else {
        ErrorClass::NeedsOperator
    }
}

/// From "… it's necessary to have the grant INSERT(id) ON a.b. (ACCESS_DENIED)".
fn grant_for(answer: &str, account: &Account) -> String {
    const START: &str = "grant the user that right";
    let rights = answer
        .split_once("necessary to have the grant ")
        .and_then(|(_, rest)| rest.split_once(". ("));
    match rights {
        Some((rights, _)) => {
            format!(
                "{START}:\n{}",
                account.grant(&rights.replace(" for at least one column on ", " ON "))
            )
        }
        None => START.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(answer: &str) -> Error {
        Error::new(
            &Raw::BadResponse(answer.into()),
            "http://a",
            &Account {
                user: "u".into(),
                ..Account::default()
            },
        )
    }

    #[test]
    fn a_passing_error_of_a_view_s_target_is_not_blamed_on_the_view() {
        let in_view = |start: &str| error(&format!("{start}: while pushing to view a.v")).class;
        assert_eq!(
            in_view("Code: 252. DB::Exception: Too many parts (3000)"),
            ErrorClass::Transient
        );
        assert_eq!(
            in_view("Code: 242. DB::Exception: Table is in readonly mode"),
            ErrorClass::Transient
        );
        assert_eq!(
            in_view("Code: 252. DB::Exception: Too many partitions for single INSERT block"),
            ErrorClass::ViewFailed
        );
        assert_eq!(
            in_view("Code: 469. DB::Exception: Constraint `c` is violated"),
            ErrorClass::ViewFailed
        );
    }

    #[test]
    fn a_missing_right_comes_with_its_grant() {
        let denied = error(
            "Code: 497. DB::Exception: u: Not enough privileges. To execute this query, it's necessary to have the \
             grant CLUSTER ON *.*. (ACCESS_DENIED) (version 24.8.4.1)",
        );
        assert!(
            denied
                .problem
                .help
                .ends_with("\nGRANT CLUSTER ON *.* TO `u`"),
            "{denied}"
        );
    }

    #[test]
    fn only_our_own_throw_counts_as_a_lag() {
        assert!(
            error(
                "Code: 395. DB::Exception: this replica lags: while executing 'FUNCTION throwIf'"
            )
            .is_lag()
        );
        assert_eq!(
            error("Code: 395. DB::Exception: Value passed to 'throwIf' is non-zero").class,
            ErrorClass::BadRows
        );
    }
}
