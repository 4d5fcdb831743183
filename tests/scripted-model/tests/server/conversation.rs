//! A well-behaved client of each protocol, whose requests the tests then damage.

use scripted_model::{Protocol, Reply, ScriptedModel, says};
use serde_json::{Value, json};

use crate::client::{Answer, VERSION_HEADER, send};

pub const PROTOCOLS: [Protocol; 4] =
    [Protocol::Anthropic, Protocol::Chat, Protocol::Responses, Protocol::Gemini];

/// Thinking, text and two calls.
pub fn busy_reply() -> Reply {
    says("Café first")
        .thinking("Two files matter")
        .and_calls("read", json!({"path": "é.md"}))
        .and_calls("read", json!({}))
}

#[derive(Clone)]
pub struct Conversation {
    pub protocol: Protocol,
    pub model: &'static str,
    pub body: Value,
}

impl Conversation {
    pub fn new(protocol: Protocol, model: &'static str) -> Self {
        let schema = json!({"type": "object"});
        let body = match protocol {
            Protocol::Anthropic => json!({
                "stream": true, "max_tokens": 99, "system": [{"type": "text", "text": "Be brief"}],
                "tools": [{"name": "read", "input_schema": schema}], "messages": [],
            }),
            Protocol::Chat => json!({
                "stream": true, "stream_options": {"include_usage": true},
                "tools": [{"type": "function", "function": {"name": "read", "parameters": schema}}],
                "messages": [{"role": "system", "content": "Be brief"}],
            }),
            Protocol::Responses => json!({
                "stream": true, "instructions": "Be brief", "input": [],
                "tools": [{"type": "function", "name": "read", "parameters": schema}],
            }),
            Protocol::Gemini => json!({
                "systemInstruction": {"parts": [{"text": "Be brief"}]}, "contents": [],
                "tools": [{"functionDeclarations": [{"name": "read", "parametersJsonSchema": schema}]}],
            }),
        };
        let mut conversation = Self { protocol, model, body };
        conversation.prompt("Go");
        conversation
    }

    pub fn messages(&mut self) -> &mut Vec<Value> {
        self.list(match self.protocol {
            Protocol::Anthropic | Protocol::Chat => "/messages",
            Protocol::Responses => "/input",
            Protocol::Gemini => "/contents",
        })
    }

    pub fn list(&mut self, pointer: &str) -> &mut Vec<Value> {
        self.body.pointer_mut(pointer).and_then(Value::as_array_mut).expect("a list is there")
    }

    /// Null removes the field or element.
    pub fn set(&mut self, pointer: &str, value: Value) {
        let (parent, key) = pointer.rsplit_once('/').expect("a JSON pointer");
        match (self.body.pointer_mut(parent).expect("the parent exists"), key.parse(), value) {
            (Value::Array(list), Ok(index), Value::Null) => drop(list.remove(index)),
            (Value::Array(list), Ok(index), value) => list[index] = value,
            (Value::Object(fields), _, Value::Null) => drop(fields.shift_remove(key)),
            (parent, _, value) => parent[key] = value,
        }
    }

    pub fn prompt(&mut self, text: &str) {
        let message = match self.protocol {
            Protocol::Anthropic => {
                json!({"role": "user", "content": [{"type": "text", "text": text}]})
            }
            Protocol::Chat | Protocol::Responses => json!({"role": "user", "content": text}),
            Protocol::Gemini => json!({"role": "user", "parts": [{"text": text}]}),
        };
        self.messages().push(message);
    }

    pub async fn send(&self, server: &ScriptedModel) -> Answer {
        let mut body = self.body.clone();
        let path = match self.protocol {
            Protocol::Anthropic => "/v1/messages".into(),
            Protocol::Chat => "/v1/chat/completions".into(),
            Protocol::Responses => "/v1/responses".into(),
            Protocol::Gemini => {
                format!("/v1beta/models/{}:streamGenerateContent?alt=sse", self.model)
            }
        };
        if self.protocol != Protocol::Gemini {
            body["model"] = self.model.into();
        }
        send(server, &format!("POST {path}"), VERSION_HEADER, &body.to_string()).await
    }

    /// Sends the conversation, then appends the reply and a result for each of its calls.
    pub async fn round(&mut self, server: &ScriptedModel) -> Vec<Value> {
        let events = self.send(server).await.events().await;
        let added = match self.protocol {
            Protocol::Anthropic => anthropic_round(&events),
            Protocol::Chat => chat_round(&events),
            Protocol::Responses => responses_round(&events),
            Protocol::Gemini => gemini_round(&events),
        };
        self.messages().extend(added);
        events
    }
}

fn append(to: &mut Value, delta: &Value) {
    if let Some(delta) = delta.as_str() {
        *to = format!("{}{delta}", to.as_str().unwrap_or_default()).into();
    }
}

fn anthropic_round(events: &[Value]) -> Vec<Value> {
    let (mut blocks, mut arguments, mut results) = (Vec::new(), Value::Null, Vec::new());
    for event in events {
        blocks.extend(event.get("content_block").cloned());
        let Some(block) = blocks.last_mut() else { continue };
        for key in ["text", "thinking", "signature"] {
            if let Some(delta) = event["delta"].get(key) {
                append(&mut block[key], delta);
            }
        }
        append(&mut arguments, &event["delta"]["partial_json"]);
        if event["type"] == "content_block_stop" && block["type"] == "tool_use" {
            if let Some(json) = arguments.take().as_str().filter(|json| !json.is_empty()) {
                block["input"] = serde_json::from_str(json).expect("the fragments join into JSON");
            }
            results
                .push(json!({"type": "tool_result", "tool_use_id": block["id"], "content": "ok"}));
        }
    }
    let results = (!results.is_empty()).then(|| json!({"role": "user", "content": results}));
    [json!({"role": "assistant", "content": blocks})].into_iter().chain(results).collect()
}

fn chat_round(events: &[Value]) -> Vec<Value> {
    let (mut message, mut calls) = (json!({"role": "assistant"}), Vec::<Value>::new());
    for delta in events.iter().map(|event| &event["choices"][0]["delta"]) {
        for key in ["content", "reasoning_content"] {
            append(&mut message[key], &delta[key]);
        }
        let call = &delta["tool_calls"][0];
        match call["index"].as_u64().map(|index| calls.get_mut(index as usize)) {
            Some(Some(open)) => {
                append(&mut open["function"]["arguments"], &call["function"]["arguments"]);
            }
            Some(None) => calls.push(call.clone()),
            None => {}
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = json!(calls);
    }
    let result =
        |call: &Value| json!({"role": "tool", "tool_call_id": call["id"], "content": "ok"});
    [message].into_iter().chain(calls.iter().map(result)).collect()
}

fn responses_round(events: &[Value]) -> Vec<Value> {
    let done = events.iter().filter(|event| event["type"] == "response.output_item.done");
    let items = done.map(|event| &event["item"]);
    let result = |id| json!({"type": "function_call_output", "call_id": id, "output": "ok"});
    items.clone().cloned().chain(items.filter_map(|item| item.get("call_id")).map(result)).collect()
}

fn gemini_round(events: &[Value]) -> Vec<Value> {
    let (mut parts, mut results) = (Vec::<Value>::new(), Vec::new());
    let is_plain = |part: &Value| part["text"].is_string() && part["thoughtSignature"].is_null();
    for part in events.iter().map(|event| &event["candidates"][0]["content"]["parts"][0]) {
        match parts.last_mut() {
            _ if is_plain(part) && part["text"] == "" => {}
            Some(last)
                if is_plain(last) && is_plain(part) && last["thought"] == part["thought"] =>
            {
                append(&mut last["text"], &part["text"]);
            }
            _ => parts.push(part.clone()),
        }
        if let Some(call) = part.get("functionCall") {
            let result = json!({"name": call["name"], "response": {"output": "ok"}});
            results.push(json!({"functionResponse": result}));
        }
    }
    let results = (!results.is_empty()).then(|| json!({"role": "user", "parts": results}));
    [json!({"role": "model", "parts": parts})].into_iter().chain(results).collect()
}
