//! The plugins that replace Connect's transforms. The chain does only what the connector did,
//! since the existing tables expect those rows.

use super::draft::{Draft, Entry, Section, literal};
use toml::Table;

const EXPLICIT_CHAIN: &str = "The chain is the [[plugin]] list below.";
const NO_UNWRAP: &str = "The connector did not unwrap Debezium's envelopes, so `unwrap` is not in \
    it; add it first to mirror a source table.";

/// A built-in plugin in the chain.
pub struct Step {
    /// Tells the config's reader why it is there.
    pub comment: String,
    /// The pattern of the topics that it is for. None means all.
    pub topics: Option<String>,
    pub options: Table,
}

impl Step {
    /// A step for all topics, which stands for the transform or option `origin`.
    pub fn replacing(origin: &str) -> Self {
        Self {
            comment: format!("For {origin}."),
            topics: None,
            options: Table::new(),
        }
    }
}

#[derive(Default)]
pub struct Chain {
    pub unwrap: Option<Step>,
    pub flatten: Option<Step>,
    /// For `datetime`: the time zone of times that have none.
    pub timezone: Option<String>,
    /// For `datetime`: the unit or the pattern of each field that holds a time.
    pub time_fields: Table,
    /// The names of transforms that kept data out of the tables, and that no built-in replaces.
    pub to_be_written: Vec<String>,
}

impl Chain {
    pub fn write(self, draft: &mut Draft) {
        // The default chain is all three built-in plugins, for every topic.
        let is_for_all = |step: &Step| step.topics.is_none();
        let is_default = self.unwrap.as_ref().is_some_and(is_for_all)
            && self.flatten.as_ref().is_some_and(is_for_all);
        if !is_default {
            let comment = match self.unwrap {
                Some(_) => EXPLICIT_CHAIN.to_owned(),
                None => format!("{EXPLICIT_CHAIN} {NO_UNWRAP}"),
            };
            draft.set_with_comment(Section::TopLevel, "default_plugins", false, &comment);
        }

        let datetime = datetime(self.timezone, self.time_fields);
        for (section, step) in [
            (Section::Unwrap, self.unwrap),
            (Section::Flatten, self.flatten),
            (Section::Datetime, Some(datetime)),
        ] {
            match step {
                Some(step) if is_default => {
                    write_options(section, step.options, &step.comment, draft)
                }
                Some(step) => write_plugin(section, step, draft),
                None => {}
            }
        }
        for transform in &self.to_be_written {
            write_placeholder(transform, draft);
        }
    }
}

fn datetime(timezone: Option<String>, fields: Table) -> Step {
    let mut options = Table::new();
    if let Some(zone) = timezone {
        options.insert("timezone".into(), literal(&zone).into());
    }
    if !fields.is_empty() {
        options.insert("fields".into(), fields.into());
    }
    Step {
        comment: "Turns times into text that every time column takes.".into(),
        topics: None,
        options,
    }
}

/// Writes a built-in plugin's own section, with `comment` above its first key.
fn write_options(section: Section, options: Table, mut comment: &str, draft: &mut Draft) {
    for (key, value) in options {
        draft.set_with_comment(section, &key, value, comment);
        comment = "";
    }
}

/// Writes a built-in plugin's own section, and its `[[plugin]]`.
fn write_plugin(section: Section, step: Step, draft: &mut Draft) {
    write_options(section, step.options, "", draft);
    let mut entries = vec![Entry::new("use", section.name())];
    if let Some(pattern) = step.topics {
        entries.push(Entry::new("topics", vec![literal(&pattern)]));
    }
    draft.append(Section::Plugin, &step.comment, entries);
}

/// Writes a `[[plugin]]` whose file does not exist, so that no run can start without it.
fn write_placeholder(transform: &str, draft: &mut Draft) {
    let folder = transform.replace(|letter: char| !letter.is_alphanumeric(), "-");
    let comment = format!(
        "The transform {transform} kept data out of the tables, so nothing runs until this plugin \
         does the same or this entry is removed. Start with: wasmhouse plugin new {folder} --lang \
         rust"
    );
    let file = Entry::new("use", format!("{folder}/plugin.wasm"));
    draft.append(Section::Plugin, &comment, vec![file]);
}
