//! Builds the release archive for this machine's platform.

use crate::build::{self, Profile};
use crate::shell::{command, printed, run};
use crate::{folders, licences};
use anyhow::Result;
use sha2::{Digest, Sha256};
use std::fs;
use std::path::{Path, PathBuf};

const DOCUMENTS: [&str; 4] = ["LICENSE", "README.md", "docs", "deploy"];
/// Each shell, and the file name that it looks for.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "wasmhouse.bash"),
    ("zsh", "_wasmhouse"),
    ("fish", "wasmhouse.fish"),
];

/// Writes the archive and its `.sha256` file into an emptied `target/dist`, and gives the archive's path.
pub fn build() -> Result<PathBuf> {
    // This comes first because it fails if Cargo.lock is out of date, which a build would silently mend.
    let notices = licences::notices()?;
    let binary = build::binary(Profile::Optimised)?;

    let dist = folders::target().join("dist");
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    let version = env!("CARGO_PKG_VERSION");
    let name = format!("wasmhouse-{version}-{}", build::host_platform()?);
    let contents = dist.join(&name);
    fill(&contents, &binary, &notices)?;

    let archive = format!("{name}.tar.gz");
    run(command("tar")
        .args(["-czf", &archive, &name])
        .current_dir(&dist))?;
    fs::remove_dir_all(contents)?;

    let digest = Sha256::digest(fs::read(dist.join(&archive))?);
    let hash: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    let checksum_file = dist.join(format!("{archive}.sha256"));
    fs::write(checksum_file, format!("{hash}  {archive}\n"))?;
    Ok(dist.join(archive))
}

fn fill(contents: &Path, binary: &Path, notices: &str) -> Result<()> {
    let completions = contents.join("completions");
    fs::create_dir_all(&completions)?;
    let stripped = contents.join("wasmhouse");
    run(command("strip").arg("-o").arg(stripped).arg(binary))?;
    for (shell, file) in COMPLETIONS {
        let script = printed(command(binary).args(["completions", shell]))?;
        fs::write(completions.join(file), script)?;
    }
    run(command("cp").arg("-R").args(DOCUMENTS).arg(contents))?;
    fs::write(contents.join("THIRD-PARTY-LICENSES"), notices)?;
    Ok(())
}
