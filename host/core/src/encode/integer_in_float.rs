//! Refuses an integer that a Float64 column would round. A float may be rounded, so only a schema can ask for this.

use super::error::{ConversionError, WriteResult};
use crate::schema::Table;
use crate::schema::types::Type;
use wasmhouse_values::json::{Kind, Value};
use wasmhouse_values::schema::{Layout, Schema};

const ROUNDED: ConversionError = ConversionError {
    why: "is an integer that would be rounded in",
    help: "make the column a Decimal or an integer",
};

/// The indexes of the Float64 columns whose fields are 64-bit integers.
pub fn columns(table: &Table, schema: Option<&Schema>) -> Vec<usize> {
    let mut columns = Vec::new();
    for (name, field) in schema.map(Schema::fields).unwrap_or_default() {
        if matches!(field.layout, Layout::Int64 | Layout::Array(_))
            && let Some(index) = table.find(name)
            && is_integer_in_float(&table.columns[index].kind, field)
        {
            columns.push(index);
        }
    }
    columns
}

fn is_integer_in_float(kind: &Type, field: &Schema) -> bool {
    match (kind.without_null(), &field.layout) {
        (Type::Array(kind), Layout::Array(items)) => is_integer_in_float(kind, items),
        (Type::Float64, Layout::Int64) => true,
        _ => false,
    }
}

pub fn require_exact(value: Value<'_>) -> WriteResult {
    if value.kind() == Kind::Array {
        return value.items().try_for_each(require_exact);
    }
    match value.text().parse::<i128>() {
        Ok(integer) if integer as f64 as i128 != integer => Err(ROUNDED),
        _ => Ok(()),
    }
}
