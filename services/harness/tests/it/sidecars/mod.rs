//! Sidecars: MCP servers that extend the harness.

mod features;
mod hooks;
mod oauth;
mod persistence;
mod processes;
mod prompts;
mod python;
mod questions;
mod roots;
mod schemas;
mod search;
mod tools;
mod trust;
mod widgets;

use std::net::{Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use planck_sidecar_kit::Sidecar;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::support::*;

const TOKEN: &str = "dummy-sidecar-token";

/// An MCP server in shell, which shares no code with ours. `setup` runs first, and `cases` are arms
/// of a `case` on each request's `$line` that come before the usual ones.
pub fn script(setup: &str, tools: &[Value], cases: &str) -> String {
    let tools = json!({"tools": tools});
    format!(
        r#"#!/bin/sh
{setup}
reply() {{ printf '{{"jsonrpc":"2.0","id":%s,"result":%s}}\n' "$id" "$1"; }}
say() {{ reply '{{"content":[{{"type":"text","text":"'"$1"'"}}]}}'; }}
while read -r line; do
  id=${{line#*\"id\":}}; id=${{id%%,*}}
  name=${{line##*\"name\":\"}}; name=${{name%%\"*}}
  case $line in
    *'"initialize"'*) reply '{{"protocolVersion":"2025-06-18","capabilities":{{"tools":{{}}}},"serverInfo":{{"name":"s","version":"1"}}}}' ;;
    {cases}
    *'"ping"'*) reply '{{}}' ;;
    *tools/list*) reply '{tools}' ;;
    *tools/call*) say "$name by $$" ;;
  esac
done
"#
    )
}

pub fn listing(name: &str) -> Value {
    json!({"name": name, "description": "Does it.", "inputSchema": {"type": "object"}})
}

impl Project {
    /// Adds `script` as a sidecar of the user's own.
    fn add_script(&self, name: &str, script: &str) {
        let path = format!("../home/{name}.sh");
        self.write(&path, script);
        self.configure(|config| {
            config["sidecars"][name] =
                json!({"command": "sh", "args": [self.path(&path)], "cwd": "."})
        });
    }

    pub fn host(&self, name: &str, sidecar: Sidecar) -> Hosted {
        let hosted = Hosted::at(&Arc::new(ReservedPort::new()), sidecar);
        let headers = json!({"Authorization": format!("Bearer {TOKEN}")});
        let url = format!("{}/mcp", hosted.port.url());
        self.configure(|config| config["sidecars"][name] = json!({"url": url, "headers": headers}));
        hosted
    }
}

/// A sidecar made with the kit, served over HTTP by this test. Dropping it is like killing it.
pub struct Hosted {
    port: Arc<ReservedPort>,
    /// The listener, as a type that can be shut down.
    socket: TcpStream,
    runtime: Option<Runtime>,
}

impl Hosted {
    fn at(port: &Arc<ReservedPort>, sidecar: Sidecar) -> Self {
        let listener = std::net::TcpListener::bind(port.address()).unwrap();
        listener.set_nonblocking(true).unwrap();
        let socket = OwnedFd::from(listener.try_clone().unwrap()).into();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async {
            sidecar.serve_http(TcpListener::from_std(listener).unwrap(), TOKEN).await
        });
        Self { port: port.clone(), socket, runtime: Some(runtime) }
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        let runtime = self.runtime.take();
        std::thread::spawn(|| drop(runtime)).join().unwrap();
        // Closing does not free the port while a child that another test is starting holds a copy.
        self.socket.shutdown(Shutdown::Both).unwrap();
    }
}

/// What a sidecar's tools have been given.
#[derive(Default)]
struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Seen<T> {
    fn new() -> (Self, Self) {
        let list = Arc::new(Mutex::new(Vec::new()));
        (Self(list.clone()), Self(list))
    }

    /// Gives how many there now are.
    fn add(&self, item: T) -> usize {
        let mut list = self.0.lock().unwrap();
        list.push(item);
        list.len()
    }

    fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    async fn count(&self, count: usize) -> Vec<T> {
        until(async || self.all().len() >= count).await;
        self.all()
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

fn call(tool: &str) -> Reply {
    calls(tool, json!({}))
}

fn results(events: &[Value]) -> Vec<&str> {
    named(events, "tool_end").iter().map(|end| end["result"].as_str().unwrap()).collect()
}

pub fn notices(events: &[Value]) -> String {
    let texts = named(events, "notice").into_iter().map(|event| event["text"].as_str().unwrap());
    texts.collect::<Vec<_>>().join("\n")
}
