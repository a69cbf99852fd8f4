//! The error codes of ClickHouse that wasmhouse acts on, under the server's own names.

pub const NO_SUCH_COLUMN_IN_TABLE: u32 = 16;
pub const TYPE_MISMATCH: u32 = 53;
pub const UNKNOWN_TABLE: u32 = 60;
pub const UNKNOWN_DATABASE: u32 = 81;
pub const READONLY: u32 = 164;
pub const MEMORY_LIMIT_EXCEEDED: u32 = 241;
pub const TOO_MANY_PARTS: u32 = 252;
pub const TOO_FEW_LIVE_REPLICAS: u32 = 285;
pub const UNKNOWN_STATUS_OF_INSERT: u32 = 319;
pub const FUNCTION_THROW_IF_VALUE_IS_NON_ZERO: u32 = 395;
pub const ACCESS_DENIED: u32 = 497;
pub const CLUSTER_DOESNT_EXIST: u32 = 701;

/// Timeouts, overload, too many parts, read-only replicas, a lost quorum or Keeper, cancelled queries, cut bodies,
/// shards that are down, and an ALTER that collided with another.
pub const TRANSIENT: [u32; 26] = [
    3, 32, 159, 202, 203, 209, 210, 216, 225, 236, 241, 242, 244, 252, 279, 285, 286, 289, 319,
    394, 439, 517, 519, 667, 745, 999,
];
/// Text that does not parse, values that do not convert, constraints, uneven Nested, and errors in DEFAULT expressions.
pub const BAD_DATA: [u32; 22] = [
    6, 26, 27, 36, 38, 41, 53, 69, 70, 72, 117, 131, 153, 190, 321, 349, 376, 395, 407, 469, 675,
    676,
];

/// Files that cannot be written, synced or renamed, and a full disk.
pub const DISK: [u32; 9] = [74, 75, 76, 94, 107, 243, 425, 521, 1001];
/// A setting that is unknown, or that the user may not change.
pub const SETTING: [u32; 2] = [115, 452];
/// An unknown user, or a password that is wrong or missing.
pub const LOGIN: [u32; 4] = [192, 193, 194, 516];
/// A column, table or database that is not there, and a column of another type.
pub const OTHER_SCHEMA: [u32; 5] = [
    10,
    NO_SUCH_COLUMN_IN_TABLE,
    TYPE_MISMATCH,
    UNKNOWN_TABLE,
    UNKNOWN_DATABASE,
];
