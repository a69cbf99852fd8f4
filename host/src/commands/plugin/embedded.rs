//! The SDKs and the templates, which are part of the binary so that no registry has to carry them.

use super::Language;
use std::borrow::Cow;

/// Each file's path in the repository, and its text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// Cargo cuts this down to what the SDK needs, at the versions that it was tested with.
const CARGO_LOCK: &str = include_str!("../../../../Cargo.lock");

/// The Rust SDK's own manifests inherit from our workspace, which an author does not have.
const SDK_MANIFEST: &str = r#"[package]
name = "wasmhouse-sdk"
version = "0.1.0"
edition = "2024"

[dependencies]
wasmhouse-values = { path = "values" }
"#;
const VALUES_MANIFEST: &str =
    "[package]\nname = \"wasmhouse-values\"\nversion = \"0.1.0\"\nedition = \"2024\"\n";

pub type Files = Vec<(String, Cow<'static, str>)>;

fn under(folder: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().filter_map(move |(path, text)| {
        Some((path.strip_prefix(folder)?.strip_prefix('/')?, *text))
    })
}

/// What a new plugin's folder starts with.
pub fn template(language: Language) -> Files {
    let own = format!("plugins/templates/{}", language.name());
    let lock = (language == Language::Rust).then_some(("Cargo.lock", CARGO_LOCK));
    let files = under("plugins/templates/common")
        .chain(under(&own))
        .chain(lock);
    files
        .map(|(path, text)| (path.replace("gitignore", ".gitignore"), text.into()))
        .collect()
}

/// The SDK in `sdk/`, and the interface in `wit/`.
pub fn sdk(language: Language) -> Files {
    let standing_alone = |(path, text): (&str, &'static str)| {
        let text = match path {
            "Cargo.toml" => {
                let libraries = text.lines().filter(|line| line.starts_with("wit-bindgen"));
                format!("{SDK_MANIFEST}{}\n", libraries.collect::<String>()).into()
            }
            "values/Cargo.toml" => VALUES_MANIFEST.into(),
            "src/bindings.rs" => text.replace("../../../../wit/0.1.0", "../wit").into(),
            _ => Cow::from(text),
        };
        (format!("sdk/{path}"), text)
    };
    let folder = format!("plugins/sdk/{}", language.name());
    let wit = under("wit/0.1.0").map(|(path, text)| (format!("wit/{path}"), text.into()));
    under(&folder)
        .filter(|(path, _)| !path.contains("tests/"))
        .map(standing_alone)
        .chain(wit)
        .collect()
}
