//! Decides whether an acknowledged insert can be trusted, and how to make sure of one that cannot.
//!
//! A MergeTree that is not replicated records an insert's deduplication token before it puts the part in place. If the
//! server or its disk fails between the two, a repeat of the insert is acknowledged with no rows stored.

use crate::schema::engine::{Engine, Family};

/// What is known of the tries that came before an acknowledgement.
#[derive(Debug, Clone, Copy, Default)]
pub struct History {
    /// Whether the token may have been sent before, by this process or by an earlier owner of the batch.
    pub is_repeat: bool,
    pub had_disk_error: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Full,
    /// Unless the server has restarted since the batch was staged.
    UnlessRestarted,
    None,
}

impl History {
    pub fn trust(self) -> Trust {
        if self.had_disk_error {
            Trust::None
        } else if self.is_repeat {
            Trust::UnlessRestarted
        } else {
            Trust::Full
        }
    }
}

/// How to make sure that a table has an insert's rows once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repair {
    /// A replicated table records the token and the part in one step.
    NeverLoses,
    /// A Null table keeps no rows. Only its views can have missed them.
    KeepsNothing,
    /// Look for each row, and insert those that are not there.
    InsertMissing,
    /// In a ReplacingMergeTree a row may be missing because a newer one replaced it, and a second copy does no harm.
    InsertAgain,
    /// The same, but views would get the rows twice. In a table of one partition, any row shows that the part is there.
    InsertAgainIfAllMissing,
    /// Merges change the rows, so they cannot be looked for, and a second copy would count twice.
    Impossible,
}

impl Repair {
    pub fn of(engine: &Engine, has_views: bool, is_partitioned: bool) -> Self {
        if engine.is_replicated() {
            return Self::NeverLoses;
        }
        match engine.family {
            Family::MergeTree => Self::InsertMissing,
            Family::Replacing if has_views && !is_partitioned => Self::InsertAgainIfAllMissing,
            Family::Replacing => Self::InsertAgain,
            Family::Null => Self::KeepsNothing,
            _ => Self::Impossible,
        }
    }
}
