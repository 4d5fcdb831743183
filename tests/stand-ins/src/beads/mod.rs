//! `bd serve`, as its OpenAPI file describes it. It refuses all that the file says is refused, and
//! takes each liberty that the file allows: short pages, nulls and new fields in replies, and 503.

mod routes;
mod schema;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

const TOKEN: &str = "dummy-beads-token";

pub struct FakeBeads {
    url: String,
    state: Arc<Mutex<Database>>,
    server: JoinHandle<()>,
}

#[derive(Default)]
pub struct Database {
    pub issues: BTreeMap<String, Value>,
    /// Every request is then answered `db_unavailable`.
    pub is_down: bool,
    /// How many were.
    pub refused: u32,
    /// Each distinct request is `busy` the first time.
    seen: HashSet<String>,
    pub clock: u32,
}

/// A status, a code and a detail.
struct Problem(u16, &'static str, String);
type Answer<T = Value> = Result<T, Problem>;

impl FakeBeads {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, state) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
        let app = router(Arc::clone(&state), TOKEN.into());
        let server = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { url, state, server }
    }

    /// What tells Planck of it.
    pub fn variables(&self) -> [(&'static str, &str); 2] {
        [("BEADS_URL", &self.url), ("BEADS_TOKEN", TOKEN)]
    }

    /// For doing what another client of Beads might.
    pub fn database(&self) -> MutexGuard<'_, Database> {
        self.state.lock().unwrap()
    }
}

impl Drop for FakeBeads {
    fn drop(&mut self) {
        self.server.abort();
    }
}

pub fn router(database: Arc<Mutex<Database>>, token: String) -> Router {
    Router::new().fallback(serve).with_state((database, token))
}

async fn serve(
    State((state, token)): State<(Arc<Mutex<Database>>, String)>,
    Query(query): Query<BTreeMap<String, String>>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    body: Bytes,
) -> Response {
    let mut database = state.lock().unwrap();
    let has = |name: &str, value: &str| headers.get(name).is_some_and(|given| given == value);
    let answer = if !has("authorization", &format!("Bearer {token}")) {
        Err(Problem(401, "unauthenticated", "no accepted token".into()))
    } else if method != Method::GET && !has("content-type", "application/json") {
        Err(invalid("Content-Type"))
    } else if database.is_down {
        database.refused += 1;
        Err(Problem(503, "db_unavailable", "the database is unreachable".into()))
    } else if database.seen.insert(format!("{method} {uri} {body:?}")) {
        Err(Problem(503, "busy", "try again".into()))
    } else {
        let body = serde_json::from_slice(&body).unwrap_or_default();
        database.answer(method.as_str(), uri.path(), &query, &body)
    };
    answer.map(Json).into_response()
}

fn invalid(what: &str) -> Problem {
    Problem(400, "invalid_argument", format!("invalid {what}"))
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self(status, code, detail) = self;
        let body = json!({"status": status, "title": "-", "code": code, "detail": detail, "request_id": "1"});
        let headers = [("content-type", "application/problem+json"), ("retry-after", "0")];
        (StatusCode::from_u16(status).unwrap(), headers, body.to_string()).into_response()
    }
}
