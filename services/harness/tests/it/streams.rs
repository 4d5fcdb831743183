//! Streams as servers really send them.

use crate::support::*;

async fn run_chat(replies: Vec<Reply>) -> (Project, ScriptedModel, Run) {
    let model = ScriptedModel::sequence(replies).await;
    let project = Project::new(&model);
    let run = project.run(&["--model", "chat", "go"]).await.ok();
    model.assert_sound();
    (project, model, run)
}

fn fragment(id: Value, index: Value, name: Value, arguments: &str) -> Value {
    json!({"tool_calls": [{"id": id, "index": index, "function": {"name": name, "arguments": arguments}}]})
}

#[tokio::test]
async fn a_comment_does_not_end_the_stream() {
    let stream = format!(
        ": ping\n\n{}",
        chat_stream(&[json!({"content": "one "}), json!({"content": "two"})], "stop")
    );
    let (.., run) = run_chat(vec![raw(stream.replacen("\n\ndata", "\n\n: ping\n\ndata", 2))]).await;
    assert_eq!(run.answer(), "one two");
}

#[tokio::test]
async fn a_stream_split_inside_characters_loses_nothing() {
    let model = ScriptedModel::serve(|_| says("é 日本語 🦀").bytewise()).await;
    for name in PROTOCOLS {
        assert_eq!(
            Project::new(&model).run(&["--model", name, "go"]).await.ok().answer(),
            "é 日本語 🦀"
        );
    }
}

#[tokio::test]
async fn an_event_that_is_not_json_is_reported() {
    let broken = format!(
        "data: {{\"choices\": [{{\n\n{}",
        chat_stream(&[json!({"content": "half"})], "stop")
    );
    let (.., run) = run_chat(vec![raw(broken), says("whole")]).await;
    assert_has(&only(&run.events(), "retry")["reason"], "not JSON");
    assert_eq!(run.answer(), "whole");
}

#[tokio::test]
async fn call_fragments_are_neither_dropped_nor_fused() {
    let null = Value::Null;
    let deltas = [
        fragment(json!("a"), json!(0), json!("write"), r#"{"path":"a","#),
        fragment(null.clone(), null.clone(), null.clone(), r#""content":"1"}"#),
        fragment(json!("b"), json!(0), json!("write"), r#"{"path":"b","#),
        fragment(json!("c"), json!(1), json!("write"), r#"{"path":"c","#),
        fragment(null.clone(), json!(0), null.clone(), r#""content":"2"}"#),
        fragment(null.clone(), json!(1), null.clone(), r#""content":"3"}"#),
        fragment(null.clone(), null.clone(), json!("write"), r#"{"path":"d","content":"4"}"#),
        fragment(json!("c"), json!(2), json!("write"), r#"{"path":"e","content":"5"}"#),
    ];
    let (project, ..) = run_chat(vec![raw(chat_stream(&deltas, "tool_calls")), says("done")]).await;
    assert_eq!(["a", "b", "c", "d", "e"].map(|name| project.read(name)), ["1", "2", "3", "4", "5"]);
}

#[tokio::test]
async fn a_name_may_arrive_late() {
    let deltas = [
        fragment(json!("a"), json!(0), json!(""), ""),
        fragment(Value::Null, json!(0), json!("write"), r#"{"path":"a","content":"1"}"#),
    ];
    let (project, ..) = run_chat(vec![raw(chat_stream(&deltas, "tool_calls")), says("done")]).await;
    assert_eq!(project.read("a"), "1");
}

#[tokio::test]
async fn calls_run_whatever_the_finish_reason() {
    let deltas = [fragment(json!("a"), json!(0), json!("write"), r#"{"path":"a","content":"1"}"#)];
    let (project, _, run) = run_chat(vec![raw(chat_stream(&deltas, "stop")), says("done")]).await;
    assert_eq!((project.read("a"), run.answer()), ("1".into(), "done".into()));
}

#[tokio::test]
async fn a_cut_or_silent_stream_is_retried_without_its_fragment() {
    let tries = PROTOCOLS.map(async |name| {
        let model = ScriptedModel::sequence([
            says("half one").cut(),
            says("half two").stalls(),
            says("whole"),
            says("next"),
        ])
        .await;
        let project = Project::new(&model);
        project.configure(|config| {
            config["providers"]
                .as_object_mut()
                .unwrap()
                .values_mut()
                .for_each(|p| p["idle_timeout_ms"] = json!(3000));
        });
        let run = project.run(&["--model", name, "go"]).await.ok();
        let events = run.events();
        assert_has(&named(&events, "retry")[0]["reason"], "ended before");
        assert_has(&named(&events, "retry")[1]["reason"], "silent");
        assert_eq!(run.answer(), "whole");
        project.run(&["--session", &run.session(), "more"]).await.ok();
        assert!(!model.requests()[3].mentions("half"));
    });
    futures::future::join_all(tries).await;
}

#[tokio::test]
async fn a_call_cut_by_the_output_limit_is_not_run() {
    for cut in [r#"{"path":"a","content":"x"#, ""] {
        let deltas = [fragment(json!("a"), json!(0), json!("write"), cut)];
        let (project, model, run) =
            run_chat(vec![raw(chat_stream(&deltas, "length")), says("done")]).await;
        assert!(!project.path("a").exists());
        assert_has(
            model.requests()[1].last_result(),
            "cut off by the output limit; write less at once",
        );
        assert_eq!(only(&run.events(), "tool_end")["error"], true);
    }
}

#[tokio::test]
async fn malformed_arguments_and_invented_names_get_errors_and_keep_the_history_valid() {
    let deltas = [
        fragment(json!("a"), json!(0), json!("write"), "{'path': 'a'}"),
        fragment(json!("b"), json!(1), json!("functions.paint"), "{}"),
        fragment(json!("c"), json!(2), json!(""), "[1]"),
    ];
    let (_, model, _) = run_chat(vec![raw(chat_stream(&deltas, "tool_calls")), says("done")]).await;
    let request = &model.requests()[1];
    assert_has(request.results()[0], "not a valid JSON object");
    assert_has(request.results()[1], "`functions.paint` is not one of your tools");
    assert_has(request.results()[2], "not a valid JSON object");
}

#[tokio::test]
async fn a_last_event_needs_no_blank_line_and_a_finished_reply_no_done() {
    let stream = chat_stream(&[json!({"content": "all"})], "stop");
    let (.., run) = run_chat(vec![raw(stream.trim_end_matches("\n\ndata: [DONE]\n\n"))]).await;
    assert_eq!(run.answer(), "all");
}

#[tokio::test]
async fn a_stream_of_nothing_but_pings_times_out() {
    let tries = [
        ("claude", "event: ping\ndata: {\"type\": \"ping\"}\n\n"),
        ("gpt", "data: {\"type\": \"keepalive\"}\n\n"),
        ("chat", "data: {\"choices\": [{\"delta\": {\"content\": \"\"}}]}\n\n"),
        ("gemini", ": ping\n\n"),
    ];
    let tries = tries.map(async |(name, ping)| {
        let model = ScriptedModel::sequence([says("a b").then_repeats(ping), says("whole")]).await;
        let project = Project::new(&model);
        project.configure(|config| {
            let providers = config["providers"].as_object_mut().unwrap();
            providers.values_mut().for_each(|it| it["idle_timeout_ms"] = json!(1500));
        });
        let run = project.run(&["--model", name, "go"]).await.ok();
        assert_has(&only(&run.events(), "retry")["reason"], "but for pings");
        assert_eq!(run.answer(), "whole");
    });
    futures::future::join_all(tries).await;
}

#[tokio::test]
async fn openrouter_reasoning_details_go_back_whole() {
    let detail =
        |fields: Value| json!({"reasoning": fields["text"], "reasoning_details": [fields]});
    let deltas = [
        detail(json!({"type": "reasoning.text", "index": 0, "text": "Let me ", "signature": ""})),
        detail(json!({"type": "reasoning.text", "index": 0, "text": "look."})),
        detail(json!({"type": "reasoning.text", "index": 0, "signature": "sig"})),
        detail(json!({"type": "reasoning.encrypted", "index": 0, "data": "xyz"})),
        fragment(json!("a"), json!(0), json!("list_team"), "{}"),
    ];
    let (_, model, _) = run_chat(vec![raw(chat_stream(&deltas, "tool_calls")), says("done")]).await;
    let expected = json!([
        {"type": "reasoning.text", "index": 0, "text": "Let me look.", "signature": "sig"},
        {"type": "reasoning.encrypted", "index": 0, "data": "xyz"},
    ]);
    assert_eq!(model.requests()[1].body["messages"][2]["reasoning_details"], expected);
}

#[tokio::test]
async fn openrouter_s_bill_includes_what_the_user_s_own_key_was_charged() {
    for (is_byok, expected) in [(true, 0.75), (false, 0.25)] {
        let usage = json!({"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25,
            "is_byok": is_byok, "cost_details": {"upstream_inference_cost": 0.5}});
        let bill = format!("data: {}\n\ndata: [DONE]", json!({"choices": [], "usage": usage}));
        let stream =
            chat_stream(&[json!({"content": "ok"})], "stop").replace("data: [DONE]", &bill);
        let (.., run) = run_chat(vec![raw(stream)]).await;
        assert_eq!(only(&run.events(), "usage_delta")["delta"]["cost"], expected);
    }
}

#[tokio::test]
async fn json_too_deep_to_be_read_back_is_not_stored() {
    let call = |id: &str, levels| {
        fragment(json!(id), Value::Null, json!("list_team"), &nested(levels).to_string())
    };
    // As deep as an event allows.
    let seal = json!({"reasoning_details": [nested(122)]});
    let deltas = [seal, call("a", 100), call("b", 101), call("c", 127)];
    let replies = vec![raw(chat_stream(&deltas, "tool_calls")), says("done"), says("resumed")];
    let (project, model, run) = run_chat(replies).await;
    assert_eq!(project.run(&["--session", &run.session(), "more"]).await.ok().answer(), "resumed");
    let request = &model.requests()[1];
    let refused = request.results().into_iter().map(|text| text.contains("over 100 levels deep"));
    assert_eq!(Vec::from_iter(refused), [false, true, true]);
    assert_eq!(request.body["messages"][2].get("reasoning_details"), None);
}

#[tokio::test]
async fn a_bill_that_cannot_be_true_is_passed_over() {
    for (bill, cost) in [(0.25, 0.25), (1e308, 0.0)] {
        let usage = json!({"usage": {"prompt_tokens": 1, "cost": bill}});
        let stream = chat_stream(&[json!({"content": "hi"})], "stop");
        let (.., run) = run_chat(vec![raw(format!("data: {usage}\n\n{stream}"))]).await;
        assert_eq!(only(&run.events(), "usage_delta")["total"]["cost"], cost);
    }
}

#[tokio::test]
async fn stray_arguments_do_not_replace_the_text_of_a_message() {
    let item = json!({"type": "message", "content": [{"text": "said"}], "arguments": "{}"});
    let done = json!({"type": "response.output_item.done", "output_index": 0, "item": item});
    let end = json!({"type": "response.completed"});
    let model = ScriptedModel::sequence([raw(format!("data: {done}\n\ndata: {end}\n\n"))]).await;
    let run = Project::new(&model).run(&["--model", "gpt", "go"]).await.ok();
    assert_eq!(run.answer(), "said");
}
