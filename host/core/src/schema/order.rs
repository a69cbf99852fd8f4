//! Which of a table's rows have to be inserted in the order in which they came.

use super::column::Column;
use super::description::Description;
use super::engine::Family;
use super::sql;

/// Which rows have to reach the table in the order in which they came.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RowOrder {
    /// Any order will do.
    Free,
    /// Rows that are equal in the columns at these positions keep their order. With no columns, that is all rows.
    ByKey(Vec<usize>),
}

impl RowOrder {
    /// All rows keep their order.
    pub const STRICT: Self = Self::ByKey(Vec::new());
}

/// The aggregate functions whose result does not depend on the order of their input, by the start of their names.
const COMMUTATIVE: [&str; 8] = [
    "count", "sum", "min", "max", "avg", "uniq", "quantile", "groupBit",
];

/// Whether a table ends up the same whichever of two rows with one sort key comes first.
pub fn is_indifferent(description: &Description) -> bool {
    match description.storage().engine().family {
        Family::MergeTree | Family::Summing | Family::Null => true,
        Family::Aggregating => description
            .columns
            .iter()
            .all(|column| is_commutative(&column.type_name)),
        _ => false,
    }
}

fn is_commutative(type_name: &str) -> bool {
    let (family, arguments) = sql::call(type_name);
    match (family.as_str(), arguments.first()) {
        ("AggregateFunction" | "SimpleAggregateFunction", Some(function)) => {
            COMMUTATIVE.iter().any(|start| function.starts_with(start))
        }
        _ => true,
    }
}

/// The order that inserts into a table need. Positions are those in `columns`.
pub fn of(description: &Description, columns: &[Column]) -> RowOrder {
    // A view's target has a key of its own, which may be computed from any of the columns.
    if description.views_need_order {
        return RowOrder::STRICT;
    }
    if is_indifferent(description) {
        return RowOrder::Free;
    }
    let sort_key = format!("tuple({})", description.storage().sorting_key);
    let (_, expressions) = sql::call(&sort_key);
    let mut positions = Vec::new();
    for (position, column) in columns.iter().enumerate() {
        // Rows that differ in `at` can be equal in `toDate(at)`, so only a bare column is sure to tell keys apart.
        let is_in_key = expressions.iter().any(|expression| {
            let (word, rest) = sql::take_word(expression);
            word == column.name() && rest.is_empty()
        });
        // A value that the server computes is not known here.
        if is_in_key && !column.has_computed_default() {
            positions.push(position);
        }
    }
    RowOrder::ByKey(positions)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::TableName;
    use crate::schema::{ColumnDescription, Server, Table};

    fn order(engine: &str, sorting_key: &str) -> RowOrder {
        let column = |(name, default): (&str, &str)| ColumnDescription {
            name: name.into(),
            type_name: "UInt32".into(),
            default_kind: if default.is_empty() { "" } else { "DEFAULT" }.into(),
            default_expression: default.into(),
            ..Default::default()
        };
        let columns = [
            ("at", ""),
            ("the id", ""),
            ("fixed", "7"),
            ("drawn", "rand()"),
        ]
        .map(column)
        .into();
        let description = Description {
            engine_full: engine.into(),
            sorting_key: sorting_key.into(),
            columns,
            ..Default::default()
        };
        Table::new(TableName::new("a", "b"), description, &Server::default()).order
    }

    #[test]
    fn only_whole_columns_that_every_row_has_tell_keys_apart() {
        assert_eq!(
            order("ReplacingMergeTree", "toDate(at), `the id`, fixed, drawn"),
            RowOrder::ByKey(vec![1, 2])
        );
        assert_eq!(order("CollapsingMergeTree(s)", "at % 10"), RowOrder::STRICT);
        assert_eq!(order("Memory", ""), RowOrder::STRICT);
        assert_eq!(
            order("ReplicatedMergeTree('/t', 'r')", "at"),
            RowOrder::Free
        );
    }
}
