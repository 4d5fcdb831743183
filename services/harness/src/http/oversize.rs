//! Responses to a request whose body is too large.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::stream::{self, Fuse, StreamExt};
use tokio::sync::Mutex;

use super::error::ApiError;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

/// Replaces axum's own 413 response with one that names the `limit`.
pub async fn name_limit(State(limit): State<&'static str>, response: Response) -> Response {
    let media_type = response.headers().get(header::CONTENT_TYPE);
    let is_ours = media_type.is_some_and(|it| it == "application/json");
    if response.status() != StatusCode::PAYLOAD_TOO_LARGE || is_ours {
        return response;
    }
    let problem = format!("the request is too large: the limit is {limit}");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, problem).into_response()
}

/// Answers at once, and throws away the rest of a refused body. Many clients read nothing until
/// they have sent everything, and would see a broken connection in place of the refusal.
pub async fn drain_refused_body(request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let (head, body) = request.into_parts();
    let rest = Arc::new(Mutex::new(body.into_data_stream().fuse()));
    let shared = stream::unfold(rest.clone(), async |rest| {
        let chunk = rest.lock().await.next().await?;
        Some((chunk, rest))
    });
    let response = next.run(Request::from_parts(head, Body::from_stream(shared.fuse()))).await;
    if response.status() == StatusCode::PAYLOAD_TOO_LARGE {
        tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, discard(rest)));
    }
    response
}

async fn discard(rest: Arc<Mutex<Fuse<BodyDataStream>>>) {
    let mut rest = rest.lock().await;
    while let Some(Ok(_)) = rest.next().await {}
}
