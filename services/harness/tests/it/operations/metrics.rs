//! `/metrics`.

use reqwest::Method;

use super::*;

async fn scrape(server: &Server) -> String {
    server.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap()
}

#[track_caller]
fn value(metrics: &str, series: &str) -> f64 {
    let found = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    found.unwrap_or_else(|| panic!("no {series} in\n{metrics}")).parse().unwrap()
}

#[tokio::test]
async fn requests_calls_turns_and_waits_are_counted() {
    let busy = fails(529, json!({"error": {"message": "busy"}})).header("retry-after", "0");
    let replies = [busy, bash("true").usage(1_000, 400, 50), says("ok").usage(1_000, 0, 50)];
    let model = ScriptedModel::sequence(replies).await;
    let project = Project::new(&model);
    project.configure(|config| {
        config["models"][0]["price"] = json!({"input": 500, "output": 0});
        config["permissions"]["bash"] = json!("ask");
    });
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    let approval = chat.through("approval").await.pop().unwrap();
    let waiting = scrape(&server).await;
    assert_eq!(value(&waiting, "planck_busy_sessions"), 1.0);
    assert_eq!(value(&waiting, "planck_waiting_approvals"), 1.0);
    let decide = format!("/approvals/{}", approval["id"].as_str().unwrap());
    chat.post(&decide, json!({"decision": "allow"})).await;
    chat.through("idle").await;
    server.request(reqwest::Method::GET, "/page/attention").send().await.unwrap();

    let metrics = scrape(&server).await;
    for (series, expected) in [
        (r#"http_requests_total{route="/page",method="GET",status="200"}"#, 1.0),
        (r#"model_requests_total{MODEL,outcome="ok"}"#, 2.0),
        (r#"model_requests_total{MODEL,outcome="transient"}"#, 1.0),
        ("model_retries_total{MODEL}", 1.0),
        ("model_request_duration_seconds_count{MODEL}", 3.0),
        (r#"model_tokens_total{MODEL,kind="input"}"#, 2_000.0),
        (r#"model_tokens_total{MODEL,kind="cached"}"#, 400.0),
        (r#"model_tokens_total{MODEL,kind="output"}"#, 100.0),
        ("model_cost_dollars_total{MODEL}", 1.0),
        (r#"tool_calls_total{tool="bash",outcome="ok"}"#, 1.0),
        (r#"turns_total{outcome="done"}"#, 1.0),
        (r#"http_requests_total{route="/api/sessions",method="POST",status="200"}"#, 2.0),
        ("busy_sessions", 0.0),
        ("waiting_approvals", 0.0),
    ] {
        let series = series.replace("MODEL", r#"provider="anthropic",model="claude""#);
        assert_eq!(value(&metrics, &format!("planck_{series}")), expected, "{series}");
    }
    assert!(value(&metrics, "process_resident_memory_bytes") > 1e6);
    assert!(value(&metrics, "process_open_fds") > 3.0);
}

#[tokio::test]
async fn neither_a_model_nor_a_client_can_add_a_label() {
    let worker = json!({"type": "made-up", "name": "made-up", "system_prompt": "Work.",
        "provider": "anthropic", "model_id": "made-up-model"});
    let lead = vec![
        calls("made_up_tool", json!({})).and_calls("spawn_agent", worker),
        ask("made-up", "Hello?"),
        says("done"),
    ];
    let model =
        ScriptedModel::by_model([("lead", lead), ("made-up-model", vec![says("hi")])]).await;
    let project = Project::new(&model).with_team(&[member("lead", &[])]);
    let server = project.serve().await;
    server.chat().await.ask("go").await;
    for path in ["/made-up", "/api/made-up", "/api/sessions/made-up", "/sessions/made-up"] {
        server.request("MADEUP".parse().unwrap(), path).send().await.unwrap();
    }
    let metrics = scrape(&server).await;
    assert!(!metrics.to_lowercase().contains("made"), "{metrics}");
    let requests = |model| {
        format!(
            r#"planck_model_requests_total{{provider="anthropic",model="{model}",outcome="ok"}}"#
        )
    };
    assert_eq!(
        (value(&metrics, &requests("lead")), value(&metrics, &requests("other"))),
        (3.0, 1.0)
    );
    assert_eq!(
        value(&metrics, r#"planck_tool_calls_total{tool="unknown",outcome="refused"}"#),
        1.0
    );
}

#[tokio::test]
async fn a_scraper_needs_a_key_and_its_own_opens_nothing_else() {
    let project = Project::bare();
    let server = project.serve().await;
    let own = project.planck(&["key", "metrics"]).await.ok().stdout;
    for (path, key, host, status) in [
        ("/metrics", own.trim(), "localhost", 200),
        ("/metrics", "wrong", "localhost", 401),
        ("/metrics", own.trim(), "harness:4000", 403),
        ("/api/sessions", own.trim(), "localhost", 401),
        ("/api/sessions", &server.key, "harness:4000", 403),
    ] {
        let request = server.anonymous(Method::GET, path).bearer_auth(key).header("host", host);
        assert_eq!(request.send().await.unwrap().status(), status, "{path} {host}");
    }
}
