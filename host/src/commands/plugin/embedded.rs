//! The SDKs and the templates, which are part of the binary so that no registry has to carry them.

use super::language::Language;
use std::borrow::Cow;

/// Each file's path in the repository, and its text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// A new Rust plugin starts from our lock file, so it gets the library versions that the SDK was tested with. Cargo
/// removes the other entries at the first build.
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

/// A file to write into a plugin's folder.
pub struct File {
    pub path: String,
    pub text: Cow<'static, str>,
}

/// The embedded files under a folder of the repository, with paths relative to it.
fn under(folder: &str) -> impl Iterator<Item = File> {
    FILES.iter().filter_map(move |&(path, text)| {
        let path = path.strip_prefix(folder)?.strip_prefix('/')?;
        Some(File {
            path: path.into(),
            text: text.into(),
        })
    })
}

/// What a new plugin's folder starts with.
pub fn template(language: Language) -> Vec<File> {
    let mut files: Vec<_> = under("plugins/templates/common").collect();
    files.extend(under(&format!("plugins/templates/{}", language.name())));
    for file in &mut files {
        // It is stored without its dot, so that it does not apply to our own repository.
        file.path = file.path.replace("gitignore", ".gitignore");
    }
    if language == Language::Rust {
        files.push(File {
            path: "Cargo.lock".into(),
            text: CARGO_LOCK.into(),
        });
    }
    files
}

/// The SDK in `sdk/`, and the interface in `wit/`.
pub fn sdk(language: Language) -> Vec<File> {
    let mut files = Vec::new();
    for file in under(&format!("plugins/sdk/{}", language.name())) {
        if !file.path.contains("tests/") {
            files.push(File {
                path: format!("sdk/{}", file.path),
                text: outside_the_workspace(file),
            });
        }
    }
    for file in under("wit/0.1.0") {
        files.push(File {
            path: format!("wit/{}", file.path),
            text: file.text,
        });
    }
    files
}

/// The text of a file of the SDK, changed where the Rust SDK refers to the rest of our repository.
fn outside_the_workspace(file: File) -> Cow<'static, str> {
    match file.path.as_str() {
        "Cargo.toml" => {
            let lines = file.text.lines();
            let bindgen: String = lines
                .filter(|line| line.starts_with("wit-bindgen"))
                .collect();
            format!("{SDK_MANIFEST}{bindgen}\n").into()
        }
        "values/Cargo.toml" => VALUES_MANIFEST.into(),
        "src/bindings.rs" => file.text.replace("../../../wit/0.1.0", "../wit").into(),
        _ => file.text,
    }
}
