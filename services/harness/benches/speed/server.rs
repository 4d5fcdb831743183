//! `planck serve`: its start, its rest, and a long list of sessions.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{Stream, StreamExt};
use reqwest::{Client, Method, RequestBuilder, Url};
use serde_json::{Value, json};
use sse_stream::SseStream;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::subject::Subject;
use crate::{median, model, process, report};

const STARTS: usize = 21;
const REST: Duration = Duration::from_secs(10);
const WATCH: Duration = Duration::from_secs(30);

pub struct Server {
    pub pid: u32,
    pub address: Url,
    child: Child,
    client: Client,
}

impl Server {
    pub async fn start(subject: &Subject, model_url: &str) -> Result<Self> {
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
        let mut command =
            Command::from(subject.planck(model_url, &["serve", "--no-auth", "--port=0"]));
        let mut child = command.stderr(Stdio::inherit()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(child.stdout.as_mut().context("no output")?).lines();
        lines.next_line().await?;
        let address = lines.next_line().await?.context("the server did not start")?.parse()?;
        let server = Self { pid: child.id().context("no process")?, child, address, client };
        server.call(Method::GET, "/healthz", None).await?;
        Ok(server)
    }

    pub async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let request = self.request(method, path)?;
        let request = if let Some(body) = body { request.json(&body) } else { request };
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    /// Gives its path. It has a name, so that no model is asked for one.
    pub async fn create_session(&self) -> Result<String> {
        let session =
            self.call(Method::POST, "/api/sessions", Some(json!({"name": "one"}))).await?;
        Ok(format!("/api/sessions/{}", session["id"].as_str().context("no id")?))
    }

    /// The events that the prompt brings, up to the team's rest.
    pub async fn prompt(
        &self,
        session: &str,
        text: &str,
    ) -> Result<impl Stream<Item = Value> + use<>> {
        let listening = self.request(Method::GET, &format!("{session}/events"))?.send().await?;
        let frames = SseStream::from_bytes_stream(listening.error_for_status()?.bytes_stream());
        self.call(Method::POST, &format!("{session}/prompt"), Some(json!({"text": text}))).await?;
        let events = frames.filter_map(async |frame| frame.ok()?.data?.parse::<Value>().ok());
        Ok(events.take_while(|event| std::future::ready(event["event"] != "idle")))
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        Ok(self.client.request(method, self.address.join(path)?))
    }
}

pub async fn idle(subject: &Subject) -> Result<()> {
    let (url, _) = model::serve(|_| model::says("done"))?;
    let server = Server::start(subject, &url).await?;
    // What follows the start is over by then.
    tokio::time::sleep(REST).await;
    let before = process::busy_millis(server.pid)?;
    tokio::time::sleep(WATCH).await;
    let busy = process::busy_millis(server.pid)? - before;
    report("Idle server: memory", process::memory(server.pid, "VmRSS")?, "MiB");
    report("Idle server: without mapped files", process::memory(server.pid, "RssAnon")?, "MiB");
    report(&format!("Idle server: processor time in {WATCH:?}"), busy, "ms");
    Ok(())
}

pub async fn stored(subject: &Subject) -> Result<()> {
    let ((url, _), mut stored) = (model::serve(|_| model::says("done"))?, 0);
    for count in [10, 10_000] {
        let mut server = Server::start(subject, &url).await?;
        for _ in std::mem::replace(&mut stored, count)..count {
            server.prompt(&server.create_session().await?, "hi").await?.count().await;
        }
        let (mut starts, mut tens, mut pages) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..STARTS {
            server.child.kill().await?;
            let start = Instant::now();
            server = Server::start(subject, &url).await?;
            starts.push(start.elapsed());
            for (query, times) in [("?limit=10", &mut tens), ("", &mut pages)] {
                let start = Instant::now();
                server.call(Method::GET, &format!("/api/sessions{query}"), None).await?;
                times.push(start.elapsed());
            }
        }
        report(&format!("{count} stored sessions: until /healthz answers"), median(&starts), "ms");
        report(&format!("{count} stored sessions: the newest ten"), median(&tens), "ms");
        report(&format!("{count} stored sessions: then a page of up to 200"), median(&pages), "ms");
        server.child.kill().await?;
    }
    Ok(())
}
