//! `planck serve`, and a client of its API.

use std::process::Stdio;

use futures::StreamExt;
use futures::stream::BoxStream;
use reqwest::{Client, Method, RequestBuilder, Url};
use rustix::process::{Pid, Signal, kill_process};
use sse_stream::SseStream;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{Value, eventually, json, until};

pub struct Server {
    pub child: Child,
    pub link: Url,
    pub key: String,
    pub client: Client,
}

/// A session, and a listener that has been there since before its first prompt.
pub struct Chat<'a> {
    server: &'a Server,
    pub id: String,
    pub listener: Listener,
}

/// Gives each event with its frame's id under `_id`.
pub struct Listener {
    frames: BoxStream<'static, Value>,
    pub seen: Vec<Value>,
}

impl Server {
    pub async fn start(mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::inherit()).env("PLANCK_LOG", "off").spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let link = loop {
            let line =
                eventually(lines.next_line()).await.unwrap().expect("the server did not start");
            if line.starts_with("http") {
                break Url::parse(&line).unwrap();
            }
        };
        let key = link.query_pairs().next().map(|(_, key)| key.into_owned()).unwrap_or_default();
        Self { child, link, key, client: Self::client() }
    }

    pub fn client() -> Client {
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = Client::builder().no_proxy().tls_certs_only([]);
        builder.redirect(reqwest::redirect::Policy::none()).build().unwrap()
    }

    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, self.link.join(path).unwrap())
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.key)
    }

    pub async fn send(&self, method: Method, path: &str, body: Value) -> (u16, Value) {
        let request = self.request(method, path);
        let response =
            eventually(if body.is_null() { request } else { request.json(&body) }.send())
                .await
                .unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    pub async fn ok(&self, method: Method, path: &str, body: Value) -> Value {
        let (status, reply) = self.send(method, path, body).await;
        assert!(status < 300, "{path}: {status} {reply}");
        reply
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ok(Method::GET, path, Value::Null).await
    }

    pub async fn chat(&self) -> Chat<'_> {
        let session = self.ok(Method::POST, "/api/sessions", json!({})).await;
        self.rejoin(session["id"].as_str().unwrap(), None).await
    }

    pub async fn rejoin(&self, id: &str, last_event: Option<u64>) -> Chat<'_> {
        let listener = self.listen(&format!("/api/sessions/{id}/events"), last_event).await;
        Chat { server: self, id: id.to_owned(), listener }
    }

    pub async fn listen(&self, path: &str, last_event: Option<u64>) -> Listener {
        let mut request = self.request(Method::GET, path);
        if let Some(id) = last_event {
            request = request.header("last-event-id", id);
        }
        let response = request.send().await.unwrap().error_for_status().unwrap();
        let frames = SseStream::from_bytes_stream(response.bytes_stream()).map(|frame| {
            let frame = frame.unwrap();
            let mut event: Value = serde_json::from_str(&frame.data.unwrap()).unwrap();
            assert_eq!(event["event"], frame.event.unwrap());
            event["_id"] = frame.id.unwrap().parse::<u64>().unwrap().into();
            event
        });
        Listener { frames: frames.boxed(), seen: Vec::new() }
    }

    pub async fn signal(mut self, signal: Signal) -> Option<i32> {
        kill_process(Pid::from_raw(self.child.id().unwrap() as i32).unwrap(), signal).unwrap();
        eventually(self.child.wait()).await.unwrap().code()
    }

    pub async fn kill(self) {
        self.signal(Signal::KILL).await;
    }
}

impl Chat<'_> {
    pub fn path(&self, rest: &str) -> String {
        format!("/api/sessions/{}{rest}", self.id)
    }

    pub async fn post(&self, rest: &str, body: Value) -> Value {
        self.server.ok(Method::POST, &self.path(rest), body).await
    }

    pub async fn prompt(&self, text: &str) {
        assert_eq!(self.post("/prompt", json!({"text": text})).await, json!({"ok": true}));
    }

    /// Prompts, and gives the events up to the team's rest.
    pub async fn ask(&mut self, text: &str) -> Vec<Value> {
        self.prompt(text).await;
        self.through("idle").await
    }

    pub async fn abort(&mut self) -> Vec<Value> {
        self.post("/abort", Value::Null).await;
        self.through("idle").await
    }

    pub async fn through(&mut self, name: &str) -> Vec<Value> {
        self.listener.through(name).await
    }

    pub async fn detail(&self) -> Value {
        self.server.get(&self.path("")).await
    }

    pub async fn at_rest(&self) {
        until(async || self.detail().await["busy"] == false).await;
    }

    pub async fn agent(&self, name: &str) -> Value {
        let detail = self.detail().await;
        detail["agents"]
            .as_array()
            .unwrap()
            .iter()
            .find(|agent| agent["name"] == name)
            .unwrap()
            .clone()
    }

    /// Each stored message as `role: text`.
    pub async fn transcript(&self) -> Vec<String> {
        let page = self.server.get(&self.path("/messages?limit=1000")).await;
        let line =
            |m: &Value| format!("{}: {}", m["role"].as_str().unwrap(), m["text"].as_str().unwrap());
        page["messages"].as_array().unwrap().iter().map(line).collect()
    }
}

impl Listener {
    pub async fn next(&mut self) -> Value {
        let next =
            tokio::time::timeout(std::time::Duration::from_secs(60), self.frames.next()).await;
        let event = next.ok().flatten().unwrap_or_else(|| panic!("nothing after {:#?}", self.seen));
        self.seen.push(event.clone());
        event
    }

    /// The next events, up to and including one of this name.
    pub async fn through(&mut self, name: &str) -> Vec<Value> {
        let start = self.seen.len();
        while self.next().await["event"] != name {}
        self.seen[start..].to_vec()
    }

    pub fn last_id(&self) -> u64 {
        self.seen.last().unwrap()["_id"].as_u64().unwrap()
    }
}
