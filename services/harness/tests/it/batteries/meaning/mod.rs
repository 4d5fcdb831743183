//! Search by meaning, through `search_workspace` and `session_search`.

mod cost;
mod hub;
mod local;
mod provider;
mod remote;
mod vectors;

use std::fs;
use std::path::PathBuf;

use axum::Router;
use tokio::net::TcpListener;

use crate::support::*;

const KEYWORD_ONLY: &str = "Searched by keyword only";
const PARTIAL: &str = "Search by meaning";

/// Gives the address at which `router` is served until the test ends.
async fn listen(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

async fn search(batteries: &Batteries, query: &str) -> String {
    batteries.ok("search_workspace", json!({"query": query})).await
}

/// Asks again until the result is `wanted`, since a busy machine may miss the tool's deadline.
async fn ask_until(
    batteries: &Batteries,
    tool: &str,
    query: &str,
    wanted: impl Fn(&str) -> bool,
) -> String {
    let mut result = String::new();
    until(async || {
        result = batteries.ok(tool, json!({"query": query})).await;
        wanted(&result)
    })
    .await;
    result
}

async fn search_until(batteries: &Batteries, query: &str, fragment: &str) -> String {
    ask_until(batteries, "search_workspace", query, |result| result.contains(fragment)).await
}

fn is_complete(result: &str) -> bool {
    !result.contains(KEYWORD_ONLY) && !result.contains(PARTIAL)
}

/// The result once every passage has a vector.
async fn fused(batteries: &Batteries, query: &str) -> String {
    ask_until(batteries, "search_workspace", query, is_complete).await
}

async fn recall(batteries: &Batteries, query: &str) -> String {
    ask_until(batteries, "session_search", query, is_complete).await
}

/// Delivers a conversation of one message for each name and text.
async fn converse(batteries: &Batteries, conversations: &[(&str, &str)]) {
    let messages = conversations.iter().zip(1..).map(|((name, text), id)| {
        json!({
            "id": id, "session": name, "session_name": name, "agent": "lead", "role": "user",
            "created_at": "2026-01-05T10:00:00Z", "text": text,
        })
    });
    let messages: Vec<_> = messages.collect();
    let delivery = json!({"after": 0, "through": messages.len(), "messages": messages});
    batteries.ok("sessions", delivery).await;
}

/// One for each model that has embedded the collection.
fn vector_files(project: &Project, collection: &str) -> Vec<PathBuf> {
    let folder = project.workspace().state_dir().join("vectors").join(collection);
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|end| end != "lock")).collect()
}
