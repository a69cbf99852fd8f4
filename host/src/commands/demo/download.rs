//! Downloads ClickHouse's own library (chDB) from npm's registry into the cache.

use crate::terminal;
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use sha2::{Digest, Sha512};
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use wasmhouse_core::problem::Problem;

const VERSION: &str = "26.7.3-stable.1";
const FILE: &str = "libchdb.so";
const LINUX_X64: &str = "linux-x64-gnu";
/// Other platforms' packages are checked against the hash that the registry gives.
const LINUX_X64_HASH: &str = "sha512-XP97mMqnc5tZpKQywR8N7cLTsHNiTmHr30pC5mzo3jWmukjKn2IBa60c2B/gWUNcuFjOMjWoorQICCqBVj5wpw==";

/// The library's file. Blocks for the download if the cache does not have it.
pub fn library() -> Result<PathBuf> {
    let cache = wasmhouse_cache::folder()
        .context("there is no cache folder for ClickHouse: set WASMHOUSE_CACHE")?;
    let folder = cache.join(format!("clickhouse-{VERSION}"));
    let file = folder.join(FILE);
    if folder.exists() && !file.exists() {
        // The folder would otherwise pass for a finished download.
        fs::remove_dir_all(&folder)
            .with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    if let Err(error) = wasmhouse_cache::fetch_once(&folder, |partial| download(partial, &folder)) {
        bail!(Problem::new(
            format!("cannot fetch ClickHouse: {error:#}"),
            "check the network, or put `clickhouse` on PATH",
        ));
    }
    Ok(file)
}

/// Puts the library into `partial`. `destination` is only for the message.
fn download(partial: &Path, destination: &Path) -> Result<()> {
    let platform = platform()?;
    let registry = std::env::var("NPM_CONFIG_REGISTRY")
        .unwrap_or_else(|_| "https://registry.npmjs.org".into());
    let package = format!("{}/@chdb/lib-{platform}", registry.trim_end_matches('/'));
    let agent = agent();
    let expected_hash = if platform == LINUX_X64 {
        LINUX_X64_HASH.to_owned()
    } else {
        published_hash(&agent, &package)?
    };

    eprintln!(
        "Fetching ClickHouse {VERSION} once (180 MB, 570 MB unpacked) into {}",
        destination.display()
    );
    let url = format!("{package}/-/lib-{platform}-{VERSION}.tgz");
    let body = agent.get(url).call()?.into_body();
    let bar = terminal::progress("{bar:40} {bytes} of {total_bytes} {msg}");
    if let Some(length) = body.content_length() {
        bar.set_length(length);
    }
    let mut archive = tempfile::tempfile_in(partial)?;
    let hash = copy_and_hash(bar.wrap_read(body.into_reader()), &mut archive)?;
    ensure!(hash == expected_hash, "the download has the wrong hash");

    bar.set_message("unpacking");
    archive.rewind()?;
    unpack(archive, &partial.join(FILE))?;
    bar.finish_and_clear();
    Ok(())
}

/// This platform's name in the npm packages.
fn platform() -> Result<&'static str> {
    Ok(match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => LINUX_X64,
        ("linux", "aarch64") => "linux-arm64-gnu",
        ("macos", "aarch64") => "darwin-arm64",
        ("macos", "x86_64") => "darwin-x64",
        (system, processor) => bail!("its library is not built for {system} on {processor}"),
    })
}

fn agent() -> Agent {
    let tls = TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(RootCerts::PlatformVerifier)
        .build();
    Agent::config_builder().tls_config(tls).build().new_agent()
}

fn published_hash(agent: &Agent, package: &str) -> Result<String> {
    let body = agent.get(package).call()?.into_body();
    let listing: serde_json::Value = serde_json::from_reader(body.into_reader())?;
    let hash = listing["versions"][VERSION]["dist"]["integrity"].as_str();
    Ok(hash.context("the registry lacks this version")?.to_owned())
}

/// Gives the hash of what was copied, in npm's notation.
fn copy_and_hash(mut from: impl Read, to: &mut File) -> Result<String> {
    let mut hash = Sha512::new();
    let mut block = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut block)?;
        if length == 0 {
            break;
        }
        hash.update(&block[..length]);
        to.write_all(&block[..length])?;
    }
    let digest = BASE64_STANDARD.encode(hash.finalize());
    Ok(format!("sha512-{digest}"))
}

fn unpack(archive: File, library: &Path) -> Result<()> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive));
    for mut entry in archive.entries()?.flatten() {
        if entry.path().is_ok_and(|path| path.ends_with(FILE)) {
            std::io::copy(&mut entry, &mut File::create(library)?)?;
            return Ok(());
        }
    }
    bail!("the package has no library")
}
