//! Groups dead letters by their cause's code, for the status page. `dead-letters list` groups them the same way.

use jiff::Timestamp;
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmhouse_core::problem::{Problem, excerpt};
use wasmhouse_core::record::Cause;

/// A code can name a column, and a topic can have any number of those. Past this many groups, a topic's new causes are
/// grouped by stage alone. Each topic has its own limit, so none can hide another's causes.
const MAX_GROUPS_OF_TOPIC: usize = 20;
/// The characters that are kept of a message.
const MAX_TEXT: usize = 1000;

/// What the dead letters of a group have in common, besides their topic.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey {
    pub stage: &'static str,
    /// None for the mixed group that takes causes past the limit.
    pub kind: Option<Kind>,
}

/// One code can have several fixes: a column may be too narrow for one record, and not Nullable for another.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    code: Option<Arc<str>>,
    help: String,
}

/// How many dead letters a group has, and the time, position and message of its latest.
#[derive(Debug)]
pub struct Group {
    pub count: u64,
    pub time: Timestamp,
    pub position: String,
    pub problem: Problem,
}

/// One topic's groups.
#[derive(Debug, Default)]
pub struct Causes {
    pub groups: BTreeMap<GroupKey, Group>,
}

impl Causes {
    /// Counts the dead letter at `position`, which reads like `orders[3]@1042`.
    pub fn add(&mut self, cause: &Cause, position: String) {
        let problem = &cause.problem;
        let mut key = GroupKey {
            stage: cause.stage.name(),
            kind: Some(Kind {
                code: problem.code.clone(),
                help: problem.help.clone(),
            }),
        };
        if self.groups.len() >= MAX_GROUPS_OF_TOPIC && !self.groups.contains_key(&key) {
            key.kind = None;
        }
        let count_before = self.groups.get(&key).map_or(0, |group| group.count);
        let group = Group {
            count: count_before + 1,
            time: Timestamp::now(),
            position,
            problem: problem.reworded(excerpt(&problem.text, MAX_TEXT), &problem.help),
        };
        self.groups.insert(key, group);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wasmhouse_core::encode::not_an_object;
    use wasmhouse_core::record::Stage;

    fn add(causes: &mut Causes, offset: usize, stage: Stage, problem: Problem) {
        causes.add(&Cause { stage, problem }, format!("t[0]@{offset}"));
    }

    /// A line for each group: its count, its stage and its latest letter.
    fn listed(causes: &Causes) -> String {
        let lines = causes.groups.iter().map(|(key, group)| {
            let text = &group.problem.text;
            format!("{} {} {}: {text}\n", group.count, key.stage, group.position)
        });
        lines.collect()
    }

    #[test]
    fn letters_with_one_code_are_one_cause_whatever_they_quote() {
        let mut causes = Causes::default();
        for number in 1..=300 {
            let problem = not_an_object(&format!(r#"[{number},"v{number}"]"#));
            add(&mut causes, number, Stage::Encode, problem);
        }
        insta::assert_snapshot!(
            listed(&causes),
            @r#"300 encode t[0]@300: the value [300,"v300"] is not a JSON object, so it is no row"#
        );
    }

    #[test]
    fn another_stage_code_or_fix_is_another_cause() {
        let mut causes = Causes::default();
        let letters = [
            (Stage::Encode, "bad-value:a", "widen it"),
            (Stage::Encode, "bad-value:a", "make it Nullable"),
            (Stage::Encode, "bad-value:b", "widen it"),
            (Stage::Insert, "bad-value:b", "widen it"),
            (Stage::Encode, "bad-value:a", "widen it"),
        ];
        for (offset, (stage, code, help)) in letters.into_iter().enumerate() {
            let problem = Problem::new("bad", help).with_code(code);
            add(&mut causes, offset, stage, problem);
        }
        insta::assert_snapshot!(listed(&causes), @r"
        1 encode t[0]@1: bad
        2 encode t[0]@4: bad
        1 encode t[0]@2: bad
        1 insert t[0]@3: bad
        ");
    }

    #[test]
    fn past_the_limit_new_causes_share_a_group_and_known_ones_keep_theirs() {
        let mut causes = Causes::default();
        for column in (0..1000).chain([7]) {
            let problem = Problem::new("bad", "").with_code(format!("bad-value:c{column}"));
            add(&mut causes, column, Stage::Encode, problem);
        }
        let counts: Vec<_> = causes.groups.values().map(|group| group.count).collect();
        assert_eq!(counts.len(), MAX_GROUPS_OF_TOPIC + 1);
        // The mixed group sorts first.
        assert_eq!(counts[0], 980);
        assert_eq!(counts.iter().sum::<u64>(), 1001);
    }

    #[test]
    fn a_long_message_is_cut_and_says_its_size() {
        let mut causes = Causes::default();
        add(
            &mut causes,
            0,
            Stage::Decode,
            Problem::new("é".repeat(5000), ""),
        );
        let kept = "é".repeat(MAX_TEXT);
        assert_eq!(
            listed(&causes),
            format!("1 decode t[0]@0: {kept}… (10000 bytes)\n")
        );
    }
}
