//! A model hub that serves a folder. Like the real one, it redirects to its storage.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use futures::{StreamExt, stream};

use super::listen;
use crate::support::Project;

#[derive(Clone)]
pub struct Hub {
    url: String,
    folder: PathBuf,
    state: Arc<Mutex<Behaviour>>,
}

#[derive(Default)]
pub struct Behaviour {
    /// Each file that was asked for, and from which byte.
    pub requests: Vec<(String, usize)>,
    /// A longer reply stalls after this many bytes.
    pub stall_after: Option<usize>,
    pub ignores_ranges: bool,
}

impl Hub {
    pub async fn start(folder: impl Into<PathBuf>) -> Self {
        let hub = Self { url: String::new(), folder: folder.into(), state: Arc::default() };
        let redirect = async |Path((_, name)): Path<(String, String)>| {
            Redirect::temporary(&format!("/storage/{name}"))
        };
        let router = Router::new()
            .route("/sentence-transformers/all-MiniLM-L6-v2/resolve/{commit}/{name}", get(redirect))
            .route("/storage/{name}", get(send));
        Self { url: listen(router.with_state(hub.clone())).await, ..hub }
    }

    pub fn project(&self) -> Project {
        let project = Project::bare().with_env("HF_ENDPOINT", &self.url);
        project.write("gate.md", "Users authenticate with a password.");
        project
    }

    pub fn state(&self) -> MutexGuard<'_, Behaviour> {
        self.state.lock().unwrap()
    }

    /// The bytes from which `name` was asked for.
    pub fn starts(&self, name: &str) -> Vec<usize> {
        self.state().requests.iter().filter(|(asked, _)| asked == name).map(|r| r.1).collect()
    }
}

async fn send(State(hub): State<Hub>, Path(name): Path<String>, headers: HeaderMap) -> Response {
    let range = headers.get("range").map(|range| range.to_str().unwrap());
    let start =
        range.map(|r| r.strip_prefix("bytes=").unwrap().trim_end_matches('-').parse().unwrap());
    let mut state = hub.state();
    state.requests.push((name.clone(), start.unwrap_or(0)));
    let Ok(bytes) = std::fs::read(hub.folder.join(name)) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let (status, bytes) = match start.filter(|_| !state.ignores_ranges) {
        Some(start) => (StatusCode::PARTIAL_CONTENT, Bytes::from(bytes).slice(start..)),
        None => (StatusCode::OK, Bytes::from(bytes)),
    };
    let Some(sent) = state.stall_after.filter(|sent| *sent < bytes.len()) else {
        return (status, bytes).into_response();
    };
    let stalling =
        stream::iter([std::io::Result::Ok(bytes.slice(..sent))]).chain(stream::pending());
    (status, Body::from_stream(stalling)).into_response()
}
