//! Handles requests while the server shuts down.

use std::pin::pin;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::future::select;
use futures::{StreamExt, future::Either, stream};

use super::error::ApiError;
use crate::stop::{REFUSAL, Stop};

pub async fn guard(State(stop): State<Stop>, request: Request, next: Next) -> Response {
    let reads = request.method().is_safe();
    let path = request.uri().path();
    let _until_answered = (!reads).then(|| stop.write_requests.token());
    // Aborts are still accepted, since work that is not stopped now resumes at the next start.
    let stops_work = path.ends_with("/abort") || path.ends_with("/interrupt");
    if stop.started.is_cancelled() && (path == "/healthz" || !reads && !stops_work) {
        let refusal = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, REFUSAL);
        return ([(header::RETRY_AFTER, "10")], refusal).into_response();
    }
    let response = next.run(request).await;
    let media_type = response.headers().get(header::CONTENT_TYPE);
    if reads && media_type.is_some_and(|it| it == "text/event-stream") {
        return response.map(|body| end_at_shutdown(body, stop));
    }
    response
}

/// Ends an event stream once shutdown has finished, after sending any frames that are ready.
fn end_at_shutdown(body: Body, stop: Stop) -> Body {
    Body::from_stream(stream::unfold(
        (body.into_data_stream(), stop),
        async |(mut frames, stop)| {
            let frame = match select(frames.next(), pin!(stop.finished.cancelled())).await {
                Either::Left((frame, _)) => frame,
                Either::Right(_) => None,
            };
            Some((frame?, (frames, stop)))
        },
    ))
}
