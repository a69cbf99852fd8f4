//! What differs between servers: their release, the types that they have, and what the user's profile allows.

use super::account::Account;
use crate::problem::Problem;
use serde::Deserialize;

/// A release's year and month.
pub type Release = (u32, u32);

pub const OLDEST: Release = (24, 8);

/// The settings that the delivery guarantees depend on. Every insert sets these, after the user's own settings.
pub const INSERT_SETTINGS: [(&str, &str); 6] = [
    ("insert_deduplicate", "1"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    ("distributed_foreground_insert", "1"),
    ("async_insert", "0"),
    // Without this, a column that a block leaves out gets zeros in place of its DEFAULT.
    ("input_format_defaults_for_omitted_fields", "1"),
    ("input_format_skip_unknown_fields", "0"),
];

/// Without this, a block for a column that has been altered is converted, and numbers wrap.
pub const KEEPING_TYPES: (&str, &str) = ("input_format_native_allow_types_conversion", "0");
/// Without this, NULL becomes 0 in a column that is no longer Nullable. It also changes how a materialized view casts
/// text, so it is set only for rows that can have a NULL.
pub const KEEPING_NULLS: (&str, &str) = ("input_format_null_as_default", "0");

/// All the settings that an insert of one block may need.
pub fn needed_settings() -> impl Iterator<Item = (&'static str, &'static str)> {
    INSERT_SETTINGS
        .into_iter()
        .chain([KEEPING_TYPES, KEEPING_NULLS])
}

#[derive(Debug, Clone, Deserialize)]
pub struct Server {
    pub version: String,
    /// The time zone of columns that name none.
    pub zone: String,
    /// Whether Date32 holds the years 0 to 9999, not just 1900 to 2299.
    pub wide_dates: bool,
    /// Whether DateTime64 holds those years too.
    pub wide_times: bool,
    /// Whether it has Time and Time64.
    pub has_time_type: bool,
    /// Whether a Native block can give a JSON column as text.
    pub takes_json_text: bool,
    /// Whether it reads RowBinaryWithNamesAndTypesAndDefaults, in which batches of outbox formats 1 and 2 are sent.
    pub takes_rows: bool,
    pub is_cloud: bool,
    /// Whether the user's settings turn deduplication off.
    pub ignores_tokens: bool,
    /// Whether the user's profile forbids all writing.
    pub is_read_only: bool,
    /// The settings that the user may not change, with their values.
    pub locked: Vec<(String, String)>,
    /// The settings that are off, and without which a query cannot name every type that a column can have.
    pub type_switches: Vec<String>,
    #[serde(skip)]
    pub windows: Windows,
}

/// The deduplication windows of a table that states none.
#[derive(Debug, Clone, Copy)]
pub struct Windows {
    pub plain_parts: u64,
    pub replicated_parts: u64,
    pub replicated_seconds: u64,
}

impl Windows {
    fn min(self, other: Self) -> Self {
        Self {
            plain_parts: self.plain_parts.min(other.plain_parts),
            replicated_parts: self.replicated_parts.min(other.replicated_parts),
            replicated_seconds: self.replicated_seconds.min(other.replicated_seconds),
        }
    }
}

impl Default for Windows {
    /// Assumed if the user may not read the server's own. Newer releases forget tokens after an hour, but a guess is
    /// no reason to warn.
    fn default() -> Self {
        Self {
            plain_parts: 0,
            replicated_parts: 1000,
            replicated_seconds: 7 * 24 * 3600,
        }
    }
}

impl Default for Server {
    /// A current release, for when there is no server to ask.
    fn default() -> Self {
        Self {
            version: String::new(),
            zone: "UTC".into(),
            wide_dates: true,
            wide_times: true,
            has_time_type: true,
            takes_json_text: true,
            takes_rows: true,
            is_cloud: false,
            ignores_tokens: false,
            is_read_only: false,
            locked: Vec::new(),
            type_switches: Vec::new(),
            windows: Windows::default(),
        }
    }
}

/// From a version such as `25.8.2.1`.
pub fn release(version: &str) -> Option<Release> {
    let mut numbers = version.split('.');
    let year = numbers.next()?.parse().ok()?;
    let month = numbers.next()?.parse().ok()?;
    Some((year, month))
}

pub fn is_supported(version: &str) -> bool {
    release(version).is_some_and(|release| release >= OLDEST)
}

pub fn too_old(version: &str, url: &str) -> Problem {
    let (year, month) = OLDEST;
    Problem::new(
        format!(
            "ClickHouse at {url} is version {version}, and wasmhouse needs {year}.{month} or later"
        ),
        "upgrade it, or take it out of `url` under [clickhouse]",
    )
}

impl Server {
    /// What both can do. During a rolling upgrade, rows are replicated to servers of either release.
    pub fn in_common_with(self, other: &Self) -> Self {
        let is_older = release(&other.version) < release(&self.version);
        Self {
            version: if is_older {
                other.version.clone()
            } else {
                self.version
            },
            wide_dates: self.wide_dates && other.wide_dates,
            wide_times: self.wide_times && other.wide_times,
            has_time_type: self.has_time_type && other.has_time_type,
            takes_json_text: self.takes_json_text && other.takes_json_text,
            takes_rows: self.takes_rows && other.takes_rows,
            ignores_tokens: self.ignores_tokens || other.ignores_tokens,
            is_read_only: self.is_read_only || other.is_read_only,
            locked: [self.locked.as_slice(), other.locked.as_slice()].concat(),
            windows: self.windows.min(other.windows),
            ..self
        }
    }

    /// Whether a setting is locked at another value.
    fn forbids(&self, setting: &str, value: &str) -> bool {
        let mut locked = self.locked.iter();
        locked.any(|(name, locked_value)| name == setting && locked_value != value)
    }

    /// Refuses a profile under which no insert would work.
    pub fn require_writable(&self, account: &Account) -> Result<(), Problem> {
        /// Before this release, ALTER USER can only replace all of a user's settings.
        const MODIFIES_SETTINGS: Release = (25, 1);
        let mut wanted = Vec::new();
        if self.is_read_only {
            wanted.push("readonly = 0".to_owned());
        }
        for (name, value) in needed_settings() {
            if self.forbids(name, value) {
                wanted.push(format!("{name} = {value}"));
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let writable: Vec<_> = wanted
            .iter()
            .map(|setting| format!("{setting} WRITABLE"))
            .collect();
        let help = if release(&self.version) >= Some(MODIFIES_SETTINGS) {
            format!(
                "change its profile, or run\n{}",
                account.alter(&format!("MODIFY SETTINGS {}", writable.join(", ")))
            )
        } else {
            format!(
                "change its profile, or run this, which replaces the user's own list of settings and profiles:\n{}",
                account.alter(&format!("SETTINGS {}", writable.join(", ")))
            )
        };
        let text = format!(
            "the profile of the user {} forbids what inserts need: {}",
            account.user,
            wanted.join(", ")
        );
        Err(Problem::new(text, help))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::topology::{Cluster, Topology};

    #[test]
    fn releases_are_compared_by_their_numbers() {
        assert_eq!(
            ["24.8.4.1", "24.10.1", "25.1", "26.7.2.1"].map(is_supported),
            [true; 4]
        );
        assert_eq!(
            ["24.3.18.7", "23.12.1", "9.9", "", "head"].map(is_supported),
            [false; 5]
        );
    }

    #[test]
    fn only_a_setting_that_is_locked_at_another_value_is_refused() {
        let account = Account {
            user: "load`er".into(),
            topology: Topology::Cluster(Cluster {
                name: "main".into(),
                shards: 1,
            }),
        };
        let locked = |value: &str| Server {
            version: "25.8.2.1".into(),
            locked: vec![
                ("async_insert".into(), value.into()),
                ("max_threads".into(), "1".into()),
            ],
            ..Server::default()
        };
        assert_eq!(locked("0").require_writable(&account), Ok(()));
        let help = locked("1").require_writable(&account).unwrap_err().help;
        assert!(help.ends_with(
            "\nALTER USER `load\\`er` ON CLUSTER 'main' MODIFY SETTINGS async_insert = 0 WRITABLE"
        ));
    }

    #[test]
    fn the_fix_for_a_profile_is_one_that_the_release_can_run() {
        let refusal = |version: &str| {
            let server = Server {
                version: version.into(),
                is_read_only: true,
                ..Server::default()
            };
            let account = Account {
                user: "loader".into(),
                topology: Topology::Single,
            };
            server.require_writable(&account).unwrap_err()
        };
        insta::assert_snapshot!(refusal("24.8.4.1"), @r"
        the profile of the user loader forbids what inserts need: readonly = 0
          help: change its profile, or run this, which replaces the user's own list of settings and profiles:
                ALTER USER `loader` SETTINGS readonly = 0 WRITABLE
        ");
        insta::assert_snapshot!(refusal("25.8.2.1"), @r"
        the profile of the user loader forbids what inserts need: readonly = 0
          help: change its profile, or run
                ALTER USER `loader` MODIFY SETTINGS readonly = 0 WRITABLE
        ");
    }

    #[test]
    fn servers_of_two_releases_count_as_the_older() {
        let old = Server {
            version: "24.8.4.1".into(),
            wide_dates: false,
            ..Server::default()
        };
        let common = Server {
            version: "26.7.2.1".into(),
            ..Server::default()
        }
        .in_common_with(&old);
        assert_eq!(
            (common.version.as_str(), common.wide_dates),
            ("24.8.4.1", false)
        );
    }
}
