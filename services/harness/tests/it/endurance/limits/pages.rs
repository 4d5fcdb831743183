//! Fetched pages, from a loopback listener of the test's own.

use std::convert::Infallible;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::get;
use futures::stream;
use tokio::net::TcpListener;

use super::{MB, assert_carries_on, begin, call, deflated_megabyte, obey, serve};
use crate::support::*;

const GZIP_HEAD: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\xff";

/// A body that does not state its length.
fn chunked(chunks: impl Iterator<Item = Bytes> + Send + 'static) -> Body {
    Body::from_stream(stream::iter(chunks.map(Ok::<_, Infallible>)))
}

fn site() -> Router {
    let megabyte = || Bytes::from(format!("{:1023}\n", "a line").repeat(1024));
    let full = move || std::iter::repeat_n(megabyte(), 10);
    let bomb = || {
        let endless = std::iter::repeat(deflated_megabyte().into());
        chunked(std::iter::once(GZIP_HEAD.into()).chain(endless))
    };
    Router::new()
        .route("/full", get(async move || chunked(full())))
        .route("/over", get(async move || chunked(full().chain(["x".into()]))))
        .route("/stated", get(async || "x".repeat(10 * MB + 1)))
        .route("/endless", get(async move || chunked(std::iter::repeat(megabyte()))))
        .route("/bomb", get(async move || ([("content-encoding", "gzip")], bomb())))
}

#[tokio::test]
async fn a_page_has_10_mb_once_unpacked() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, site()).into_future());
    let model = ScriptedModel::serve(obey).await;
    let project = Project::new(&model);
    project.configure(|config| config["allow_hosts"] = json!([host]));
    let server = serve(&project).await;
    let mut chat = begin(&server).await;
    for page in ["over", "stated", "endless", "bomb"] {
        let address = json!({"url": format!("http://{host}/{page}")});
        let refusal = call(&mut chat, "web_fetch", address).await.expect_err(page);
        assert_has(&refusal, "larger than 10 MB, the limit for a fetched page");
    }
    let last_line = json!({"url": format!("http://{host}/full"), "offset": 10 * 1024});
    assert_has(&call(&mut chat, "web_fetch", last_line).await.unwrap(), "\n\na line");
    assert_carries_on(&server, chat).await;
}
