//! What a person has been told is stored stays so, and is not done twice.

use std::process::Stdio;

use reqwest::Method;
use tokio::process::Command;

use crate::support::*;

async fn send(chat: &Chat<'_>, text: &str, key: &str) {
    chat.post("/prompt", json!({"text": text, "key": key})).await;
    chat.at_rest().await;
}

#[tokio::test]
async fn a_key_outlasts_a_restart_is_free_after_an_undo_and_comes_back_with_a_redo() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let chat = server.chat().await;
    send(&chat, "deploy", "k").await;
    let id = chat.id.clone();
    server.kill().await;

    let server = project.serve().await;
    let chat = server.rejoin(&id, None).await;
    send(&chat, "deploy", "k").await;
    chat.post("/undo", json!({})).await;
    chat.post("/redo", json!({})).await;
    send(&chat, "deploy", "k").await;
    assert_eq!(model.requests().len(), 1);

    chat.post("/undo", json!({})).await;
    for _ in 0..2 {
        send(&chat, "deploy", "k").await;
    }
    assert_eq!(model.requests().len(), 2);
    assert_eq!(chat.transcript().await, ["user: deploy", "assistant: ok"]);
}

#[tokio::test]
async fn a_command_or_an_edit_that_is_sent_again_after_a_restart_is_done_once() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let chat = server.chat().await;
    for text in ["one", "two", "three"] {
        send(&chat, text, "").await;
    }
    send(&chat, "/undo", "u").await;
    let messages = server.get(&chat.path("/messages")).await;
    let edit = json!({"text": "second", "key": "e", "replace": messages["messages"][2]["id"]});
    chat.post("/prompt", edit.clone()).await;
    chat.at_rest().await;
    let (id, before) = (chat.id.clone(), chat.transcript().await);
    assert_eq!(before, ["user: one", "assistant: ok", "user: second", "assistant: ok"]);
    server.kill().await;

    let server = project.serve().await;
    let chat = server.rejoin(&id, None).await;
    chat.post("/prompt", edit).await;
    send(&chat, "/undo", "u").await;
    assert_eq!((chat.transcript().await, model.requests().len()), (before, 4));
}

#[tokio::test]
#[ignore = "needs strace"]
async fn a_prompt_an_answer_and_a_decision_are_flushed_before_they_are_acknowledged() {
    let question = calls("ask_user", json!({"question": "Which?"}));
    let model = ScriptedModel::sequence([says("ok"), question, bash("true"), says("ok")]).await;
    let project = Project::new(&model);
    project.configure(|config| config["permissions"] = json!({"bash": "ask"}));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("A new store is flushed anyway.").await;

    let (pid, file) = (server.child.id().unwrap().to_string(), project.home().join("trace"));
    let mut strace = Command::new("strace");
    strace.args(["-fy", "-e", "trace=fsync,fdatasync", "-p", &pid, "-o"]).arg(&file);
    let _strace = strace.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let is_traced = |task: std::fs::DirEntry| {
        let status = std::fs::read_to_string(task.path().join("status")).unwrap_or_default();
        !status.contains("TracerPid:\t0")
    };
    let tasks = || std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    until(async || tasks().all(is_traced)).await;

    let flushes = || std::fs::read_to_string(&file).unwrap().matches("planck.db-wal").count();
    let assert_flushed = async |path: String, body: Value| {
        let before = flushes();
        server.ok(Method::POST, &path, body).await;
        assert!(flushes() > before, "{path} was acknowledged with nothing flushed");
    };
    assert_flushed(chat.path("/prompt"), json!({"text": "go"})).await;
    chat.through("question").await;
    assert_flushed(chat.path("/answer"), json!({"text": "This."})).await;
    let events = chat.through("approval").await;
    let approval = format!("/approvals/{}", only(&events, "approval")["id"].as_str().unwrap());
    assert_flushed(chat.path(&approval), json!({"decision": "allow"})).await;
}
