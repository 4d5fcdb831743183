//! SIGTERM.

use reqwest::Method;

use super::*;

/// Longer than any test waits, so an exit shows that the grace was not used up.
const PATIENT: [&str; 2] = ["--grace", "600"];
const HELD: &str = "echo once >> runs; until [ -e go ]; do sleep 0.02; done; echo finished";

async fn assert_exits(mut server: Server) {
    assert_eq!(eventually(server.child.wait()).await.unwrap().code(), Some(0));
}

#[tokio::test]
async fn a_running_call_ends_new_work_is_refused_and_the_next_start_carries_on() {
    let ann = vec![
        bash(HELD).and_calls("write", json!({"path": "later", "content": "x"})),
        says("Ann is through."),
    ];
    let lead = vec![ask("ann", "Run it."), says("All done.")];
    let model = ScriptedModel::by_model([("lead", lead), ("ann", ann)]).await;
    let project =
        Project::new(&model).with_team(&[member("lead", &[]), member("ann", &["bash", "write"])]);
    let Logged { server, mut log } = serve_logged(&project, &PATIENT).await;
    let chat = server.chat().await;
    let stream = server.request(Method::GET, &chat.path("/events")).send().await.unwrap();
    chat.prompt("go").await;
    project.written("runs").await;
    terminate(&server);
    log.through("stopping").await;

    let (status, refusal) =
        server.send(Method::POST, &chat.path("/prompt"), json!({"text": "late"})).await;
    assert_eq!(status, 503);
    assert_has(&refusal["error"], "shutting down");
    assert_eq!(server.send(Method::GET, "/healthz", Value::Null).await.0, 503);
    assert_eq!(chat.detail().await["busy"], true);
    project.write("go", "");
    assert_has(
        &eventually(stream.text()).await.expect("the stream ends cleanly"),
        "event: tool_start",
    );
    let id = chat.id.clone();
    assert_exits(server).await;
    assert_eq!(model.requests().len(), 2);

    let server = project.serve().await;
    let request = model.wait_for("ann", 2).await;
    assert_eq!(request.results()[0].trim(), "finished");
    assert_has(request.results()[1], "Not started");
    let chat = server.rejoin(&id, None).await;
    chat.at_rest().await;
    assert_eq!(model.requests_for("lead")[1].last_result(), "Ann is through.");
    assert_eq!((project.read("runs").as_str(), project.path("later").exists()), ("once\n", false));
    assert!(!chat.transcript().await.contains(&"user: late".to_owned()));
    model.assert_sound();
}

#[tokio::test]
async fn a_reply_that_is_on_its_way_is_kept_and_its_calls_do_not_start() {
    let gate = Gate::default();
    let replies = [bash("touch ran").after(&gate), says("Whole.").after(&gate), says("Again.")];
    let model = ScriptedModel::sequence(replies).await;
    let project = Project::new(&model);
    let Logged { server, mut log } = serve_logged(&project, &PATIENT).await;
    server.chat().await.prompt("call").await;
    model.wait_for("claude", 1).await;
    let mut chat = server.chat().await;
    chat.prompt("speak").await;
    model.wait_for("claude", 2).await;
    terminate(&server);
    log.through("stopping").await;
    gate.open();
    assert_eq!(only(&chat.through("idle").await, "turn_end")["text"], "Whole.");
    assert_exits(server).await;

    let _server = project.serve().await;
    assert_has(model.wait_for("claude", 3).await.last_result(), "you can make the call again");
    assert!(!project.path("ran").exists());
}

#[tokio::test]
async fn an_approval_holds_up_no_exit_and_waits_on_afterwards() {
    let model = ScriptedModel::sequence([bash("echo once >> runs"), says("over")]).await;
    let project = Project::new(&model);
    project.configure(|config| config["permissions"]["bash"] = json!("ask"));
    let Logged { server, log: _log } = serve_logged(&project, &PATIENT).await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    let (approval, id) = (chat.through("approval").await.pop().unwrap(), chat.id.clone());
    terminate(&server);
    assert_exits(server).await;

    let server = project.serve().await;
    let mut chat = server.rejoin(&id, None).await;
    let decide = format!("/approvals/{}", approval["id"].as_str().unwrap());
    chat.post(&decide, json!({"decision": "allow"})).await;
    chat.through("idle").await;
    assert_eq!(project.read("runs"), "once\n");
}

#[tokio::test]
async fn a_call_that_does_not_end_is_cut_by_the_grace_a_second_signal_or_an_abort() {
    for way in ["grace", "signal", "abort"] {
        let model = ScriptedModel::sequence([bash(&format!("{WHO_AM_I} > pid; sleep 600"))]).await;
        let project = Project::new(&model);
        let options = if way == "grace" { ["--grace", "1"] } else { PATIENT };
        let Logged { server, mut log } = serve_logged(&project, &options).await;
        let chat = server.chat().await;
        chat.prompt("go").await;
        let pid = project.written("pid").await;
        terminate(&server);
        log.through("stopping").await;
        match way {
            "grace" => drop(log.through("the grace is over").await),
            "signal" => terminate(&server),
            _ => drop(chat.post("/abort", Value::Null).await),
        }
        assert_exits(server).await;
        until(async || !is_alive(&pid)).await;
    }
}
