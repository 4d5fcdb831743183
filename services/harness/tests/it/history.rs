//! Histories that must stay acceptable: through interrupts, restarts and changes of model.

use crate::support::*;

fn thinks(request: &Request) -> bool {
    request.items.iter().any(|item| matches!(item, Item::Thinking(_)))
}

#[tokio::test]
async fn an_interrupt_closes_each_call_truthfully() {
    let reply = bash(&format!("echo so far; {WHO_AM_I} > pid; sleep 600"))
        .and_calls("write", json!({"path": "later", "content": "x"}));
    let model = ScriptedModel::sequence([reply, says("ok")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    let pid = project.written("pid").await;
    assert_eq!(only(&chat.abort().await, "turn_end")["outcome"], "interrupted");
    until(async || !is_alive(&pid)).await;
    chat.ask("and now?").await;

    let request = &model.requests()[1];
    assert_has(request.results()[0], "so far");
    assert_has(request.results()[0], "may have had effects");
    assert_has(request.results()[1], "Not started");
    assert!(!project.path("later").exists());
    model.assert_sound();
}

#[tokio::test]
async fn empty_replies_and_bare_reasoning_are_left_out_of_requests() {
    for name in PROTOCOLS {
        let replies = [
            says("never said").thinking("only this").stalls(),
            says(""),
            says(" \n").and_calls("bash", json!({"command": "true"})),
            says("ok"),
        ];
        let model = ScriptedModel::sequence(replies).await;
        let project = Project::new(&model).with_env("PLANCK_DEFAULT_MODEL", name);
        let server = project.serve().await;
        let mut chat = server.chat().await;
        chat.prompt("one").await;
        chat.through("thinking_delta").await;
        chat.abort().await;
        assert_eq!(only(&chat.ask("two").await, "turn_end")["text"], "ok");
        assert_eq!(model.requests()[2].replies(), 0, "{name}");
        model.assert_sound();
    }
}

#[tokio::test]
async fn text_that_arrived_before_an_interrupt_is_kept() {
    let model = ScriptedModel::sequence([says("Half a thought").stalls(), says("ok")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("one").await;
    chat.through("text_delta").await;
    chat.abort().await;
    chat.ask("two").await;
    assert_eq!(
        chat.transcript().await,
        ["user: one", "assistant: Half", "user: two", "assistant: ok"]
    );
    model.assert_sound();
}

#[tokio::test]
async fn the_prefix_is_frozen_while_files_change_and_processes_restart() {
    let model = ScriptedModel::serve(|_| says("ok").thinking("signed")).await;
    let project = Project::new(&model);
    project.write("AGENTS.md", "Old rule.");
    let session = project.run(&["one"]).await.ok().session();
    project.write("AGENTS.md", "New rule.");
    project.run(&["--session", &session, "two"]).await.ok();
    assert!(thinks(&model.requests()[1]));
    model.assert_sound();

    project.run(&["a new session"]).await.ok();
    project.run(&["a new session"]).await.ok();
    let requests = model.requests();
    assert_has(&requests[2].system, "New rule.");
    assert_eq!(requests[2].body.to_string(), requests[3].body.to_string());
}

#[tokio::test]
async fn a_change_of_tools_drops_the_thinking_for_good() {
    let model = ScriptedModel::serve(|_| says("ok").thinking("signed")).await;
    let mut project = Project::new(&model);
    let session = project.run(&["one"]).await.ok().session();
    project.env.push(("PLANCK_TOOLS".into(), "read".into()));
    project.run(&["--session", &session, "two"]).await.ok();
    project.run(&["--session", &session, "three"]).await.ok();
    let requests = model.requests();
    assert_eq!(requests[1].tools, ["read"]);
    assert!(!thinks(&requests[1]) && thinks(&requests[2]) && requests[2].extends(&requests[1]));
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn gemini_gets_each_signature_back_on_its_part() {
    let model = ScriptedModel::sequence([
        bash("echo a").and_calls("bash", json!({"command": "echo b"})),
        says("ok"),
    ])
    .await;
    Project::new(&model).run(&["--model", "gemini", "go"]).await.ok();
    let parts = &model.requests()[1].body["contents"][1]["parts"];
    assert!(!parts[0]["thoughtSignature"].as_str().unwrap().starts_with("skip"));
    assert!(parts[1]["thoughtSignature"].is_null() && parts[0]["functionCall"]["id"].is_null());
    model.assert_sound();
}

#[tokio::test]
async fn deepseek_gets_its_reasoning_back() {
    let model = ScriptedModel::sequence([
        says("from another"),
        bash("true").thinking("Let me see."),
        says("ok"),
    ])
    .await;
    let project = Project::new(&model);
    project.add_model(json!({"id": "ds", "model": "deepseek-v4-pro", "provider": "openai"}));
    let session = project.run(&["one"]).await.ok().session();
    project.run(&["--session", &session, "--model", "ds", "two"]).await.ok();
    assert_eq!(model.requests()[2].body["messages"][4]["reasoning_content"], "Let me see.");
    model.assert_sound();
}

#[tokio::test]
async fn refused_reasoning_is_dropped_once_and_stays_dropped() {
    let refusal = fails(
        400,
        json!({"error": {"code": "invalid_encrypted_content", "message": "cannot verify"}}),
    );
    let model = ScriptedModel::sequence([
        bash("true").thinking("old"),
        refusal.clone(),
        says("ok"),
        refusal.clone(),
        refusal,
    ])
    .await;
    let project = Project::new(&model);
    let session = project.run(&["--model", "gpt", "one"]).await.ok().session();
    project.run(&["--session", &session, "two"]).await.exited(1);
    assert_eq!(
        model.requests().iter().map(thinks).collect::<Vec<_>>()[..4],
        [false, true, false, false]
    );
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn a_conversation_moves_through_every_provider() {
    let model = ScriptedModel::serve(|request| match request.items.last() {
        Some(Item::User(_)) if request.model == "chat" => {
            bash("echo a").call_id("functions.read:0").thinking("mine")
        }
        Some(Item::User(_)) => bash("echo b").thinking("mine"),
        _ => says("ok").thinking("mine too"),
    })
    .await;
    let project = Project::new(&model);
    let session = project.run(&["--model", "chat", "start"]).await.ok().session();
    for name in ["chat", "claude", "claude", "gemini", "gpt", "claude"] {
        assert_eq!(
            project.run(&["--session", &session, "--model", name, "next"]).await.ok().answer(),
            "ok"
        );
    }
    assert_eq!(model.rejections(), [""; 0]);
    let claude = model.requests_for("claude");
    assert!(!thinks(&claude[0]) && claude[3].extends(&claude[0]));
    assert_eq!(claude[5].results().len(), 7);
}
