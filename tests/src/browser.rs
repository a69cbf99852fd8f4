//! Drives a real Chromium through its DevTools protocol, over a pipe.

use crate::eventually;
use base64::prelude::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use tempfile::{NamedTempFile, TempDir};

const TIMEOUT: Duration = Duration::from_secs(120);
/// No name can be resolved, so a page that needed another host would fail.
const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
];
/// Chromium reads commands from descriptor 3 and answers on 4, which `Command` cannot set.
const WITH_PIPES: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;
const CONSOLE_EVENTS: [&str; 3] = [
    "Log.entryAdded",
    "Runtime.consoleAPICalled",
    "Runtime.exceptionThrown",
];

#[derive(Clone, Copy)]
pub struct Screen {
    pub width: u32,
    pub height: u32,
    pub is_phone: bool,
}

impl Screen {
    pub const DESKTOP: Self = Self {
        width: 1280,
        height: 1000,
        is_phone: false,
    };
    pub const PHONE: Self = Self {
        width: 360,
        height: 780,
        is_phone: true,
    };
}

/// A browser with one tab. It ends when this is dropped.
pub struct Browser {
    child: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    last_id: u64,
    /// The tab's, once there is one.
    session: Option<String>,
    /// What the page has logged or thrown so far, and what it could not load.
    pub console: Vec<Value>,
    log: NamedTempFile,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str, screen: Screen) -> Self {
        let mut browser = Self::start();
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        let attached = browser.call("Target.attachToTarget", attach);
        browser.session = attached["sessionId"].as_str().map(String::from);
        browser.call("Log.enable", json!({}));
        browser.call("Runtime.enable", json!({}));
        browser.resize(screen);
        browser.call("Page.navigate", json!({"url": url}));
        browser
    }

    fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let log = NamedTempFile::new().unwrap();
        let program = std::env::var_os("WASMHOUSE_TEST_CHROMIUM").unwrap_or("chromium".into());
        let mut command = Command::new("sh");
        command.args(["-c", WITH_PIPES]).arg(program).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        if crate::process::is_root() {
            command.arg("--no-sandbox");
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(log.reopen().unwrap()).spawn().unwrap();

        let answers = BufReader::new(child.stdout.take().unwrap());
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            for message in answers.split(0).map_while(Result::ok) {
                // The last message is cut short when the browser is killed.
                let Ok(message) = serde_json::from_slice(&message) else {
                    return;
                };
                if sender.send(message).is_err() {
                    return;
                }
            }
        });
        Self {
            commands: child.stdin.take().unwrap(),
            child,
            messages,
            last_id: 0,
            session: None,
            console: Vec::new(),
            log,
            _profile: profile,
        }
    }

    /// Blocks for the command's result.
    #[track_caller]
    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            command["sessionId"] = session.as_str().into();
        }
        // If the browser has gone, the read below says so, with its log.
        let _ = self.commands.write_all(format!("{command}\0").as_bytes());
        loop {
            let Ok(mut message) = self.messages.recv_timeout(TIMEOUT) else {
                let log = std::fs::read_to_string(&self.log).unwrap();
                panic!("this needs Chromium, which does not answer {method}:\n{log}");
            };
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{command}: {message}");
                return message["result"].take();
            }
            if CONSOLE_EVENTS
                .iter()
                .any(|event| message["method"] == *event)
            {
                self.console.push(message);
            }
        }
    }

    pub fn resize(&mut self, screen: Screen) {
        let metrics = json!({
            "width": screen.width,
            "height": screen.height,
            "mobile": screen.is_phone,
            "deviceScaleFactor": 1,
        });
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// The value of a JavaScript expression in the page. Fails the test if it throws.
    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        let parameters = json!({"expression": expression, "returnByValue": true});
        let mut answer = self.call("Runtime.evaluate", parameters);
        assert!(
            answer["exceptionDetails"].is_null(),
            "{expression}: {answer}"
        );
        answer["result"]["value"].take()
    }

    /// The visible text of each element that a CSS selector matches.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let elements = format!("[...document.querySelectorAll({})]", json!(selector));
        let visible = format!("{elements}.filter((element) => element.checkVisibility())");
        let texts = self.eval(&format!("{visible}.map((element) => element.innerText)"));
        serde_json::from_value(texts).unwrap()
    }

    /// Blocks until some visible element that the selector matches contains the text.
    #[track_caller]
    pub fn wait_for_text(&mut self, selector: &str, text: &str) {
        let is_shown = eventually(|| {
            self.texts(selector)
                .iter()
                .any(|shown| shown.contains(text))
        });
        assert!(
            is_shown,
            "waited in vain for {text:?} in {selector}:\n{}\n{:?}",
            self.texts("body").concat(),
            self.console
        );
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.eval(&format!(
            "document.querySelector({}).click()",
            json!(selector)
        ));
    }

    /// Replaces what a field holds, as typing does.
    #[track_caller]
    pub fn type_into(&mut self, selector: &str, text: &str) {
        let field = format!("document.querySelector({})", json!(selector));
        self.eval(&format!("{field}.focus(); {field}.select()"));
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Saves what is on the screen as a PNG file.
    pub fn screenshot(&mut self, path: &Path) {
        let answer = self.call("Page.captureScreenshot", json!({}));
        let image = BASE64_STANDARD.decode(answer["data"].as_str().unwrap());
        std::fs::write(path, image.unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
