//! The plugins that a config asks for, in order.

use super::Config;
use super::forms::{Seconds, Size, TopicMatch};
use crate::problem::Usage;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::time::Duration;

const DEFAULT_PLUGINS: [&str; 3] = ["unwrap", "flatten", "datetime"];

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PluginEntry {
    r#use: String,
    topics: Option<Vec<TopicMatch>>,
    #[serde(default)]
    config: toml::Table,
    memory: Option<Size>,
    timeout: Option<Seconds>,
    #[serde(default)]
    on_failure: OnFailure,
}

/// What happens when new code keeps trapping on records that the old code passes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    #[default]
    Rollback,
    Pause,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Code {
    BuiltIn(&'static str),
    File(PathBuf),
}

#[derive(Debug, Clone, PartialEq)]
pub struct PluginSpec {
    /// As the config writes it.
    pub name: String,
    pub code: Code,
    /// None means all.
    pub topics: Option<Vec<TopicMatch>>,
    /// A JSON object.
    pub config: String,
    pub memory: usize,
    pub timeout: Duration,
    pub on_failure: OnFailure,
}

impl PluginSpec {
    pub fn applies_to(&self, topic: &str) -> bool {
        self.topics
            .as_ref()
            .is_none_or(|topics| topics.iter().any(|it| it.matches(topic)))
    }

    /// Whether this is the same plugin as `old`, on at least the same topics.
    pub fn covers(&self, old: &Self) -> bool {
        let includes = |topics: &Vec<TopicMatch>| {
            old.topics
                .as_ref()
                .is_some_and(|old| old.iter().all(|it| topics.contains(it)))
        };
        self.code == old.code && self.topics.as_ref().is_none_or(includes)
    }
}

impl Config {
    /// Adds a plugin at the end of the chain.
    pub fn add_plugin(&mut self, file: &Path) -> std::io::Result<()> {
        let r#use = std::path::absolute(file)?.display().to_string();
        self.plugin.push(PluginEntry {
            r#use,
            ..PluginEntry::default()
        });
        Ok(())
    }

    pub fn chain(&self) -> Result<Vec<PluginSpec>, Usage> {
        let defaults = DEFAULT_PLUGINS.map(|name| PluginEntry {
            r#use: name.into(),
            ..PluginEntry::default()
        });
        let defaults = defaults.iter().filter(|_| self.default_plugins);
        if let Some(twice) = self
            .plugin
            .iter()
            .find(|it| self.default_plugins && DEFAULT_PLUGINS.contains(&&*it.r#use))
        {
            return Err(Usage::new(
                format!("`{}` is in the default chain already", twice.r#use),
                format!(
                    "set its options under [{}], or set default_plugins = false to order the chain",
                    twice.r#use
                ),
            ));
        }
        let chain: Vec<_> = defaults
            .chain(&self.plugin)
            .map(|entry| self.spec(entry))
            .collect();
        let is_idle = |name: &&str| {
            !self.options(name).is_empty() && !chain.iter().any(|spec| spec.name == *name)
        };
        match DEFAULT_PLUGINS.into_iter().find(is_idle) {
            Some(idle) => Err(Usage::new(
                format!("[{idle}] has options, but that plugin is not in the chain"),
                format!("add a [[plugin]] with use = \"{idle}\", or remove the section"),
            )),
            None => Ok(chain),
        }
    }

    fn options(&self, name: &str) -> toml::Table {
        match name {
            "unwrap" => self.unwrap.clone(),
            "flatten" => self.flatten.clone(),
            "datetime" => self.datetime.clone(),
            _ => toml::Table::new(),
        }
    }

    fn spec(&self, entry: &PluginEntry) -> PluginSpec {
        let folder = self
            .path
            .as_deref()
            .and_then(Path::parent)
            .unwrap_or(Path::new(""));
        let built_in = DEFAULT_PLUGINS
            .into_iter()
            .find(|name| *name == entry.r#use);
        let mut options = self.options(&entry.r#use);
        options.extend(entry.config.clone());
        PluginSpec {
            name: entry.r#use.clone(),
            code: built_in.map_or_else(|| Code::File(folder.join(&entry.r#use)), Code::BuiltIn),
            topics: entry.topics.clone(),
            config: to_json(toml::Value::Table(options)).to_string(),
            // The default plugins have to take the largest record that is allowed, several times over.
            memory: entry
                .memory
                .map_or((256 << 20).max(self.limits.record.0 * 8), |size| size.0),
            timeout: entry
                .timeout
                .map_or(Duration::from_secs(5), |timeout| timeout.0),
            on_failure: entry.on_failure,
        }
    }
}

pub fn to_json(value: toml::Value) -> serde_json::Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(truth) => truth.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => table
            .into_iter()
            .map(|(name, value)| (name, to_json(value)))
            .collect(),
    }
}
