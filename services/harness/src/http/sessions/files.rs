//! Files for a prompt: uploaded ones, and the workspace's own.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use planck_headless::Error;
use planck_headless::unstable::{Backend, MAX_ATTACHMENT_BYTES};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::error::ApiError;
use crate::http::views::Attachment;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    /// The file's name.
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Completion {
    /// Part of a path.
    q: Option<String>,
}

/// Upload a file of up to 100 MB, for a prompt's `attachments`.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/attachments",
    params(("id" = String, Path), UploadQuery),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = CREATED, body = Attachment)),
)]
pub async fn attach(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Query(UploadQuery { name }): Query<UploadQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Attachment>), ApiError> {
    let length = headers.get(header::CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
    if length > Some(MAX_ATTACHMENT_BYTES) {
        return Err(Error::TooLarge("the file is too large: the limit is 100 MB".to_owned()).into());
    }
    let attachment = planck.session(&id).await?.attach(&name, body.into_data_stream()).await?;
    Ok((StatusCode::CREATED, Json(attachment.into())))
}

/// Find up to 50 paths in the workspace, best first.
#[utoipa::path(get, path = "/api/files", params(Completion), responses((status = OK, body = Vec<String>)))]
pub async fn complete_path(
    State(planck): State<Backend>,
    Query(query): Query<Completion>,
) -> Json<Vec<String>> {
    Json(planck.files(&query.q.unwrap_or_default()).await)
}
