//! Reads Avro's binary form straight into JSON text.

use super::avro_plan::{Branch, Node, Plan};
use super::budget::{TOO_DEEP, TOO_LARGE};
use super::output::{self, close};
use crate::decode::lookup::uuid_text;
use crate::record::zigzag;
use wasmhouse_values::json::{MAX_DEPTH, push_quoted};
use wasmhouse_values::time::Moment;

/// Why a record cannot be read.
type Fault = &'static str;

const TRUNCATED: Fault = "it ends too early, or has a broken length";

/// The JSON of one Avro value, which must take up all of `bytes`.
pub fn read(plan: &Plan, bytes: &[u8], max_json: usize) -> Result<String, Fault> {
    let mut reader = Reader {
        plan,
        rest: bytes,
        out: String::with_capacity(bytes.len() * 4),
        max_json,
        is_in_text: false,
    };
    reader.value(&plan.root, 0)?;
    if !reader.rest.is_empty() {
        return Err("bytes are left over at its end");
    }
    Ok(reader.out)
}

/// Whether the whole schema is `bytes`. Confluent's serializers then write them without Avro's length.
pub fn is_raw(plan: &Plan) -> bool {
    matches!(plan.root, Node::Bytes(None) | Node::Decimal(None, _))
}

/// The JSON of a value whose plan [`is_raw`].
pub fn read_raw(plan: &Plan, bytes: &[u8]) -> Result<String, Fault> {
    let mut out = String::new();
    match plan.root {
        Node::Decimal(_, scale) => output::push_decimal(&mut out, bytes, scale)?,
        _ => output::push_bytes(&mut out, bytes),
    }
    Ok(out)
}

struct Reader<'a> {
    plan: &'a Plan,
    rest: &'a [u8],
    out: String,
    max_json: usize,
    /// Whether this is inside a recursive record that will become a string. Those inside it are not quoted again.
    is_in_text: bool,
}

impl<'a> Reader<'a> {
    fn long(&mut self) -> Result<i64, Fault> {
        zigzag::take(&mut self.rest).ok_or(TRUNCATED)
    }

    fn bytes(&mut self, fixed: Option<usize>) -> Result<&'a [u8], Fault> {
        let length = match fixed {
            Some(length) => length,
            None => self.long()?.try_into().map_err(|_| TRUNCATED)?,
        };
        self.rest.split_off(..length).ok_or(TRUNCATED)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        self.bytes(Some(N))?.try_into().map_err(|_| TRUNCATED)
    }

    /// Reads an index, and returns that branch of a union or label of an enum.
    fn choice<T>(&mut self, choices: &'a [T]) -> Result<&'a T, Fault> {
        let index = usize::try_from(self.long()?).ok();
        index
            .and_then(|index| choices.get(index))
            .ok_or("it picks a branch or a label that is not there")
    }

    /// The items of an array or a map, which come in blocks.
    fn items(
        &mut self,
        [opening, closing]: [char; 2],
        mut item: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.out.push(opening);
        loop {
            let count = self.long()?;
            if count == 0 {
                close(&mut self.out, closing);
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
        for (key, node) in &self.plan.records[index] {
            key.write(&mut self.out);
            self.value(node, depth + 1)?;
            self.out.push(',');
        }
        close(&mut self.out, '}');
        Ok(())
    }

    fn map(&mut self, [keys, values]: &'a [Node; 2], depth: u32) -> Result<(), Fault> {
        if matches!(keys, Node::String) {
            return self.items(['{', '}'], |reader| {
                reader.value(keys, depth + 1)?;
                reader.out.push(':');
                reader.value(values, depth + 1)
            });
        }
        self.items(['[', ']'], |reader| {
            reader.out.push('[');
            reader.value(keys, depth + 1)?;
            reader.out.push(',');
            reader.value(values, depth + 2)?;
            reader.out.push(']');
            Ok(())
        })
    }

    fn union(&mut self, branches: &'a [Branch], depth: u32) -> Result<(), Fault> {
        let chosen = self.choice(branches)?;
        if chosen.name.is_none() {
            return self.value(&Node::Null, depth);
        }
        self.out.push('{');
        for branch in branches {
            let Some(name) = &branch.name else { continue };
            self.out.push_str(name);
            self.out.push(':');
            let node = if std::ptr::eq(branch, chosen) {
                &chosen.node
            } else {
                &Node::Null
            };
            self.value(node, depth + 1)?;
            self.out.push(',');
        }
        close(&mut self.out, '}');
        Ok(())
    }

    /// Reads any value. The commonest types are handled inline, which spares them the call to `any_type` and its large
    /// stack frame.
    #[inline(always)]
    fn value(&mut self, node: &'a Node, depth: u32) -> Result<(), Fault> {
        if depth >= MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        // An item can take no bytes at all, so the size of the input does not limit that of the output.
        if self.out.len() > self.max_json {
            return Err(TOO_LARGE);
        }
        let node = match node {
            Node::Optional(branches) => self.choice(branches)?,
            other => other,
        };
        match node {
            Node::Null => self.out.push_str("null"),
            Node::Integer => self.integer()?,
            Node::String => self.string()?,
            other => self.any_type(other, depth)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn integer(&mut self) -> Result<(), Fault> {
        let number = self.long()?;
        output::push_integer(&mut self.out, number);
        Ok(())
    }

    fn string(&mut self) -> Result<(), Fault> {
        let text =
            simdutf8::basic::from_utf8(self.bytes(None)?).map_err(|_| "a string is not UTF-8")?;
        push_quoted(&mut self.out, text);
        Ok(())
    }

    fn any_type(&mut self, node: &'a Node, depth: u32) -> Result<(), Fault> {
        match node {
            Node::Null | Node::Integer | Node::String | Node::Optional(_) => {
                self.value(node, depth)?
            }
            Node::Boolean => match self.array()? {
                [0] => self.out.push_str("false"),
                [1] => self.out.push_str("true"),
                _ => return Err("a boolean is neither 0 nor 1"),
            },
            Node::Float => {
                let number = f32::from_le_bytes(self.array()?);
                output::push_float(&mut self.out, number);
            }
            Node::Double => {
                let number = f64::from_le_bytes(self.array()?);
                output::push_float(&mut self.out, number);
            }
            Node::Bytes(fixed) => {
                let bytes = self.bytes(*fixed)?;
                output::push_bytes(&mut self.out, bytes);
            }
            Node::Decimal(fixed, scale) => {
                let bytes = self.bytes(*fixed)?;
                output::push_decimal(&mut self.out, bytes, *scale)?;
            }
            Node::VariableDecimal => {
                let scale = self.long()?.try_into().map_err(|_| TRUNCATED)?;
                let bytes = self.bytes(None)?;
                output::push_decimal(&mut self.out, bytes, scale)?;
            }
            Node::Uuid => {
                let uuid = u128::from_be_bytes(self.array()?);
                push_quoted(&mut self.out, &uuid_text(uuid));
            }
            Node::Instant(digits) => {
                let moment = Moment::from_ticks(self.long()?, *digits);
                output::push_instant(&mut self.out, moment, *digits);
            }
            Node::Enum(labels) => {
                let label = self.choice(labels)?;
                self.out.push_str(label);
            }
            Node::Array(items) => {
                self.items(['[', ']'], |reader| reader.value(items, depth + 1))?
            }
            Node::Map(sides) => self.map(sides, depth)?,
            Node::Recursive(index) if !self.is_in_text => {
                let start = self.out.len();
                self.is_in_text = true;
                self.record(*index, depth)?;
                self.is_in_text = false;
                let text = self.out.split_off(start);
                push_quoted(&mut self.out, &text);
            }
            Node::Record(index) | Node::Recursive(index) => self.record(*index, depth)?,
            Node::Union(branches) => self.union(branches, depth)?,
        }
        Ok(())
    }
}
