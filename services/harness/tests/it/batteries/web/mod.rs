//! `web_fetch` and `search_web`. Every address here is a loopback listener of the test's own.

mod cache;
mod chromium;
mod formats;
mod guard;
mod markdown;
mod search;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::response::Response;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::support::{Batteries, Project, json};

type Answer = Box<dyn Fn() -> Response + Send>;

/// Serves what a test puts on it, and keeps the requests. It can stand in for a proxy too.
struct Site {
    port: u16,
    answers: Arc<Mutex<HashMap<String, Answer>>>,
    requests: Arc<Mutex<Vec<Parts>>>,
    server: JoinHandle<()>,
}

impl Site {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let answers = Arc::<Mutex<HashMap<String, Answer>>>::default();
        let requests = Arc::<Mutex<Vec<Parts>>>::default();
        let (known, seen) = (answers.clone(), requests.clone());
        let app = Router::new().fallback(async move |request: Request| {
            let answer = known.lock().unwrap().get(request.uri().path()).map(|answer| answer());
            seen.lock().unwrap().push(request.into_parts().0);
            answer.unwrap_or(Response::builder().status(404).body(Body::empty()).unwrap())
        });
        let server = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { port, answers, requests, server }
    }

    fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host())
    }

    /// This and the methods below give the address of what they put on the site.
    fn answer(&self, path: &str, answer: impl Fn() -> Response + Send + 'static) -> String {
        self.answers.lock().unwrap().insert(path.to_owned(), Box::new(answer));
        self.url(path)
    }

    fn reply(
        &self,
        path: &str,
        status: u16,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> String {
        let head =
            headers.iter().fold(Response::builder().status(status), |head, (name, value)| {
                head.header(*name, *value)
            });
        let response = head.body(body.as_ref().to_vec()).unwrap();
        self.answer(path, move || response.clone().map(Body::from))
    }

    fn file(&self, path: &str, content_type: &str, body: impl AsRef<[u8]>) -> String {
        self.reply(path, 200, &[("content-type", content_type)], body)
    }

    fn page(&self, path: &str, html: impl AsRef<[u8]>) -> String {
        self.file(path, "text/html", html)
    }

    fn redirect(&self, path: &str, to: &str) -> String {
        self.reply(path, 302, &[("location", to)], "")
    }

    /// The target of each request so far.
    fn asked(&self) -> Vec<String> {
        self.requests.lock().unwrap().iter().map(|request| request.uri.to_string()).collect()
    }

    fn last_header(&self, name: &str) -> Option<String> {
        let requests = self.requests.lock().unwrap();
        Some(requests.last()?.headers.get(name)?.to_str().unwrap().to_owned())
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn allow(project: &Project, hosts: &[String]) {
    project.configure(|config| *config = json!({"embeddings": "off", "allow_hosts": hosts}));
}

/// Its PATH is its own `bin` folder, so it has no Chromium.
fn project(allow_hosts: &[String]) -> Project {
    let project = Project::bare();
    allow(&project, allow_hosts);
    let bin = project.home().with_file_name("bin");
    project.with_env("PATH", bin.to_str().unwrap())
}

/// A site, and batteries that may reach it.
async fn start() -> (Site, Batteries, Project) {
    let site = Site::start().await;
    let project = project(&[site.host()]);
    (site, project.batteries().await, project)
}

async fn fetch(batteries: &Batteries, url: &str) -> String {
    batteries.ok("web_fetch", json!({"url": url})).await
}

async fn refusal(batteries: &Batteries, url: &str) -> String {
    batteries.fails("web_fetch", json!({"url": url})).await
}

/// A result without its heading.
fn body(result: &str) -> &str {
    result.split_once("\n\n").unwrap().1
}

/// One label is too long for DNS, so the resolver gives up without asking any server.
fn unknown_name() -> String {
    format!("{}.invalid", "x".repeat(70))
}

#[track_caller]
fn assert_lacks(text: &str, fragment: &str) {
    assert!(!text.contains(fragment), "{fragment:?} in {text:?}");
}
