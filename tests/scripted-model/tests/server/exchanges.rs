//! Good exchanges pass, and look the same over every protocol.

use scripted_model::Protocol::{Anthropic, Chat, Gemini, Responses};
use scripted_model::{Item, ScriptedModel, calls, raw, says};
use serde_json::{Value, json};

use crate::conversation::{Conversation, PROTOCOLS, busy_reply};

#[tokio::test]
async fn a_turn_with_thinking_and_parallel_calls_reads_alike_everywhere() {
    for protocol in PROTOCOLS {
        let replies = [busy_reply(), says("Done now").thinking("All read"), says("Bye")];
        let server = ScriptedModel::sequence(replies).await;
        let mut conversation = Conversation::new(protocol, "m");
        conversation.round(&server).await;
        conversation.round(&server).await;
        conversation.prompt("Thanks");
        conversation.round(&server).await;
        server.assert_sound();

        let last = server.wait_for("m", 3).await;
        let id = |index: usize| match &last.items[index] {
            Item::Call { id, .. } => id.clone(),
            other => panic!("{protocol:?}: {other:?} is no call"),
        };
        let expected = [
            Item::User("Go".into()),
            Item::Thinking("Two files matter".into()),
            Item::Assistant("Café first".into()),
            Item::Call { id: id(3), name: "read".into(), arguments: json!({"path": "é.md"}) },
            Item::Call { id: id(4), name: "read".into(), arguments: json!({}) },
            Item::Result { id: id(3), text: "ok".into() },
            Item::Result { id: id(4), text: "ok".into() },
            Item::Thinking("All read".into()),
            Item::Assistant("Done now".into()),
            Item::User("Thanks".into()),
        ];
        assert_eq!(last.items, expected, "{protocol:?}");
        assert_eq!(id(3).is_empty(), protocol == Gemini);
        assert_eq!((last.protocol, last.system.as_str()), (protocol, "Be brief"));
        assert_eq!(last.tools, ["read"]);
        assert_eq!((last.replies(), last.last_user(), last.last_result()), (2, "Thanks", "ok"));
        assert!(last.mentions("é.md") && !last.mentions("Be brief"));
    }
}

#[tokio::test]
async fn an_image_follows_the_result_that_holds_it() {
    let (url, data) = ("data:image/png;base64,AAAA", json!({"mimeType": "image/png"}));
    let source = json!({"type": "base64", "media_type": "image/png", "data": "AAAA"});
    for protocol in PROTOCOLS {
        let server = ScriptedModel::sequence([calls("read", json!({})), says("A cat")]).await;
        let mut c = Conversation::new(protocol, "m");
        c.round(&server).await;
        match protocol {
            Anthropic => {
                c.set("/messages/2/content/0/content", json!([{"type": "image", "source": source}]))
            }
            Chat => c.messages().push(
                json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}),
            ),
            Responses => c.set("/input/2/output", json!([{"type": "input_image", "image_url": url}])),
            Gemini => {
                c.set("/contents/2/parts/0/functionResponse/parts", json!([{"inlineData": data}]))
            }
        }
        c.round(&server).await;
        let items = server.wait_for("m", 2).await.items;
        assert!(matches!(items[2], Item::Result { .. }));
        assert_eq!(items[3..], [Item::Image { media_type: "image/png".into() }]);
    }
}

#[tokio::test]
async fn usage_is_reported_in_the_terms_of_each_protocol() {
    let cases = [
        (Anthropic, "/usage/input_tokens", 70),
        (Anthropic, "/usage/cache_read_input_tokens", 30),
        (Anthropic, "/usage/output_tokens", 7),
        (Chat, "/usage/prompt_tokens", 100),
        (Chat, "/usage/prompt_tokens_details/cached_tokens", 30),
        (Responses, "/response/usage/input_tokens", 100),
        (Responses, "/response/usage/input_tokens_details/cached_tokens", 30),
        (Gemini, "/usageMetadata/cachedContentTokenCount", 30),
        (Gemini, "/usageMetadata/candidatesTokenCount", 4),
        (Gemini, "/usageMetadata/thoughtsTokenCount", 3),
    ];
    let server = ScriptedModel::serve(|_| says("Hi").thinking("Hm").usage(100, 30, 7)).await;
    for (protocol, pointer, count) in cases {
        let events = Conversation::new(protocol, "m").round(&server).await;
        let reported = events.iter().rev().find_map(|event| event.pointer(pointer));
        assert_eq!(reported, Some(&json!(count)), "{protocol:?} {pointer}");
    }
}

#[tokio::test]
async fn a_signature_from_a_raw_reply_can_come_back() {
    let start = json!({"content_block": {"type": "redacted_thinking", "data": "opaque"}});
    let server = ScriptedModel::sequence([raw(format!("data: {start}\n\n")), says("Hi")]).await;
    let mut conversation = Conversation::new(Anthropic, "m");
    conversation.round(&server).await;
    conversation.prompt("And?");
    conversation.round(&server).await;
    server.assert_sound();
}

#[tokio::test]
async fn extending_allows_only_appending_and_moving_cache_marks() {
    let cases = [
        ("/messages/0/content/0/cache_control", json!({"type": "ephemeral"}), true),
        ("/system/0/cache_control", Value::Null, true),
        ("/messages/0/content", json!([text("Go"), text("More")]), true),
        ("/messages/0/content", json!([text("More"), text("Go")]), false),
        ("/messages/0/content/0", json!({"text": "Go", "type": "text"}), false),
        ("/messages/0/content/0/text", json!("Go on"), false),
        ("/system/0/text", json!("Be long"), false),
        ("/tools/0/input_schema/cache_control", json!({}), false),
        ("/max_tokens", json!(100), false),
        ("/temperature", json!(0), false),
    ];
    for (pointer, value, extends) in cases {
        let server = ScriptedModel::serve(|_| says("Hi")).await;
        let mut conversation = Conversation::new(Anthropic, "m");
        conversation.set("/system/0/cache_control", json!({"type": "ephemeral"}));
        conversation.round(&server).await;
        conversation.prompt("Again");
        conversation.set(pointer, value);
        conversation.round(&server).await;
        let requests = server.requests();
        assert_eq!(requests[1].extends(&requests[0]), extends, "{pointer}");
        assert!(!requests[0].extends(&requests[1]));
    }
}

#[tokio::test]
#[should_panic(expected = "request 1 does not extend the previous one to `m`")]
async fn a_rewritten_history_is_not_sound() {
    let server = ScriptedModel::serve(|_| says("Hi")).await;
    let mut conversation = Conversation::new(Chat, "m");
    conversation.send(&server).await;
    conversation.set("/messages/1/content", json!("Stop"));
    conversation.send(&server).await;
    server.assert_sound();
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}
