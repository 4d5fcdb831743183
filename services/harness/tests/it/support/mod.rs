//! What tests share.

mod batteries;
mod port;
mod project;
mod server;

use std::time::Duration;

pub use batteries::Batteries;
pub use port::ReservedPort;
pub use project::{Project, Run};
pub use scripted_model::{Gate, Item, Reply, Request, ScriptedModel, calls, fails, raw, says};
pub use serde_json::{Value, json};
pub use server::{Chat, Server};

/// One model for each protocol, as [`Project::new`] configures them.
pub const PROTOCOLS: [&str; 4] = ["claude", "chat", "gpt", "gemini"];

/// A 1×1 PNG.
pub const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// Turns a hang into a failure. It is far too long to measure anything.
pub async fn eventually<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it never happened")
}

/// For what announces itself by no event, such as a file that a command writes.
pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    eventually(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

pub fn bash(command: &str) -> Reply {
    calls("bash", json!({"command": command}))
}

pub fn ask(agent: &str, question: &str) -> Reply {
    calls("call_agent", json!({"agent_id": agent, "question": question}))
}

/// A chat completion stream made of these deltas.
pub fn chat_stream(deltas: &[Value], finish: &str) -> String {
    let chunks = deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    let end = json!({"choices": [{"delta": {}, "finish_reason": finish}]});
    chunks.chain([end]).map(|chunk| format!("data: {chunk}\n\n")).collect::<String>()
        + "data: [DONE]\n\n"
}

/// Objects within objects, so many levels deep.
pub fn nested(levels: usize) -> Value {
    (0..levels).fold(Value::Null, |inner, _| json!({"a": inner}))
}

pub fn named<'a>(events: &'a [Value], name: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["event"] == name).collect()
}

/// The one event of this name.
#[track_caller]
pub fn only<'a>(events: &'a [Value], name: &str) -> &'a Value {
    let found = named(events, name);
    assert_eq!(found.len(), 1, "expected one `{name}` in {events:#?}");
    found[0]
}

#[track_caller]
pub fn assert_has(text: impl Text, fragment: &str) {
    assert!(text.text().contains(fragment), "no {fragment:?} in {:?}", text.text());
}

pub trait Text {
    fn text(&self) -> &str;
}

impl Text for &str {
    fn text(&self) -> &str {
        self
    }
}

impl Text for &String {
    fn text(&self) -> &str {
        self
    }
}

impl Text for &Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_else(|| panic!("{self} is not text"))
    }
}

/// A team member whose model has its name, so that each has a script of its own.
pub fn member(name: &str, tools: &[&str]) -> Value {
    let role = if name == "lead" { "orchestrator" } else { name };
    json!({"type": role, "name": name, "provider": "anthropic", "model_id": name, "system_prompt": format!("You are {name}."), "tools": tools})
}

/// A command that prints what [`is_alive`] takes, also from a namespace of its own.
pub const WHO_AM_I: &str = "echo $$ $(readlink /proc/$$/ns/pid)";

/// False for a zombie too: in a container nothing may reap it.
pub fn is_alive(pid: &str) -> bool {
    let Some((inner, namespace)) = pid.trim().split_once(' ') else { return runs(pid) };
    std::fs::read_dir("/proc").unwrap().flatten().any(|process| {
        let status = std::fs::read_to_string(process.path().join("status")).unwrap_or_default();
        let ids = status.lines().find(|line| line.starts_with("NSpid:")).unwrap_or_default();
        ids.rsplit('\t').next() == Some(inner)
            && process.path().join("ns/pid").read_link().is_ok_and(|it| it.as_os_str() == namespace)
            && runs(process.file_name().to_str().unwrap())
    })
}

fn runs(pid: &str) -> bool {
    let output = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output();
    let state = match output {
        Ok(output) => String::from_utf8_lossy(&output.stdout).trim().to_owned(),
        Err(_) => {
            let stat =
                std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).unwrap_or_default();
            stat.rsplit(") ").next().unwrap_or_default().to_owned()
        }
    };
    !state.is_empty() && !state.starts_with('Z')
}
