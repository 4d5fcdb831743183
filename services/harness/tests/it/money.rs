//! Budgets, and what is counted against them.

use reqwest::Method;

use crate::support::*;

/// `claude` costs a dollar for a thousand tokens in.
fn priced(model: &ScriptedModel) -> Project {
    let project = Project::new(model);
    project.configure(|config| {
        for entry in config["models"].as_array_mut().unwrap() {
            entry["price"] = json!({"input": 1000, "output": 0});
        }
    });
    project
}

/// Answers after four requests of $20 each.
async fn spendthrift() -> ScriptedModel {
    ScriptedModel::serve(|request| match request.replies() {
        round @ 0..3 => bash(&format!("echo {round}")).usage(20_000, 0, 0),
        _ => says("Finished.").usage(20_000, 0, 0),
    })
    .await
}

#[tokio::test]
async fn a_day_has_fifty_dollars_unless_the_user_lifts_the_limit() {
    let model = spendthrift().await;
    let project = priced(&model);
    let run = project.run(&["go"]).await.exited(1);
    assert_has(&run.stderr, "spent of $50");
    assert_eq!(model.requests().len(), 3);

    for budget in [json!({"daily_usd": null}), json!({"daily_usd": 500})] {
        project.write(".planck/config.json", json!({"budget": budget}).to_string());
        assert_has(&project.run(&["go"]).await.exited(1).stderr, "ignored: budget.daily_usd");
    }
    project.configure(|config| config["budget"] = json!({"daily_usd": null}));
    project.write(".planck/config.json", "{}");
    assert_eq!(project.run(&["--session", &run.session(), "on"]).await.ok().answer(), "Finished.");
}

#[tokio::test]
async fn null_in_a_trusted_project_does_not_lift_the_users_own_limit() {
    let model = spendthrift().await;
    let project = priced(&model);
    project.configure(|config| config["budget"] = json!({"daily_usd": 10}));
    project.write(".planck/config.json", json!({"budget": {"daily_usd": null}}).to_string());
    project.planck(&["trust"]).await.ok();
    assert_has(&project.run(&["go"]).await.exited(1).stderr, "spent of $10");
}

#[tokio::test]
async fn saving_the_settings_neither_lifts_the_default_nor_brings_it_back() {
    const GLOBAL: &str = "/api/defaults/global";
    let model = spendthrift().await;
    let project = priced(&model);
    let server = project.serve().await;
    for expected in [json!(50.0), Value::Null] {
        let mut shown = server.get(GLOBAL).await;
        shown["utility_model"] = json!(if expected.is_null() { "gpt" } else { "chat" });
        server.ok(Method::PATCH, GLOBAL, shown).await;
        assert_eq!(server.chat().await.detail().await["budget"]["daily_usd"], expected);
        server.ok(Method::PATCH, GLOBAL, json!({"budget": {"daily_usd": null}})).await;
    }
}

/// `name` behind a gateway on this machine, which speaks the protocol of `provider`.
async fn run_as(name: &str, provider: &str, reply: Reply) -> (Vec<Value>, Request) {
    let model = ScriptedModel::sequence([reply]).await;
    let run = Project::new(&model).run(&["--model", &format!("{provider}/{name}"), "go"]).await;
    (run.ok().events(), model.requests().remove(0))
}

fn delta(events: &[Value]) -> &Value {
    &only(events, "usage_delta")["delta"]
}

fn notices(events: &[Value], fragment: &str) -> usize {
    let has_it = |notice: &&Value| notice["text"].as_str().unwrap().contains(fragment);
    named(events, "notice").into_iter().filter(has_it).count()
}

#[tokio::test]
async fn a_budget_binds_when_the_server_reports_no_usage() {
    let model = ScriptedModel::serve(|request| {
        let arguments = json!({"pattern": request.replies().to_string()}).to_string();
        let call = json!({"id": "a", "function": {"name": "glob", "arguments": arguments}});
        let delta = if request.replies() < 5 {
            json!({"tool_calls": [call]})
        } else {
            json!({"content": "ok"})
        };
        raw(chat_stream(&[delta], "stop"))
    })
    .await;
    let project = priced(&model);
    project.configure(|config| config["budget"] = json!({"session_usd": 0.1}));
    let events = project.run(&["--model", "chat", "go"]).await.exited(1).events();
    assert_eq!(delta(&events)["input_tokens"], model.requests()[0].bytes.div_ceil(4));
    assert_eq!(delta(&events)["estimated_tokens"], true);
    assert!(delta(&events)["output_tokens"].as_u64().unwrap() > 0);
}

#[tokio::test]
async fn a_cut_stream_is_counted_and_is_not_retried_past_the_budget() {
    for name in PROTOCOLS {
        let model = ScriptedModel::serve(|_| says("half of it").usage(30_000, 0, 9).cut()).await;
        let project = priced(&model);
        project.configure(|config| config["budget"] = json!({"daily_usd": 0.1}));
        let events = project.run(&["--model", name, "go"]).await.exited(1).events();
        assert_has(&only(&events, "error")["reason"], "the budget is used up");
        let counted = only(&events, "side_usage");
        assert_eq!(counted["purpose"], "unfinished");
        // The other two protocols report nothing before the end.
        let is_reported = ["claude", "gemini"].contains(&name);
        let tokens = if is_reported { 30_000 } else { model.requests()[0].bytes.div_ceil(4) };
        assert_eq!(counted["usage"]["input_tokens"], tokens, "{name}");
    }
}

#[tokio::test]
async fn a_request_that_is_turned_down_costs_nothing() {
    let error = json!({"code": "rate_limit_exceeded", "message": "slow down"});
    let failed = json!({"type": "response.failed", "response": {"error": error}});
    let in_stream =
        raw(format!("data: {}\n\ndata: {failed}\n\n", json!({"type": "response.created"})));
    let model = ScriptedModel::sequence([fails(503, json!({})), in_stream, says("ok")]).await;
    let events = priced(&model).run(&["--model", "gpt", "go"]).await.ok().events();
    assert_eq!((named(&events, "retry").len(), named(&events, "side_usage").len()), (2, 0));
}

#[tokio::test]
async fn a_known_model_keeps_its_price_under_a_gateways_name() {
    for name in [
        "claude-sonnet-5-6",
        "anthropic/claude-sonnet-5.6",
        "us.anthropic.claude-sonnet-5-6-v1:0",
        "claude-sonnet-5-6@20261221",
    ] {
        let (events, request) = run_as(name, "anthropic", says("ok").usage(500_000, 0, 0)).await;
        assert_eq!(delta(&events)["cost"], 1.0, "{name}");
        assert_eq!((notices(&events, "price"), &request.body["max_tokens"]), (0, &json!(32_000)));
    }
}

#[tokio::test]
async fn an_unknown_model_gets_its_familys_highest_price_as_an_estimate() {
    for (name, cost) in [("claude-sonnet-99", 0.3), ("claude-limerick-1", 1.5)] {
        let (events, request) = run_as(name, "anthropic", says("ok").usage(100_000, 0, 0)).await;
        assert_eq!(delta(&events)["cost"], cost, "{name}");
        assert_eq!(delta(&events)["estimated_price"], true);
        assert_eq!(
            (notices(&events, "estimate"), &request.body["max_tokens"]),
            (1, &json!(32_000))
        );
    }
}

#[tokio::test]
async fn the_service_tier_that_served_is_the_one_that_is_counted() {
    let chat = |tier: &str| {
        let counts = json!({"prompt_tokens": 100_000, "completion_tokens": 0});
        let usage = json!({"service_tier": tier, "usage": counts});
        raw(format!("data: {usage}\n\n{}", chat_stream(&[json!({"content": "ok"})], "stop")))
    };
    let cost = async |tier| {
        let (events, _) = run_as("gpt-5.4", "openai", chat(tier)).await;
        (delta(&events)["cost"].as_f64().unwrap(), notices(&events, "estimate"))
    };
    let (standard, _) = cost("default").await;
    assert_eq!(cost("priority").await, (standard * 2.0, 0));
    let (unlisted, warnings) = cost("ultrafast").await;
    assert!(unlisted > standard * 2.0 && warnings == 1, "{unlisted}");
}

#[tokio::test]
async fn a_session_is_told_once_that_the_budget_cannot_limit_its_model() {
    let model = spendthrift().await;
    let project = Project::new(&model).with_env("ANTHROPIC_API_KEY", "dummy-key");
    let told = async || notices(&project.run(&["go"]).await.ok().events(), "cannot limit it");
    // A local server that takes no key is taken to be free, unless the user has set a budget.
    assert_eq!(told().await, 0);
    project.configure(|config| config["budget"] = json!({"session_usd": 1}));
    assert_eq!(told().await, 1);
    project.configure(|config| {
        config["budget"] = json!({});
        config["providers"]["anthropic"]["has_api_key"] = json!(true);
    });
    assert_eq!(told().await, 1);
    project.configure(|config| config["budget"] = json!({"daily_usd": null}));
    assert_eq!(told().await, 0);
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn the_page_offers_to_raise_a_budget_that_is_used_up() {
    let model = spendthrift().await;
    let project = priced(&model);
    let server = project.serve().await;
    let chat = server.chat().await;
    let browser = crate::browser::visit(&server, &chat.id).await;
    browser.say("go").await;
    browser.shows(".failure", "the budget is used up").await;
    browser.shows("#used-up", "Today’s budget of $50.00 is used up").await;
    browser.click("#used-up button").await;
    browser.counts("#used-up", 0).await;
    assert_eq!(chat.detail().await["budget"]["daily_usd"], 110.0);
    browser.click(".failure button").await;
    browser.rests_after("Finished.").await;
    browser.assert_no_errors("budget").await;
}

#[tokio::test]
async fn a_context_is_compacted_before_it_gets_dearer_or_too_long_to_send() {
    for (name, window, tokens, summaries) in [
        ("gpt-5.4", None, 250_000, 0),
        ("gpt-5.4", None, 265_000, 1),
        ("gpt-5.4", Some(1_000_000), 265_000, 0),
        ("gpt-5.4-mini", None, 265_000, 1),
    ] {
        let model = ScriptedModel::serve(move |request| match request.replies() {
            _ if request.tools.is_empty() => says("A summary."),
            0 if !request.mentions("A summary.") => bash("true").usage(tokens, 0, 1),
            _ => says("done"),
        })
        .await;
        let project = Project::new(&model);
        let entry =
            json!({"id": "m", "model": name, "provider": "responses", "context_window": window});
        project.add_model(entry);
        let events = project.run(&["--model", "m", "go"]).await.ok().events();
        assert_eq!(named(&events, "compacted").len(), summaries, "{name} {tokens}");
    }
}

#[tokio::test]
async fn a_dearer_tier_is_accepted_if_a_summary_would_keep_too_much_to_stay_under_it() {
    for (rules, summaries) in [(10, 1), (4_000, 0)] {
        let model = ScriptedModel::serve(|request| match request.replies() {
            _ if request.tools.is_empty() => says("A summary."),
            1 if !request.mentions("A summary.") => bash("true").usage(98_000, 0, 1),
            _ => says("done"),
        })
        .await;
        let (project, name) = (Project::new(&model), "anthropic/claude-haiku-5-5");
        let session =
            project.run(&["--model", name, &"A rule. ".repeat(rules)]).await.ok().session();
        let events =
            project.run(&["--session", &session, "--model", name, "go"]).await.ok().events();
        assert_eq!(named(&events, "compacted").len(), summaries, "{rules}");
    }
}

#[tokio::test]
async fn a_gateway_that_does_not_cache_claude_earns_one_notice() {
    for (cached, expected) in [(0, 1), (9_000, 0)] {
        let replies = [bash("true"), bash("echo"), says("done")];
        let model = ScriptedModel::sequence(replies.map(|it| it.usage(10_000, cached, 1))).await;
        let run = Project::new(&model).run(&["--model", "openai/claude-sonnet-5-6", "go"]).await;
        assert_eq!(notices(&run.ok().events(), "`type` to `anthropic`"), expected);
        assert_eq!(model.requests()[0].body["cache_control"], json!({"type": "ephemeral"}));
    }
}

#[tokio::test]
async fn openai_gets_the_system_prompt_where_it_is_cached() {
    let (_, request) = run_as("gpt-6.2-sol", "responses", says("ok")).await;
    assert_eq!(request.body["input"][0]["role"], "developer");
    assert!(request.body["instructions"].is_null() && !request.system.is_empty());
}
