//! A disk that really fills, under a server that goes on.

use std::path::PathBuf;

use reqwest::Method;

use crate::support::*;

#[tokio::test]
#[ignore = "needs root, to mount a small disk"]
async fn a_full_disk_gives_a_clear_error_and_the_server_recovers_with_the_space() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let script = "mkdir -m 700 ~/.planck/workspaces && \
        mount -t tmpfs -o size=16m,mode=700 small ~/.planck/workspaces && exec \"$0\" serve --port 0";
    let arguments = ["--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_planck")];
    let server = Server::start(project.program("unshare", &arguments)).await;
    let mut chat = server.chat().await;
    chat.ask("before").await;
    chat.at_rest().await;

    let (pid, home) = (server.child.id().unwrap(), project.home());
    let filler = format!("/proc/{pid}/root{}/.planck/workspaces/filler", home.display());
    let filler = PathBuf::from(filler);
    let full = std::fs::write(&filler, vec![1; 16 << 20]).unwrap_err();
    assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    let prompt = json!({"text": "refused ".repeat(20_000)});
    let (status, reply) = server.send(Method::POST, &chat.path("/prompt"), prompt).await;
    assert_eq!(status, 503);
    assert_has(&reply["error"], "disk is full");
    assert_eq!(chat.transcript().await, ["user: before", "assistant: ok"]);

    std::fs::remove_file(filler).unwrap();
    chat.prompt("after").await;
    chat.at_rest().await;
    let expected = ["user: before", "assistant: ok", "user: after", "assistant: ok"];
    assert_eq!(chat.transcript().await, expected);
    model.assert_sound();
}
