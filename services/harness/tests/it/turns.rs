//! One agent's turn: its calls, its queue and its limits.

use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn independent_calls_run_at_the_same_time() {
    let meet = |me: &str, other: &str| {
        format!("touch {me}; until [ -e {other} ]; do sleep 0.01; done; echo {me}")
    };
    let model = ScriptedModel::sequence([
        bash(&meet("a", "b")).and_calls("bash", json!({"command": meet("b", "a")})),
        says("ok"),
    ])
    .await;
    Project::new(&model).run(&["go"]).await.ok();
    assert_eq!(
        model.requests()[1].results().iter().map(|text| text.trim()).collect::<Vec<_>>(),
        ["a", "b"]
    );
}

#[tokio::test]
async fn changes_to_files_apply_in_call_order_and_before_later_calls() {
    let edit = |old: &str, new: &str| json!({"path": "f", "old_string": old, "new_string": new});
    let reply = calls("write", json!({"path": "f", "content": "one"}))
        .and_calls("edit", edit("one", "two"))
        .and_calls("edit", edit("two", "three"))
        .and_calls("bash", json!({"command": "cat f"}));
    let model = ScriptedModel::sequence([reply, says("ok")]).await;
    Project::new(&model).run(&["go"]).await.ok();
    assert_eq!(model.requests()[1].last_result(), "three");
}

#[tokio::test]
async fn a_tool_that_was_not_granted_does_not_run() {
    let model = ScriptedModel::sequence([bash("touch ran"), says("ok")]).await;
    let project = Project::new(&model).with_team(&[member("lead", &["read", "no_such_tool"])]);
    let events = project.run(&["go"]).await.ok().events();
    assert!(!project.path("ran").exists() && !model.requests()[0].tools.contains(&"bash".into()));
    assert_eq!(only(&events, "tool_start")["args"], json!({"command": "touch ran"}));
    assert_has(&only(&events, "tool_end")["result"], "`bash` is not one of your tools");
    assert_has(&only(&events, "notice")["text"], "`no_such_tool`");
}

#[tokio::test]
async fn prompts_sent_during_a_turn_join_at_the_next_round_unless_cancelled() {
    let gate = Gate::default();
    let model = ScriptedModel::sequence([bash("echo hi").after(&gate), says("ok")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("first").await;
    model.wait_for("claude", 1).await;
    for text in ["regretted", "second"] {
        chat.prompt(text).await;
    }
    let queued = chat.detail().await["queued"].clone();
    let regretted = chat.path(&format!("/queue/{}", queued[0]["id"].as_str().unwrap()));
    server.ok(Method::DELETE, &regretted, Value::Null).await;
    assert_eq!(server.send(Method::DELETE, &regretted, Value::Null).await.0, 404);
    gate.open();

    let events = chat.through("idle").await;
    assert_eq!(named(&events, "message_queued").len(), 2);
    assert_eq!(only(&events, "message_cancelled")["id"], queued[0]["id"]);
    assert_eq!(only(&events, "messages_flushed")["ids"], json!([queued[1]["id"]]));
    only(&events, "turn_end");
    let second = &model.requests()[1];
    assert!(second.last_user() == "second" && !second.mentions("regretted"));
    model.assert_sound();
}

#[tokio::test]
async fn a_prompt_sent_during_the_last_reply_is_answered() {
    let gate = Gate::default();
    let model =
        ScriptedModel::sequence([says("first answer").pauses(&gate), says("second answer")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("one").await;
    chat.through("text_delta").await;
    chat.prompt("two").await;
    gate.open();
    chat.through("idle").await;
    assert_eq!(
        chat.transcript().await,
        ["user: one", "assistant: first answer", "user: two", "assistant: second answer"]
    );
}

#[tokio::test]
async fn an_abort_keeps_queued_prompts_for_the_next_one() {
    let model = ScriptedModel::sequence([says("never").after(&Gate::default()), says("ok")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("one").await;
    model.wait_for("claude", 1).await;
    chat.prompt("two").await;
    chat.abort().await;
    let detail = chat.detail().await;
    assert_eq!((&detail["busy"], &detail["queued"][0]["text"]), (&json!(false), &json!("two")));
    chat.ask("three").await;
    assert_eq!(chat.transcript().await, ["user: one", "user: two", "user: three", "assistant: ok"]);
}

#[tokio::test]
async fn an_abort_ends_the_wait_for_a_retry() {
    let model = ScriptedModel::serve(|_| fails(429, json!({})).header("retry-after", "110")).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("retry").await;
    assert_eq!(only(&chat.abort().await, "turn_end")["outcome"], "interrupted");
}

#[tokio::test]
async fn alternating_calls_with_unchanged_results_are_stopped() {
    let model =
        ScriptedModel::serve(|request| bash(["echo a", "echo b"][request.replies() % 2])).await;
    let run = Project::new(&model).run(&["go"]).await.exited(1);
    assert_has(&run.stderr, "stopped in a loop");
    let requests = model.requests();
    assert_eq!(requests.len(), 12);
    assert_has(requests[7].last_user(), "You are repeating calls");
    model.assert_sound();
}

#[tokio::test]
async fn the_same_call_may_go_on_while_its_result_changes() {
    let model = ScriptedModel::serve(|request| {
        if request.replies() < 20 { bash("echo x >> f; wc -l < f") } else { says("ok") }
    })
    .await;
    Project::new(&model).run(&["go"]).await.ok();
}

#[tokio::test]
async fn a_budget_stops_the_turn_and_can_be_raised() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0..3 => bash(&format!("echo {}", request.replies())).usage(1_000, 0, 0),
        _ => says("ok").usage(1_000, 0, 0),
    })
    .await;
    let project = Project::new(&model);
    project.configure(|config| {
        config["models"][0]["price"] = json!({"input": 1000});
        config["budget"] = json!({"session_usd": 2});
    });
    let run = project.run(&["go"]).await.exited(1);
    assert_has(&run.stderr, "raise `budget.session_usd`");
    assert_eq!(model.requests().len(), 2);

    project.configure(|config| config["budget"] = json!({"session_usd": 10, "daily_usd": 5}));
    project.run(&["--session", &run.session(), "go on"]).await.ok();
    assert_has(
        &project.run(&["another session"]).await.exited(1).stderr,
        "raise `budget.daily_usd`",
    );
    assert_eq!(model.requests().len(), 5);
}

#[tokio::test]
async fn a_workbench_that_dies_fails_one_call_and_comes_back() {
    let model =
        ScriptedModel::sequence([bash("kill -9 $PPID"), bash("echo back"), says("ok")]).await;
    Project::new(&model).run(&["go"]).await.ok();
    let last = &model.requests()[2];
    assert_has(last.results()[0], "workbench stopped");
    assert_eq!(last.last_result().trim(), "back");
}

#[tokio::test]
async fn the_queue_is_bounded() {
    let model = ScriptedModel::sequence([says("never").after(&Gate::default())]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let chat = server.chat().await;
    chat.prompt("first").await;
    model.wait_for("claude", 1).await;
    for _ in 0..100 {
        chat.prompt("more").await;
    }
    let (status, reply) =
        server.send(Method::POST, &chat.path("/prompt"), json!({"text": "too many"})).await;
    assert_eq!(status, 409);
    assert_has(&reply["error"], "the queue is full");
}
