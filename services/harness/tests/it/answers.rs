//! Replies that are refused, cut or empty.

use crate::support::*;

fn events(frames: &[Value]) -> Reply {
    raw(frames.iter().map(|frame| format!("data: {frame}\n\n")).collect::<String>())
}

fn cut(text: &str) -> Reply {
    raw(chat_stream(&[json!({"content": text})], "length"))
}

fn gemini(part: Value, reason: &str) -> Value {
    json!({"candidates": [{"content": {"parts": [part]}, "finishReason": reason}]})
}

/// For each protocol, a whole call of `write` in a reply that is then refused, with the reason.
fn refusals() -> [(&'static str, Reply, &'static str); 6] {
    let input = json!({"path": "ran", "content": "x"});
    let claude = |delta: Value| {
        let block = json!({"type": "tool_use", "id": "a", "name": "write", "input": input});
        events(&[
            json!({"type": "content_block_start", "index": 0, "content_block": block}),
            json!({"type": "message_delta", "delta": delta}),
            json!({"type": "message_stop"}),
        ])
    };
    let details = json!({"type": "refusal", "category": "cyber", "explanation": "Not that."});
    let call =
        json!({"tool_calls": [{"id": "a", "function": {"name": "write", "arguments": input}}]});
    let item = json!({"type": "function_call", "call_id": "a", "name": "write", "arguments": input.to_string()});
    let filtered = json!({"incomplete_details": {"reason": "content_filter"}});
    let gpt = events(&[
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.incomplete", "response": filtered}),
    ]);
    let unsafe_call = gemini(json!({"functionCall": {"name": "write", "args": input}}), "SAFETY");
    [
        (
            "claude",
            claude(json!({"stop_reason": "refusal", "stop_details": details})),
            "cyber: Not that.",
        ),
        (
            "claude",
            claude(json!({"stop_reason": "schema_enforcement_failed"})),
            "schema_enforcement",
        ),
        ("chat", raw(chat_stream(std::slice::from_ref(&call), "content_filter")), "content_filter"),
        ("chat", raw(chat_stream(&[call, json!({"refusal": "I cannot."})], "stop")), "refusal"),
        ("gpt", gpt, "content_filter"),
        ("gemini", events(&[unsafe_call]), "SAFETY"),
    ]
}

#[tokio::test]
async fn a_refused_reply_runs_no_tool_and_the_session_can_go_on() {
    for (name, refusal, reason) in refusals() {
        let model = ScriptedModel::sequence([refusal, says("ok")]).await;
        let project = Project::new(&model);
        let run = project.run(&["--model", name, "go"]).await.exited(1);
        assert_has(&only(&run.events(), "error")["reason"], reason);
        assert_eq!(project.run(&["--session", &run.session(), "then"]).await.ok().answer(), "ok");
        assert!(!project.path("ran").exists(), "{name}");
        model.assert_sound();
    }
}

#[tokio::test]
async fn a_cut_answer_is_continued_and_given_whole() {
    let model = ScriptedModel::sequence([cut("One, tw"), cut("o, "), says("three.")]).await;
    let run = Project::new(&model).planck(&["run", "--model", "chat", "go"]).await.ok();
    assert_eq!(run.stdout.trim(), "One, two, three.");
    assert_has(model.requests()[1].last_user(), "cut off");
    model.assert_sound();
}

#[tokio::test]
async fn a_cut_answer_keeps_its_start_through_a_restart() {
    let model = ScriptedModel::sequence([cut("One, "), says("tw o").stalls(), says("two.")]).await;
    let project = Project::new(&model).with_env("PLANCK_DEFAULT_MODEL", "chat");
    let server = project.serve().await;
    let chat = server.chat().await;
    chat.prompt("go").await;
    model.wait_for("chat", 2).await;
    let id = chat.id.clone();
    drop(chat);
    server.kill().await;
    let server = project.serve().await;
    let mut chat = server.rejoin(&id, Some(0)).await;
    assert_eq!(chat.through("turn_end").await.last().unwrap()["text"], "One, two.");
}

#[tokio::test]
async fn an_answer_that_stays_cut_or_empty_fails_the_run() {
    for (reply, requests, reason) in [(cut("on "), 4, "raise `max_tokens`"), (says(""), 2, "empty")]
    {
        let model = ScriptedModel::serve(move |_| reply.clone()).await;
        let run = Project::new(&model).run(&["--model", "chat", "go"]).await.exited(1);
        assert_has(&only(&run.events(), "error")["reason"], reason);
        assert_eq!(model.requests().len(), requests);
    }
}

#[tokio::test]
async fn an_empty_reply_does_not_make_an_earlier_remark_the_answer() {
    for name in PROTOCOLS {
        let look = says("Let me look.").and_calls("glob", json!({"pattern": "*"}));
        let model = ScriptedModel::sequence([look, says(""), says("Nothing there.")]).await;
        let run = Project::new(&model).run(&["--model", name, "go"]).await.ok();
        assert_eq!(run.answer(), "Nothing there.");
        model.assert_sound();
    }
}

#[tokio::test]
async fn gemini_is_asked_for_the_rest_of_a_paused_reply_and_both_requests_count() {
    let mut paused = gemini(json!({"text": "One, "}), "CONTINUATION");
    paused["candidates"][0]["continuationToken"] = json!("dG9rZW4=");
    paused["usageMetadata"] = json!({"promptTokenCount": 700, "candidatesTokenCount": 50});
    let model = ScriptedModel::sequence([events(&[paused]), says("two.").usage(800, 0, 5)]).await;
    let run = Project::new(&model).run(&["--model", "gemini", "go"]).await.ok();
    assert_eq!(run.answer(), "One, two.");
    let (requests, events) = (model.requests(), run.events());
    assert_eq!(requests[1].body["continuationToken"], "dG9rZW4=");
    assert_eq!(requests[1].body["contents"], requests[0].body["contents"]);
    assert_eq!(only(&events, "side_usage")["usage"]["output_tokens"], 50);
    assert_eq!(only(&events, "usage_delta")["delta"]["input_tokens"], 800);
}
