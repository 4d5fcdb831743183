//! The web page. Its routes are no part of the API, and may change with any version.

mod activity;
mod assets;
mod calls;
mod changes;
mod chat;
mod diff;
mod draft;
mod highlight;
mod languages;
mod live;
mod login;
mod markdown;
mod panels;
mod patch;
mod rail;
mod scene;
mod transcript;
pub mod words;

use std::sync::Arc;

use askama::Template;
pub use assets::asset;
use axum::Router;
use axum::response::{Html, IntoResponse, Response};

pub use diff::Diff;
pub use login::{is_own_page, login_page};
pub use markdown::markdown;
use planck_headless::{Error, Planck};
pub use words::{dollars, gist, ticked};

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

pub fn private(planck: Planck) -> Router {
    chat::routes().with_state(planck).merge(assets::private())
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
