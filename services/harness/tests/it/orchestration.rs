//! A lead that changes its team.

use crate::delegation::{crew, send};
use crate::support::*;

fn spawn(name: &str, tools: &[&str]) -> Value {
    json!({"type": "helper", "name": name, "system_prompt": "You help.", "model_id": "chat", "tools": tools})
}

#[tokio::test]
async fn a_worker_is_spawned_used_listed_and_destroyed() {
    let lead = vec![
        calls("spawn_agent", spawn("kim", &["bash"]))
            .and_calls("call_agent", json!({"agent_id": "kim", "question": "?"})),
        calls("list_team", json!({"verbose": true})).and_calls("list_models", json!({})),
        calls("destroy_agent", json!({"agent_id": "kim"})),
        ask("kim", "?"),
        says("ok"),
    ];
    let model = ScriptedModel::by_model([("claude", lead), ("chat", vec![says("hello")])]).await;
    let events = Project::new(&model).run(&["go"]).await.ok().events();
    let last = model.requests_for("claude").pop().unwrap();
    let parsed = |index: usize| serde_json::from_str::<Value>(last.results()[index]).unwrap();
    let spawned = only(&events, "worker_spawned");
    assert_eq!(
        (&spawned["name"], &spawned["type"], &spawned["agent_id"]),
        (&json!("kim"), &json!("helper"), &parsed(0)["id"])
    );
    assert_eq!(last.results()[1], "hello");
    assert_eq!(
        (&parsed(2)[1]["model"], &parsed(2)[1]["tools"], &parsed(2)[1]["status"]),
        (&json!("chat"), &json!(["bash"]), &json!("idle"))
    );
    assert_eq!(parsed(3)[1]["provider"], "openai");
    assert_eq!(only(&events, "worker_exit")["agent_id"], spawned["agent_id"]);
    assert_has(last.last_result(), "There is no agent `kim`");
    model.assert_sound();
}

#[tokio::test]
async fn a_read_only_lead_cannot_write_through_a_child() {
    let model = ScriptedModel::by_model([
        (
            "lead",
            vec![
                calls("spawn_agent", spawn("writer", &["write"])),
                calls("spawn_agent", spawn("reader", &["read"])),
                ask("reader", "write"),
                says("ok"),
            ],
        ),
        (
            "chat",
            vec![
                calls("write", json!({"path": "f", "content": "x"})),
                calls("spawn_agent", spawn("x", &[])),
                says("could not"),
            ],
        ),
    ])
    .await;
    let project = Project::new(&model).with_team(&[member("lead", &["read"])]);
    project.run(&["go"]).await.ok();
    assert_has(
        model.requests_for("lead")[1].last_result(),
        "You may not grant write. You may grant: read, load_skill, list_skills.",
    );
    model.requests_for("chat")[2]
        .results()
        .into_iter()
        .for_each(|result| assert_has(result, "not one of your tools"));
    assert!(!project.path("f").exists());
}

#[tokio::test]
async fn a_narrow_lead_may_grant_what_it_may_not_use() {
    let write = |path| calls("write", json!({"path": path, "content": "x"}));
    let model = ScriptedModel::by_model([
        (
            "lead",
            vec![
                write("by-lead"),
                calls("spawn_agent", spawn("writer", &["write"])),
                ask("writer", "write"),
                says("ok"),
            ],
        ),
        ("chat", vec![write("by-worker"), says("written")]),
    ])
    .await;
    let mut lead = member("lead", &["read"]);
    lead["may_grant"] = json!(["write"]);
    let project = Project::new(&model).with_team(&[lead]);
    project.run(&["go"]).await.ok();
    assert!(project.path("by-worker").exists() && !project.path("by-lead").exists());
}

#[tokio::test]
async fn a_worker_that_lists_an_orchestration_tool_goes_without() {
    let model = ScriptedModel::by_model([
        ("lead", vec![ask("ann", "?"), says("ok")]),
        ("ann", vec![says("hi")]),
    ])
    .await;
    let project =
        Project::new(&model).with_team(&[member("lead", &[]), member("ann", &["destroy_agent"])]);
    assert_has(
        &only(&project.run(&["go"]).await.ok().events(), "notice")["text"],
        "only the orchestrator",
    );
    assert_eq!(
        model.requests_for("ann")[0].tools,
        ["load_skill", "call_agent", "send_agent", "respond_agent", "list_team"]
    );
}

#[tokio::test]
async fn bad_spawns_are_refused_with_the_reason() {
    let with = |field: &str, value: &str| {
        let mut arguments = spawn("new", &[]);
        arguments[field] = json!(value);
        arguments
    };
    let crowd = calls("spawn_agent", with("type", "orchestrator"))
        .and_calls("spawn_agent", with("model_id", "nope"))
        .and_calls("spawn_agent", with("name", "Orchestrator"))
        .and_calls("spawn_agent", json!({"type": "x"}));
    let model = ScriptedModel::sequence([crowd, says("ok")]).await;
    let events = Project::new(&model).run(&["go"]).await.ok().events();
    let request = &model.requests()[1];
    let expected =
        ["already has its orchestrator", "no model `nope`", "is taken", "missing field `name`"];
    request
        .results()
        .into_iter()
        .zip(expected)
        .for_each(|(result, fragment)| assert_has(result, fragment));
    assert!(named(&events, "worker_spawned").is_empty());
}

#[tokio::test]
async fn a_stuck_worker_is_interrupted_or_destroyed_with_one_outcome_each() {
    for (tool, outcome) in
        [("interrupt_agent", "was interrupted"), ("destroy_agent", "was removed from the team")]
    {
        let gate = Gate::default();
        let two = send("ann", "hang")
            .and_calls("send_agent", json!({"agent_id": "ann", "task": "later"}));
        let model = ScriptedModel::by_model([
            ("lead", vec![two, calls(tool, json!({"agent_id": "ann"})).after(&gate), says("ok")]),
            ("ann", vec![ask("bob", "hang")]),
            ("bob", vec![bash(&format!("{WHO_AM_I} > pid; sleep 600"))]),
        ])
        .await;
        let project = crew(&model);
        let server = project.serve().await;
        let mut chat = server.chat().await;
        chat.prompt("go").await;
        let pid = project.written("pid").await;
        gate.open();
        let events = chat.through("idle").await;
        until(async || !is_alive(&pid)).await;
        let told: Vec<_> = model.requests_for("lead")[2]
            .items
            .iter()
            .filter_map(|item| match item {
                Item::User(text) if text.contains(outcome) => Some(text.clone()),
                _ => None,
            })
            .collect();
        assert_eq!(told.len(), 2, "{told:?}");
        assert_has(&told[0], "while working on this");
        assert_has(&told[1], "before it started");
        assert_eq!(named(&events, "turn_start").len(), named(&events, "turn_end").len());
        model.assert_sound();
    }
}

#[tokio::test]
async fn the_tasks_of_an_interrupted_lead_go_on() {
    let gate = Gate::default();
    let model = ScriptedModel::by_model([
        ("lead", vec![send("ann", "work"), says("").stalls(), says("ok")]),
        ("ann", vec![says("the result").after(&gate)]),
    ])
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    model.wait_for("lead", 2).await;
    chat.post("/agents/lead/interrupt", Value::Null).await;
    chat.through("turn_end").await;
    gate.open();
    chat.through("idle").await;
    assert!(model.requests_for("lead").pop().unwrap().mentions("the result"));
}

#[tokio::test]
async fn an_interrupted_worker_is_not_woken_by_what_it_had_handed_on() {
    let hand_on = || send("bob", "part");
    let and_answer = hand_on().and_calls("respond_agent", json!({"response": "started"}));
    for (first, tool) in [
        (hand_on(), "interrupt_agent"),
        (and_answer.clone(), "interrupt_agent"),
        (and_answer, "destroy_agent"),
    ] {
        let gate = Gate::default();
        let stop = calls(tool, json!({"agent_id": "ann"})).after(&gate);
        let model = ScriptedModel::by_model([
            ("lead", vec![send("ann", "work"), stop, says("ok"), says("ok")]),
            ("ann", vec![first, says("waiting")]),
            ("bob", vec![bash(&format!("{WHO_AM_I} > pid; sleep 600"))]),
        ])
        .await;
        let project = crew(&model);
        let server = project.serve().await;
        let mut chat = server.chat().await;
        chat.prompt("go").await;
        chat.through("turn_end").await;
        let pid = project.written("pid").await;
        gate.open();
        chat.through("idle").await;
        until(async || !is_alive(&pid)).await;
        assert_eq!(model.requests_for("ann").len(), 2);
        assert_eq!(model.rejections(), [""; 0]);
    }
}
