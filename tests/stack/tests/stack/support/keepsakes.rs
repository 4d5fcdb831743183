//! One of each kind of data that the stack must not lose.

use reqwest::Method;

use super::{API_HOST, Stack, Value, assert_has, json, until};

pub const CREDENTIAL: &str = "dummy-api-token-0123456789";

pub struct Keepsakes {
    session: String,
    messages: Vec<Value>,
    key: String,
}

impl Stack {
    /// Saves [`CREDENTIAL`], and a rule that sends it to the host's API.
    pub async fn add_credential(&self) {
        self.send(Method::PUT, "/api/secrets/API_TOKEN", json!({"value": CREDENTIAL})).await;
        let host = format!("{API_HOST}:{}", self.host.api_port);
        self.send(Method::PUT, "/api/credentials", json!({"host": host, "secret": "API_TOKEN"}))
            .await;
    }

    pub fn api_url(&self) -> String {
        format!("https://{API_HOST}:{}/user", self.host.api_port)
    }

    async fn messages(&self, session: &str) -> Vec<Value> {
        let page = self.get(&format!("/api/sessions/{session}/messages")).await;
        page["messages"].as_array().unwrap().clone()
    }
}

impl Keepsakes {
    pub async fn make(stack: &Stack) -> Self {
        stack.add_credential().await;
        let chat = stack.chat().await;
        let script = [
            ("bd_create", json!({"title": "Keep this bead"})),
            ("update_memory", json!({"content": "Keep this memory"})),
            ("write", json!({"path": "kept.md", "content": "Keep this lighthouse"})),
        ];
        for outcome in chat.play(script).await {
            outcome.ok();
        }
        Self { messages: stack.messages(&chat.id).await, session: chat.id, key: stack.key() }
    }

    /// Each is still there, and the session goes on.
    pub async fn verify(&self, stack: &Stack) {
        assert_eq!(stack.key(), self.key);
        assert_eq!(stack.messages(&self.session).await[..self.messages.len()], self.messages);
        stack.host.take_authorizations();
        let chat = stack.rejoin(&self.session);
        let script = [
            ("bd_list", json!({})),
            ("update_memory", json!({})),
            ("bash", json!({"command": format!("cat kept.md && curl -fsS {}", stack.api_url())})),
        ];
        let [board, memory, shell] = chat.play(script).await;
        assert_has(&board, "Keep this bead");
        assert_has(&memory, "Keep this memory");
        assert_has(&shell.ok(), "Keep this lighthouse");
        assert_eq!(stack.host.take_authorizations(), [format!("Bearer {CREDENTIAL}")]);
        until(async || {
            let found = chat.call("search_workspace", json!({"query": "lighthouse"})).await.text;
            if found.contains("kept.md") { Ok(()) } else { Err(found) }
        })
        .await;
    }
}
