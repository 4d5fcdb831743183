//! Azure, and Claude on Bedrock and Vertex.

use reqwest::Method;

use super::fake::{FakeCloud, KEY, TOKEN};
use super::{finding, with_provider};
use crate::support::*;

const ARN: &str = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc";

fn at_cloud(provider: Value, model: &str) -> Project {
    let variables = ["AZURE_OPENAI_API_KEY", "OPENAI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"];
    variables.iter().fold(with_provider(provider, model), |it, name| it.with_env(name, KEY))
}

#[tokio::test]
async fn each_cloud_gets_its_own_address_key_and_body_through_a_turn_with_a_call() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => calls("glob", json!({"pattern": "*"})).thinking("Let me see."),
        _ => says("naïve ✓"),
    })
    .await;
    let cloud = FakeCloud::before(&model).await;
    let at = |kind: &str, path: &str| json!({"type": kind, "base_url": cloud.url.clone() + path});
    let with = |mut entry: Value, more: Value| {
        entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        entry
    };
    let deployment = "/openai/deployments/mine/chat/completions?api-version=2024-10-21";
    let entra = json!({"key_command": ["echo", TOKEN]});
    let google = json!({"region": "eu", "project": "our-1", "key_command": format!("echo {KEY}")});
    for (provider, name, address) in [
        (at("azure", "/"), "mine", "/openai/v1/responses"),
        (with(at("azure", "/openai/v1/"), entra.clone()), "mine", "/openai/v1/responses"),
        (at("azure", "/openai/v1/chat/completions"), "mine", "/openai/v1/chat/completions"),
        (
            at("azure", "?api-version=2025-04-01"),
            "mine",
            "/openai/responses?api-version=2025-04-01",
        ),
        (at("azure", "/openai/chat/completions?api-version=2024-10-21"), "mine", deployment),
        (with(at("azure", deployment), entra), "gpt-4.1", deployment),
        (at("openai", "/openai/deployments/mine?api-version=2024-10-21"), "gpt-4.1", deployment),
        (
            at("bedrock", ""),
            "us.anthropic.claude-v1:0",
            "/model/us.anthropic.claude-v1:0/invoke-with-response-stream",
        ),
        (
            at("bedrock", ""),
            ARN,
            &format!("/model/{}/invoke-with-response-stream", ARN.replace('/', "%2F")),
        ),
        (at("bedrock", "/anthropic"), "anthropic.claude", "/anthropic/v1/messages"),
        (
            with(at("vertex", "/v1"), google),
            "claude@1",
            "/v1/projects/our-1/locations/eu/publishers/anthropic/models/claude@1:streamRawPredict",
        ),
    ] {
        let run = at_cloud(provider.clone(), name).run(&["go"]).await.ok();
        assert_eq!(run.answer(), "naïve ✓", "{provider}");
        let addresses = Vec::from_iter(cloud.take().into_iter().map(|(address, _)| address));
        assert_eq!(addresses, [address; 2], "{provider}");
    }
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn a_region_gives_the_address_and_what_is_missing_is_named() {
    // Behind this proxy, no request can leave.
    let proxy = ScriptedModel::sequence([]).await;
    let project =
        at_cloud(json!({"type": "openai"}), "claude").with_env("HTTPS_PROXY", &proxy.url());
    let vertex = |region| json!({"type": "vertex", "region": region, "project": "x"});
    let server = project.serve().await;
    for (provider, address) in [
        (
            json!({"type": "bedrock", "region": "eu-west-1"}),
            "bedrock-runtime.eu-west-1.amazonaws.com/",
        ),
        (vertex("global"), "aiplatform.googleapis.com/v1/projects/x/locations/global"),
        (vertex("us"), "aiplatform.us.rep.googleapis.com/v1/projects/x/locations/us"),
        (vertex("us-east5"), "us-east5-aiplatform.googleapis.com/v1/projects/x/locations/us-east5"),
        (
            json!({"type": "openai", "base_url": "https://x.openai.azure.com"}),
            "x.openai.azure.com/openai/v1",
        ),
    ] {
        project.configure(|config| config["providers"]["p"] = provider);
        assert_eq!(server.get("/api/models").await[0]["base_url"], format!("https://{address}"));
    }
    for (provider, problem) in [
        (json!({"type": "bedrock"}), "give it a `region`"),
        (json!({"type": "bedrock", "region": "example.com/"}), "only letters, digits and hyphens"),
        (json!({"type": "vertex", "region": "us"}), "give it a `project`"),
        (vertex("us"), "gcloud auth print-access-token"),
        (json!({"type": "azure"}), "give it a `base_url`"),
        (
            json!({"type": "azure", "base_url": "https://x.example/openai/deployments/d"}),
            "api-version",
        ),
    ] {
        project.configure(|config| config["providers"]["p"] = provider);
        assert_has(&project.run(&["go"]).await.exited(2).stderr, problem);
    }
}

#[tokio::test]
async fn bedrocks_exceptions_and_damaged_frames_are_retried_or_reported() {
    let exception = |kind: &str, message: &str| {
        raw(format!("data: {}\n\n", json!({"error": {"type": kind, "message": message}})))
    };
    let model = ScriptedModel::sequence([
        exception("throttlingException", "Too many tokens"),
        says("ok"),
        raw("data: {\"type\": \"damaged\"}\n\n"),
        exception("validationException", "No such thing"),
    ])
    .await;
    let cloud = FakeCloud::before(&model).await;
    let headers = json!({"anthropic-beta": "first, second"});
    let provider = json!({"type": "bedrock", "base_url": cloud.url, "headers": headers});
    let project = at_cloud(provider, "global.anthropic.claude-sonnet-5-6");
    let events = project.run(&["go"]).await.ok().events();
    assert_has(&only(&events, "retry").to_string(), "Too many tokens");
    assert!(only(&events, "usage_delta")["delta"]["cost"].as_f64() > Some(0.0));
    assert_eq!(cloud.take()[0].1["anthropic_beta"], json!(["first", "second"]));

    let events = project.run(&["go"]).await.exited(1).events();
    assert_has(&only(&events, "retry").to_string(), "a frame is damaged");
    assert_has(&only(&events, "error")["reason"], "No such thing");
    assert_has(&finding(&project).await["detail"], "planck doctor --live");
}

#[tokio::test]
async fn set_up_and_embeddings_reach_an_azure_deployment() {
    let model = ScriptedModel::serve(|_| says("OK")).await;
    let cloud = FakeCloud::before(&model).await;
    let provider =
        json!({"type": "azure", "base_url": format!("{}?api-version=2024-10-21", cloud.url)});
    let project = at_cloud(provider, "mine");
    let address =
        format!("{}/openai/deployments/d/chat/completions?api-version=2024-10-21", cloud.url);
    let connection = json!({"base_url": address, "key": KEY, "model": "d"});
    let server = project.serve().await;
    server.ok(Method::POST, "/api/providers/test", connection.clone()).await;
    server.ok(Method::POST, "/api/models", connection).await;
    server.kill().await;
    assert_eq!(project.run(&["--model", "d", "go"]).await.ok().answer(), "OK");

    cloud.take();
    project.configure(|config| config["embeddings"] = json!({"provider": "p", "model": "small"}));
    project.write("tea.md", "Boil water.");
    let batteries = project.batteries().await;
    let mut seen = Vec::new();
    until(async || {
        batteries.ok("search_workspace", json!({"query": "kettle"})).await;
        seen.extend(cloud.take());
        ["Boil water", "kettle"]
            .iter()
            .all(|text| seen.iter().any(|it| it.1.to_string().contains(text)))
    })
    .await;
    assert_eq!(seen[0].0, "/openai/deployments/small/embeddings?api-version=2024-10-21");
    let result = batteries.ok("search_workspace", json!({"query": "water"})).await;
    assert!(!result.contains("refused"), "{result}");
}

#[tokio::test]
async fn a_cloud_is_asked_to_stream_arguments_unless_it_refuses_the_field() {
    let refusal = "tools.0.custom.eager_input_streaming: Extra inputs are not permitted";
    let refusal = fails(400, json!({"error": {"message": refusal}}));
    let model = ScriptedModel::sequence([refusal, says("ok")]).await;
    let cloud = FakeCloud::before(&model).await;
    let project = at_cloud(json!({"type": "bedrock", "base_url": cloud.url}), "anthropic.claude");
    project.run(&["go"]).await.ok();
    let requests = model.requests();
    let sent = requests.iter().map(|it| it.body["tools"][0]["eager_input_streaming"].as_bool());
    assert_eq!(Vec::from_iter(sent), [Some(true), None]);
}
