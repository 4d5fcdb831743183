//! The chat page and the login page, both built into the binary.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use axum::{Form, Router};
use serde::Deserialize;

use super::Access;

const SCRIPT: &str = "text/javascript; charset=utf-8";

#[derive(Deserialize)]
struct Login {
    key: Option<String>,
}

pub fn private() -> Router {
    Router::new()
        .route("/", get(Html(include_str!("../../assets/chat.html"))))
        .route("/assets/chat.js", asset(SCRIPT, include_str!("../../assets/chat.js")))
        .route("/assets/api.js", asset(SCRIPT, include_str!("../../assets/api.js")))
        .route("/assets/widget.js", asset(SCRIPT, include_str!("../../assets/widget.js")))
        .route("/assets/dom.js", asset(SCRIPT, include_str!("../../assets/dom.js")))
        .route(
            "/assets/conversation.js",
            asset(SCRIPT, include_str!("../../assets/conversation.js")),
        )
}

pub fn public(access: Arc<Access>) -> Router {
    Router::new().route("/login", get(login).post(login)).with_state(access).route(
        "/login/style.css",
        asset("text/css; charset=utf-8", include_str!("../../assets/style.css")),
    )
}

pub fn login_page(status: StatusCode, complaint: &'static str) -> Response {
    (status, Html(include_str!("../../assets/login.html").replace("{complaint}", complaint)))
        .into_response()
}

fn asset(media_type: &'static str, text: &'static str) -> MethodRouter {
    get(([(header::CONTENT_TYPE, media_type)], text))
}

/// The redirect takes the key out of the address bar.
async fn login(
    State(access): State<Arc<Access>>,
    headers: HeaderMap,
    Form(login): Form<Login>,
) -> Response {
    match login.key {
        Some(key) if access.accepts_key(&key) => {
            ([(header::SET_COOKIE, access.cookie(&headers))], Redirect::to("/")).into_response()
        }
        Some(_) => login_page(StatusCode::UNAUTHORIZED, "That is not the key."),
        None => login_page(StatusCode::OK, ""),
    }
}
