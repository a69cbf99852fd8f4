//! Which of a table's rows have to be inserted in the order in which they came.

use super::column::Column;
use super::description::Description;
use super::engine::Family;
use super::sql;

/// Which rows have to reach the table in the order in which they came.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RowOrder {
    /// None.
    Free,
    /// Those that are equal in the columns at these positions. With no columns, that is all rows.
    ByKey(Vec<usize>),
}

impl RowOrder {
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

pub fn of(description: &Description, columns: &[Column]) -> RowOrder {
    // What a view's target takes for one key cannot be told from here.
    if description.views_need_order {
        return RowOrder::STRICT;
    }
    if is_indifferent(description) {
        return RowOrder::Free;
    }
    // Rows that differ in `at` can be equal in `toDate(at)`, so only whole columns tell rows apart for sure. So do
    // only those whose value every row has.
    let sort_key = format!("tuple({})", description.storage().sorting_key);
    let (_, parts) = sql::call(&sort_key);
    let is_whole_part = |column: &Column| {
        parts
            .iter()
            .any(|part| sql::take_word(part) == (column.name().into(), ""))
    };
    let key = (0..columns.len())
        .filter(|&at| is_whole_part(&columns[at]) && !columns[at].has_computed_default());
    RowOrder::ByKey(key.collect())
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
