//! Headless Chromium, driven over WebDriver.

use std::path::Path;
use std::process::Stdio;

use base64::prelude::*;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{Duration, Instant, sleep};

use crate::support::*;

pub const ENTER: &str = "\u{e007}";
const DRIVER_STARTS: usize = 5;

pub struct Browser {
    driver: Child,
    session: String,
    client: reqwest::Client,
    _profile: tempfile::TempDir,
}

impl Browser {
    /// At the size of a laptop, in the light theme.
    pub async fn open(url: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let (driver, port) = start_driver(profile.path()).await;
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { driver, session, client: Server::client(), _profile: profile };
        let args = [
            "--headless",
            "--no-sandbox",
            "--disable-background-networking",
            "--disable-dev-shm-usage",
            "--force-prefers-reduced-motion",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
            "--window-size=1280,900",
        ];
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.go(url).await;
        browser
    }

    async fn attempt(&self, path: &str, body: &Value) -> Result<Value, Value> {
        let request = self.client.post(format!("{}{path}", self.session)).json(body);
        let response = request.send().await.unwrap();
        let ok = response.status().is_success();
        let value = response.json::<Value>().await.unwrap()["value"].take();
        if ok { Ok(value) } else { Err(value["message"].clone()) }
    }

    async fn get(&self, path: &str) -> Value {
        let response = self.client.get(format!("{}{path}", self.session)).send().await.unwrap();
        response.json::<Value>().await.unwrap()["value"].take()
    }

    /// Any WebDriver command.
    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.attempt(path, &body).await.unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Any command of Chromium's own protocol.
    pub async fn devtools(&self, command: &str, params: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": params})).await
    }

    pub async fn go(&self, url: &str) {
        self.post("/url", json!({"url": url})).await;
    }

    /// Opens the page again in a new tab, which knows this one as `opener`, and goes on there.
    pub async fn follow_into_new_tab(&self) {
        let tabs = async || self.get("/window/handles").await.as_array().unwrap().clone();
        let before = tabs().await;
        self.eval("void open(location.href)").await;
        until(async || tabs().await.len() > before.len()).await;
        let new = tabs().await.into_iter().find(|tab| !before.contains(tab));
        self.post("/window", json!({"handle": new})).await;
        self.wait("location.href == opener.location.href").await;
    }

    pub async fn reload(&self) {
        self.post("/refresh", json!({})).await;
    }

    pub async fn resize(&self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size).await;
    }

    /// Sets the system's theme: `light` or `dark`.
    pub async fn prefer(&self, theme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": theme}]});
        self.devtools("Emulation.setEmulatedMedia", features).await;
    }

    /// A page may be loading or changing, so a step is tried until it works.
    async fn persist(&self, what: &str, step: impl AsyncFn() -> Result<(), Value>) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while let Err(last) = step().await {
            if Instant::now() > deadline {
                let (page, errors) =
                    (self.eval("document.body.innerText").await, self.errors().await);
                panic!("{what}: {last}\npage: {page}\nconsole: {errors:?}");
            }
            sleep(Duration::from_millis(25)).await;
        }
    }

    async fn act(&self, selector: &str, action: &str, body: Value) {
        self.wait("document.readyState == 'complete'").await;
        self.persist(selector, async || {
            let query = json!({"using": "css selector", "value": selector});
            let found = self.attempt("/element", &query).await?;
            let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
            self.attempt(&format!("/element/{id}/{action}"), &body).await.map(drop)
        })
        .await;
    }

    /// Waits until it can be clicked. An `option` is chosen in this way too.
    pub async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    /// Types after what is there. A file input takes a path.
    pub async fn write(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({"text": text})).await;
    }

    pub async fn clear(&self, selector: &str) {
        self.act(selector, "clear", json!({})).await;
    }

    /// Types `text`, then Enter.
    pub async fn enter(&self, selector: &str, text: &str) {
        self.write(selector, &format!("{text}{ENTER}")).await;
    }

    /// From now on, acts in the page's first frame.
    pub async fn enter_frame(&self) {
        self.persist("a frame", async || self.attempt("/frame", &json!({"id": 0})).await.map(drop))
            .await;
    }

    pub async fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", script(expression)).await
    }

    /// Waits until the expression is `true`.
    pub async fn wait(&self, expression: &str) {
        self.persist(expression, async || {
            let value = self.attempt("/execute/sync", &script(expression)).await?;
            if value == true { Ok(()) } else { Err(value) }
        })
        .await;
    }

    /// Waits until something that matches has this text.
    pub async fn shows(&self, selector: &str, text: &str) {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        self.wait(&format!("{all}.some((node) => node.textContent.includes({}))", json!(text)))
            .await;
    }

    /// Waits until exactly so many match.
    pub async fn counts(&self, selector: &str, count: usize) {
        self.wait(&format!("document.querySelectorAll({}).length == {count}", json!(selector)))
            .await;
    }

    pub async fn assert_no_sideways_scrolling(&self) {
        let excess = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        assert_eq!(self.eval(excess).await, 0);
    }

    /// The console's errors since the last call. A request that fails is one.
    pub async fn errors(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({"type": "browser"})).await;
        log.as_array().unwrap().iter().map(|entry| entry["message"].to_string()).collect()
    }

    /// Also saves a screenshot, if `PLANCK_TEST_SCREENSHOTS` names a folder.
    pub async fn assert_no_errors(&self, name: &str) {
        assert_eq!(self.errors().await, [""; 0]);
        if let Ok(folder) = std::env::var("PLANCK_TEST_SCREENSHOTS") {
            let png =
                BASE64_STANDARD.decode(self.get("/screenshot").await.as_str().unwrap()).unwrap();
            std::fs::write(format!("{folder}/{name}.png"), png).unwrap();
        }
    }
}

fn script(expression: &str) -> Value {
    json!({"script": format!("return {expression}"), "args": []})
}

/// It takes a port that is free on IPv6, and exits if that one is in use on IPv4.
async fn start_driver(profile: &Path) -> (Child, String) {
    let mut said = Vec::new();
    for _ in 0..DRIVER_STARTS {
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", profile).stdout(Stdio::piped());
        let mut driver = command.process_group(0).spawn().expect("chromedriver is not installed");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        while let Some(line) = lines.next_line().await.unwrap() {
            if let Some((_, port)) = line.split_once("successfully on port ") {
                return (driver, port.trim_end_matches('.').to_owned());
            }
            said.push(line);
        }
    }
    panic!("chromedriver did not start: {said:#?}");
}

impl Drop for Browser {
    fn drop(&mut self) {
        let group = Pid::from_raw(self.driver.id().unwrap() as i32).unwrap();
        let _ = kill_process_group(group, Signal::KILL);
    }
}
