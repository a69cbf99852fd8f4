//! The demo's own ClickHouse: the `clickhouse` on PATH if it is recent enough and starts, or else the library.

use super::{download, library};
use crate::clickhouse::Client;
use anyhow::{Result, anyhow, bail};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use wasmhouse_core::config;
use wasmhouse_core::config::Endpoint;
use wasmhouse_core::schema::server;
use wasmhouse_core::schema::topology::Topology;

const SERVER_CONFIG: &str = "<clickhouse>
  <listen_host>127.0.0.1</listen_host>
  <timezone>UTC</timezone>
  <logger><level>error</level><console>1</console></logger>
  <users><default><password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile></default></users>
  <profiles><default/></profiles>
</clickhouse>";

pub struct Server {
    child: Child,
    pub client: Client,
}

impl Server {
    /// Blocks until the server answers a query.
    pub fn start(folder: &Path, runtime: &Handle) -> Result<Self> {
        if let Some(version) = version_on_path() {
            let started = if server::is_supported(&version) {
                Self::start_with(installed, &folder.join("installed"), runtime)
            } else {
                Err(anyhow!("it is version {version}, which is too old"))
            };
            match started {
                Ok(server) => return Ok(server),
                Err(error) => eprintln!("The `clickhouse` on PATH is not used: {error:#}"),
            }
        }
        Self::start_with(from_library, &folder.join("clickhouse"), runtime)
    }

    fn start_with(
        command: fn(&Path, u16) -> Result<Command>,
        data: &Path,
        runtime: &Handle,
    ) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let log = data.with_extension("log");
        std::fs::create_dir(data)?;
        let mut command = command(data, port)?;
        // In a group of its own it does not get the terminal's Ctrl-C, and stays up while the last rows are stored.
        command.process_group(0).env("TZ", "UTC").current_dir(data);
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(&log)?)
            .spawn()?;
        let url = format!("http://127.0.0.1:{port}")
            .parse::<Endpoint>()
            .map_err(anyhow::Error::msg)?;
        let settings = config::ClickHouse {
            url,
            ..Default::default()
        };
        let client = Client::new(&settings, Topology::Single)?;
        let mut server = Self { child, client };
        let deadline = Instant::now() + Duration::from_secs(120);
        while runtime
            .block_on(server.client.fetch("SELECT 1", "TabSeparated"))
            .is_err()
        {
            if server.child.try_wait()?.is_some() || Instant::now() > deadline {
                bail!(
                    "ClickHouse did not start: {}",
                    std::fs::read_to_string(log)?.trim()
                );
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Both kinds of server end when their standard input closes.
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}

fn version_on_path() -> Option<String> {
    let output = Command::new("clickhouse")
        .args(["local", "--version"])
        .stdin(Stdio::null())
        .output();
    let printed = String::from_utf8(output.ok()?.stdout).ok()?;
    let (_, version) = printed.split_once("version ")?;
    let version = version.split_whitespace().next()?;
    Some(version.trim_end_matches('.').to_owned())
}

/// The shell ends the server when its standard input closes, which happens even if we are killed.
fn installed(data: &Path, port: u16) -> Result<Command> {
    std::fs::write(data.join("config.xml"), SERVER_CONFIG)?;
    let script = r#"exec 3<&0
        clickhouse server --config-file=config.xml -- --path=./ --http_port="$1" &
        server=$!
        { read -r _ <&3; kill -KILL "$server"; } &
        wait "$server""#;
    let mut command = Command::new("sh");
    command
        .args(["-c", script, "sh", &port.to_string()])
        .env("CLICKHOUSE_WATCHDOG_ENABLE", "0");
    Ok(command)
}

fn from_library(data: &Path, port: u16) -> Result<Command> {
    // Downloaded here, where the user sees the progress bar. The child writes to a log file.
    download::library()?;
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args([library::COMMAND, "--http-port", &port.to_string(), "--path"])
        .arg(data);
    Ok(command)
}
