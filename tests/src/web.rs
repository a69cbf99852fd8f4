//! A run's HTTP address, as a script and as a real browser see it.

use crate::browser::{Browser, Screen};
use crate::process::Running;
use serde_json::Value;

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

    /// Opens the page in Chromium, and blocks until it has drawn its first report.
    #[track_caller]
    pub fn open(&self, screen: Screen) -> Browser {
        let mut browser = Browser::open(&self.url, screen);
        browser.wait_for_text("#about", "running since");
        browser
    }
}
