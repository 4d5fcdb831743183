//! A client of the stack's HTTP API.

use std::fmt;

use reqwest::{Client, Method, RequestBuilder, Response};

use super::{PATIENCE, Stack, Value, json};

/// A session. It holds no connection, so it outlasts the stack's restarts.
#[derive(Clone)]
pub struct Chat<'a> {
    stack: &'a Stack,
    pub id: String,
}

/// A tool's result.
#[derive(Debug)]
pub struct Outcome {
    pub text: String,
    pub is_error: bool,
}

impl Stack {
    pub fn url(&self) -> String {
        format!("http://localhost:{}", self.port)
    }

    pub fn key(&self) -> String {
        self.read(self.home.join("data/harness/.planck/api-key")).trim().to_owned()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
        client.build().unwrap().request(method, self.url() + path).bearer_auth(self.key())
    }

    /// It must succeed.
    pub async fn send(&self, method: Method, path: &str, body: Value) -> Value {
        let response = self.request(method, path).json(&body).send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{path}: {status} {text}");
        serde_json::from_str(&text).unwrap()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.send(Method::GET, path, Value::Null).await
    }

    pub async fn chat(&self) -> Chat<'_> {
        let session = self.send(Method::POST, "/api/sessions", json!({})).await;
        self.rejoin(session["id"].as_str().unwrap())
    }

    pub fn rejoin(&self, id: &str) -> Chat<'_> {
        Chat { stack: self, id: id.to_owned() }
    }
}

impl Chat<'_> {
    /// One prompt, for which the model makes these calls in turn. The turn must end well.
    pub async fn play<const N: usize>(&self, script: [(&str, Value); N]) -> [Outcome; N] {
        let path = format!("/api/sessions/{}", self.id);
        let stream = self.stack.request(Method::GET, &format!("{path}/events")).send().await;
        let prompt = json!({"text": json!(script[..]).to_string()});
        self.stack.send(Method::POST, &format!("{path}/prompt"), prompt).await;
        let events = through_idle(stream.unwrap().error_for_status().unwrap()).await;
        let named = |name: &'static str| events.iter().filter(move |event| event["event"] == name);
        assert!(named("turn_end").any(|event| event["text"] == "done"), "{events:#?}");
        let outcomes = named("tool_end").map(|event| Outcome {
            text: event["result"].as_str().unwrap().to_owned(),
            is_error: event["error"] == true,
        });
        Vec::from_iter(outcomes).try_into().unwrap()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Outcome {
        let [outcome] = self.play([(tool, arguments)]).await;
        outcome
    }

    pub async fn bash(&self, command: &str) -> Outcome {
        self.call("bash", json!({"command": command})).await
    }
}

async fn through_idle(mut stream: Response) -> Vec<Value> {
    let (mut events, mut unread) = (Vec::<Value>::new(), Vec::new());
    loop {
        let chunk = stream.chunk().await.ok().flatten();
        unread.extend(chunk.unwrap_or_else(|| panic!("no `idle` after {events:#?}")));
        while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
            let line = Vec::from_iter(unread.drain(..=end));
            let Some(data) = line.strip_prefix(b"data:") else { continue };
            let event: Value = serde_json::from_slice(data).unwrap();
            assert_ne!(event["event"], "approval", "{event}");
            if event["event"] == "idle" {
                return events;
            }
            events.push(event);
        }
    }
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(!self.is_error, "{self}");
        self.text
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
