//! Half an hour of mixed work, to show that nothing piles up.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, future};
use reqwest::Method;
use serde_json::{Value, json};

use crate::server::Server;
use crate::subject::Subject;
use crate::{model, process};

const SPELLS: u32 = 10;
const SPELL: Duration = Duration::from_secs(180);
const CLIENTS: usize = 4;
const PAUSE: Duration = Duration::from_millis(500);
const ABORTED: &str = "wait to be stopped";

pub async fn run(subject: &Subject) -> Result<()> {
    subject.configure(json!({"embeddings": "off"}))?;
    let made = AtomicUsize::new(0);
    let (url, _) =
        model::serve(move |request| reply(request, made.fetch_add(1, Ordering::Relaxed)))?;
    let (server, mut sessions) = (Server::start(subject, &url).await?, 0);
    println!("Minute  Sessions     MiB  Without mapped files  Descriptors  Processes");
    for spell in 1..=SPELLS {
        let end = Instant::now() + SPELL;
        while Instant::now() < end {
            future::try_join_all((0..CLIENTS).map(|client| session(&server, client))).await?;
            sessions += CLIENTS;
            tokio::time::sleep(PAUSE).await;
        }
        let family = process::family(server.pid);
        let memory = |field| family.iter().flat_map(|it| process::memory(*it, field)).sum::<f64>();
        println!(
            "{:>6}{sessions:>10}{:>8.1}{:>22.1}{:>13}{:>11}",
            (SPELL * spell).as_secs() / 60,
            memory("VmRSS"),
            memory("RssAnon"),
            family.iter().flat_map(|it| process::descriptors(*it)).sum::<u64>(),
            family.len()
        );
    }
    Ok(())
}

/// Goes through the tools, by the number of results so far.
fn reply(request: &[u8], number: usize) -> Value {
    let request = String::from_utf8_lossy(request);
    let path = format!("notes/{}.md", number % 50);
    let (tool, arguments) = match request.matches("function_call_output").count() {
        _ if request.contains(ABORTED) => ("bash", json!({"command": "sleep 600 & sleep 600"})),
        _ if !request.contains("\"subagent\"") => return model::says("found"),
        0 => ("write", json!({"path": path, "content": format!("note number {number}\n")})),
        1 => ("bash", json!({"command": "seq 20000"})),
        2 => ("search_workspace", json!({"query": "note"})),
        3 => ("subagent", json!({"prompt": "Look around."})),
        _ => return model::says("done"),
    };
    model::calls(number, tool, &arguments)
}

/// A turn with tools, one that is aborted, and an end that is a close or a purge.
async fn session(server: &Server, client: usize) -> Result<()> {
    let session = server.create_session().await?;
    let events: Vec<_> = server.prompt(&session, "work").await?.collect().await;
    let worked =
        events.iter().filter(|event| event["event"] == "tool_end" && event["error"] == false);
    ensure!(worked.count() == 4, "the turn went wrong: {events:?}");
    let events = server.prompt(&session, ABORTED).await?;
    events.any(async |event| event["event"] == "tool_start").await;
    server.call(Method::POST, &format!("{session}/abort"), None).await?;
    server.call(Method::DELETE, &format!("{session}?purge={}", client == 0), None).await?;
    Ok(())
}
