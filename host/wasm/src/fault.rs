//! The ways in which a plugin can misbehave, each with its message and its fix.

use bytesize::ByteSize;
use std::fmt::Display;
use std::time::Duration;
use wasmhouse_core::problem::Problem;

/// Why a plugin gave no usable answer.
#[derive(Debug)]
pub struct Fault {
    /// Completes a sentence that starts with the plugin's name, such as "ran out of memory".
    pub text: String,
    help: &'static str,
    pub timed_out: bool,
}

impl Fault {
    /// A fault that only a change to the plugin's code can fix.
    pub fn new(text: impl Into<String>) -> Self {
        Self::with_help(text, "fix the plugin and replace its file")
    }

    pub fn with_help(text: impl Into<String>, help: &'static str) -> Self {
        Self {
            text: text.into(),
            help,
            timed_out: false,
        }
    }

    pub fn output_too_large(limit: usize) -> Self {
        Self::with_help(
            format!("returned more than the limit of {}", ByteSize(limit as u64)),
            "fix the plugin, or raise `plugin_output` under [limits]",
        )
    }

    pub fn out_of_memory(details: impl Display) -> Self {
        Self::with_help(
            format!("ran out of memory: {details}"),
            "fix the plugin, or raise `memory` on its [[plugin]]",
        )
    }

    pub fn timeout(limit: Duration) -> Self {
        let limit = humantime::format_duration(limit);
        Self {
            text: format!("ran longer than its limit of {limit}"),
            help: "fix the plugin, or raise `timeout` on its [[plugin]]",
            timed_out: true,
        }
    }

    /// The whole message, for the plugin of this name.
    pub fn of_plugin(&self, name: &str) -> Problem {
        let kind = if self.timed_out {
            "plugin-timeout"
        } else {
            "plugin-trap"
        };
        Problem::new(format!("plugin {name} {}", self.text), self.help)
            .with_code(format!("{kind}:{name}"))
    }
}
