//! Settings, as an API and as pages.

mod defaults;
mod mcp_servers;
mod memory;
mod models;
mod pages;
mod secrets;
mod skills;
mod teams;
mod webhook;

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use planck_headless::unstable::{Backend, FileText, SettingScope};
use planck_headless::{Error, Workspace};
use reqwest::Url;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;

use super::error::{ApiError, ApiResult, Body};

/// Where an authorization server sends the browser back to. People register this, so it must stay.
pub const SIGN_IN_CALLBACK: &str = "/settings/mcp/callback";

/// `address` is the URL of the server's web page.
pub fn routes(address: Url) -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .merge(secrets::routes())
        .merge(models::routes())
        .merge(defaults::routes())
        .merge(skills::routes())
        .merge(teams::routes())
        .merge(mcp_servers::routes(address))
        .merge(memory::routes())
        .merge(webhook::routes())
        .merge(pages::routes().into())
}

/// Where something that is saved holds.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Scope {
    #[default]
    Workspace,
    Global,
}

#[derive(Serialize, ToSchema)]
struct Saved {
    /// Always true.
    ok: bool,
    /// What keeps the change from working as it may have been meant to.
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct EditableFile {
    /// Null for what is built in.
    path: Option<String>,
    text: String,
    /// To send with an edit, which is refused with 409 if the file has changed since.
    version: String,
}

/// As [`Body`], but a refusal quotes nothing, since the body may hold a secret.
struct SecretBody<T>(T);

impl From<Scope> for SettingScope {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Workspace => Self::Workspace,
            Scope::Global => Self::Global,
        }
    }
}

impl From<FileText> for EditableFile {
    fn from(FileText { path, text, version, .. }: FileText) -> Self {
        Self { path: path.map(|path| path.display().to_string()), text, version }
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for SecretBody<T> {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        const WRONG: &str = "the JSON body is wrong, and is not quoted as it may hold a secret; \
            compare it with /api/openapi.json";
        match Body::from_request(request, state).await {
            Ok(Body(body)) => Ok(Self(body)),
            Err(refusal) if refusal.status() == StatusCode::BAD_REQUEST => {
                Err(ApiError::new(StatusCode::BAD_REQUEST, WRONG).into_response())
            }
            Err(other) => Err(other),
        }
    }
}

fn saved(warnings: impl IntoIterator<Item = String>) -> ApiResult<Saved> {
    Ok(Json(Saved { ok: true, warnings: warnings.into_iter().collect() }))
}

/// Runs work on the workspace's files off the runtime's threads.
async fn with_workspace_blocking<T: Send + 'static>(
    planck: &Backend,
    work: impl FnOnce(&Workspace) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let workspace = planck.workspace().clone();
    let done = tokio::task::spawn_blocking(move || work(&workspace)).await;
    done.map_err(|error| Error::Storage(error.to_string()))?
}
