//! The languages that a plugin can be written in.

use clap::ValueEnum;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "golang")]
    Go,
    #[value(alias = "py")]
    Python,
    /// JavaScript or TypeScript
    #[value(aliases = ["javascript", "ts", "typescript"])]
    Js,
    C,
}

impl Language {
    /// Its folder in `plugins/sdk` and `plugins/templates`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Go => "go",
            Self::Python => "python",
            Self::Js => "js",
            Self::C => "c",
        }
    }

    /// A folder that has one of these files holds a plugin in this language.
    pub fn markers(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &["Cargo.toml"],
            Self::Go => &["go.mod"],
            Self::Python => &["plugin.py"],
            Self::Js => &["plugin.ts", "plugin.js"],
            Self::C => &["plugin.c"],
        }
    }
}
