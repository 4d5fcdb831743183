//! Trades the key for a cookie.

use std::sync::Arc;

use askama::Template;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::map_response_with_state;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Form, Router};
use serde::Deserialize;

use super::Page;
use crate::http::{Access, oversize};

#[derive(Template)]
#[template(path = "login.html")]
struct Login<'a> {
    next: &'a str,
    refused: bool,
}

#[derive(Deserialize)]
struct Attempt {
    key: Option<String>,
    next: Option<String>,
}

pub fn routes(access: Arc<Access>) -> Router {
    Router::new()
        .route("/login", get(log_in).post(log_in))
        // This route needs no key, so a request may use only a little memory.
        .layer(DefaultBodyLimit::max(64 << 10))
        .layer(map_response_with_state("64 KB for a login", oversize::name_limit))
        .with_state(access)
}

/// The login form, shown in place of the page at `next`. Logging in redirects there.
pub fn login_page(next: &str) -> Response {
    (StatusCode::UNAUTHORIZED, Page(Login { next, refused: false })).into_response()
}

/// The redirect takes the key out of the address bar.
async fn log_in(
    State(access): State<Arc<Access>>,
    headers: HeaderMap,
    Form(attempt): Form<Attempt>,
) -> Response {
    let next = attempt.next.as_deref().filter(|next| is_own_page(next)).unwrap_or("/");
    match attempt.key {
        Some(key) if access.accepts_key(&key) => {
            ([(header::SET_COOKIE, access.cookie(&headers))], Redirect::to(next)).into_response()
        }
        Some(_) => (StatusCode::UNAUTHORIZED, Page(Login { next, refused: true })).into_response(),
        None => Page(Login { next, refused: false }).into_response(),
    }
}

/// Whether a person, and not a script, is expected at this path.
pub fn is_own_page(path: &str) -> bool {
    let section = path.strip_prefix('/').and_then(|rest| rest.split('/').next());
    (path == "/" || matches!(section, Some("board" | "review" | "sessions" | "settings" | "setup")))
        && path.bytes().all(|byte| byte.is_ascii_graphic())
}
