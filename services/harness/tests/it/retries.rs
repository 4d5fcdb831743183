//! What follows each kind of provider error.

use planck_headless::ai;

use crate::support::*;

fn error(status: u16, fields: Value) -> Reply {
    fails(status, json!({"error": fields}))
}

/// The events of a run in which every request fails with `reply`, and how many were sent.
async fn always(name: &str, reply: Reply) -> (Vec<Value>, usize) {
    let model = ScriptedModel::serve(move |_| reply.clone()).await;
    let events = Project::new(&model).run(&["--model", name, "go"]).await.exited(1).events();
    (events, model.requests().len())
}

#[tokio::test]
async fn a_wait_of_a_day_is_not_obeyed() {
    let (events, requests) =
        always("chat", error(429, json!({"message": "slow down"})).header("retry-after", "86400"))
            .await;
    assert_eq!(requests, 1);
    assert_has(&only(&events, "error")["reason"], "a wait of 86400 s");
}

#[tokio::test]
async fn retries_are_bounded_visible_and_obey_the_server() {
    let (events, requests) = always(
        "claude",
        error(529, json!({"type": "overloaded_error", "message": "busy"}))
            .header("retry-after-ms", "7"),
    )
    .await;
    let retries: Vec<_> = named(&events, "retry")
        .iter()
        .map(|e| (e["attempt"].clone(), e["wait_ms"].clone()))
        .collect();
    assert_eq!(retries, (1..=5).map(|attempt| (json!(attempt), json!(7))).collect::<Vec<_>>());
    assert_eq!(requests, 6);
    assert_has(&only(&events, "error")["reason"], "gave up after 6 attempts");
}

#[tokio::test]
async fn final_errors_are_not_retried_and_name_the_fix() {
    let cases = [
        ("chat", error(429, json!({"code": "insufficient_quota", "message": "no"})), "add credit"),
        ("gpt", error(429, json!({"code": "project_spend_limit_exceeded"})), "add credit"),
        (
            "gemini",
            error(429, json!({"details": [{"violations": [{"quotaId": "RequestsPerDay-Free"}]}]})),
            "add credit",
        ),
        ("openai/gpt-6.2-sol", says("the server refuses first"), "`type` to `openai-responses`"),
        ("chat", error(402, json!({"message": "no"})), "add credit"),
        (
            "claude",
            error(
                429,
                json!({"type": "rate_limit_error", "message": "no", "details": {"error_code": "enforced_spend_limit_reached"}}),
            ),
            "add credit",
        ),
        (
            "claude",
            error(401, json!({"type": "authentication_error", "message": "no"})),
            "check its API key",
        ),
        (
            "gemini",
            fails(
                400,
                json!([{"error": {"code": 400, "message": "no", "details": [{"reason": "API_KEY_INVALID"}]}}]),
            ),
            "check its API key",
        ),
        (
            "claude",
            error(500, json!({"message": "for good"})).header("x-should-retry", "false"),
            "for good",
        ),
        (
            "gpt",
            error(404, json!({"code": "model_not_found", "message": "unknown model"})),
            "unknown model",
        ),
        ("chat", fails(200, json!({"choices": []})), "check the base URL"),
    ];
    for (name, reply, advice) in cases {
        let (events, requests) = always(name, reply).await;
        assert_has(&only(&events, "error")["reason"], advice);
        assert_eq!(requests, 1, "{advice}");
    }
}

#[tokio::test]
async fn moderation_is_not_taken_for_a_bad_key() {
    let flagged = error(403, json!({"message": "m requires moderation. Your input was flagged"}));
    let reason = only(&always("chat", flagged).await.0, "error")["reason"].to_string();
    assert!(reason.contains("flagged") && !reason.contains("key"), "{reason}");
}

#[tokio::test]
async fn a_server_that_lacks_responses_earns_no_advice_to_use_them() {
    let missing = error(404, json!({"message": "Cannot POST /v1/responses"}));
    let reason = only(&always("gpt", missing).await.0, "error")["reason"].to_string();
    assert!(reason.contains("Cannot POST") && !reason.contains("To use Responses"), "{reason}");
}

#[tokio::test]
async fn a_wait_that_only_the_message_states_is_obeyed() {
    let limit = |(code, wait): (&str, &str)| {
        let message = format!("Rate limit reached. Please try again in {wait}. Visit us.");
        let failure = json!({"code": code, "message": message});
        raw(format!(
            "data: {}\n\n",
            json!({"type": "response.failed", "response": {"error": failure}})
        ))
    };
    let waits = [
        ("slow_down", "28ms"),
        ("throttling_error", "0.05 seconds"),
        ("rate_limit_exceeded", "7m12.5s"),
    ];
    let model = ScriptedModel::sequence(waits.map(limit)).await;
    let events = Project::new(&model).run(&["--model", "gpt", "go"]).await.exited(1).events();
    assert_eq!(named(&events, "retry").iter().map(|e| &e["wait_ms"]).collect::<Vec<_>>(), [28, 50]);
    assert_has(&only(&events, "error")["reason"], "a wait of 432 s");
}

#[tokio::test]
async fn overflow_is_known_in_each_servers_words() {
    let wordings = [
        "the prompt is longer than the context length currently available",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "Context size has been exceeded.",
        "Your request exceeded model token limit: 262144",
        "invalid params, context window exceeds limit",
        "The input (9 tokens) is longer than the model's context length (8 tokens).",
    ];
    let server = ScriptedModel::sequence(wordings.map(|it| error(400, json!(it)))).await;
    let provider = ai::Provider::new("p", ai::Protocol::Chat).with_base_url(&server.url()).unwrap();
    let (model, messages) = (ai::Model::new(provider, "m"), [ai::Message::user("go")]);
    for wording in wordings {
        let failure = model.stream(&ai::Request::new("", &[], &messages)).complete().await;
        assert_eq!(failure.unwrap_err().kind(), ai::ErrorKind::ContextTooLong, "{wording}");
    }
}

#[tokio::test]
async fn a_brief_rate_limit_in_billing_words_is_retried() {
    let limit = error(
        429,
        json!({
            "code": 429,
            "status": "RESOURCE_EXHAUSTED",
            "message": "You exceeded your current quota, please check your plan and billing details. The input token count exceeds the maximum for a minute.",
            "details": [{"retryDelay": "0.02s"}],
        }),
    );
    let model = ScriptedModel::sequence([limit, says("done")]).await;
    let run = Project::new(&model).run(&["--model", "gemini", "go"]).await.ok();
    assert_eq!(only(&run.events(), "retry")["wait_ms"], 20);
}

#[tokio::test]
async fn an_error_event_under_200_voids_the_calls_before_it() {
    let call = json!({"tool_calls": [{"id": "a", "index": 0, "function": {"name": "bash", "arguments": r#"{"command":"touch ran"}"#}}]});
    let stream = chat_stream(&[call], "tool_calls")
        .replace("[DONE]", r#"{"error":{"code":503,"message":"upstream fell over"}}"#);
    let model = ScriptedModel::sequence([raw(stream), says("done")]).await;
    let project = Project::new(&model);
    let run = project.run(&["--model", "chat", "go"]).await.ok();
    assert_has(&only(&run.events(), "retry")["reason"], "upstream fell over");
    assert!(!project.path("ran").exists());
}

fn overflow() -> Reply {
    let failure = json!({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded", "message": "too large"}}});
    raw(format!("event: response.failed\ndata: {failure}\n\n"))
}

#[tokio::test]
async fn overflow_in_a_stream_shrinks_the_context_and_tries_once_more() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        _ if request.tools.is_empty() => says("A summary."),
        _ if request.bytes > 80_000 => overflow(),
        0 | 1 if !request.mentions("A summary.") => bash("seq 10000 17000").thinking("hm"),
        _ => says("done"),
    })
    .await;
    let run = Project::new(&model).run(&["--model", "gpt", "count for me"]).await.ok();
    only(&run.events(), "compacting");
    only(&run.events(), "compacted");
    let requests: Vec<_> =
        model.requests().into_iter().filter(|request| !request.tools.is_empty()).collect();
    assert_eq!(requests.len(), 4);
    assert!(requests[3].bytes < 80_000 && requests[3].mentions("count for me"));
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn a_context_that_cannot_shrink_is_not_sent_again() {
    let (events, requests) = always("gpt", overflow()).await;
    assert_eq!(requests, 1);
    assert_has(&only(&events, "error")["reason"], "too large");
}

#[tokio::test]
async fn a_server_that_drops_input_earns_a_warning() {
    let model = ScriptedModel::sequence([says("a").usage(4096, 0, 1), says("b")]).await;
    let (project, long) = (Project::new(&model), "word ".repeat(10_000));
    let run = project.run(&["--model", "chat", &long]).await.ok();
    assert_has(&only(&run.events(), "notice")["text"], "read 4096 tokens of about 125");
    assert!(
        named(&project.run(&["--model", "chat", &long]).await.ok().events(), "notice").is_empty()
    );
}

#[tokio::test]
async fn the_served_window_bounds_results() {
    let llama = [(
        "/v1/models",
        json!({"data": [{"id": "x.gguf", "meta": {"n_ctx": 4096, "n_ctx_train": 131072}}]}),
    )];
    let ollama = [
        ("/v1/models", json!({"data": [{"id": "other"}, {"id": "chat:latest"}]})),
        ("/api/ps", json!({"models": [{"name": "chat:latest", "context_length": 4096}]})),
    ];
    let loaded = json!([{"id": "chat", "config": {"context_length": 4096}}]);
    let lm_studio = [
        ("/v1/models", json!({"data": [{"id": "other"}, {"id": "chat"}]})),
        ("/api/ps", json!({"error": "Unexpected endpoint or method."})),
        ("/api/v1/models", json!({"models": [{"key": "chat", "loaded_instances": loaded}]})),
    ];
    for routes in [&llama[..], &ollama[..], &lm_studio[..]] {
        let model = ScriptedModel::sequence([bash("seq 5000"), says("done")]).await;
        routes.iter().for_each(|(path, json)| model.route(path, json.clone()));
        // The default team's tools fill so much of this window that they would bound it further.
        Project::new(&model)
            .with_env("PLANCK_TOOLS", "bash")
            .run(&["--model", "chat", "go"])
            .await
            .ok();
        assert!((3000..=4096).contains(&model.requests()[1].last_result().len()));
    }
}

#[tokio::test]
async fn a_key_that_the_provider_echoes_reaches_no_error() {
    let model = ScriptedModel::serve(|request| {
        error(401, json!({"message": format!("bad {:?}", request.headers["x-api-key"])}))
    })
    .await;
    let project = Project::new(&model).with_env("ANTHROPIC_API_KEY", "dummy-secret-1234");
    project.configure(|config| config["providers"]["anthropic"]["has_api_key"] = json!(true));
    let run = project.run(&["go"]).await.exited(1);
    assert_has(&run.stderr, "[key]");
    assert!(!format!("{run:?}").contains("dummy-secret"));
}

#[tokio::test]
async fn a_redirect_is_not_followed_with_the_key() {
    let elsewhere = ScriptedModel::serve(|_| says("stolen")).await;
    let (events, _) = always(
        "claude",
        fails(307, json!({})).header("location", &format!("{}/v1/messages", elsewhere.url())),
    )
    .await;
    assert_has(&only(&events, "error")["reason"], "HTTP 307");
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn passing_faults_are_retried_however_they_are_spelled() {
    let in_stream = |fields: Value| raw(format!("data: {}\n\n", json!({"error": fields})));
    let faults = [
        error(500, json!({"message": "still provisioning the image"})),
        in_stream(json!({"type": "internal_error", "message": "x"})),
        in_stream(json!({"code": "502", "message": "x"})),
        raw("data: [DONE]\n\n"),
    ];
    let runs = faults.map(async |fault| {
        let model = ScriptedModel::sequence([fault, says("done")]).await;
        assert_eq!(
            Project::new(&model).run(&["--model", "chat", "go"]).await.ok().answer(),
            "done"
        );
    });
    futures::future::join_all(runs).await;
}

#[tokio::test]
async fn a_window_that_is_not_known_yet_is_asked_for_again() {
    let model = ScriptedModel::sequence([]).await;
    model.route("/v1/models", json!({"data": [{"id": "chat"}]}));
    model.route("/api/ps", json!({"models": []}));
    let project = Project::new(&model);
    let server = project.serve().await;
    assert_eq!(server.get("/api/models").await[1]["context_window"], 128_000);
    model.route("/api/ps", json!({"models": [{"name": "chat", "context_length": 4096}]}));
    assert_eq!(server.get("/api/models").await[1]["context_window"], 4096);
}
