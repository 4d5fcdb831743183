//! Typesense follows the built-in index, which answers whenever it cannot.

use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::*;
use crate::support::{ReservedPort, assert_has};

const KEY: &str = "dummy-key";

/// A real server, which keeps its address through restarts.
pub struct Typesense {
    data: TempDir,
    ports: [ReservedPort; 2],
    child: Option<Child>,
}

impl Typesense {
    pub fn new() -> Self {
        let ports = [ReservedPort::new(), ReservedPort::new()];
        Self { data: tempfile::tempdir().unwrap(), ports, child: None }
    }

    /// Returns while the server still refuses connections, or answers 503.
    pub fn start(&mut self) {
        let mut command = Command::new("typesense-server");
        command.args(["--api-key", KEY, "--data-dir"]).arg(self.data.path());
        for (role, port) in
            ["api", "peering"].into_iter().zip(self.ports.iter().map(ReservedPort::number))
        {
            command.args([format!("--{role}-address=127.0.0.1"), format!("--{role}-port={port}")]);
        }
        command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
        self.child = Some(command.spawn().expect("typesense-server is not on PATH"));
    }

    pub fn project(&self) -> Project {
        project().with_env("TYPESENSE_URL", &self.url()).with_env("TYPESENSE_API_KEY", KEY)
    }

    fn url(&self) -> String {
        self.ports[0].url()
    }

    async fn kill(&mut self) {
        self.child.take().unwrap().kill().await.unwrap();
    }

    /// Every document of every collection; `None` while it cannot say.
    async fn everything(&self) -> Option<String> {
        #[allow(deprecated, reason = "it is the provider that Planck uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let get = async |path: &str| {
            let request = client.get(format!("{}/collections{path}", self.url()));
            let response = request.header("X-TYPESENSE-API-KEY", KEY).send().await.ok()?;
            response.error_for_status().ok()?.text().await.ok()
        };
        let mut all = String::new();
        for collection in serde_json::from_str::<Vec<Value>>(&get("").await?).unwrap() {
            all += &get(&format!("/{}/documents/export", collection["name"].as_str()?)).await?;
        }
        Some(all)
    }

    async fn comes_to_hold(&self, present: &[&str], absent: &[&str]) {
        let is_right = |all: String| {
            present.iter().all(|it| all.contains(it)) && !absent.iter().any(|it| all.contains(it))
        };
        until(async || self.everything().await.is_some_and(is_right)).await;
    }
}

#[tokio::test]
#[ignore = "needs typesense-server"]
async fn it_catches_up_after_outages_restarts_and_the_loss_of_its_data() {
    let mut server = Typesense::new();
    server.start();
    let project = server.project();
    project.write("kept.txt", "puffin");
    project.write("deleted.txt", "gannet");
    let batteries = project.batteries().await;
    let log = [message(1, "s1", "user", "petrel"), message(2, "s2", "user", "fulmar")];
    deliver(&batteries, 0, &log, &[]).await;
    server.comes_to_hold(&["puffin", "gannet", "petrel", "fulmar"], &[]).await;

    server.kill().await;
    fs::remove_file(project.path("deleted.txt")).unwrap();
    project.write("new.txt", "skua");
    deliver(&batteries, 2, &[], &["s1"]).await;
    let answer = batteries.ok("search_workspace", json!({"query": "skua"})).await;
    assert_eq!(headings(&answer), ["new.txt:1-1"]);
    assert_has(&answer, "so the built-in index answered");

    batteries.stop().await;
    let batteries = project.batteries().await;
    server.start();
    server.comes_to_hold(&["puffin", "skua", "fulmar"], &["gannet", "petrel"]).await;
    assert_eq!(found(&batteries, "skua puffin gannet").await, "kept.txt new.txt");

    server.kill().await;
    server.data = tempfile::tempdir().unwrap();
    server.start();
    server.comes_to_hold(&[], &["puffin"]).await;
    assert_eq!(found(&batteries, "skua puffin").await, "kept.txt new.txt");
    server.comes_to_hold(&["puffin", "skua"], &[]).await;
}

#[tokio::test]
#[ignore = "needs typesense-server"]
async fn workspaces_and_processes_share_a_server() {
    let mut server = Typesense::new();
    server.start();
    let (here, there) = (server.project(), server.project());
    here.write("here.txt", "curlew");
    there.write("there.txt", "curlew");
    let (first, second) = (here.batteries().await, here.batteries().await);
    assert_eq!(found(&there.batteries().await, "curlew").await, "there.txt");
    assert_eq!(found(&first, "curlew").await, "here.txt");
    here.write("here.txt", "dunlin");
    assert_eq!(found(&second, "dunlin").await, "here.txt");
    assert_eq!(found(&first, "curlew").await, "");

    deliver(&first, 0, &[message(1, "s1", "user", "godwit")], &[]).await;
    server.comes_to_hold(&["godwit", "curlew"], &[]).await;
    fs::remove_dir_all(index_folder(&here, "")).unwrap();
    assert_eq!(deliver(&second, 1, &[], &["s1"]).await, Some(0));
    server.comes_to_hold(&["curlew"], &["godwit"]).await;

    let refused = server.project().with_env("TYPESENSE_API_KEY", "wrong");
    note_comes(&refused, "Typesense refused the key in TYPESENSE_API_KEY").await;
}

#[tokio::test]
async fn a_server_that_is_silent_or_refuses_passages_is_not_trusted() {
    use axum::routing::post;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let using_it = || project().with_env("TYPESENSE_URL", &url).with_env("TYPESENSE_API_KEY", KEY);
    note_comes(&using_it(), "Typesense is catching up").await;

    let marker = json!({"results": [{"out_of": 1, "hits": [{"document": {"version": "1-1"}}]}]});
    let refusal = r#"{"success":false,"code":500,"error":"No space"}"#;
    let fake = axum::Router::new()
        .route("/multi_search", post(marker.to_string()))
        .route("/collections/{name}/documents/export", axum::routing::get(""))
        .route("/collections/{name}/documents/import", post(refusal));
    tokio::spawn(axum::serve(listener, fake).into_future());
    note_comes(&using_it(), "Typesense refused a passage (No space)").await;
}

#[tokio::test]
async fn the_server_is_never_asked_through_a_proxy() {
    let serve = async |status: axum::http::StatusCode| {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(status)).into_future());
        url
    };
    let server = serve(axum::http::StatusCode::UNAUTHORIZED).await;
    let proxy = serve(axum::http::StatusCode::BAD_GATEWAY).await;
    let project = project().with_env("TYPESENSE_URL", &server).with_env("TYPESENSE_API_KEY", KEY);
    let project = project.with_env("HTTP_PROXY", &proxy).with_env("ALL_PROXY", &proxy);
    note_comes(&project, "Typesense refused the key").await;
}

/// Every answer until then has the hit all the same.
async fn note_comes(project: &Project, note: &str) {
    project.write("a.txt", "avocet");
    let batteries = project.batteries().await;
    until(async || {
        let answer = batteries.ok("search_workspace", json!({"query": "avocet"})).await;
        assert!(answer.contains("a.txt:1-1") || answer.contains("partial"), "{answer}");
        answer.contains(note) && answer.contains("a.txt:1-1")
    })
    .await;
}
