//! Set-up, over the API.

use reqwest::Method;

use super::{global_config, refused, set_secret, unconfigured};
use crate::support::*;

const TEST: &str = "/api/providers/test";

async fn provider() -> ScriptedModel {
    let model = ScriptedModel::serve(|_| says("OK")).await;
    model.route(
        "/v1/models",
        json!({"data": [{"id": "zeta"}, {"id": "alpha", "context_length": 8192}]}),
    );
    model
}

/// The key of each request so far, or "" for none.
fn keys(model: &ScriptedModel) -> Vec<String> {
    let key = |request: &Request| {
        let header =
            ["authorization", "x-api-key"].iter().find_map(|name| request.headers.get(*name));
        header.map_or("", |it| it.to_str().unwrap()).trim_start_matches("Bearer ").to_owned()
    };
    model.requests().iter().map(key).collect()
}

#[tokio::test]
async fn a_server_is_listed_tested_saved_and_chatted_with() {
    let (model, project) = (provider().await, unconfigured());
    let server = project.serve().await;
    let address = format!("{}/v1/chat/completions", model.url().trim_start_matches("http://"));
    let candidate =
        json!({"base_url": address, "key": " dummy-pasted\n", "model": "zeta", "default": true});

    let listed = server.ok(Method::POST, "/api/providers/models", candidate.clone()).await;
    assert_eq!(
        listed,
        json!([{"name": "alpha", "context_window": 8192}, {"name": "zeta", "context_window": null}])
    );
    server.ok(Method::POST, TEST, candidate.clone()).await;
    assert_eq!(server.get("/api/secrets").await, json!([]));
    assert_eq!(server.get("/api/models").await, json!([]));

    for _ in 0..2 {
        let added = server.ok(Method::POST, "/api/models", candidate.clone()).await;
        assert_eq!(added, json!({"id": "zeta", "warnings": []}));
    }
    assert_eq!(only(&server.chat().await.ask("Hi").await, "turn_end")["text"], "OK");
    assert_eq!(keys(&model), ["dummy-pasted"; 2]);
    let config = global_config(&project);
    assert_eq!(config["models"].as_array().unwrap().len(), 1);
    assert!(!config.to_string().contains("dummy"), "{config}");
    assert!(!project.path(".planck/config.json").exists());

    server.ok(Method::DELETE, "/api/models/zeta", Value::Null).await;
    assert_eq!(server.get("/api/models").await, json!([]));
    assert_eq!(global_config(&project).get("default_model"), None);
}

#[tokio::test]
async fn a_test_request_counts_in_the_usage() {
    let (model, project) = (provider().await, unconfigured());
    let server = project.serve().await;
    let candidate = json!({"base_url": model.url(), "model": "claude-sonnet-4-5"});
    server.ok(Method::POST, TEST, candidate).await;
    let report = server.get("/api/usage?by=purpose").await;
    let row = &report["rows"][0];
    assert_eq!([&row["purpose"], &row["requests"]], [&json!("test"), &json!(1)]);
    assert!(row["cost"].as_f64() > Some(0.0), "{row}");
}

#[tokio::test]
async fn a_new_address_gets_no_key_but_the_one_pasted_for_it() {
    let (first, second, project) = (provider().await, provider().await, unconfigured());
    set_secret(&project, &["OPENAI_API_KEY", "--global"], "dummy-openai").await.ok();
    let server = project.serve().await;
    let keyed = json!({"base_url": first.url(), "key": "dummy-first", "model": "alpha"});
    server.ok(Method::POST, "/api/models", keyed).await;
    let keyless = json!({"base_url": second.url(), "model": "zeta", "default": true});
    server.ok(Method::POST, TEST, keyless.clone()).await;
    server.ok(Method::POST, "/api/models", keyless).await;
    server.chat().await.ask("Hi").await;
    assert_eq!(keys(&second), ["", ""]);

    server.ok(Method::POST, TEST, json!({"base_url": first.url(), "model": "alpha"})).await;
    assert_eq!(keys(&first), ["dummy-first"]);
    let both = json!({"provider": "openai", "base_url": second.url(), "model": "zeta"});
    refused(&server, (Method::POST, TEST), both, 400, "either").await;

    // The model that the key alone gave is still there.
    let models = global_config(&project)["models"].clone();
    let providers: Vec<_> = models.as_array().unwrap().iter().map(|it| &it["provider"]).collect();
    assert_eq!((providers.len(), providers[0]), (3, &json!("openai")));
}

#[tokio::test]
async fn a_saved_key_does_not_follow_its_provider_to_another_address() {
    let (own, other, project) = (provider().await, provider().await, unconfigured());
    let entry = |url| json!({"type": "anthropic", "base_url": url, "identifier": "ANTHROPIC"});
    project.configure(|config| config["providers"] = json!({"anthropic": entry(own.url())}));
    project.write(
        ".planck/config.json",
        json!({"providers": {"anthropic": entry(other.url())}}).to_string(),
    );
    project.planck(&["trust"]).await.ok();
    let server = project.serve().await;

    let candidate = json!({"provider": "anthropic", "key": "dummy-own", "model": "alpha"});
    server.ok(Method::POST, TEST, candidate.clone()).await;
    server.ok(Method::POST, "/api/models", candidate).await;
    server.chat().await.ask("Hi").await;
    assert_eq!((keys(&own), keys(&other)), (vec!["dummy-own".to_owned()], vec![String::new()]));

    project.write(".planck/config.json", "{}");
    set_secret(&project, &["ANTHROPIC_API_KEY", "--global"], "dummy-rotated").await.ok();
    server.chat().await.ask("Hi").await;
    assert_eq!(keys(&own)[1], "dummy-rotated");
    let rule = json!({"host": "api.example.test", "secret": "ANTHROPIC_API_KEY"});
    let saved = server.ok(Method::PUT, "/api/credentials", rule).await;
    assert_has(&saved["warnings"].to_string(), "no rule gets it");
    assert_eq!(server.get("/api/credentials").await[0]["has_value"], false);
}

#[tokio::test]
async fn each_failure_names_the_next_step() {
    let error = |code: &str| json!({"error": {"code": code, "message": "No, dummy-pasted."}});
    let model = ScriptedModel::sequence([
        fails(401, error("invalid_api_key")),
        fails(429, error("insufficient_quota")),
        fails(503, error("server_error")),
        fails(404, error("model_not_found")),
    ])
    .await;
    let project = unconfigured();
    let server = project.serve().await;
    let candidate = json!({"base_url": model.url(), "key": "dummy-pasted", "model": "alpha"});
    for advice in ["Copy it again", "out of credit", "Try again", "Choose another model"] {
        refused(&server, (Method::POST, TEST), candidate.clone(), 422, advice).await;
    }
    let listing = (Method::POST, "/api/providers/models");
    refused(&server, listing.clone(), candidate, 422, "type the model's name").await;

    // Bound and not listening, so that nothing else can answer there.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed_at = closed.local_addr().unwrap();
    for (body, status, advice) in [
        (json!({"base_url": closed_at.to_string()}), 422, "Start the server"),
        (json!({"base_url": format!("http://me:dummy@{closed_at}")}), 400, "password"),
        (json!({"base_url": " "}), 400, "full address"),
        (json!({"provider": "dummy"}), 404, "no such provider"),
        (json!({"base_url": model.url(), "default": "dummy-pasted"}), 400, "not quoted"),
    ] {
        refused(&server, listing.clone(), body, status, advice).await;
    }
    let keyless = json!({"provider": "groq", "model": "alpha"});
    refused(&server, (Method::POST, "/api/models"), keyless, 400, "needs a key").await;
}

#[tokio::test]
async fn a_key_that_the_environment_overrules_is_pointed_out() {
    let project = unconfigured().with_env("GROQ_API_KEY", "dummy-stale");
    let server = project.serve().await;
    let candidate = json!({"provider": "groq", "key": "dummy-fresh", "model": "a/b"});
    let added = server.ok(Method::POST, "/api/models", candidate).await;
    assert_has(&added["warnings"][0], "GROQ_API_KEY is also set in the environment");
    server.ok(Method::DELETE, "/api/models/a%2Fb", Value::Null).await;
}

#[tokio::test]
async fn a_default_that_a_key_alone_gave_outlasts_the_first_model_that_is_added() {
    let (model, project) = (provider().await, unconfigured().with_env("GROQ_API_KEY", "dummy-key"));
    project.write("../home/.planck/config.json", r#"{"default_model": "unlisted"}"#);
    let server = project.serve().await;
    server.ok(Method::POST, "/api/models", json!({"base_url": model.url(), "model": "zeta"})).await;
    let config = global_config(&project);
    let kept = json!({"id": "unlisted", "model": "unlisted", "provider": "groq"});
    assert!(config["models"].as_array().unwrap().contains(&kept), "{config}");
}
