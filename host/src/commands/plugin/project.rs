//! A plugin's folder: its language, its sources, and its copy of the SDK.

use super::embedded;
use super::embedded::Files;
use anyhow::{Context, Result};
use clap::ValueEnum;
use std::path::{Path, PathBuf};
use wasmhouse_core::problem::Usage;

pub const OUTPUT: &str = "plugin.wasm";
/// Ours to rewrite.
pub const GENERATED: &str = ".wasmhouse";

const SOURCE_ENDINGS: [&str; 12] = [
    "rs", "go", "py", "js", "mjs", "cjs", "ts", "c", "h", "json", "toml", "mod",
];
const NOT_SOURCES: [&str; 7] = [
    "target",
    "node_modules",
    "venv",
    "__pycache__",
    "tests",
    "build",
    "wasmhouse.toml",
];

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
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Go => "go",
            Self::Python => "python",
            Self::Js => "js",
            Self::C => "c",
        }
    }

    /// The files by which a folder is known to hold a plugin in this language.
    fn markers(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &["Cargo.toml"],
            Self::Go => &["go.mod"],
            Self::Python => &["plugin.py"],
            Self::Js => &["plugin.ts", "plugin.js"],
            Self::C => &["plugin.c"],
        }
    }
}

pub struct Project {
    /// As the user wrote it.
    pub shown: PathBuf,
    pub folder: PathBuf,
    pub language: Language,
    /// The file that told its language.
    pub marker: &'static str,
}

impl Project {
    pub fn open(folder: &Path) -> Result<Self> {
        let all = || {
            Language::value_variants()
                .iter()
                .flat_map(|it| it.markers().iter().map(move |file| (*it, *file)))
        };
        let found: Vec<_> = all()
            .filter(|(_, file)| folder.join(file).is_file())
            .collect();
        let files = |of: &mut dyn Iterator<Item = (Language, &str)>| {
            of.map(|it| it.1).collect::<Vec<_>>().join(", ")
        };
        match found[..] {
            [(language, marker)] => Ok(Self {
                shown: folder.into(),
                folder: folder.canonicalize()?,
                language,
                marker,
            }),
            [] => Err(Usage::new(
                format!(
                    "{} holds no plugin: it has none of {}",
                    folder.display(),
                    files(&mut all())
                ),
                "name the plugin's folder, or start one with `wasmhouse plugin new DIR --lang LANGUAGE`",
            ))?,
            _ => Err(Usage::new(
                format!(
                    "{} has several plugins: {}",
                    folder.display(),
                    files(&mut found.into_iter())
                ),
                "keep each in a folder of its own",
            ))?,
        }
    }

    /// Makes its copy of the SDK that of this binary. An unchanged one is left alone, for compilers' caches.
    pub fn write_sdk(&self) -> Result<()> {
        let (generated, mut files) = (self.folder.join(GENERATED), embedded::sdk(self.language));
        let names: Vec<_> = files.iter().map(|(name, _)| name.as_str()).collect();
        files.push(("sdk/FILES".into(), names.join("\n").into()));
        if files.iter().all(|(name, text)| {
            std::fs::read_to_string(generated.join(name)).is_ok_and(|it| it == *text)
        }) {
            return Ok(());
        }
        let _ = std::fs::remove_dir_all(generated.join("sdk"));
        write(&generated, files)
    }

    pub fn sources(&self) -> Vec<PathBuf> {
        let (mut folders, mut files) = (vec![self.folder.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let (name, path) = (
                    entry.file_name().to_string_lossy().into_owned(),
                    entry.path(),
                );
                if name.starts_with('.') || NOT_SOURCES.contains(&name.as_str()) {
                    continue;
                }
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                } else if name
                    .rsplit_once('.')
                    .is_some_and(|(_, ending)| SOURCE_ENDINGS.contains(&ending))
                {
                    files.push(path);
                }
            }
        }
        files.sort();
        files
    }
}

/// `plugin new`.
pub fn create(folder: &Path, language: Language) -> Result<()> {
    let is_taken = folder.is_file()
        || folder
            .read_dir()
            .is_ok_and(|all| all.flatten().any(|it| it.file_name() != ".git"));
    if is_taken {
        Err(Usage::new(
            format!("{} exists and is not an empty folder", folder.display()),
            "name a new or empty one",
        ))?;
    }
    write(folder, embedded::template(language))?;
    let project = Project::open(folder)?;
    project.write_sdk()?;
    let source = match language {
        Language::Rust => "src/lib.rs",
        Language::Go => "plugin.go",
        _ => project.marker,
    };
    let word = shell_word(folder);
    println!("Edit {}, then:\n", folder.join(source).display());
    println!("  wasmhouse plugin build {word}\n  wasmhouse plugin test {word}");
    println!(
        "  wasmhouse run -c {} --topic NAME",
        shell_word(&folder.join(wasmhouse_core::config::DEFAULT_FILE))
    );
    Ok(())
}

/// A path as it has to be typed into a shell.
pub fn shell_word(path: &Path) -> String {
    let text = format!(
        "{}{}",
        if path.to_string_lossy().starts_with('-') {
            "./"
        } else {
            ""
        },
        path.display()
    );
    let is_plain = text
        .chars()
        .all(|it| it.is_alphanumeric() || "/._-".contains(it));
    if is_plain {
        text
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

fn write(folder: &Path, files: Files) -> Result<()> {
    files.into_iter().try_for_each(|(name, text)| {
        let path = folder.join(name);
        let written = std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| std::fs::write(&path, &*text));
        written.with_context(|| format!("cannot write {}", path.display()))
    })
}
