//! The web page. Its routes are no part of the API, and may change with any version.

mod assets;
mod diff;
mod login;

use std::sync::Arc;

use askama::Template;
pub use assets::asset;
use axum::Router;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
pub use diff::Diff;
pub use login::{is_own_page, login_page};
use planck_headless::Error;

use super::Access;
use super::error::ApiError;

/// A template, as a reply.
pub struct Page<T>(pub T);

/// A page that tells a person why theirs cannot be shown.
pub struct Failure(ApiError);

#[derive(Template)]
#[template(path = "failure.html")]
struct Apology<'a> {
    reason: &'a str,
}

#[derive(Template)]
#[template(path = "chat.html")]
struct Chat;

pub fn private() -> Router {
    Router::new().route("/", get(async || Page(Chat))).merge(assets::private())
}

pub fn public(access: Arc<Access>) -> Router {
    login::routes(access).merge(assets::public())
}

impl<T: Template> IntoResponse for Page<T> {
    fn into_response(self) -> Response {
        self.0.render().map(Html).map_err(ApiError::from).into_response()
    }
}

impl<E: Into<ApiError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let ApiError(status, reason) = self.0;
        (status, Page(Apology { reason: &reason })).into_response()
    }
}

impl From<askama::Error> for ApiError {
    fn from(error: askama::Error) -> Self {
        Error::Storage(format!("the page cannot be rendered: {error}")).into()
    }
}
