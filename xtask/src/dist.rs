//! Builds the release archive for this machine's platform.

use crate::shell::{cargo, cargo_sources, printed, root, run, target_folder};
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const DOCUMENTS: [&str; 4] = ["LICENSE", "README.md", "docs", "deploy"];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "wasmhouse.bash"),
    ("zsh", "_wasmhouse"),
    ("fish", "wasmhouse.fish"),
];

/// Prints the archive's path.
pub fn build() -> Result<()> {
    run(cargo().args(["build", "--release", "--locked", "--workspace", "--bins"]))?;
    let platform = printed(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let name = format!(
        "wasmhouse-{}-{}",
        env!("CARGO_PKG_VERSION"),
        platform.trim()
    );
    let dist = target_folder().join("dist");
    let (folder, archive) = (dist.join(&name), format!("{name}.tar.gz"));
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    fs::create_dir_all(folder.join("completions"))?;
    let binary = folder.join("wasmhouse");
    run(Command::new("strip")
        .arg("-o")
        .arg(&binary)
        .arg(target_folder().join("release/wasmhouse")))?;
    for (shell, file) in COMPLETIONS {
        fs::write(
            folder.join("completions").join(file),
            printed(Command::new(&binary).args(["completions", shell]))?,
        )?;
    }
    run(Command::new("cp")
        .arg("-R")
        .args(DOCUMENTS)
        .arg(&folder)
        .current_dir(root()))?;
    fs::write(folder.join("THIRD-PARTY-LICENSES"), notices()?)?;
    run(Command::new("tar")
        .args(["-czf", &archive, &name])
        .current_dir(&dist))?;
    let hash: String = Sha256::digest(fs::read(dist.join(&archive))?)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    fs::write(
        dist.join(format!("{archive}.sha256")),
        format!("{hash}  {archive}\n"),
    )?;
    fs::remove_dir_all(folder)?;
    println!("{}", dist.join(archive).display());
    Ok(())
}

/// The licences of all crates that go into the binary and its built-in plugins, each text once. Build dependencies
/// count, since OpenSSL's source is one.
fn notices() -> Result<String> {
    let mut tree = cargo();
    tree.args([
        "tree",
        "--locked",
        "--edges",
        "normal,build",
        "--prefix",
        "none",
        "--format",
        "{p}|{l}|",
    ]);
    let tree =
        printed(tree.args(
            ["wasmhouse", "unwrap", "flatten", "datetime"].map(|it| format!("--package={it}")),
        ))?;
    let mut texts = BTreeMap::<String, BTreeSet<String>>::new();
    let root = root().display().to_string();
    for line in tree
        .lines()
        .filter(|line| !line.is_empty() && !line.contains(&root))
    {
        let (package, licence) = line
            .split_once('|')
            .context("cargo tree printed something else")?;
        let package = package.trim_end_matches(" (proc-macro)").replace(" v", "-");
        let source = cargo_sources()
            .into_iter()
            .map(|registry| registry.join(&package))
            .find(|it| it.exists());
        let files = licence_files(
            &source.with_context(|| format!("cargo's cache lacks the source of {package}"))?,
            1,
        );
        let mut own: Vec<_> = files
            .iter()
            .filter_map(|file| fs::read_to_string(file).ok())
            .collect();
        if own.is_empty() {
            own.push(format!(
                "Under {}. No licence file is packaged.\n",
                licence.split('|').next().unwrap_or_default()
            ));
        }
        own.into_iter()
            .for_each(|text| _ = texts.entry(text).or_default().insert(package.clone()));
    }
    let section = |(text, packages): (String, BTreeSet<String>)| {
        format!(
            "{}\n{}\n\n{text}\n",
            "=".repeat(100),
            Vec::from_iter(packages).join("\n")
        )
    };
    Ok(texts.into_iter().map(section).collect())
}

/// A C library that a crate bundles has its own, a folder down.
fn licence_files(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if entry.path().is_dir() && depth > 0 {
            files.extend(licence_files(&entry.path(), depth - 1));
        } else if ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"]
            .iter()
            .any(|it| name.starts_with(it))
        {
            files.push(entry.path());
        }
    }
    files
}
