//! A workbench in a temporary folder, and a client connected to it.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, ContentBlock, MetaObject,
    RequestMetaObject, ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle, RunningService};
use rmcp::{RoleClient, ServiceExt};
use rustix::fs::{Mode, OFlags};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncWrite};

pub struct Bench {
    pub client: RunningService<RoleClient, ()>,
    pub folder: TempDir,
}

pub struct Pending(pub RequestHandle<RoleClient>);

#[derive(Debug)]
pub struct Answer {
    pub text: String,
    pub failed: bool,
    pub content: Vec<ContentBlock>,
    pub meta: Value,
    pub data: Option<Value>,
}

impl Bench {
    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (ours, theirs) = tokio::io::duplex(64 * 1024);
        let (read, write) = tokio::io::split(theirs);
        tokio::spawn(planck_workbench::serve(folder.path().to_owned(), read, write));
        let (read, write) = tokio::io::split(ours);
        Self::connect(folder, read, write).await
    }

    pub async fn connect(
        folder: TempDir,
        read: impl AsyncRead + Send + Unpin + 'static,
        write: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self { client: eventually(().serve((read, write))).await.unwrap(), folder }
    }

    /// Sends a call with `meta` as its `planck/call`, without waiting for the result.
    pub async fn send(&self, tool: &'static str, arguments: Value, meta: Value) -> Pending {
        let object = |value: Value| value.as_object().unwrap().clone();
        let params = CallToolRequestParams::new(tool).with_arguments(object(arguments));
        let mut options = PeerRequestOptions::no_options();
        if !meta.is_null() {
            options.meta =
                Some(RequestMetaObject(MetaObject(object(json!({"planck/call": meta})))));
        }
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        Pending(self.client.send_cancellable_request(request, options).await.unwrap())
    }

    /// Also checks that the result keeps to its limit.
    pub async fn call_with(&self, tool: &'static str, arguments: Value, meta: Value) -> Answer {
        let limit = meta["max_bytes"].as_u64().unwrap_or(50_000) as usize;
        let answer = self.send(tool, arguments, meta).await.answer().await;
        assert!(answer.text.len() <= limit, "{} bytes exceed {limit}", answer.text.len());
        answer
    }

    pub async fn call(&self, tool: &'static str, arguments: Value) -> Answer {
        self.call_with(tool, arguments, Value::Null).await
    }

    pub async fn bash(&self, command: &str) -> Answer {
        self.call("bash", json!({"command": command})).await
    }

    pub async fn read(&self, path: &str) -> Answer {
        self.call("read", json!({"path": path})).await
    }

    pub async fn write(&self, path: &str, content: &str) -> Answer {
        self.call("write", json!({"path": path, "content": content})).await
    }

    pub async fn edit(&self, path: &str, old: &str, new: &str) -> Answer {
        self.call("edit", json!({"path": path, "old_string": old, "new_string": new})).await
    }

    pub async fn interrupt(&self, id: &str) {
        self.call("planck_interrupt", json!({"id": id})).await.ok();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn get(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn fifo(&self, name: &str) -> PathBuf {
        assert!(Command::new("mkfifo").arg(self.path(name)).status().unwrap().success());
        self.path(name)
    }
}

impl Pending {
    pub async fn answer(self) -> Answer {
        let response = eventually(self.0.await_response()).await.unwrap();
        let ServerResult::CallToolResult(result) = response else { panic!("{response:?}") };
        let texts = result.content.iter().filter_map(ContentBlock::as_text);
        let text = texts.map(|block| block.text.as_str()).collect();
        let meta = json!(result.meta);
        let failed = result.is_error == Some(true);
        Answer { text, failed, content: result.content, meta, data: result.structured_content }
    }
}

impl Answer {
    #[track_caller]
    pub fn data<T: DeserializeOwned>(self) -> T {
        serde_json::from_value(self.data.expect(&self.text)).unwrap()
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert!(!self.failed, "failed: {}", self.text);
        self.text
    }

    #[track_caller]
    pub fn ok_with(self, words: &str) -> String {
        assert!(self.text.contains(words), "no {words:?} in: {}", self.text);
        self.ok()
    }

    #[track_caller]
    pub fn fails_with(self, words: &str) -> String {
        assert!(self.failed, "succeeded: {}", self.text);
        assert!(self.text.contains(words), "no {words:?} in: {}", self.text);
        self.text
    }
}

/// A FIFO that processes hold open, which shows without polling when they start and end.
pub struct Lifeline(File);

impl Lifeline {
    /// Waits until a process opens `fifo` for writing.
    pub async fn held(fifo: PathBuf) -> Self {
        Self(on_a_thread(move || File::open(fifo).unwrap()).await)
    }

    /// Returns at once, for a process that may be killed before it opens `fifo`.
    pub fn offered(fifo: PathBuf) -> Self {
        let reader = rustix::fs::open(fifo, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        let reader = File::from(reader.unwrap());
        rustix::fs::fcntl_setfl(&reader, OFlags::empty()).unwrap();
        Self(reader)
    }

    /// Waits until no process holds it.
    pub async fn released(mut self) {
        on_a_thread(move || self.0.read_to_end(&mut Vec::new()).unwrap()).await;
    }
}

/// Not `spawn_blocking`, whose stuck thread would keep a failed test from ending.
async fn on_a_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || drop(sender.send(work())));
    eventually(receiver).await.unwrap()
}

/// Turns a hang into a failure.
pub async fn eventually<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(100), future).await.expect("it hangs")
}

/// The file named by the marker in a cut output.
pub fn spill_path(output: &str) -> &Path {
    let marker = output.lines().find(|line| line.contains("cut here")).unwrap();
    Path::new(marker.split_once(" in ").unwrap().1.trim_end_matches(']'))
}

pub fn utf16(text: &str, pair: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(pair).collect()
}
