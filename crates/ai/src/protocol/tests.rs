//! What each hosted service is sent. These are unit tests because no test server has their names.

use serde_json::{Value, json};

use crate::{Content, Effort, Image, Message, Model, ModelOptions, Protocol, Provider};
use crate::{Reply, Request, ToolResult, ToolSpec};

/// The body after a round in which another model made two calls, one of which gave an image.
fn body(protocol: Protocol, host: &str, name: &str, effort: Option<Effort>) -> Value {
    let call = |id| json!({"tool_call": {"call": {"id": id, "name": "read", "arguments": {}}}});
    let blocks = serde_json::from_value(json!([call("a"), call("b")])).unwrap();
    let image = Content::Image(Image::new("image/png", "PIXELS"));
    let messages = [
        Message::user("Go"),
        Message::Assistant(Reply { origin: "another".into(), blocks, ..Reply::default() }),
        Message::ToolResult(ToolResult::new("a", vec![image], false)),
        Message::ToolResult(ToolResult::new("b", Vec::new(), false)),
    ];
    let tools = [ToolSpec::new("read", "Reads.", json!({"type": "object"}))];
    let request = Request { cache_key: Some("agent"), ..Request::new("", &tools, &messages) };
    let provider = Provider::new("p", protocol).with_base_url(&format!("https://{host}")).unwrap();
    let options = ModelOptions { effort, ..ModelOptions::default() };
    let model = Model::new(provider, name).with_options(options);
    serde_json::from_slice(&super::encode(&model, &request)).unwrap()
}

fn chat(host: &str, name: &str) -> Value {
    body(Protocol::Chat, host, name, None)
}

#[test]
fn each_host_gets_its_own_settings_and_no_others() {
    use Effort::{High, Max, Off};
    let (key, mark) = ("agent", json!({"type": "ephemeral"}));
    let routed = |effort| json!({"effort": effort, "enabled": true});
    #[rustfmt::skip]
    let cases = [
        ("us.api.openai.com", "gpt-5.2", None, json!({"prompt_cache_key": key, "reasoning_effort": "medium"})),
        ("api.openai.com", "gpt-5.4", Some(High), json!({"prompt_cache_key": key})),
        ("mine.openai.azure.com", "gpt-5.6", Some(Off), json!({"prompt_cache_key": key, "reasoning_effort": "none"})),
        ("notapi.openai.com", "gpt-4.1", Some(High), json!({})),
        ("api.groq.com", "openai/gpt-oss-120b", None, json!({"max_completion_tokens": 26_214, "reasoning_effort": "medium"})),
        ("api.groq.com", "qwen/qwen3-32b", Some(Max), json!({"max_completion_tokens": 26_214, "reasoning_effort": "default"})),
        ("api.groq.com", "unheard-of", Some(High), json!({"max_completion_tokens": 8_192})),
        ("api.mistral.ai", "mistral-medium-latest", None, json!({"prompt_cache_key": key, "reasoning_effort": "high"})),
        ("api.mistral.ai", "mistral-medium-2508", Some(High), json!({"prompt_cache_key": key})),
        ("api.mistral.ai", "zai-glm-5-3", Some(Off), json!({"max_tokens": 32_000, "prompt_cache_key": key, "reasoning_effort": "low"})),
        ("api.deepseek.com", "deepseek-v4-pro", Some(Max), json!({"reasoning_effort": "max"})),
        ("api.deepseek.com", "deepseek-v4-pro", Some(Off), json!({"thinking": {"type": "disabled"}})),
        ("api.x.ai", "grok-4.6", Some(Off), json!({"reasoning_effort": "low"})),
        ("api.x.ai", "grok-4.20", Some(High), json!({})),
        ("openrouter.ai", "~anthropic/claude-sonnet-latest", None, json!({"session_id": key, "cache_control": mark, "reasoning": routed("medium")})),
        ("openrouter.ai", "anthropic/claude-sonnet-5.5", Some(Off), json!({"session_id": key, "cache_control": mark, "reasoning": routed("low")})),
        ("openrouter.ai", "openai/gpt-5.6-sol", Some(Off), json!({"session_id": key, "reasoning": {"effort": "none"}})),
        ("openrouter.ai", "unheard/of", None, json!({"session_id": key})),
    ];
    for (host, name, effort, expected) in cases {
        let mut sent = body(Protocol::Chat, host, name, effort);
        let usual = ["model", "stream", "stream_options", "tools", "messages"];
        sent.as_object_mut().unwrap().retain(|field, _| !usual.contains(&field.as_str()));
        assert_eq!(sent, expected, "{name} at {host}");
    }
}

#[test]
fn only_gemini_is_sent_a_stand_in_for_a_missing_signature() {
    for (host, signatures) in [("generativelanguage.googleapis.com", 1), ("api.openai.com", 0)] {
        let sent = chat(host, "gemini-3-pro").to_string();
        assert_eq!(sent.matches(super::gemini::UNSIGNED).count(), signatures);
    }
}

#[test]
fn deepseek_gets_an_empty_reasoning_field_but_not_at_mistral() {
    for (host, expected) in [("api.deepseek.com", json!("")), ("api.mistral.ai", Value::Null)] {
        assert_eq!(chat(host, "deepseek-v4-1-flash")["messages"][1]["reasoning_content"], expected);
    }
}

#[test]
fn a_model_that_the_catalog_knows_as_text_only_is_sent_no_image() {
    for (name, has_image) in [("openai/gpt-oss-120b", false), ("qwen/qwen3.8-27b", true)] {
        assert_eq!(chat("api.groq.com", name).to_string().contains("PIXELS"), has_image);
    }
}

#[test]
fn anthropic_is_asked_to_stream_arguments_and_a_gateway_is_not() {
    for (host, expected) in [("api.anthropic.com", json!(true)), ("gate.example", Value::Null)] {
        let sent = body(Protocol::Anthropic, host, "claude-sonnet-5-6", None);
        assert_eq!(sent["tools"][0]["eager_input_streaming"], expected);
    }
}

#[test]
fn only_xai_gets_the_cache_key_in_a_header() {
    let request = Request { cache_key: Some("agent"), ..Request::new("", &[], &[]) };
    let at = |url| Provider::new("p", Protocol::Chat).with_base_url(url).unwrap();
    let xai = super::with_cache_header(&at("https://api.x.ai"), &request).unwrap();
    assert_eq!(xai.header("x-grok-conv-id"), Some("agent"));
    assert!(super::with_cache_header(&at("https://api.mistral.ai"), &request).is_none());
}
