//! An Avro schema, compiled into the steps that read its values.

use wasmhouse_values::json::quoted;

/// How one type is read. Names and labels are quoted as JSON already.
#[derive(Debug, Clone)]
pub enum Node {
    Null,
    Boolean,
    Integer,
    Float,
    Double,
    String,
    /// A `fixed` of this size, or with None `bytes`, which start with their length.
    Bytes(Option<usize>),
    /// The size as for `Bytes`, and the scale.
    Decimal(Option<usize>, i32),
    /// Debezium's record of a scale and bytes.
    VariableDecimal,
    Uuid,
    /// With this many digits after the second.
    Instant(u32),
    Enum(Vec<String>),
    Array(Box<Node>),
    /// Written as an object if its keys are strings, and else as an array of pairs.
    Map(Box<[Node; 2]>),
    /// An index into [`Plan::records`].
    Record(usize),
    /// A record inside itself. No Connect schema can describe that, so it becomes a string of JSON.
    Recursive(usize),
    /// A union of at most one type besides null, which becomes that type's value or null.
    Optional(Vec<Node>),
    /// A union of several types, which becomes an object with a field for each. All but one are null.
    Union(Vec<Branch>),
}

#[derive(Debug, Clone)]
pub struct Branch {
    /// None for the null branch.
    pub name: Option<String>,
    pub node: Node,
}

pub struct Plan {
    pub root: Node,
    /// The fields of each record type.
    pub records: Vec<Vec<(Key, Node)>>,
}

/// A field's name and its colon, padded so that most can be copied with a constant length. That needs no call
/// to `memcpy`.
pub struct Key {
    padded: String,
    length: usize,
}

impl Key {
    const SHORT: usize = 32;

    pub fn new(name: &str) -> Self {
        let key = quoted(name) + ":";
        Self {
            length: key.len(),
            padded: key + &" ".repeat(Self::SHORT),
        }
    }

    #[inline(always)]
    pub fn write(&self, out: &mut String) {
        if self.length > Self::SHORT {
            out.push_str(&self.padded[..self.length]);
            return;
        }
        out.push_str(&self.padded[..Self::SHORT]);
        out.truncate(out.len() - Self::SHORT + self.length);
    }
}
