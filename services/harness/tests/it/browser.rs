//! The chat page in headless Chromium, driven over WebDriver.

use std::process::Stdio;

use base64::prelude::*;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::delegation::{ask, crew};
use crate::focus::question;
use crate::support::*;

pub struct Browser {
    driver: Child,
    session: String,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("chromedriver");
        command
            .arg("--port=0")
            .env("TMPDIR", profile.path())
            .stdout(Stdio::piped())
            .process_group(0);
        let mut driver = command.spawn().expect("chromedriver is not installed");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            let line = lines.next_line().await.unwrap().unwrap();
            if let Some((_, port)) = line.split_once("successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let mut browser =
            Self { driver, session: format!("http://127.0.0.1:{port}/session"), _profile: profile };
        let args = [
            "--headless",
            "--no-sandbox",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",
            "--window-size=1000,800",
        ];
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.post("/url", json!({"url": url})).await;
        browser
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        let response = Server::client()
            .post(format!("{}{path}", self.session))
            .json(&body)
            .send()
            .await
            .unwrap();
        let (ok, reply) = (response.status().is_success(), response.json::<Value>().await.unwrap());
        assert!(ok, "{path}: {reply}");
        reply["value"].clone()
    }

    async fn act(&self, selector: &str, action: &str, body: Value) {
        until(async || {
            self.eval(&format!("document.querySelector({})?.checkVisibility()", json!(selector)))
                .await
                == true
        })
        .await;
        let found =
            self.post("/element", json!({"using": "css selector", "value": selector})).await;
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/{action}"), body).await;
    }

    pub async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    /// Types `text`, then Enter.
    pub async fn enter(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({"text": format!("{text}\u{e007}")})).await;
    }

    /// From now on, acts in the page's first frame.
    pub async fn enter_frame(&self) {
        self.post("/frame", json!({"id": 0})).await;
    }

    pub async fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .await
    }

    pub async fn shows(&self, selector: &str, text: &str) {
        let script = format!(
            "document.querySelector({})?.textContent.includes({})",
            json!(selector),
            json!(text)
        );
        until(async || self.eval(&script).await == true).await;
    }

    /// Also saves a screenshot, if `PLANCK_TEST_SCREENSHOTS` names a folder.
    pub async fn assert_no_errors(&self, name: &str) {
        assert_eq!(self.post("/se/log", json!({"type": "browser"})).await, json!([]));
        if let Ok(folder) = std::env::var("PLANCK_TEST_SCREENSHOTS") {
            let shot: Value = Server::client()
                .get(format!("{}/screenshot", self.session))
                .send()
                .await
                .unwrap()
                .json()
                .await
                .unwrap();
            std::fs::write(
                format!("{folder}/{name}.png"),
                BASE64_STANDARD.decode(shot["value"].as_str().unwrap()).unwrap(),
            )
            .unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = kill_process_group(
            Pid::from_raw(self.driver.id().unwrap() as i32).unwrap(),
            Signal::KILL,
        );
    }
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn a_person_logs_in_and_chats_with_a_team() {
    const HOSTILE: &str = "Done <img src=x onerror=alert(1)> <script>alert(2)</script>";
    let gate = Gate::default();
    let model = ScriptedModel::by_model([
        (
            "lead",
            vec![
                ask("ann", "Count the files."),
                says(HOSTILE).pauses(&gate),
                says("Never finished").stalls(),
            ],
        ),
        ("ann", vec![bash("ls | wc -l").thinking("A shell will do."), says("There are none.")]),
    ])
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let browser = Browser::open(server.link.join("/login").unwrap().as_str()).await;
    browser.enter("input", &server.key).await;
    browser.enter("#prompt", "How many <b>files</b>?").await;
    browser.shows("#live", "Done").await;
    browser.shows("#messages", "There are none.").await;

    browser.enter("#prompt", "Second thoughts").await;
    browser.shows("#queued", "Second thoughts").await;
    browser.click("#queued button").await;
    until(async || browser.eval("document.querySelector('#queued').textContent").await == "").await;
    gate.open();
    browser.shows("#messages", HOSTILE).await;
    let shown = "document.querySelector('main').textContent";
    let before = browser.eval(shown).await;
    assert_eq!(before.as_str().unwrap().matches("Done").count(), 1);
    browser.post("/refresh", json!({})).await;
    browser.shows("#messages", HOSTILE).await;
    assert_eq!(browser.eval(shown).await, before);
    assert_eq!(
        browser.eval("document.querySelectorAll('main :is(img, script, b)').length").await,
        0
    );

    browser.enter("#prompt", "Go on").await;
    browser.shows("#live", "Never").await;
    browser.click("#stop").await;
    browser.shows("#agents", "lead · lead · idle").await;
    browser.assert_no_errors("chat").await;
    model.assert_sound();
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn questions_are_answered_on_the_page() {
    let model = ScriptedModel::sequence([question(), question(), says("Painted.")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.enter("#prompt", "Paint it").await;
    browser.shows("#questions", "Which colour?").await;
    browser.post("/refresh", json!({})).await;
    browser.shows("#questions", "Which colour?").await;
    browser.assert_no_errors("question").await;
    browser.click("#questions button:nth-child(2)").await;
    until(async || {
        browser.eval("document.querySelectorAll('#messages details').length").await == 3
    })
    .await;
    browser.enter("#questions input", "mauve").await;
    browser.shows("#messages", "Painted.").await;
    assert_eq!(model.requests()[2].results(), ["blue", "mauve"]);
}
