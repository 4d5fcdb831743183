//! The web page. Its routes are no part of the API, and may change with any version.

mod activity;
mod assets;
mod calls;
mod card;
mod changes;
mod chat;
mod context;
mod diff;
mod draft;
pub mod format;
mod highlight;
mod inbox;
mod languages;
mod live;
mod login;
mod markdown;
mod panels;
mod patch;
mod session_list;
mod transcript;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::response::{Html, IntoResponse, Response};
use planck_headless::Error;
use planck_headless::unstable::Backend;

use super::Access;
use super::error::ApiError;

pub use assets::asset;

pub use diff::Diff;
pub use format::{dollars, inline_code, markdown_preview};
pub use login::{is_own_page, login_page};
pub use markdown::markdown;

/// A template, as a reply.
pub struct Page<T>(pub T);

/// An error that is rendered as an HTML page, not as JSON.
pub struct Failure(ApiError);

#[derive(Template)]
#[template(path = "failure.html")]
struct ErrorPage<'a> {
    reason: &'a str,
}

pub fn private(planck: Backend) -> Router {
    chat::routes().merge(card::routes()).with_state(planck).merge(assets::private())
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
        (status, Page(ErrorPage { reason: &reason })).into_response()
    }
}

impl From<askama::Error> for ApiError {
    fn from(error: askama::Error) -> Self {
        Error::Storage(format!("the page cannot be rendered: {error}")).into()
    }
}
