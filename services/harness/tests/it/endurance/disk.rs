//! A disk that really fills, under a server that goes on.

use std::path::{Path, PathBuf};

use reqwest::Method;

use crate::support::*;

/// Also gives the path of a file on that disk.
async fn serve_on_a_small_disk(project: &Project) -> (Server, PathBuf) {
    let script = "mkdir -m 700 ~/.planck/workspaces && \
        mount -t tmpfs -o size=16m,mode=700 small ~/.planck/workspaces && exec \"$0\" serve --port 0";
    let arguments = ["--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_planck")];
    let server = Server::start(project.program("unshare", &arguments)).await;
    let (pid, home) = (server.child.id().unwrap(), project.home());
    (server, format!("/proc/{pid}/root{}/.planck/workspaces/filler", home.display()).into())
}

fn fill(filler: &Path) {
    let full = std::fs::write(filler, vec![1; 16 << 20]).unwrap_err();
    assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
}

#[tokio::test]
#[ignore = "needs root, to mount a small disk"]
async fn a_full_disk_gives_a_clear_error_and_the_server_recovers_with_the_space() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let (server, filler) = serve_on_a_small_disk(&project).await;
    let mut chat = server.chat().await;
    chat.ask("before").await;
    chat.at_rest().await;

    fill(&filler);
    assert_eq!(server.send(Method::GET, "/healthz", Value::Null).await.0, 503);
    let prompt = json!({"text": "refused ".repeat(20_000)});
    let (status, reply) = server.send(Method::POST, &chat.path("/prompt"), prompt).await;
    assert_eq!(status, 503);
    assert_has(&reply["error"], "disk is full");
    assert_eq!(chat.transcript().await, ["user: before", "assistant: ok"]);

    std::fs::remove_file(filler).unwrap();
    server.get("/healthz").await;
    chat.prompt("after").await;
    chat.at_rest().await;
    let expected = ["user: before", "assistant: ok", "user: after", "assistant: ok"];
    assert_eq!(chat.transcript().await, expected);
    model.assert_sound();
}

#[tokio::test]
#[ignore = "needs root, to mount a small disk"]
async fn a_turn_that_a_full_disk_stopped_goes_on_when_there_is_room() {
    let gate = Gate::default();
    let too_long = says(&"lost ".repeat(40_000)).after(&gate);
    let model = ScriptedModel::sequence([too_long, says("stored")]).await;
    let project = Project::new(&model);
    let (server, filler) = serve_on_a_small_disk(&project).await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    model.wait_for("claude", 1).await;
    fill(&filler);
    gate.open();
    assert_has(&chat.through("error").await.last().unwrap().to_string(), "disk is full");

    std::fs::remove_file(filler).unwrap();
    until(async || chat.transcript().await == ["user: go", "assistant: stored"]).await;
}
