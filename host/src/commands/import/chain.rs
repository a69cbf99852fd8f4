//! The plugins that stand in for the transforms. Only what the connector did is done, since its tables expect that.

use super::draft::{Draft, literal};
use toml::{Table, Value};

const NO_UNWRAP: &str = "The chain is the [[plugin]] list below. The connector did not unwrap Debezium's envelopes, so \
    `unwrap` is not in it; add it first to mirror a source table.";

#[derive(Default)]
pub struct Step {
    pub comment: String,
    /// A pattern. None means all.
    pub topics: Option<String>,
    pub options: Table,
}

impl Step {
    pub fn of(origin: &str) -> Self {
        Self {
            comment: format!("For {origin}."),
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub struct Chain {
    pub unwrap: Option<Step>,
    pub flatten: Option<Step>,
    pub timezone: Option<String>,
    /// The unit or the pattern of each named time.
    pub times: Table,
    /// The names of transforms without which a run would store what the connector kept out.
    pub missing: Vec<String>,
}

impl Chain {
    pub fn write(self, draft: &mut Draft) {
        let mut datetime = Step {
            comment: "Turns times into text that every time column takes.".into(),
            ..Step::default()
        };
        datetime.options.extend(
            self.timezone
                .map(|zone| ("timezone".into(), literal(&zone).into())),
        );
        if !self.times.is_empty() {
            datetime.options.insert("fields".into(), self.times.into());
        }
        let steps = [
            ("unwrap", self.unwrap),
            ("flatten", self.flatten),
            ("datetime", Some(datetime)),
        ];
        let is_default = steps
            .iter()
            .all(|(_, step)| step.as_ref().is_some_and(|step| step.topics.is_none()));
        if !is_default {
            let comment = if steps[0].1.is_none() {
                NO_UNWRAP
            } else {
                "The chain is the [[plugin]] list below."
            };
            draft.set("", "default_plugins", false, comment);
        }
        for (
            name,
            Step {
                comment,
                topics,
                options,
            },
        ) in steps.into_iter().filter_map(|(name, it)| Some((name, it?)))
        {
            for (index, (key, value)) in options.into_iter().enumerate() {
                draft.set(
                    name,
                    &key,
                    value,
                    if is_default && index == 0 {
                        &comment
                    } else {
                        ""
                    },
                );
            }
            if !is_default {
                let topics = topics.map(|pattern| ("topics", Value::from(vec![literal(&pattern)])));
                draft.append(
                    "plugin",
                    &comment,
                    [("use", name.into())].into_iter().chain(topics).collect(),
                );
            }
        }
        for name in self.missing {
            let folder = name.replace(|letter: char| !letter.is_alphanumeric(), "-");
            let comment = format!(
                "The transform {name} kept data out of the tables, so nothing runs until this plugin does the same or \
                 this entry is removed. Start with: wasmhouse plugin new {folder} --lang rust"
            );
            draft.append(
                "plugin",
                &comment,
                vec![("use", format!("{folder}/plugin.wasm").into())],
            );
        }
    }
}
