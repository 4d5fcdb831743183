//! What is left after the process dies, or its disk fills.

use reqwest::Method;
use rustix::process::Signal;

use crate::delegation::{crew, send};
use crate::support::*;

#[tokio::test]
async fn after_kill_9_nothing_is_lost_no_tool_runs_twice_and_the_turn_goes_on() {
    for signal in [Signal::KILL, Signal::INT] {
        let reply = bash(&format!("echo once >> runs; {WHO_AM_I} > pid; sleep 600"))
            .and_calls("write", json!({"path": "later", "content": "x"}));
        let model = ScriptedModel::sequence([reply.thinking("signed"), says("carried on")]).await;
        let project = Project::new(&model);
        let server = project.serve().await;
        let mut chat = server.chat().await;
        chat.prompt("first").await;
        let pid = project.written("pid").await;
        chat.prompt("queued").await;
        chat.through("message_queued").await;
        let (id, last_event) = (chat.id.clone(), chat.listener.last_id());
        server.signal(signal).await;
        until(async || !is_alive(&pid)).await;

        let server = project.serve().await;
        let request = model.wait_for("claude", 2).await;
        assert_has(request.results()[0], "may have had effects");
        assert_has(request.results()[1], "Not started");
        assert_eq!((request.last_user(), project.read("runs").as_str()), ("queued", "once\n"));
        assert!(!project.path("later").exists());
        let events = server.rejoin(&id, Some(last_event)).await.through("idle").await;
        assert_eq!(named(&events, "tool_end").len(), 2);
        assert_eq!(only(&events, "turn_end")["text"], "carried on");
        model.assert_sound();
    }
}

#[tokio::test]
async fn a_reply_cut_by_a_crash_is_asked_for_again_under_new_event_ids() {
    let model = ScriptedModel::sequence([
        says("lost one").stalls(),
        says("lost two").stalls(),
        says("whole"),
    ])
    .await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("text_delta").await;
    let (id, seen) = (chat.id.clone(), chat.listener.last_id());
    server.kill().await;

    let server = project.serve().await;
    let mut chat = server.rejoin(&id, Some(seen)).await;
    let events = chat.through("text_delta").await;
    assert!(events[0]["event"] == "retry" && events[0]["_id"].as_u64().unwrap() > seen);
    let seen = chat.listener.last_id();
    server.kill().await;

    let server = project.serve().await;
    let mut chat = server.rejoin(&id, Some(seen)).await;
    assert!(chat.through("idle").await[0]["_id"].as_u64().unwrap() > seen);
    assert_eq!(chat.transcript().await, ["user: go", "assistant: whole"]);
}

#[tokio::test]
async fn delegations_get_their_one_outcome_across_a_crash() {
    let model = ScriptedModel::by_model([
        ("lead", vec![send("bob", "slow"), ask("ann", "slow"), says("ok"), says("ok")]),
        ("ann", vec![says("lost answer").stalls(), says("from ann")]),
        ("bob", vec![says("lost answer").stalls(), says("from bob")]),
    ])
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let chat = server.chat().await;
    chat.prompt("go").await;
    tokio::join!(model.wait_for("ann", 1), model.wait_for("bob", 1));
    let id = chat.id.clone();
    server.kill().await;

    let server = project.serve().await;
    server.rejoin(&id, None).await.at_rest().await;
    let lead = model.requests_for("lead").pop().unwrap();
    assert_eq!(lead.last_result(), "from ann");
    assert_eq!(
        lead.items
            .iter()
            .filter(|item| matches!(item, Item::User(text) if text.contains("from bob")))
            .count(),
        1
    );
    model.assert_sound();
}

#[tokio::test]
async fn team_work_survives_a_kill_after_any_event() {
    let model = ScriptedModel::serve(|request| match (&*request.model, request.replies()) {
        ("lead", 0) => send("bob", "work")
            .and_calls("call_agent", json!({"agent_id": "ann", "question": "work"})),
        ("lead", _) => says("ok"),
        (_, 0) => bash("true").thinking("hm"),
        _ => says("finished"),
    })
    .await;
    let project = crew(&model);
    let mut server = project.serve().await;
    for point in [
        "turn_start",
        "usage_delta",
        "tool_start",
        "thinking_delta",
        "tool_end",
        "text_delta",
        "turn_end",
        "idle",
    ] {
        let mut chat = server.chat().await;
        chat.prompt("go").await;
        chat.through(point).await;
        let id = chat.id.clone();
        server.kill().await;
        server = project.serve().await;
        let mut chat = server.rejoin(&id, Some(0)).await;
        let events = chat.through("idle").await;
        assert_eq!(named(&events, "tool_start").len(), named(&events, "tool_end").len(), "{point}");
        assert_eq!(named(&events, "turn_start").len(), named(&events, "turn_end").len(), "{point}");
        let transcript = chat.transcript().await;
        assert_eq!(transcript[0], "user: go");
        assert!(transcript.contains(&"assistant: ok".to_owned()), "{point}: {transcript:?}");
    }
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn a_full_disk_is_reported_and_spoils_nothing() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let limited = "trap '' XFSZ; ulimit -f 1024; exec \"$0\" serve --port 0";
    let server =
        Server::start(project.program("bash", &["-c", limited, env!("CARGO_BIN_EXE_planck")]))
            .await;
    let mut chat = server.chat().await;
    chat.ask("fits").await;
    let (status, reply) = server
        .send(Method::POST, &chat.path("/prompt"), json!({"text": "x".repeat(2 << 20)}))
        .await;
    assert_eq!(status, 503);
    assert_has(&reply["error"], "could not be stored");
    assert_has(&only(&chat.through("idle").await, "error")["reason"], "planck.db");
    assert_eq!(model.requests().len(), 1);
    let id = chat.id.clone();
    server.kill().await;

    let server = project.serve().await;
    let mut chat = server.rejoin(&id, None).await;
    chat.ask("after").await;
    assert_eq!(
        chat.transcript().await,
        ["user: fits", "assistant: ok", "user: after", "assistant: ok"]
    );
}

#[tokio::test]
async fn a_session_has_one_owner_and_others_can_watch_it() {
    let gate = Gate::default();
    let model =
        ScriptedModel::sequence([says("one"), says("two").after(&gate), says("three")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("by the server").await;

    let run = project.command(&["run", "--session", &chat.id, "by the shell"]).spawn().unwrap();
    model.wait_for("claude", 2).await;
    assert_eq!(chat.detail().await["busy"], true);
    assert_eq!(
        server.send(Method::POST, &chat.path("/prompt"), json!({"text": "no"})).await.0,
        409
    );
    project.serve().await.kill().await;
    gate.open();
    assert_eq!(Run::from(run.wait_with_output().await.unwrap()).ok().stdout, "two\n");
    assert_eq!(only(&chat.through("idle").await, "turn_end")["text"], "two");
    assert_eq!(only(&chat.ask("by the server again").await, "turn_end")["text"], "three");
    model.assert_sound();
}

#[tokio::test]
async fn a_store_from_a_newer_version_is_refused_untouched() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    project.run(&["go"]).await.ok();
    let path = project.workspace().state_dir().join("planck.db");
    for log in ["db-wal", "db-shm"] {
        let _ = std::fs::remove_file(path.with_extension(log));
    }
    let mut bytes = std::fs::read(&path).unwrap();
    // `user_version`, in SQLite's header.
    bytes[63] = 99;
    std::fs::write(&path, &bytes).unwrap();
    assert_has(&project.run(&["go"]).await.exited(2).stderr, "newer Planck");
    assert_eq!(std::fs::read(&path).unwrap(), bytes);
}
