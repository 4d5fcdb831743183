//! Many sessions that stream at once, each to a listener.
//!
//! The model and the listeners share the machine with the server, so they use bare sockets.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep_until;

use crate::server::Server;
use crate::subject::Subject;
use crate::{model, percentile, process, report};

const TOKENS: u32 = 1_200;
const BETWEEN_TOKENS: Duration = Duration::from_millis(50);
/// A third of a reply's length, so all stream together for two thirds of it.
const RAMP: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
struct Event<'a> {
    event: &'a str,
    #[serde(default)]
    text: &'a str,
}

pub async fn run(subject: &Subject, sessions: u32) -> Result<()> {
    let epoch = Instant::now();
    let server = Server::start(subject, &slow_model(epoch).await?).await?;
    let listeners = (0..sessions).map(async |number| {
        sleep_until((epoch + RAMP * number / sessions).into()).await;
        listen(&server, epoch).await
    });
    let delays = future::try_join_all(listeners).await?.concat();
    let what = format!("{sessions} streaming sessions");
    report(&format!("{what}: peak memory"), process::memory(server.pid, "VmHWM")?, "MiB");
    for percent in [50, 99] {
        report(&format!("{what}: delay, percentile {percent}"), percentile(&delays, percent), "ms");
    }
    let busy = process::busy_millis(server.pid)? * 1e3 / delays.len() as f64;
    report(&format!("{what}: processor time for a token"), busy, "µs");
    Ok(())
}

/// How long each token took from the model to here. It fails if one is lost.
async fn listen(server: &Server, epoch: Instant) -> Result<Vec<Duration>> {
    let (session, host) = (server.create_session().await?, server.address.authority());
    let mut socket = BufReader::new(TcpStream::connect(host).await?);
    let request = format!("GET {session}/events?after=0 HTTP/1.1\r\nhost: {host}\r\n\r\n");
    socket.write_all(request.as_bytes()).await?;
    server.call(Method::POST, &format!("{session}/prompt"), Some(json!({"text": "hi"}))).await?;
    let (mut delays, mut line) = (Vec::with_capacity(TOKENS as usize), String::new());
    loop {
        line.clear();
        ensure!(socket.read_line(&mut line).await? > 0, "the events ended early");
        let Some(data) = line.strip_prefix("data: ") else { continue };
        match serde_json::from_str(data).with_context(|| data.to_owned())? {
            Event { event: "text_delta", text } => {
                for token in text.split_whitespace() {
                    let sent = Duration::from_micros(token.parse().context("a token was damaged")?);
                    delays.push(epoch.elapsed() - sent);
                }
            }
            Event { event: "idle", .. } if !delays.is_empty() => break,
            Event { event, .. } => ensure!(event != "error" && event != "retry", "{data}"),
        }
    }
    ensure!(delays.len() == TOKENS as usize, "{} of {TOKENS} tokens arrived", delays.len());
    Ok(delays)
}

async fn slow_model(epoch: Instant) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(reply(socket, epoch));
        }
    });
    Ok(url)
}

/// Each token is the time at which it was sent, in a chunk of its own.
async fn reply(mut socket: TcpStream, epoch: Instant) -> Result<()> {
    const HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\
        connection: close\r\ntransfer-encoding: chunked\r\n\r\n";
    let chunk = |data: &str| format!("{:x}\r\n{data}\r\n", data.len());
    let frame = model::frame(&json!({"type": "response.output_text.delta", "delta": "@ "}));
    socket.set_nodelay(true)?;
    socket.read_u8().await?;
    socket.write_all(HEAD.as_bytes()).await?;
    let start = Instant::now();
    for number in 0..TOKENS {
        sleep_until((start + BETWEEN_TOKENS * number).into()).await;
        let token = frame.replace('@', &epoch.elapsed().as_micros().to_string());
        socket.write_all(chunk(&token).as_bytes()).await?;
    }
    socket.write_all((chunk(&model::completed()) + &chunk("")).as_bytes()).await?;
    // Closing with the request unread would reset the connection.
    socket.read_to_end(&mut Vec::new()).await?;
    Ok(())
}
