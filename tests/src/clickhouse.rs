//! A real ClickHouse: its library as a server, or the one that WASMHOUSE_TEST_CLICKHOUSE names.

use crate::process::{Server, Signal, free_port, signal};
use crate::release::Release;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

#[derive(Clone)]
pub struct Http {
    pub url: String,
}

impl Http {
    /// The server's answer, or its error.
    pub fn try_query(&self, database: &str, sql: &str) -> Result<String, String> {
        self.try_query_with(database, sql, &[])
    }

    pub fn try_query_with(
        &self,
        database: &str,
        sql: &str,
        settings: &[(&str, &str)],
    ) -> Result<String, String> {
        let agent = ureq::config::Config::builder()
            .http_status_as_error(false)
            .proxy(None)
            .build()
            .new_agent();
        let request = agent
            .post(&self.url)
            .query("database", database)
            .query("output_format_json_quote_denormals", "1");
        let request = request.query_pairs(settings.iter().copied());
        let mut response = request
            .send(sql)
            .map_err(|error| format!("no ClickHouse at {}: {error}", self.url))?;
        let body = response
            .body_mut()
            .with_config()
            .limit(u64::MAX)
            .read_to_vec()
            .map_err(|error| error.to_string())?;
        let body = String::from_utf8_lossy(&body);
        let body = body.strip_suffix('\n').unwrap_or(&body).to_owned();
        if response.status().is_success() {
            Ok(body)
        } else {
            Err(body)
        }
    }
}

pub struct ClickHouse {
    pub http: Http,
    pub release: Release,
    folder: PathBuf,
    port: u16,
    server: Option<Server>,
    /// Removes the folder, even after a static.
    _sweeper: Server,
}

impl ClickHouse {
    /// A server of one's own, to kill. `config` is what goes inside its `<clickhouse>`.
    pub fn start(config: &str) -> Self {
        let mut own = Self::prepare(Release::V26_7, config);
        own.restart();
        own
    }

    /// One unreplicated node, with that release's own defaults.
    pub fn of_release(release: Release) -> Self {
        let mut own = Self::prepare(release, "");
        own.restart();
        own
    }

    /// Writes a server's files, and does not start it.
    pub(crate) fn prepare(release: Release, config: &str) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("wasmhouse-clickhouse-")
            .tempdir()
            .unwrap()
            .keep();
        let _sweeper = Server::start(
            &Command::new("cat"),
            folder.join("sweeper.log"),
            Some(&folder),
        );
        let port = free_port();
        let mut basics = String::new();
        if release.package().is_some() {
            std::fs::write(folder.join("users.xml"), USERS).unwrap();
            basics = whole_server_config(&folder, port);
        }
        std::fs::write(
            folder.join("config.xml"),
            format!("<clickhouse>{basics}{config}</clickhouse>"),
        )
        .unwrap();
        let http = Http {
            url: format!("http://127.0.0.1:{port}"),
        };
        Self {
            http,
            release,
            folder,
            port,
            server: None,
            _sweeper,
        }
    }

    pub fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    pub fn pid(&self) -> i32 {
        self.server.as_ref().expect("it is running").pid()
    }

    pub fn kill(&mut self) {
        signal(self.pid(), Signal::KILL);
        self.server = None;
    }

    pub fn restart(&mut self) {
        self.launch();
        self.await_start();
    }

    /// Does not wait, so that several servers can start side by side.
    pub(crate) fn launch(&mut self) {
        let mut command;
        if let Some(package) = self.release.package() {
            command = Command::new("python3");
            command
                .arg(crate::source("tests/clickhouse/serve.py"))
                .arg(package);
        } else {
            command = Command::new(crate::binary());
            command
                .args([
                    "clickhouse-library",
                    "--http-port",
                    &self.port.to_string(),
                    "--path",
                ])
                .arg(self.data());
            command.arg("--config");
        }
        command.arg(self.folder.join("config.xml"));
        self.server = Some(Server::start(&command, self.folder.join("log"), None));
    }

    pub(crate) fn await_start(&self) {
        let server = self.server.as_ref().expect("it was launched");
        let name = format!("ClickHouse {}", self.release.name());
        server.wait_until(&name, || {
            ureq::get(format!("{}/ping", self.http.url)).call().is_ok()
        });
    }
}

/// The administrator, who may create the tests' other users.
const USERS: &str = "<clickhouse>
    <profiles><default/></profiles>
    <users><default>
        <password/>
        <networks><ip>127.0.0.1</ip></networks>
        <access_management>1</access_management>
    </default></users>
</clickhouse>";

/// It names no system log, so the server keeps none. Grants are as strict as in the config of ClickHouse's packages.
fn whole_server_config(folder: &Path, port: u16) -> String {
    let folder = folder.display();
    format!(
        "<listen_host>127.0.0.1</listen_host>
        <http_port>{port}</http_port>
        <path>{folder}/data/</path>
        <logger><console>1</console><level>warning</level></logger>
        <send_crash_reports><enabled>false</enabled></send_crash_reports>
        <user_directories>
            <users_xml><path>{folder}/users.xml</path></users_xml>
            <local_directory><path>{folder}/data/access/</path></local_directory>
        </user_directories>
        <access_control_improvements>
            <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
            <on_cluster_queries_require_cluster_grant>true</on_cluster_queries_require_cluster_grant>
        </access_control_improvements>"
    )
}

/// The server that most tests share.
pub fn shared() -> Http {
    static OWN: LazyLock<ClickHouse> = LazyLock::new(|| ClickHouse::start(""));
    std::env::var("WASMHOUSE_TEST_CLICKHOUSE").map_or_else(|_| OWN.http.clone(), |url| Http { url })
}
