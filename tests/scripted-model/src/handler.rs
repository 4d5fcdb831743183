//! Answers one HTTP request: checks it, logs it, and asks the script what to say.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::delivery::deliver;
use crate::events::Events;
use crate::protocols::{self, Endpoint};
use crate::reading::Fault;
use crate::reply::{Content, Reply, fails};
use crate::request::Request;
use crate::seals::Seals;

/// Gives the next reply, or the reason why there is none.
pub(crate) type Script = Box<dyn Fn(&Request) -> Result<Reply, String> + Send + Sync>;

pub(crate) struct Shared {
    script: Script,
    seals: Mutex<Seals>,
    pub requests: watch::Sender<Vec<Arc<Request>>>,
    pub rejections: Mutex<Vec<String>>,
    pub routes: Mutex<HashMap<String, Value>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under these locks")
}

pub(crate) async fn handle(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let Some(endpoint) = Endpoint::of(&uri).filter(|_| method == Method::POST) else {
        return shared.fixed_route(&uri);
    };
    let (request, fault) = protocols::read(endpoint, headers, &body, &lock(&shared.seals));
    let request = Arc::new(request);
    let reply = match fault {
        None => shared.ask_script(&request),
        Some(fault) => Err(fault),
    };
    let reply = reply.unwrap_or_else(|fault| shared.reject(&request, &fault));
    // Logged last, so that a test woken by this request also sees its rejection.
    shared.requests.send_modify(|requests| requests.push(request.clone()));

    let (status, content_type, events) = shared.render(&request, reply.content);
    deliver(status, content_type, events, reply.delivery).await
}

impl Shared {
    pub fn new(script: Script) -> Self {
        Self {
            script,
            seals: Mutex::default(),
            requests: watch::Sender::default(),
            rejections: Mutex::default(),
            routes: Mutex::default(),
        }
    }

    fn fixed_route(&self, uri: &Uri) -> Response {
        let routes = lock(&self.routes);
        let exact = uri.path_and_query().and_then(|target| routes.get(target.as_str()));
        match exact.or_else(|| routes.get(uri.path())) {
            Some(answer) => Json(answer).into_response(),
            None => {
                let error = json!({"error": {"message": format!("no route for {uri}")}});
                (StatusCode::NOT_FOUND, Json(error)).into_response()
            }
        }
    }

    /// A failed assertion in a script must not pass for a network fault, which clients retry.
    fn ask_script(&self, request: &Request) -> Result<Reply, Fault> {
        catch_unwind(AssertUnwindSafe(|| (self.script)(request)))
            .unwrap_or_else(|_| Err("the script panicked".into()))
            .map_err(Fault::new)
    }

    fn reject(&self, request: &Request, fault: &Fault) -> Reply {
        let note = format!("{} ({:?}): {}", request.model, request.protocol, fault.message);
        lock(&self.rejections).push(note);
        fails(400, protocols::error_body(request.protocol, fault))
    }

    fn render(&self, request: &Request, content: Content) -> (u16, &'static str, Events) {
        const SSE: &str = "text/event-stream";
        match content {
            Content::Speech(speech) => {
                (200, SSE, protocols::stream(request, &speech, &mut lock(&self.seals)))
            }
            Content::Raw(sse) => {
                lock(&self.seals).note_raw_reply(&request.model, &sse);
                (200, SSE, Events::whole(sse))
            }
            Content::Failure { status, body } => {
                (status, "application/json", Events::whole(body.to_string()))
            }
        }
    }
}
