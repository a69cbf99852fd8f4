//! A run's HTTP address, as a script and as a real browser see it.

use crate::process::Running;
use serde_json::Value;
use std::process::Command;

pub struct Page {
    /// With no slash at its end.
    pub url: String,
}

impl Page {
    /// The page whose address is in this log, of either format.
    pub fn named_in(text: &str) -> Option<Self> {
        let (_, rest) = text.split_once("status page is at ")?;
        let (url, _) = rest.split_once(['\n', '"'])?;
        Some(Self {
            url: url.trim_end_matches('/').to_owned(),
        })
    }

    /// Blocks until the run has logged its address.
    #[track_caller]
    pub fn of(running: &Running) -> Self {
        running.wait_until("the status page", || {
            Self::named_in(&running.log()).is_some()
        });
        Self::named_in(&running.log()).unwrap()
    }

    /// The status and the body. The status is 0 where nothing answers.
    pub fn ask(&self, method: &str, path: &str) -> (u16, String) {
        let agent = ureq::config::Config::builder()
            .http_status_as_error(false)
            .proxy(None)
            .build()
            .new_agent();
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        match agent.run(request.body(()).unwrap()) {
            Ok(mut answer) => (
                answer.status().as_u16(),
                answer.body_mut().read_to_string().unwrap(),
            ),
            Err(error) => (0, error.to_string()),
        }
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        self.ask("GET", path)
    }

    pub fn report(&self) -> Value {
        serde_json::from_str(&self.get("/status.json").1).unwrap()
    }

    /// `series` is a name with all its labels. None if there is no such series.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let (_, metrics) = self.get("/metrics");
        let start = format!("{series} ");
        let value = metrics.lines().find_map(|line| line.strip_prefix(&start))?;
        Some(value.parse().unwrap())
    }

    /// The document as Chromium has it once the page's script has run. No name can be resolved meanwhile.
    #[track_caller]
    pub fn rendered(&self) -> String {
        let profile = tempfile::tempdir().unwrap();
        let mut browser =
            Command::new(std::env::var_os("WASMHOUSE_TEST_CHROMIUM").unwrap_or("chromium".into()));
        browser.args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--no-proxy-server",
        ]);
        browser.args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ]);
        browser.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        if crate::process::is_root() {
            browser.arg("--no-sandbox");
        }
        browser.arg(format!("--user-data-dir={}", profile.path().display()));
        browser.args([
            "--enable-logging=stderr",
            "--virtual-time-budget=3000",
            "--dump-dom",
            &self.url,
        ]);
        let ended = Running::start(&mut browser).wait().ok();
        assert!(
            !ended.log.contains(":CONSOLE"),
            "the page's console is not empty:\n{}",
            ended.log
        );
        ended.out
    }
}
