//! What clients meet while the server stops.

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
    let (reads, path) = (request.method().is_safe(), request.uri().path());
    let _until_answered = (!reads).then(|| stop.orders.token());
    // Work that is not stopped now goes on at the next start.
    let stops_work = path.ends_with("/abort") || path.ends_with("/interrupt");
    if stop.begun.is_cancelled() && (path == "/healthz" || !reads && !stops_work) {
        let refusal = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, REFUSAL);
        return ([(header::RETRY_AFTER, "10")], refusal).into_response();
    }
    let response = next.run(request).await;
    let media_type = response.headers().get(header::CONTENT_TYPE);
    if reads && media_type.is_some_and(|it| it == "text/event-stream") {
        return response.map(|body| until_over(body, stop));
    }
    response
}

/// Frames that are ready go out first.
fn until_over(body: Body, stop: Stop) -> Body {
    Body::from_stream(stream::unfold(
        (body.into_data_stream(), stop),
        async |(mut frames, stop)| {
            let frame = match select(frames.next(), pin!(stop.over.cancelled())).await {
                Either::Left((frame, _)) => frame,
                Either::Right(_) => None,
            };
            Some((frame?, (frames, stop)))
        },
    ))
}
