//! A Dynamic column, which Native writes as a Variant of the types that occur in the block.

use super::output::{Output, PLAIN_CHOICES};
use super::scalars::Width;
use crate::encode::binary::{NO_VARIANT, Reader, push_string, type_code as code};

/// The first layout, which all releases read.
const VERSION: u64 = 1;
const DEFAULT_MAX_TYPES: usize = 32;

/// The variant that holds any value, as a string of its type's code and its RowBinary. The server itself uses it when a
/// column has more than `max_types` types, and queries see no difference.
const SHARED: &str = "SharedVariant";

/// The types that get a variant of their own, as long as the column has room.
const COMMON: [(u8, &str); 5] = [
    (code::BOOL, "Bool"),
    (code::FLOAT64, "Float64"),
    (code::INT64, "Int64"),
    (code::STRING, "String"),
    (code::UINT64, "UInt64"),
];

#[derive(Clone)]
pub struct Dynamic {
    max_types: usize,
    /// In the order in which their types first came. The first is [`SHARED`].
    variants: Vec<Variant>,
    /// For each row, an index into `variants`.
    choices: Vec<u8>,
}

#[derive(Clone)]
struct Variant {
    name: &'static str,
    values: Vec<u8>,
}

impl Variant {
    fn new(name: &'static str) -> Self {
        Self {
            name,
            values: Vec::new(),
        }
    }
}

impl Dynamic {
    /// `limit` is the type's argument, as in `max_types=8`.
    pub fn new(limit: Option<&str>) -> Option<Self> {
        let max_types = match limit {
            Some(limit) => limit.split_once('=')?.1.trim().parse().ok()?,
            None => DEFAULT_MAX_TYPES,
        };
        Some(Self {
            max_types,
            variants: vec![Variant::new(SHARED)],
            choices: Vec::new(),
        })
    }

    /// Passes over one value of the types that the encoder chooses.
    pub fn skip(reader: &mut Reader<'_>) -> Option<()> {
        // A stack in place of recursion, so that deep nesting cannot overflow the real one.
        let mut open = vec![Open {
            values_left: 1,
            has_keys: false,
        }];
        while let Some(innermost) = open.last_mut() {
            if innermost.values_left == 0 {
                open.pop();
                continue;
            }
            innermost.values_left -= 1;
            if innermost.has_keys {
                reader.bytes()?;
            }
            let [type_code] = reader.array()?;
            match type_code {
                code::ARRAY => {
                    reader.0.split_off(..code::DYNAMIC.len())?;
                    open.push(Open {
                        values_left: reader.length()?,
                        has_keys: false,
                    });
                }
                code::MAP => {
                    reader.0.split_off(..1 + code::DYNAMIC.len())?;
                    open.push(Open {
                        values_left: reader.length()?,
                        has_keys: true,
                    });
                }
                scalar => _ = width(scalar)?.read(reader)?,
            }
        }
        Some(())
    }

    pub fn take(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        let start = reader.0;
        Self::skip(reader)?;
        let whole = reader.since(start);
        let (&type_code, value) = whole.split_first()?;
        if type_code == code::NOTHING {
            self.push_null();
        } else if let Some(index) = self.own_variant(type_code) {
            self.choices.push(index as u8);
            self.variants[index].values.extend_from_slice(value);
        } else {
            self.choices.push(0);
            push_string(&mut self.variants[0].values, whole);
        }
        Some(())
    }

    /// The index of a type's own variant, which is added if there is room. None if the value goes into [`SHARED`].
    fn own_variant(&mut self, type_code: u8) -> Option<usize> {
        let (_, name) = COMMON.iter().find(|(common, _)| *common == type_code)?;
        let known = self
            .variants
            .iter()
            .position(|variant| variant.name == *name);
        if known.is_some() || self.variants.len() > self.max_types {
            return known;
        }
        self.variants.push(Variant::new(name));
        Some(self.variants.len() - 1)
    }

    pub fn push_null(&mut self) {
        self.choices.push(NO_VARIANT);
    }

    /// A Variant numbers its types in the order of their names.
    fn sorted_names(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = self.variants.iter().map(|variant| variant.name).collect();
        names.sort_unstable();
        names
    }

    pub fn write_prefix(&self, output: &mut Output) {
        output.word(VERSION);
        output.length(self.max_types);
        output.length(self.variants.len() - 1);
        for name in self.sorted_names() {
            if name != SHARED {
                output.text(name);
            }
        }
        output.word(PLAIN_CHOICES);
    }

    pub fn write(mut self, output: &mut Output) {
        let names = self.sorted_names();
        for choice in &mut self.choices {
            if *choice != NO_VARIANT {
                let chosen = self.variants[usize::from(*choice)].name;
                *choice = names.partition_point(|name| *name < chosen) as u8;
            }
        }
        output.append(self.choices);
        self.variants.sort_unstable_by_key(|variant| variant.name);
        for variant in self.variants {
            output.append(variant.values);
        }
    }
}

/// An array or a map that is being passed over.
struct Open {
    values_left: usize,
    has_keys: bool,
}

/// The width of what follows a scalar's type code.
fn width(type_code: u8) -> Option<Width> {
    let bytes = match type_code {
        code::STRING => return Some(Width::Text),
        code::NOTHING => 0,
        code::BOOL => 1,
        code::FLOAT64 => 8,
        // Its precision and scale come first.
        code::DECIMAL256 => 2 + 32,
        _ => {
            let (_, int) = code::INTEGERS.iter().find(|(tag, _)| *tag == type_code)?;
            int.bytes
        }
    };
    Some(Width::Fixed(bytes))
}
