//! GitHub and GitLab, each with one repository, whose git is a real `git http-backend`.
//!
//! They refuse parameters that their APIs lack, give pages of two, and act on every reference and
//! command in a text, even inside code. What people do on a forge's pages is a method of [`World`].

mod git;
mod github;
mod gitlab;
mod routes;
mod world;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use world::Refusal;
pub use world::{Check, Issue, Pull, Review, World};

pub const TOKEN: &str = "dummy-forge-token-0123456789";
pub const REPOSITORY: &str = "shop/site";
/// A user who may push, one who may only sort issues, and one who has no role.
pub const WRITER: &str = "writer";
pub const REPORTER: &str = "reporter";
pub const STRANGER: &str = "stranger";
/// On GitLab these two have the role of a writer, and no access. One's account is blocked, and the
/// other's membership awaits approval.
pub const BLOCKED: &str = "blocked";
pub const AWAITING: &str = "awaiting";
const USERS: [&str; 6] = ["bot", WRITER, REPORTER, STRANGER, BLOCKED, AWAITING];
const PAGE_SIZE: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    GitHub,
    GitLab,
}

/// What happens to a request in place of its usual answer.
pub enum Fault {
    /// It is not carried out, and gets this status. The reply quotes its credentials.
    Status(u16),
    /// It is carried out, and gets 502.
    LostReply,
    /// It is refused for so many seconds.
    RateLimit(u64),
    Redirect(String),
    /// It gets 200, and so many bytes.
    Flood(usize),
}

/// Is given the method and the path of each request.
pub type Faults = Box<dyn FnMut(&str) -> Option<Fault> + Send>;

pub struct FakeForge {
    world: Arc<Mutex<World>>,
    server: JoinHandle<()>,
}

struct Request {
    method: Method,
    path: String,
    query: HashMap<String, String>,
    headers: HeaderMap,
    body: Value,
}

/// A status and a body.
struct Problem(u16, Value);
type Answer = Result<Response, Problem>;

impl FakeForge {
    pub async fn start(dialect: Dialect) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let world = Arc::new(Mutex::new(World::new(dialect, url)));
        let app = Router::new().fallback(serve).layer(DefaultBodyLimit::disable());
        let app = app.with_state(world.clone());
        Self { world, server: tokio::spawn(async { axum::serve(listener, app).await.unwrap() }) }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn url(&self) -> String {
        self.world().url.clone()
    }

    pub fn set_faults(&self, faults: impl FnMut(&str) -> Option<Fault> + Send + 'static) {
        self.world().faults = Box::new(faults);
    }
}

impl Drop for FakeForge {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(
    State(world): State<Arc<Mutex<World>>>,
    Query(query): Query<HashMap<String, String>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    bytes: Bytes,
) -> Response {
    let world = &mut *world.lock().unwrap();
    let line = format!("{method} {}", uri.path());
    let body = serde_json::from_slice(&bytes).unwrap_or_default();
    let request = Request { method, path: uri.path().to_owned(), query, headers, body };
    let fault = (world.faults)(&line);
    world.requests.push(line);
    let answer = match &fault {
        Some(Fault::Status(status)) => {
            Err(Problem::new(*status, format!("no luck for {}", request.header("authorization"))))
        }
        Some(Fault::RateLimit(seconds)) => Ok(rate_limit(world.dialect, *seconds)),
        Some(Fault::Redirect(to)) => {
            Ok((StatusCode::TEMPORARY_REDIRECT, [("location", to.as_str())]).into_response())
        }
        Some(Fault::Flood(bytes)) => Ok(vec![b' '; *bytes].into_response()),
        _ if request.path.starts_with(&format!("/{}.git/", world.name)) => {
            git::serve(world, &request, uri.query().unwrap_or_default(), &bytes)
        }
        _ if world.dialect == Dialect::GitHub => github::answer(world, &request),
        _ => gitlab::answer(world, &request),
    };
    let lost = matches!(fault, Some(Fault::LostReply)).then(|| Problem::new(502, "Bad Gateway"));
    lost.map_or(answer, Err).unwrap_or_else(|Problem(status, body)| {
        (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
    })
}

fn rate_limit(dialect: Dialect, seconds: u64) -> Response {
    if dialect == Dialect::GitLab {
        let headers = [("retry-after", seconds.to_string())];
        return (StatusCode::TOO_MANY_REQUESTS, headers, "Retry later\n").into_response();
    }
    let reset = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds;
    let headers =
        [("x-ratelimit-remaining", "0".to_owned()), ("x-ratelimit-reset", reset.to_string())];
    let said = Json(json!({"message": "API rate limit exceeded"}));
    (StatusCode::FORBIDDEN, headers, said).into_response()
}

impl Problem {
    fn new(status: u16, message: impl Into<Value>) -> Self {
        Self(status, json!({"message": message.into()}))
    }
}

impl Request {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |it| it.to_str().unwrap())
    }

    fn has_token(&self) -> bool {
        self.header("authorization") == format!("Bearer {TOKEN}")
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// Whether it asks for an issue with these labels. Commas part the names, and all must be there.
    fn wants_labels(&self, labels: &[String]) -> bool {
        let mut wanted = self.parameter("labels").into_iter().flat_map(|it| it.split(','));
        wanted.all(|name| labels.iter().any(|it| it == name))
    }

    /// A field of the body, if it is a text of so many characters. One that is absent is empty.
    fn text(&self, name: &str, length: RangeInclusive<usize>) -> Option<&str> {
        let given = self.body.get(name).map_or(Some(""), Value::as_str);
        given.filter(|it| length.contains(&it.chars().count()))
    }

    /// One page of `all`, in an object under `field` if that is not empty. A null stands for an
    /// item that the token may not see, which is left out only after the list is cut into pages.
    fn page(&self, all: impl IntoIterator<Item = Value>, field: &str) -> Answer {
        let all = Vec::from_iter(all);
        let page: usize = self.parameter("page").map_or(1, |it| it.parse().unwrap());
        let items = all.chunks(PAGE_SIZE).nth(page - 1).unwrap_or_default();
        let items = Vec::from_iter(items.iter().filter(|it| !it.is_null()));
        // A client must not need to follow these.
        let link = |page, name| format!("<http://127.0.0.1:1/?page={page}>; rel=\"{name}\"");
        let next = (page * PAGE_SIZE < all.len()).then(|| link(page + 1, "next"));
        let links = Vec::from_iter(next.into_iter().chain([link(1, "first")])).join(", ");
        let body = match field {
            "" => json!(items),
            field => json!({"total_count": all.len(), field: items}),
        };
        Ok(([("link", links)], Json(body)).into_response())
    }
}

fn not_found() -> Problem {
    Problem::new(404, "Not Found")
}

fn ok(body: Value) -> Answer {
    Ok(Json(body).into_response())
}

fn created(body: Value) -> Answer {
    Ok((StatusCode::CREATED, Json(body)).into_response())
}

fn user_id(name: &str) -> usize {
    USERS.iter().position(|it| *it == name).unwrap() + 1
}
