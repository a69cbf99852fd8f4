//! The releases of ClickHouse that the tests run, and what differs between them.

use crate::provided;
use std::path::PathBuf;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    V24_8,
    V25_8,
    V26_7,
}

impl Release {
    pub fn named(name: &str) -> Option<Self> {
        [Self::V24_8, Self::V25_8, Self::V26_7]
            .into_iter()
            .find(|release| release.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::V24_8 => "24.8",
            Self::V25_8 => "25.8",
            Self::V26_7 => "26.7",
        }
    }

    /// The one that `Case::default()` is on: what WASMHOUSE_TEST_RELEASE names, or else the newest.
    pub fn under_test() -> Self {
        let Ok(name) = std::env::var("WASMHOUSE_TEST_RELEASE") else {
            return Self::V26_7;
        };
        Self::named(&name).unwrap_or_else(|| {
            panic!("WASMHOUSE_TEST_RELEASE is {name}: make it 24.8, 25.8 or 26.7")
        })
    }

    /// Whether Date32 and DateTime64 hold the years 0 to 9999, and not just 1900 to 2299.
    pub fn has_wide_dates(self) -> bool {
        self >= Self::V26_7
    }

    /// The folder of the chdb package that holds this release's server. None where wasmhouse fetches the server itself.
    pub(crate) fn package(self) -> Option<PathBuf> {
        match self {
            Self::V24_8 => Some(provided("WASMHOUSE_TEST_CHDB_24_8", "ClickHouse 24.8")),
            Self::V25_8 => Some(provided("WASMHOUSE_TEST_CHDB_25_8", "ClickHouse 25.8")),
            Self::V26_7 => None,
        }
    }

    /// What a user sets to create columns of the types that this release calls experimental. Only the tests' own
    /// statements get these: wasmhouse has to write such columns without them.
    pub(crate) fn type_settings(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::V24_8 => &[
                ("allow_experimental_variant_type", "1"),
                ("allow_experimental_dynamic_type", "1"),
            ],
            Self::V25_8 => &[("enable_time_time64_type", "1")],
            Self::V26_7 => &[],
        }
    }
}
