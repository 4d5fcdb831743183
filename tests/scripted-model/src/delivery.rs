//! Puts a reply on the wire at the pace that the script asks for.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderName, HeaderValue, header::CONTENT_TYPE};
use axum::response::Response;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};

use crate::events::Events;
use crate::reply::{Delivery, Interruption};

const REPEAT_EVERY: Duration = Duration::from_millis(10);

pub(crate) async fn deliver(
    status: u16,
    content_type: &str,
    events: Events,
    delivery: Delivery,
) -> Response {
    let Delivery { headers, bytewise, start, interruption } = delivery;
    if let Some(gate) = start {
        gate.opened().await;
    }
    let (opening, rest) = events.split();
    let rest = stream::once(async move {
        match interruption {
            Some(Interruption::Cut) => return stream::empty().boxed(),
            Some(Interruption::Repeat(frame)) => {
                let paced = |frame| tokio::time::sleep(REPEAT_EVERY).map(move |()| frame);
                return stream::repeat(Bytes::from(frame)).then(paced).boxed();
            }
            Some(Interruption::Pause(gate)) => gate.opened().await,
            None => {}
        }
        stream::iter(rest).boxed()
    });
    let body = stream::iter(opening)
        .chain(rest.flatten())
        .flat_map(move |frame| stream::iter(chunks(frame, bytewise)))
        .map(Ok::<_, Infallible>);

    let mut response = Response::builder()
        .status(status)
        .header(CONTENT_TYPE, content_type)
        .body(Body::from_stream(body))
        .expect("the script gives a valid status");
    for (name, value) in headers {
        let name = HeaderName::try_from(name).expect("the script gives a valid header name");
        let value = HeaderValue::try_from(value).expect("the script gives a valid header value");
        response.headers_mut().insert(name, value);
    }
    response
}

fn chunks(frame: Bytes, bytewise: bool) -> Vec<Bytes> {
    if bytewise { (0..frame.len()).map(|at| frame.slice(at..=at)).collect() } else { vec![frame] }
}
