//! Why a group of rows cannot go to its table.

use wasmhouse_core::problem::Problem;

#[derive(Clone)]
pub enum Refusal {
    /// The topic pauses until an operator acts.
    Pause(Problem),
    /// The records are at fault, and become dead letters.
    DeadLetter(Problem),
}

impl Refusal {
    /// For a table's name that cannot be used. A plugin's choice concerns its record, and a route's the whole topic.
    pub fn of_name(reason: String, is_from_plugin: bool) -> Self {
        if is_from_plugin {
            let text = format!("a plugin sent the record to a table that cannot take it: {reason}");
            return Self::DeadLetter(
                Problem::new(text, "have the plugin name another table")
                    .with_code("bad-table-name"),
            );
        }
        Self::Pause(
            Problem::new(reason, "send the topic to another table with a [[route]]")
                .with_code("bad-table-name"),
        )
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self::Pause(problem)
    }
}
