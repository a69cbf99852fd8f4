//! Reads Avro's binary form straight into JSON text.

use super::scalars;
use super::scalars::{TOO_DEEP, TOO_LARGE, close};
use crate::record::zigzag;
use wasmhouse_values::json::{MAX_DEPTH, push_quoted, quoted};
use wasmhouse_values::time::Moment;

type Fault = &'static str;

const CUT: Fault = "it ends too early, or has a broken length";

/// How a type is read. Names and labels are JSON already.
#[derive(Debug, Clone)]
pub enum Node {
    Null,
    Boolean,
    Integer,
    Float,
    Double,
    String,
    /// Of a fixed length, or after their length.
    Bytes(Option<usize>),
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
    /// An index into [`Types::records`].
    Record(usize),
    /// A record inside itself, which becomes a string of JSON.
    Again(usize),
    /// Null and one other type.
    Optional(Vec<Node>),
    /// Several types, which become an object with a field for each. Null has no name.
    Union(Vec<(Option<String>, Node)>),
}

pub struct Types {
    pub root: Node,
    pub records: Vec<Vec<(Key, Node)>>,
}

/// A field's name and its colon, padded so that most can be copied with a fixed length, which needs no call.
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
    fn write(&self, out: &mut String) {
        if self.length > Self::SHORT {
            return out.push_str(&self.padded[..self.length]);
        }
        out.push_str(&self.padded[..Self::SHORT]);
        out.truncate(out.len() - Self::SHORT + self.length);
    }
}

impl Types {
    pub fn read(&self, bytes: &[u8], max_json: usize) -> Result<String, Fault> {
        let out = String::with_capacity(bytes.len() * 4);
        let mut reader = Reader {
            types: self,
            rest: bytes,
            out,
            max_json,
            is_in_text: false,
        };
        reader.value(&self.root, 0)?;
        if reader.rest.is_empty() {
            Ok(reader.out)
        } else {
            Err("bytes are left over at its end")
        }
    }
}

struct Reader<'a> {
    types: &'a Types,
    rest: &'a [u8],
    out: String,
    max_json: usize,
    is_in_text: bool,
}

impl<'a> Reader<'a> {
    fn long(&mut self) -> Result<i64, Fault> {
        zigzag::take(&mut self.rest).ok_or(CUT)
    }

    fn bytes(&mut self, fixed: Option<usize>) -> Result<&'a [u8], Fault> {
        let length = match fixed {
            Some(length) => length,
            None => self.long()?.try_into().map_err(|_| CUT)?,
        };
        self.rest.split_off(..length).ok_or(CUT)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        self.bytes(Some(N))?.try_into().map_err(|_| CUT)
    }

    fn choice<T>(&mut self, choices: &'a [T]) -> Result<&'a T, Fault> {
        let index = usize::try_from(self.long()?).ok();
        index
            .and_then(|index| choices.get(index))
            .ok_or("it picks a branch or a label that is not there")
    }

    /// The items of an array or a map, which come in blocks.
    fn items(
        &mut self,
        brackets: [char; 2],
        mut item: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.out.push(brackets[0]);
        loop {
            let count = self.long()?;
            if count == 0 {
                close(&mut self.out, brackets[1]);
                return Ok(());
            }
            // A negative count is followed by the block's size in bytes.
            if count < 0 {
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                item(self)?;
                self.out.push(',');
            }
        }
    }

    fn record(&mut self, index: usize, depth: u32) -> Result<(), Fault> {
        self.out.push('{');
        for (key, node) in &self.types.records[index] {
            key.write(&mut self.out);
            self.value(node, depth + 1)?;
            self.out.push(',');
        }
        close(&mut self.out, '}');
        Ok(())
    }

    fn map(&mut self, [keys, values]: &'a [Node; 2], depth: u32) -> Result<(), Fault> {
        let is_object = matches!(keys, Node::String);
        self.items(if is_object { ['{', '}'] } else { ['[', ']'] }, |reader| {
            reader.out.extend((!is_object).then_some('['));
            reader.value(keys, depth + 1)?;
            reader.out.push(if is_object { ':' } else { ',' });
            reader.value(values, depth + 2 - u32::from(is_object))?;
            reader.out.extend((!is_object).then_some(']'));
            Ok(())
        })
    }

    fn union(&mut self, branches: &'a [(Option<String>, Node)], depth: u32) -> Result<(), Fault> {
        let (Some(chosen), node) = self.choice(branches)? else {
            return self.value(&Node::Null, depth);
        };
        self.out.push('{');
        for name in branches.iter().filter_map(|(name, _)| name.as_ref()) {
            self.out.push_str(name);
            self.out.push(':');
            self.value(if name == chosen { node } else { &Node::Null }, depth + 1)?;
            self.out.push(',');
        }
        close(&mut self.out, '}');
        Ok(())
    }

    /// The commonest types are kept out of the large frame that the others need.
    #[inline(always)]
    fn value(&mut self, node: &'a Node, depth: u32) -> Result<(), Fault> {
        // Items can take no bytes at all, so the input's size is no limit.
        if self.out.len() > self.max_json || depth >= MAX_DEPTH {
            return Err(if depth >= MAX_DEPTH {
                TOO_DEEP
            } else {
                TOO_LARGE
            });
        }
        match if let Node::Optional(branches) = node {
            self.choice(branches)?
        } else {
            node
        } {
            Node::Null => self.out.push_str("null"),
            Node::Integer => self.integer()?,
            Node::String => self.string()?,
            other => self.any(other, depth)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn integer(&mut self) -> Result<(), Fault> {
        self.long()
            .map(|number| scalars::push_integer(&mut self.out, number))
    }

    fn string(&mut self) -> Result<(), Fault> {
        let text =
            simdutf8::basic::from_utf8(self.bytes(None)?).map_err(|_| "a string is not UTF-8")?;
        push_quoted(&mut self.out, text);
        Ok(())
    }

    fn any(&mut self, node: &'a Node, depth: u32) -> Result<(), Fault> {
        match node {
            Node::Null | Node::Integer | Node::String | Node::Optional(_) => {
                self.value(node, depth)?
            }
            Node::Boolean => match self.array()? {
                [0] => self.out.push_str("false"),
                [1] => self.out.push_str("true"),
                _ => return Err("a boolean is neither 0 nor 1"),
            },
            Node::Float => self
                .array()
                .map(|it| scalars::push_float(&mut self.out, f32::from_le_bytes(it)))?,
            Node::Double => self
                .array()
                .map(|it| scalars::push_float(&mut self.out, f64::from_le_bytes(it)))?,
            Node::Bytes(fixed) => self
                .bytes(*fixed)
                .map(|bytes| scalars::push_bytes(&mut self.out, bytes))?,
            Node::Decimal(fixed, scale) => {
                let bytes = self.bytes(*fixed)?;
                scalars::push_decimal(&mut self.out, bytes, *scale)?;
            }
            Node::VariableDecimal => {
                let (scale, bytes) = (self.long()?.try_into().map_err(|_| CUT)?, self.bytes(None)?);
                scalars::push_decimal(&mut self.out, bytes, scale)?;
            }
            Node::Uuid => self
                .array()
                .map(|it| push_quoted(&mut self.out, &scalars::uuid(u128::from_be_bytes(it))))?,
            Node::Instant(digits) => {
                let moment = Moment::from_ticks(self.long()?, *digits);
                scalars::push_instant(&mut self.out, moment, *digits);
            }
            Node::Enum(labels) => self.choice(labels).map(|label| self.out.push_str(label))?,
            Node::Array(items) => {
                self.items(['[', ']'], |reader| reader.value(items, depth + 1))?
            }
            Node::Map(sides) => self.map(sides, depth)?,
            Node::Again(index) if !self.is_in_text => {
                let start = self.out.len();
                self.is_in_text = true;
                self.record(*index, depth)?;
                self.is_in_text = false;
                let text = self.out.split_off(start);
                push_quoted(&mut self.out, &text);
            }
            Node::Record(index) | Node::Again(index) => self.record(*index, depth)?,
            Node::Union(branches) => self.union(branches, depth)?,
        }
        Ok(())
    }
}
