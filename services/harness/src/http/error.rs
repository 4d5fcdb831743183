//! Every failure is JSON with a fitting status.

use axum::Json;
use axum::body::{Bytes, to_bytes};
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use planck_headless::Error;
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

pub type ApiResult<T> = Result<Json<T>, ApiError>;

pub struct ApiError(pub StatusCode, pub String);

#[derive(Serialize, ToSchema)]
pub struct ErrorBody {
    error: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self(status, message.into())
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::InUse(_) => StatusCode::CONFLICT,
            Error::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Error::Config(_) => StatusCode::UNPROCESSABLE_ENTITY,
            _ => {
                tracing::error!("{error}");
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(ErrorBody { error: self.1 })).into_response()
    }
}

/// Rewrites the plain-text refusals that axum makes by itself.
pub async fn as_json(response: Response) -> Response {
    let media_type = response.headers().get(header::CONTENT_TYPE);
    if response.status().as_u16() < 400
        || media_type.is_some_and(|t| !t.as_bytes().starts_with(b"text/plain"))
    {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text = to_bytes(body, 4096).await.unwrap_or_default();
    let text = if text.is_empty() {
        head.status.to_string()
    } else {
        String::from_utf8_lossy(&text).into_owned()
    };
    head.headers.remove(header::CONTENT_TYPE);
    head.headers.remove(header::CONTENT_LENGTH);
    (head.headers, ApiError(head.status, text)).into_response()
}

/// A JSON body under any content type, so that `curl -d` works. No body counts as `{}`.
pub struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let bytes =
            Bytes::from_request(request, state).await.map_err(IntoResponse::into_response)?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        let parsed = serde_json::from_slice(if json.is_empty() { b"{}" } else { json });
        parsed.map(Self).map_err(|error| {
            ApiError(StatusCode::BAD_REQUEST, format!("the JSON body is wrong: {error}"))
                .into_response()
        })
    }
}
