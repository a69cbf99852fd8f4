//! The environment variables that tell tests and linters where things were installed.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

#[derive(Default)]
pub struct Environment {
    variables: Vec<(&'static str, OsString)>,
}

impl Environment {
    pub fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.variables.retain(|(known, _)| *known != name);
        self.variables.push((name, value.into()));
    }

    pub fn prepend_to_path(&mut self, folder: &Path) {
        let mut path = OsString::from(folder);
        path.push(":");
        match self.variables.iter().find(|(name, _)| *name == "PATH") {
            Some((_, rest)) => path.push(rest),
            None => path.push(std::env::var_os("PATH").unwrap_or_default()),
        }
        self.set("PATH", path);
    }

    pub fn apply(&self, mut command: Command) -> Command {
        command.envs(self.variables.iter().cloned());
        command
    }
}
