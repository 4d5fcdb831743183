//! An approved call runs once, and any other is known not to have run.

use super::{at, decision, guarded};
use crate::support::*;

/// Leaves a session whose server was killed while its first call waited for approval.
pub async fn killed_while_asking(project: &Project) -> (String, u64) {
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("approval").await;
    let place = (chat.id.clone(), chat.listener.last_id());
    server.kill().await;
    place
}

#[tokio::test]
async fn a_request_outlives_the_server_and_its_call_runs_once() {
    let model = ScriptedModel::sequence([bash("echo ran >> log; sleep 600"), says("ok")]).await;
    let project = guarded(&model, json!({"bash": "ask"}));
    let (id, last) = killed_while_asking(&project).await;
    let server = project.serve().await;
    let chat = server.rejoin(&id, Some(last)).await;
    chat.post(&at(&chat.detail().await["approvals"][0]), decision("allow")).await;
    project.written("log").await;
    server.kill().await;

    let server = project.serve().await;
    let events = server.rejoin(&id, Some(last)).await.through("idle").await;
    assert_has(&only(&events, "tool_end")["result"], "It may have had effects");
    assert!(named(&events, "approval").is_empty());
    assert_eq!(project.read("log"), "ran\n");
}

#[tokio::test]
async fn the_next_process_decides_by_its_own_means() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => bash("echo ran >> log"),
        _ => says("ok"),
    })
    .await;
    for (level, flags, closed, result) in [
        ("ask", &[][..], "withdrawn", "nobody is there"),
        ("deny", &["--yes"], "withdrawn", "denies `bash`"),
        ("ask", &["--yes"], "allow", ""),
    ] {
        let project = guarded(&model, json!({"bash": "ask"}));
        let (id, _) = killed_while_asking(&project).await;
        project.configure(|config| config["permissions"]["bash"] = json!(level));
        let events = project.run(&[flags, &["--session", &id, "on"]].concat()).await.ok().events();
        assert_eq!(only(&events, "approval_closed")["decision"], closed);
        assert_has(&only(&events, "tool_end")["result"], result);
        let log = std::fs::read_to_string(project.path("log")).ok();
        assert_eq!(log.as_deref(), (closed == "allow").then_some("ran\n"));
    }
}

#[tokio::test]
async fn an_abort_of_a_dead_process_s_turn_says_that_the_call_never_started() {
    let model = ScriptedModel::sequence([bash("touch a")]).await;
    let project = guarded(&model, json!({"bash": "ask"}));
    let bystander = project.serve().await;
    let (id, last) = killed_while_asking(&project).await;
    let events = bystander.rejoin(&id, Some(last)).await.abort().await;
    assert_has(&only(&events, "tool_end")["result"], "Not started");
    assert!(!project.path("a").exists());
}

#[tokio::test]
async fn a_decision_that_was_stored_and_not_yet_acted_on_holds() {
    use sqlx::ConnectOptions;
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => calls("write", json!({"path": "a", "content": "x"})),
        _ => says("ok"),
    })
    .await;
    for (word, flags) in [("allow", &[][..]), ("deny", &["--yes"])] {
        let project = guarded(&model, json!({"write": "ask"}));
        let (id, last) = killed_while_asking(&project).await;
        let server = project.serve().await;
        let mut chat = server.rejoin(&id, Some(last)).await;
        chat.post(&at(&chat.detail().await["approvals"][0]), decision(word)).await;
        chat.through("idle").await;
        server.kill().await;
        // Takes the log and the workspace back to just after the write that held the decision.
        let options = sqlx::sqlite::SqliteConnectOptions::new();
        let store = options.filename(project.workspace().state_dir().join("planck.db"));
        let sql = "DELETE FROM log WHERE seq > \
            (SELECT seq FROM log WHERE kind = 'events' AND body LIKE '%approval_closed%')";
        sqlx::query(sql).execute(&mut store.connect().await.unwrap()).await.unwrap();
        let _ = std::fs::remove_file(project.path("a"));

        let events = project.run(&[flags, &["--session", &id, "on"]].concat()).await.ok().events();
        assert_eq!(only(&events, "tool_end")["error"], word == "deny");
        assert_eq!(project.path("a").exists(), word == "allow");
    }
}
