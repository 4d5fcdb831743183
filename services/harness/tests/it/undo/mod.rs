//! Checkpoints, undo and forks.

mod browser;
mod copies;
mod databases;
mod files;
mod guards;
mod history;
mod jobs;
mod keeping;
mod limits;
mod messages;
mod others;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reqwest::Method;

use crate::support::*;

/// Runs a prompt that starts with `$` as a command, and one in JSON as `[tool, arguments]`.
async fn obedient() -> ScriptedModel {
    ScriptedModel::serve(|request| match request.items.last() {
        Some(Item::User(_)) => obey(request.last_user()),
        _ => says("Done."),
    })
    .await
}

fn obey(prompt: &str) -> Reply {
    match (prompt.strip_prefix("$ "), serde_json::from_str::<(String, Value)>(prompt)) {
        (Some(command), _) => bash(&format!("set -e; {command}")),
        (_, Ok((tool, arguments))) => calls(&tool, arguments),
        _ => says(&format!("Re: {prompt}")),
    }
}

fn write(path: &str, content: &str) -> Reply {
    calls("write", json!({"path": path, "content": content}))
}

#[track_caller]
fn assert_calls_worked(events: &[Value]) {
    let ends = named(events, "tool_end");
    assert!(!ends.is_empty() && ends.iter().all(|end| end["error"] == false), "{ends:#?}");
}

/// What the user does in the workspace. Gives the output.
async fn shell(project: &Project, script: &str) -> String {
    let mut command = project.program("bash", &["-ec", script]);
    Run::from(command.output().await.unwrap()).ok().stdout
}

/// Every path's type, mode and bytes, outside `.planck` and `.git`.
fn picture(project: &Project) -> BTreeMap<PathBuf, String> {
    fn add(folder: &Path, all: &mut BTreeMap<PathBuf, String>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let about = path.symlink_metadata().unwrap();
            let content = match () {
                _ if path.ends_with(".planck") || path.ends_with(".git") => continue,
                _ if about.is_symlink() => format!("{:?}", path.read_link().unwrap()),
                _ if about.is_file() => fs::read(&path).unwrap().escape_ascii().to_string(),
                _ => {
                    add(&path, all);
                    String::new()
                }
            };
            all.insert(path, format!("{:o} {content}", about.mode()));
        }
    }
    let mut all = BTreeMap::new();
    add(&project.path(""), &mut all);
    all
}

fn paths(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
}

async fn prompt_ids(server: &Server, session: &str) -> Vec<Value> {
    let page = server.get(&format!("/api/sessions/{session}/messages")).await;
    let messages = page["messages"].as_array().unwrap().iter();
    messages
        .filter(|it| it["role"] == "user" && it["name"].is_null())
        .map(|it| it["id"].clone())
        .collect()
}

/// The diff of the last prompt that changed files.
async fn last_diff(server: &Server, session: &str, query: &str) -> String {
    let route = format!("/api/sessions/{session}/changes");
    let id = server.get(&route).await.as_array().unwrap().last().unwrap()["message_id"].clone();
    let reply = server.get(&format!("{route}/{id}/diff{query}")).await;
    reply["diff"].as_str().unwrap().to_owned()
}

async fn status(server: &Server, path: &str, body: Value) -> u16 {
    server.send(Method::POST, path, body).await.0
}

fn checkpoints(project: &Project) -> PathBuf {
    project.workspace().state_dir().join("checkpoints")
}

async fn stored_text(project: &Project) -> String {
    let git = checkpoints(project).join("git");
    shell(project, &format!("git -C {} cat-file --batch-all-objects --batch", git.display())).await
}

/// Starts a repository in the current folder, with all its files in one commit.
const FIRST_COMMIT: &str =
    "git init -q -b main; git config user.name A; git config user.email a@example.org
    git add -A; git commit -qm first";

/// As if housekeeping had run on each of the seven days that end so many days ago.
fn pruned_for_a_week(project: &Project, days_ago: i64) {
    let last = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 / 86_400 - days_ago;
    let file = project.workspace().state_dir().join("pruning-days.json");
    fs::write(file, json!(Vec::from_iter(last - 6..=last)).to_string()).unwrap();
}

/// Planck, for which a write that takes a file past 2 MB fails as on a full disk.
async fn with_little_room(project: &Project, arguments: &[&str]) -> Run {
    let script =
        ["-c", "trap '' XFSZ; ulimit -f 2048; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_planck")];
    Run::from(project.program("bash", &[&script[..], arguments].concat()).output().await.unwrap())
}

/// A server that has found its housekeeping overdue, and has done it.
async fn after_housekeeping(project: &Project) -> Server {
    let due = "SELECT due_at FROM schedules WHERE name = ':housekeeping'";
    let first = project.serve().await;
    until(async || project.number(due).await.is_some()).await;
    first.kill().await;
    project.execute("UPDATE schedules SET due_at = 0").await;
    let server = project.serve().await;
    until(async || project.number(due).await > Some(0)).await;
    server
}

/// Returns once the times of files have moved on, so that what follows is told from what came before.
async fn let_the_clock_tick(project: &Project) {
    let goal = std::time::SystemTime::now() + std::time::Duration::from_millis(20);
    until(async || {
        project.write("../clock", "tick");
        project.path("../clock").metadata().unwrap().modified().unwrap() > goal
    })
    .await;
}
