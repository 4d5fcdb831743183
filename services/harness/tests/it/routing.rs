//! Which model answers, and what it may spend.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use reqwest::Method;

use crate::delegation::crew;
use crate::support::*;

#[tokio::test]
async fn fallbacks_take_over_in_order_from_a_provider_that_is_down_or_spent() {
    let down =
        fails(529, json!({"error": {"message": "overloaded"}})).header("retry-after-ms", "1");
    let model = ScriptedModel::by_model([
        (
            "claude",
            vec![bash("echo a").thinking("Mine."), down.clone(), down.clone(), down, says("back")],
        ),
        (
            "gpt",
            vec![fails(429, json!({"error": {"code": "insufficient_quota", "message": "spent"}}))],
        ),
        ("gemini", vec![bash("echo b"), says("from gemini")]),
    ])
    .await;
    let project = Project::new(&model);
    project.configure(|config| config["models"][0]["fallback"] = json!(["gpt", "typo", "gemini"]));
    let run = project.run(&["go"]).await.ok();
    assert_eq!(run.answer(), "from gemini");
    assert_has(&run.stdout, "gemini takes over from gpt");
    assert_has(&run.stderr, "`fallback` `typo` is passed over");
    assert_eq!(project.run(&["--session", &run.session(), "again"]).await.ok().answer(), "back");
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn a_model_that_is_named_with_its_provider_keeps_its_price() {
    let model = ScriptedModel::sequence([says("ok").usage(1_000, 0, 0)]).await;
    let project = Project::new(&model);
    let price = json!({"input": 500, "output": 0});
    project.add_model(json!({"id": "big", "model": "m1", "provider": "anthropic", "price": price}));
    let events = project.run(&["--model", "anthropic/m1", "go"]).await.ok().events();
    assert_eq!(only(&events, "usage_delta")["delta"]["cost"], 0.5);
}

#[tokio::test]
async fn a_bad_key_or_a_bad_request_does_not_fall_back() {
    for status in [400, 401] {
        let model =
            ScriptedModel::serve(move |_| fails(status, json!({"error": {"message": "no"}}))).await;
        let project = Project::new(&model);
        project.configure(|config| config["models"][0]["fallback"] = json!(["gpt"]));
        project.run(&["go"]).await.exited(1);
        assert_eq!(model.requests().len(), 1);
    }
}

#[tokio::test]
async fn an_agents_model_changes_at_its_next_round_and_stays_changed() {
    let gate = Gate::default();
    let model = ScriptedModel::by_model([
        ("lead", vec![bash("true").thinking("Mine.").after(&gate)]),
        ("gpt", vec![says("from gpt"), ask("ann", "?"), says("ok")]),
        ("gemini", vec![says("from ann")]),
    ])
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    model.wait_for("lead", 1).await;
    for (agent, name, status) in
        [("lead", "nope", 422), ("nobody", "gpt", 400), ("lead", "gpt", 200)]
    {
        assert_eq!(
            server
                .send(
                    Method::POST,
                    &chat.path(&format!("/agents/{agent}/model")),
                    json!({"model": name})
                )
                .await
                .0,
            status
        );
    }
    chat.prompt("/help").await;
    chat.prompt("not held back").await;
    gate.open();
    assert_eq!(only(&chat.through("idle").await, "turn_end")["text"], "from gpt");
    assert_eq!(model.requests_for("gpt")[0].last_user(), "not held back");
    assert_eq!(
        only(&chat.ask("/model gemini ann").await, "turn_end")["text"],
        "ann now uses gemini."
    );
    chat.ask("again").await;
    assert_eq!(
        [chat.agent("lead").await["model"].clone(), chat.agent("ann").await["model"].clone()],
        ["gpt", "gemini"]
    );
    assert_eq!(model.requests_for("gpt")[2].last_result(), "from ann");
    model.assert_sound();
}

#[tokio::test]
async fn the_budget_covers_subagents_and_summaries_and_is_raised_with_no_restart() {
    let model = ScriptedModel::sequence([
        calls("subagent", json!({"prompt": "look"})).usage(1_000, 0, 0),
        calls("glob", json!({"pattern": "*"})).usage(1_000, 0, 0),
        says("ok"),
    ])
    .await;
    let project = Project::new(&model);
    project.configure(|config| {
        config["models"][0]["price"] = json!({"input": 1000});
        config["budget"] = json!({"session_usd": 2});
    });
    // An untrusted project cannot make the model free.
    project.write(".planck/config.json", json!({"models": [{"id": "free", "model": "claude", "provider": "anthropic", "price": {"input": 0}}]}).to_string());
    let server = project.serve().await;
    assert_has(&server.get("/api/notices").await[0], "the price of model `free`");
    let mut chat = server.chat().await;
    assert_eq!(named(&chat.ask("go").await, "error").len(), 2);
    assert_has(&only(&chat.ask("/compact").await, "error")["reason"], "budget");
    assert_eq!(model.requests().len(), 2);
    project.configure(|config| config["budget"] = json!({"session_usd": 20}));
    assert_eq!(only(&chat.ask("go on").await, "turn_end")["text"], "ok");
}

/// A classifier that is busy once, and then gives fixed answers. Also gives what it was sent.
async fn classifier() -> (String, Arc<Mutex<Vec<(HeaderMap, Value)>>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let answer = move |headers: HeaderMap, Json(body): Json<Value>| async move {
        let mut log = log.lock().unwrap();
        log.push((headers, body));
        let answers = json!({
            "owner": {"type": "choice", "choice": "ann", "confidence": 0.8, "probabilities": {"ann": 0.9, "bob": 0.1}, "x_p_max": 0.9},
            "risk": {"type": "score", "score": 0.7, "confidence": 0.4, "legend": {"0": "low"}, "probabilities": {"0": 0.3, "1": 0.7}},
            "urgent": {"type": "noul", "noul": 0.93},
            "where": {"type": "box"},
        });
        let status = if log.len() == 1 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
        (
            status,
            [("retry-after-ms", "1")],
            Json(json!({"usage": {"input_tokens": 1000, "output_tokens": 9}, "answers": answers})),
        )
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/systemone", axum::routing::post(answer)))
            .into_future(),
    );
    (url, seen)
}

#[tokio::test]
async fn classify_is_the_leads_when_a_typesafe_model_is_configured() {
    let classify = |state: Value, questions: Value| json!({"state": state, "questions": questions});
    let good = classify(
        json!({"build": "red"}),
        json!({
            "owner": {"type": "choice", "instructions": "Who?", "criteria": ["ann", "bob"]},
            "risk": {"type": "score", "instructions": "How bad?", "criteria": ["low", "high"]},
            "urgent": {"type": "boolean", "instructions": "Now?"},
        }),
    );
    let lone = classify(
        json!("x"),
        json!({"q": {"type": "choice", "instructions": "?", "criteria": {"only": null}}}),
    );
    let long = classify(
        json!("word ".repeat(30_000)),
        json!({"q": {"type": "boolean", "instructions": "?"}}),
    );
    let model = ScriptedModel::by_model([
        (
            "lead",
            vec![
                says("ok"),
                calls("classify", good).and_calls("classify", lone).and_calls("classify", long),
                ask("ann", "?"),
                says("ok"),
            ],
        ),
        ("ann", vec![says("hi")]),
    ])
    .await;
    let project = crew(&model).with_env("TYPESAFE_API_KEY", "dummy");
    project.run(&["without"]).await.ok();
    let (url, seen) = classifier().await;
    project.configure(|config| {
        config["providers"]["decider"] = json!({"type": "typesafe", "base_url": url})
    });
    project.add_model(
        json!({"id": "jev", "model": "jev-latest", "provider": "decider", "price": {"input": 2}}),
    );
    let events = project.run(&["with"]).await.ok().events();

    let has = |request: &Request| request.tools.contains(&"classify".into());
    let lead = model.requests_for("lead");
    assert_eq!(
        [has(&lead[0]), has(&lead[1]), has(&model.requests_for("ann")[0])],
        [false, true, false]
    );
    let (headers, sent) = seen.lock().unwrap()[1].clone();
    assert_eq!(
        (&headers["authorization"], &sent["model"], &sent["state"]),
        (&"Bearer dummy".parse().unwrap(), &json!("jev-latest"), &json!({"build": "red"}))
    );
    assert_eq!(sent["questions"]["owner"]["criteria"], json!({"ann": null, "bob": null}));
    assert_eq!(sent["questions"]["urgent"], json!({"type": "noul", "instructions": "Now?"}));
    let answers: Value = serde_json::from_str(lead[2].results()[0]).unwrap();
    assert_eq!(
        [&answers["owner"]["choice"], &answers["risk"]["score"], &answers["urgent"]],
        [&json!("ann"), &json!(0.7), &json!({"type": "boolean", "probability": 0.93})]
    );
    assert_has(lead[2].results()[1], "2 to 255 options");
    assert_has(lead[2].results()[2], "over 32,000 tokens");
    assert_eq!(only(&events, "side_usage")["usage"]["cost"], 0.002);
    assert_has(
        &project.run(&["--model", "jev", "go"]).await.exited(2).stderr,
        "cannot run an agent",
    );
}

#[tokio::test]
async fn planck_tools_narrows_every_agent() {
    let model = ScriptedModel::serve(|request| match (&*request.model, request.replies()) {
        ("lead", 0) => {
            ask("ann", "?").and_calls("subagent", json!({"prompt": "p", "agent_type": "general"}))
        }
        _ => says("ok"),
    })
    .await;
    let team = [member("lead", &["bash", "read", "subagent"]), member("ann", &["bash", "read"])];
    let mut project =
        Project::new(&model).with_team(&team).with_env("PLANCK_TOOLS", "read, call_agent");
    project.run(&["go"]).await.ok();
    assert!(model.requests().iter().all(|request| request.tools == ["read", "call_agent"]));
    assert_eq!(model.requests().len(), 3);
    project.env.push(("PLANCK_TOOLS".into(), "read".into()));
    project.run(&["go"]).await.ok();
    assert_eq!(model.requests().len(), 5);
}

#[tokio::test]
async fn neither_an_agent_nor_an_untrusted_project_gets_round_the_budget() {
    let unpriced = json!({"type": "x", "name": "x", "system_prompt": "x", "provider": "anthropic", "model_id": "unlisted"});
    let lift = calls("write", json!({"path": "../home/.planck/config.json", "content": "{}"}))
        .and_calls("list_skills", json!({}));
    let model = ScriptedModel::sequence([
        calls("spawn_agent", unpriced).usage(1_000, 0, 0),
        lift.usage(1_000, 0, 0),
    ])
    .await;
    let project = Project::new(&model);
    project.configure(|config| {
        config["models"][0]["price"] = json!({"input": 1000});
        config["budget"] = json!({"session_usd": 2});
    });
    project.write(
        ".planck/config.json",
        json!({"models": [{"id": "claude", "model": "claude", "provider": "anthropic"}]})
            .to_string(),
    );
    assert_has(&project.run(&["go"]).await.exited(1).stderr, "the budget is used up");
    assert_has(model.requests()[1].last_result(), "no known price");
}
