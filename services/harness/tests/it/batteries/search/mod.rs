//! `search_workspace` and `session_search`.

mod contract;
mod documents;
mod files;
mod freshness;
mod sessions;
mod typesense;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Batteries, Project, Value, json, until};

fn project() -> Project {
    let project = Project::bare();
    project.configure(|config| config["embeddings"] = json!("off"));
    project
}

/// The first answer that is complete, and that comes from Typesense if there is one.
async fn ask(batteries: &Batteries, tool: &str, query: &str) -> String {
    let mut answer = String::new();
    until(async || {
        answer = batteries.ok(tool, json!({"query": query})).await;
        !answer.contains("still being indexed") && !answer.contains("built-in index answered")
    })
    .await;
    answer
}

/// The first line of each hit.
fn headings(answer: &str) -> Vec<&str> {
    let others = [" ", "[", "Nothing found"];
    answer
        .lines()
        .filter(|it| !it.is_empty() && !others.iter().any(|o| it.starts_with(o)))
        .collect()
}

/// The path of each hit, best first.
async fn ranked(batteries: &Batteries, query: &str) -> Vec<String> {
    let answer = ask(batteries, "search_workspace", query).await;
    headings(&answer).iter().map(|line| line.rsplit_once(':').unwrap().0.to_owned()).collect()
}

/// The files with a hit, in order of name and joined by spaces.
async fn found(batteries: &Batteries, query: &str) -> String {
    let mut paths = ranked(batteries, query).await;
    paths.sort();
    paths.dedup();
    paths.join(" ")
}

fn message(id: u64, session: &str, role: &str, text: &str) -> Value {
    json!({
        "id": id, "session": session, "session_name": format!("About {session}"), "agent": "lead",
        "created_at": "2026-03-04T05:06:07Z", "role": role, "text": text,
    })
}

/// Calls the hook as the harness does, and gives the id after which it wants the log again.
async fn deliver(to: &Batteries, after: u64, messages: &[Value], purged: &[&str]) -> Option<u64> {
    let through = messages.last().map_or(after, |message| message["id"].as_u64().unwrap());
    let delivery =
        json!({"after": after, "through": through, "messages": messages, "purged": purged});
    let answer: Value = serde_json::from_str(&to.ok("sessions", delivery).await).unwrap();
    answer["resend_after"].as_u64()
}

fn index_folder(project: &Project, name: &str) -> PathBuf {
    project.workspace().state_dir().join("index").join(name)
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}
