//! Many sessions that stream at once, each to a listener.

use std::convert::Infallible;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::body::{Body, Bytes};
use axum::serve::ListenerExt;
use futures::{StreamExt, future, stream};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::sleep_until;

use crate::server::Server;
use crate::subject::Subject;
use crate::{model, percentile, process, report};

const SESSIONS: u32 = 1_000;
const TOKENS: u32 = 1_200;
const BETWEEN_TOKENS: Duration = Duration::from_millis(50);
/// A third of a reply's length, so all stream together for two thirds of it.
const RAMP: Duration = Duration::from_secs(20);

pub async fn run(subject: &Subject) -> Result<()> {
    let epoch = Instant::now();
    let server = Server::start(subject, &slow_model(epoch).await?).await?;
    let listeners = (0..SESSIONS).map(async |number| {
        sleep_until((epoch + RAMP * number / SESSIONS).into()).await;
        listen(&server, epoch).await
    });
    let delays = future::try_join_all(listeners).await?.concat();
    let what = format!("{SESSIONS} streaming sessions");
    report(&format!("{what}: peak memory"), process::memory(server.pid, "VmHWM")?, "MiB");
    for percent in [50, 99] {
        report(&format!("{what}: delay, percentile {percent}"), percentile(&delays, percent), "ms");
    }
    Ok(())
}

/// How long each token took from the model to here. It fails if one is lost.
async fn listen(server: &Server, epoch: Instant) -> Result<Vec<Duration>> {
    let mut events = pin!(server.prompt(&server.create_session().await?, "hi").await?);
    let mut delays = Vec::new();
    while let Some(event) = events.next().await {
        ensure!(event["event"] != "error" && event["event"] != "retry", "{event}");
        let text = event["text"].as_str().filter(|_| event["event"] == "text_delta");
        for token in text.unwrap_or_default().split_whitespace() {
            let sent = Duration::from_micros(token.parse().context("a token was damaged")?);
            delays.push(epoch.elapsed() - sent);
        }
    }
    ensure!(delays.len() == TOKENS as usize, "{} of {TOKENS} tokens arrived", delays.len());
    Ok(delays)
}

/// Each of its tokens is the time at which it was sent.
async fn slow_model(epoch: Instant) -> Result<String> {
    let reply = move |_: Bytes| async move {
        let start = Instant::now();
        let tokens = stream::iter(0..TOKENS).then(move |number| async move {
            sleep_until((start + BETWEEN_TOKENS * number).into()).await;
            let token = format!("{} ", epoch.elapsed().as_micros());
            model::frame(&json!({"type": "response.output_text.delta", "delta": token}))
        });
        Body::from_stream(tokens.chain(stream::iter([model::completed()])).map(Ok::<_, Infallible>))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(reply)).into_future());
    Ok(url)
}
