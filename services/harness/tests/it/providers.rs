//! What goes over the wire in each protocol, and what it costs.

use base64::prelude::*;
use planck_headless::ai::{self, Message, Model, Protocol, Provider};

use crate::support::*;

fn provider(server: &ScriptedModel, protocol: Protocol) -> Provider {
    Provider::new("test", protocol).with_base_url(&server.url()).unwrap()
}

#[tokio::test]
async fn every_protocol_carries_thinking_parallel_calls_and_images() {
    for name in PROTOCOLS {
        let first = says("Looking.")
            .thinking("Two files.")
            .and_calls("read", json!({"path": "a.txt"}))
            .and_calls("read", json!({"path": "b.png"}));
        let model =
            ScriptedModel::sequence([first, bash("true").thinking("More."), says("done")]).await;
        let project = Project::new(&model);
        project.write("a.txt", "alpha");
        project.write("b.png", BASE64_STANDARD.decode(PIXEL).unwrap());
        let run = project.run(&["--model", name, "go"]).await.ok();
        let thought: String = named(&run.events(), "thinking_delta")
            .iter()
            .map(|e| e["text"].as_str().unwrap())
            .collect();
        assert_eq!(thought, "Two files.More.", "{name}");
        let second = &model.requests()[1];
        assert_eq!(second.results()[0], "1\talpha", "{name}");
        assert!(second.items.contains(&Item::Image { media_type: "image/png".into() }), "{name}");
        assert_has(&second.body.to_string(), PIXEL);
        model.assert_sound();
    }
}

#[tokio::test]
async fn a_model_without_images_is_told_of_them_in_words() {
    let model =
        ScriptedModel::sequence([calls("read", json!({"path": "b.png"})), says("done")]).await;
    let project = Project::new(&model);
    project.configure(|config| config["models"][0]["images"] = json!(false));
    project.write("b.png", BASE64_STANDARD.decode(PIXEL).unwrap());
    project.run(&["go"]).await.ok();
    assert!(!model.requests()[1].body.to_string().contains(PIXEL));
    assert_has(&model.requests()[1].last_result().to_lowercase(), "image");
}

#[tokio::test]
async fn an_image_that_the_provider_refuses_does_not_poison_the_session() {
    let refusal = fails(
        500,
        json!({"error": {"message": "image input is not supported", "type": "server_error"}}),
    );
    let model =
        ScriptedModel::sequence([calls("read", json!({"path": "b.png"})), refusal, says("done")])
            .await;
    let project = Project::new(&model);
    project.write("b.png", BASE64_STANDARD.decode(PIXEL).unwrap());
    project.run(&["--model", "chat", "go"]).await.ok();
    assert!(!model.requests()[2].body.to_string().contains(PIXEL));
}

#[tokio::test]
async fn anthropic_gets_cache_marks_on_tools_system_and_the_last_message() {
    let model = ScriptedModel::sequence([bash("true"), says("done")]).await;
    Project::new(&model).run(&["go"]).await.ok();
    let body = &model.requests()[1].body;
    let last = |list: &Value| list.as_array().unwrap().last().unwrap().clone();
    for marked in
        [last(&body["tools"]), last(&body["system"]), last(&last(&body["messages"])["content"])]
    {
        assert_eq!(marked["cache_control"], json!({"type": "ephemeral"}));
    }
}

#[tokio::test]
async fn cached_tokens_are_counted_once_in_every_protocol() {
    let model = ScriptedModel::serve(|_| says("ok").usage(184_000, 183_000, 100)).await;
    for (index, name) in PROTOCOLS.iter().enumerate() {
        let project = Project::new(&model);
        project.configure(|config| {
            config["models"][index]["price"] = json!({"input": 10, "output": 50, "cache_read": 1})
        });
        let events = project.run(&["--model", name, "go"]).await.ok().events();
        let total = &only(&events, "usage_delta")["total"];
        assert_eq!(
            [&total["input_tokens"], &total["cached_tokens"], &total["output_tokens"]],
            [184_000, 183_000, 100],
            "{name}"
        );
        assert!((total["cost"].as_f64().unwrap() - 0.198).abs() < 1e-9, "{name}: {total}");
    }
}

#[tokio::test]
async fn cost_and_window_come_from_the_catalog() {
    let server = ScriptedModel::serve(|_| says("ok").usage(100_000, 50_000, 1_000)).await;
    let cost = async |name| {
        let model = Model::new(provider(&server, Protocol::Anthropic), name);
        model
            .stream(&ai::Request::new("", &[], &[Message::user("go")]))
            .complete()
            .await
            .unwrap()
            .usage
            .cost
    };
    assert!((cost("claude-sonnet-4-6").await - 0.18).abs() < 1e-9);
    assert!((cost("claude-haiku-4-5-20251001").await - 0.06).abs() < 1e-9);
    assert_eq!(cost("gpt-oss:20b").await, 0.0);
    assert_eq!(
        Model::new(provider(&server, Protocol::Chat), "gpt-4o").context_window().await,
        128_000
    );
    assert_eq!(
        Model::new(provider(&server, Protocol::Anthropic), "claude-haiku-4-5")
            .context_window()
            .await,
        200_000
    );
}

#[tokio::test]
async fn limits_and_params_go_where_each_protocol_wants_them() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let places = [
        ("/max_tokens", "/temperature"),
        ("/max_tokens", "/temperature"),
        ("/max_output_tokens", "/temperature"),
        ("/generationConfig/maxOutputTokens", "/generationConfig/temperature"),
    ];
    for (index, (limit, temperature)) in places.into_iter().enumerate() {
        let project = Project::new(&model);
        project.configure(|config| {
            config["models"][index]["max_tokens"] = json!(777);
            config["models"][index]["params"] = json!({"temperature": 0.5});
        });
        project.run(&["--model", PROTOCOLS[index], "go"]).await.ok();
        let body = &model.requests()[index].body;
        assert_eq!(
            (body.pointer(limit), body.pointer(temperature)),
            (Some(&json!(777)), Some(&json!(0.5)))
        );
    }
}

#[tokio::test]
async fn templates_that_must_alternate_never_get_a_user_message_after_a_tool() {
    let model =
        ScriptedModel::sequence([bash("true"), fails(400, json!({"error": "no"})), says("ok")])
            .await;
    let project = Project::new(&model);
    project.add_model(json!({"id": "m", "model": "devstral-small", "provider": "openai"}));
    let first = project.run(&["--model", "m", "go"]).await.exited(1);
    project.run(&["--session", &first.session(), "again"]).await.ok();
    let body = &model.requests()[2].body;
    let roles: Vec<_> =
        body["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
    model.assert_sound();
}

#[test]
fn a_base_url_may_have_its_version_or_not() {
    let cases = [
        (Protocol::Chat, "http://localhost:11434", "http://localhost:11434/v1"),
        (Protocol::Chat, "http://localhost:11434/v1/", "http://localhost:11434/v1"),
        (Protocol::Chat, "https://h.test/v1beta/openai", "https://h.test/v1beta/openai"),
        (
            Protocol::Anthropic,
            "https://user:pw@h.test/v1/gate/anthropic?k=1",
            "https://h.test/v1/gate/anthropic/v1",
        ),
        (Protocol::Gemini, "https://h.test", "https://h.test/v1beta"),
    ];
    for (protocol, given, expected) in cases {
        assert_eq!(Provider::new("p", protocol).with_base_url(given).unwrap().base_url(), expected);
    }
    assert!(Provider::new("p", Protocol::Chat).with_base_url("localhost:11434").is_err());
}

#[tokio::test]
async fn models_are_listed_from_every_page() {
    let server = ScriptedModel::sequence([]).await;
    server.route(
        "/v1/models",
        json!({"data": [{"id": "a", "max_input_tokens": 9}], "has_more": true, "last_id": "a"}),
    );
    server.route(
        "/v1/models?after_id=a",
        json!({"data": [{"id": "b"}], "has_more": true, "last_id": "a"}),
    );
    let chat = json!({"name": "models/g", "inputTokenLimit": 7, "supportedGenerationMethods": ["generateContent"]});
    server.route("/v1beta/models", json!({"models": [{"name": "models/e", "supportedGenerationMethods": ["embedContent"]}], "nextPageToken": "n"}));
    server.route("/v1beta/models?pageToken=n", json!({"models": [chat]}));
    let listed = async |protocol| {
        let models = provider(&server, protocol).list_models().await.unwrap();
        models.into_iter().map(|model| (model.name, model.context_window)).collect::<Vec<_>>()
    };
    assert_eq!(listed(Protocol::Anthropic).await, [("a".into(), Some(9)), ("b".into(), None)]);
    assert_eq!(listed(Protocol::Gemini).await, [("g".into(), Some(7))]);
}

#[tokio::test]
async fn tokens_are_counted_by_the_provider_or_else_estimated() {
    let server = ScriptedModel::sequence([]).await;
    server.route("/v1/messages/count_tokens", json!({"input_tokens": 11}));
    server.route("/v1/responses/input_tokens", json!({"input_tokens": 12}));
    server.route("/v1beta/models/m:countTokens", json!({"totalTokens": 13}));
    let messages = [Message::user("four".repeat(100))];
    let expected = [
        (Protocol::Anthropic, 11, true),
        (Protocol::Responses, 12, true),
        (Protocol::Gemini, 13, true),
        (Protocol::Chat, 104, false),
    ];
    for (protocol, tokens, exact) in expected {
        let count = Model::new(provider(&server, protocol), "m")
            .count_tokens(&ai::Request::new("", &[], &messages))
            .await
            .unwrap();
        assert_eq!((count.tokens, count.exact), (tokens, exact));
    }
}
