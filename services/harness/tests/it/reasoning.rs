//! How models are asked to reason, and how their reasoning is told apart and sent back.

use planck_headless::ai::{self, Effort, Event, Message, Model, ModelOptions, Protocol, Provider};

use crate::support::*;

fn model_at(server: &ScriptedModel, protocol: Protocol, name: &str) -> Model {
    Model::new(Provider::new("test", protocol).with_base_url(&server.url()).unwrap(), name)
}

/// The fields of a request that ask for reasoning.
fn asked(body: &Value) -> Value {
    let mut fields = body.get("generationConfig").unwrap_or(body).as_object().unwrap().clone();
    fields.retain(|name, _| ["think", "reason", "output_c"].iter().any(|it| name.starts_with(it)));
    fields.into()
}

#[tokio::test]
async fn each_model_is_asked_in_its_own_terms_and_for_nothing_that_it_refuses() {
    use Effort::{High, Low, Max, Off};
    use Protocol::{Anthropic, Chat, Gemini, Responses};
    let adaptive = |effort| json!({"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": effort}});
    let kind = |kind| json!({"thinking": {"type": kind}});
    let budget = |tokens| json!({"thinking": {"type": "enabled", "budget_tokens": tokens}});
    let summed = |effort| json!({"reasoning": {"effort": effort, "summary": "auto"}});
    let level =
        |level| json!({"thinkingConfig": {"thinkingLevel": level, "includeThoughts": true}});
    let tokens =
        |tokens| json!({"thinkingConfig": {"thinkingBudget": tokens, "includeThoughts": true}});
    let cases = [
        (Anthropic, "claude-sonnet-5-6", None, adaptive("medium")),
        (Anthropic, "claude-sonnet-5-6", Some(Off), adaptive("low")),
        (Anthropic, "claude-sonnet-5-5", Some(Off), kind("between_tools")),
        (Anthropic, "us.anthropic.claude-opus-5-v1:0", Some(Off), kind("disabled")),
        (Anthropic, "claude-opus-9", Some(Max), adaptive("max")),
        (Anthropic, "claude-haiku-4-5-20251001", None, budget(8_192)),
        (Anthropic, "claude-sonnet-4-20250514", Some(Max), budget(24_000)),
        (Anthropic, "claude-3-5-haiku-latest", Some(High), json!({})),
        (Anthropic, "unheard-of", None, json!({})),
        (Responses, "gpt-5.4", None, summed("medium")),
        (Responses, "gpt-5.4", Some(Off), json!({"reasoning": {"effort": "none"}})),
        (Responses, "gpt-5.4", Some(Max), summed("xhigh")),
        (Responses, "gpt-5-mini", Some(Off), summed("minimal")),
        (Responses, "gpt-6.2-sol", Some(Off), summed("low")),
        (Responses, "gpt-6.2-sol", Some(Max), summed("max")),
        (Responses, "gpt-4.1", Some(High), json!({})),
        (Chat, "o3", Some(Max), json!({"reasoning_effort": "high"})),
        (Chat, "gpt-oss:20b", None, json!({"reasoning_effort": "medium"})),
        (Chat, "gpt-5.4", None, json!({})),
        (Chat, "claude-sonnet-4-6", None, json!({})),
        (Chat, "qwen3", None, json!({})),
        (Chat, "qwen3", Some(Low), json!({"reasoning_effort": "low"})),
        (Gemini, "gemini-3.8-flash", None, level("MEDIUM")),
        (Gemini, "gemini-3.5-flash", Some(Off), level("MINIMAL")),
        (Gemini, "gemini-3-pro-preview", None, level("HIGH")),
        (Gemini, "gemini-4-neon", Some(Max), level("XHIGH")),
        (Gemini, "gemini-2.5-flash", Some(Off), json!({"thinkingConfig": {"thinkingBudget": 0}})),
        (Gemini, "gemini-2.5-pro", Some(Off), tokens(128)),
        (Gemini, "gemini-2.0-flash", Some(High), json!({})),
    ];
    let server = ScriptedModel::serve(|_| says("ok")).await;
    let sent = async |protocol, name, effort| {
        let mut options = ModelOptions::default();
        options.effort = effort;
        let model = model_at(&server, protocol, name).with_options(options);
        model.stream(&ai::Request::new("", &[], &[Message::user("go")])).complete().await.unwrap();
        asked(&server.requests().pop().unwrap().body)
    };
    for (protocol, name, effort, expected) in cases {
        assert_eq!(sent(protocol, name, effort).await, expected, "{name} {effort:?}");
        for effort in Effort::ALL {
            sent(protocol, name, Some(effort)).await;
        }
    }
    assert_eq!(server.rejections(), [""; 0]);
}

#[tokio::test]
async fn settings_that_worked_without_a_default_effort_still_work() {
    let own = json!({"thinking": {"type": "enabled", "budget_tokens": 2000}});
    let detailed = json!({"reasoning": {"effort": "medium", "summary": "detailed"}});
    let budget = json!({"thinkingConfig": {"thinkingBudget": 500}});
    let cases = [
        ("anthropic", "claude-sonnet-4-6", json!({"temperature": 0.2}), json!({})),
        ("anthropic", "claude-sonnet-4-6", own.clone(), own),
        ("anthropic", "claude-haiku-4-5", json!({"max_tokens": 1000}), json!({})),
        ("responses", "gpt-5.4", json!({"temperature": 0}), json!({})),
        ("responses", "gpt-5.4", json!({"max_output_tokens": 500}), json!({})),
        ("responses", "gpt-5.4", json!({"reasoning": {"summary": "detailed"}}), detailed),
        ("google", "gemini-3.5-flash", json!({"generationConfig": budget}), budget),
        ("openai", "gpt-5.2", json!({"max_tokens": 900}), json!({})),
    ];
    let server = ScriptedModel::serve(|_| says("ok")).await;
    for (provider, name, params, expected) in cases {
        let project = Project::new(&server);
        project
            .add_model(json!({"id": "m", "model": name, "provider": provider, "params": params}));
        project.run(&["--model", "m", "go"]).await.ok();
        assert_eq!(asked(&server.requests().pop().unwrap().body), expected, "{name} {params}");
    }
    assert_eq!(server.rejections(), [""; 0]);
}

#[tokio::test]
async fn think_tags_hold_thinking_only_where_they_open_a_reply() {
    let unopened = "Hm.\n</think>\n\nYes";
    let mut cases = vec![
        ("m", "<think>a < b, é</think>\n\nYes", "a < b, é", "Yes"),
        ("m", "\n <think>\nHm.\n</think>Use <think>x</think>", "\nHm.\n", "Use <think>x</think>"),
        ("m", "<think></think>\nYes", "", "Yes"),
        ("qwen3", unopened, "Hm.\n", "Yes"),
    ];
    let answers = [
        ("m", "`<think>a</think>` is the form"),
        ("m", "Write <think>a</think> first"),
        ("m", "<think> opens the reasoning"),
        ("m", "<thinker>"),
        ("m", " <thi"),
        ("m", unopened),
        ("qwen3", "It ends with </think> and goes on"),
        ("qwen3", "So:\n```\n</think>\n```\nSee?"),
        ("qwen3", "So:\n<think>\na\n</think>\nSee?"),
    ];
    cases.extend(answers.map(|(name, text)| (name, text, "", text)));
    for (name, content, thinking, text) in cases {
        let by_char: Vec<_> = content.chars().map(|c| json!({"content": c})).collect();
        for deltas in [by_char, vec![json!({"content": content})]] {
            let server = ScriptedModel::sequence([raw(chat_stream(&deltas, "stop"))]).await;
            let model = model_at(&server, Protocol::Chat, name);
            let mut stream = model.stream(&ai::Request::new("", &[], &[Message::user("go")]));
            let mut streamed = String::new();
            while let Some(event) = stream.next().await.unwrap() {
                if let Event::Text(more) = event {
                    streamed += &more;
                }
            }
            let reply = stream.into_reply();
            assert_eq!((&*reply.thinking(), &*reply.text()), (thinking, text), "{content:?}");
            assert_eq!(streamed, if content == unopened { content } else { text });
        }
    }
}

#[tokio::test]
async fn reasoning_goes_back_where_it_came_from() {
    let chunk = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]});
    let messages = [
        json!({"content": "So", "reasoning": "Hm."}),
        json!({"content": "So", "reasoning_content": "Hm."}),
        json!({"content": [chunk, {"type": "text", "text": "So"}]}),
        json!({"content": "<think>Hm.</think>\n\nSo"}),
    ];
    let call =
        json!({"tool_calls": [{"id": "a", "function": {"name": "list_team", "arguments": "{}"}}]});
    for message in messages {
        let first = raw(chat_stream(&[message.clone(), call.clone()], "tool_calls"));
        let model = ScriptedModel::sequence([first, says("<think>Done.</think> Yes")]).await;
        let run = Project::new(&model).run(&["--model", "chat", "go"]).await.ok();
        assert_eq!(named(&run.events(), "thinking_delta")[0]["text"], "Hm.");
        assert_eq!(run.answer(), "Yes");
        let mut sent = model.requests()[1].body["messages"][2].clone();
        sent.as_object_mut().unwrap().retain(|name, _| name != "role" && name != "tool_calls");
        assert_eq!(sent, message);
        model.assert_sound();
    }
}

#[tokio::test]
async fn the_parts_of_a_summary_of_reasoning_are_paragraphs() {
    let part = json!({"type": "response.reasoning_summary_part.added", "output_index": 0});
    let text = |delta| json!({"type": "response.reasoning_summary_text.delta", "output_index": 0, "delta": delta});
    let frames =
        [part.clone(), text("One."), part, text("Two."), json!({"type": "response.completed"})];
    let stream: String = frames.iter().map(|frame| format!("data: {frame}\n\n")).collect();
    let server = ScriptedModel::sequence([raw(stream)]).await;
    let model = model_at(&server, Protocol::Responses, "gpt-6.2-sol");
    let reply = model.stream(&ai::Request::new("", &[], &[Message::user("go")])).complete().await;
    assert_eq!(reply.unwrap().thinking(), "One.\n\nTwo.");
}
