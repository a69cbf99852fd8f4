//! Groups dead letters by cause, for the status page. Messages that differ only in a value, such as
//! the number that did not fit a column, count as one cause.

use jiff::Timestamp;
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use wasmhouse_core::problem::{self, Problem, excerpt};
use wasmhouse_core::record::Cause;

/// A plugin may give a new reason for every record. Past this many groups, new causes are grouped
/// by topic and stage alone.
const MAX_GROUPS: usize = 200;
/// The characters that are kept of a message.
const MAX_TEXT: usize = 1000;

static VALUES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(problem::VALUES).expect("the pattern is valid"));

/// What the dead letters of a group have in common.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey {
    pub topic: Arc<str>,
    pub stage: &'static str,
    /// The message without its values. None for the mixed group that takes causes past the limit.
    pub template: Option<String>,
}

/// How many dead letters a group has, and the time, position and message of its latest.
#[derive(Debug)]
pub struct Group {
    pub count: u64,
    pub time: Timestamp,
    pub position: String,
    pub problem: Problem,
}

#[derive(Debug, Default)]
pub struct Causes {
    pub groups: BTreeMap<GroupKey, Group>,
}

impl Causes {
    /// Counts the dead letter at `position`, which reads like `orders[3]@1042`.
    pub fn add(&mut self, topic: &Arc<str>, cause: &Cause, position: String) {
        let Problem { text, help, .. } = &cause.problem;
        let mut key = GroupKey {
            topic: topic.clone(),
            stage: cause.stage.name(),
            template: Some(excerpt(&VALUES.replace_all(text, " "), MAX_TEXT)),
        };
        if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(&key) {
            key.template = None;
        }
        let count_before = self.groups.get(&key).map_or(0, |group| group.count);
        let group = Group {
            count: count_before + 1,
            time: Timestamp::now(),
            position,
            problem: Problem::new(excerpt(text, MAX_TEXT), help),
        };
        self.groups.insert(key, group);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wasmhouse_core::record::Stage;

    fn add(causes: &mut Causes, topic: &str, offset: usize, stage: Stage, text: &str) {
        let problem = Problem::new(text, "");
        let position = format!("{topic}[0]@{offset}");
        causes.add(&topic.into(), &Cause { stage, problem }, position);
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
    fn letters_that_differ_only_in_a_value_are_one_cause_that_shows_the_latest() {
        let mut causes = Causes::default();
        let texts = [
            r#""a1" is 300, which does not fit UInt8 in db.t"#,
            r#""a1" is "x", which does not fit UInt8 in db.t"#,
            r#""a2" is 300, which does not fit UInt8 in db.t"#,
            r#""a2" is 300, which does not fit Int8 in db.t"#,
            "constraint c is violated at row 1. Column values: name = 'a'",
            "constraint c is violated at row 27. Column values: name = 'b'",
        ];
        for (offset, text) in texts.into_iter().enumerate() {
            add(&mut causes, "t", offset, Stage::Encode, text);
        }
        insta::assert_snapshot!(listed(&causes), @r#"
        2 encode t[0]@1: "a1" is "x", which does not fit UInt8 in db.t
        1 encode t[0]@3: "a2" is 300, which does not fit Int8 in db.t
        1 encode t[0]@2: "a2" is 300, which does not fit UInt8 in db.t
        2 encode t[0]@5: constraint c is violated at row 27. Column values: name = 'b'
        "#);
    }

    #[test]
    fn one_message_is_a_separate_cause_in_each_topic_and_stage() {
        let mut causes = Causes::default();
        add(&mut causes, "a", 0, Stage::Decode, "bad");
        add(&mut causes, "a", 1, Stage::Insert, "bad");
        add(&mut causes, "b", 2, Stage::Decode, "bad");
        insta::assert_snapshot!(listed(&causes), @r"
        1 decode a[0]@0: bad
        1 insert a[0]@1: bad
        1 decode b[0]@2: bad
        ");
    }

    #[test]
    fn past_the_limit_new_causes_share_a_group_and_known_ones_keep_theirs() {
        let mut causes = Causes::default();
        for offset in 0..1000 {
            add(
                &mut causes,
                "t",
                offset,
                Stage::Encode,
                &format!("reason{offset}"),
            );
        }
        add(&mut causes, "t", 1000, Stage::Encode, "reason7");

        let count = |template: Option<&str>| {
            let key = GroupKey {
                topic: "t".into(),
                stage: "encode",
                template: template.map(String::from),
            };
            causes.groups[&key].count
        };
        assert_eq!(causes.groups.len(), MAX_GROUPS + 1);
        assert_eq!(count(None), 800);
        assert_eq!(count(Some("reason7")), 2);
        assert_eq!(
            causes.groups.values().map(|group| group.count).sum::<u64>(),
            1001
        );
    }

    #[test]
    fn a_long_message_is_cut_and_says_its_size() {
        let mut causes = Causes::default();
        add(&mut causes, "t", 0, Stage::Decode, &"é".repeat(5000));
        let kept = "é".repeat(MAX_TEXT);
        assert_eq!(
            listed(&causes),
            format!("1 decode t[0]@0: {kept}… (10000 bytes)\n")
        );
    }
}
