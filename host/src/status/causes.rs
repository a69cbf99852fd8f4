//! Dead letters, gathered by cause. Those that differ only in a value are of one cause.

use jiff::Timestamp;
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use wasmhouse_core::problem::{Problem, excerpt};
use wasmhouse_core::record::Cause;

/// A plugin may give a new reason for every record. Past this many, a topic's causes are gathered by stage alone.
const MAX_CAUSES: usize = 200;
const MAX_TEXT: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub topic: Arc<str>,
    pub stage: &'static str,
    /// The text without its values. None for those that came after the limit.
    pub outline: Option<String>,
}

#[derive(Debug)]
pub struct Letters {
    pub count: u64,
    /// Of the latest.
    pub time: Timestamp,
    pub position: String,
    pub problem: Problem,
}

#[derive(Debug, Default)]
pub struct Causes(pub BTreeMap<Kind, Letters>);

impl Causes {
    pub fn add(&mut self, topic: &Arc<str>, cause: &Cause, position: String) {
        static VALUES: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(wasmhouse_core::problem::VALUES).expect("the pattern is valid")
        });
        let outline = excerpt(&VALUES.replace_all(&cause.problem.text, " "), MAX_TEXT);
        let mut kind = Kind {
            topic: topic.clone(),
            stage: cause.stage.name(),
            outline: Some(outline),
        };
        if self.0.len() >= MAX_CAUSES && !self.0.contains_key(&kind) {
            kind.outline = None;
        }
        let count = self.0.get(&kind).map_or(0, |letters| letters.count) + 1;
        let problem = Problem::new(excerpt(&cause.problem.text, MAX_TEXT), &cause.problem.help);
        self.0.insert(
            kind,
            Letters {
                count,
                time: Timestamp::now(),
                position,
                problem,
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wasmhouse_core::record::Stage;

    fn counts(texts: impl IntoIterator<Item = String>) -> Vec<u64> {
        let mut causes = Causes::default();
        for text in texts {
            causes.add(
                &"t".into(),
                &Cause {
                    stage: Stage::Encode,
                    problem: Problem::new(text, ""),
                },
                "t[0]@0".into(),
            );
        }
        causes.0.values().map(|letters| letters.count).collect()
    }

    #[test]
    fn letters_that_differ_only_in_a_value_are_of_one_cause() {
        let text =
            |(field, value)| format!("\"{field}\" is {value}, which does not fit UInt8 in db.t");
        assert_eq!(
            counts([("a1", "300"), ("a1", "\"x\""), ("a2", "300")].map(text)),
            [2, 1]
        );
    }

    #[test]
    fn endless_new_causes_are_all_counted_in_bounded_room() {
        let counts = counts((0..1000).map(|number| format!("reason{number}")));
        assert_eq!((counts.len(), counts.iter().sum()), (MAX_CAUSES + 1, 1000));
    }
}
