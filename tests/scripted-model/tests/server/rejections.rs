//! Each rule fires on a request that is valid but for one change.

use scripted_model::Protocol::{Anthropic, Chat, Gemini, Responses};
use scripted_model::{Protocol, ScriptedModel};
use serde_json::{Value, json};

use crate::client::send;
use crate::conversation::{Conversation, PROTOCOLS, busy_reply};

const UNANSWERED: &str = "has no result immediately after it";
const UNASKED: &str = "answers no open call";
const BLANK: &str = "must not be empty or blank";
const EMPTY: &str = "messages must not be empty";
const REBOUND: &str = "bound to a different conversation";

/// A conversation one round in: a prompt, `busy_reply` and two results.
async fn after_one_round(protocol: Protocol) -> (ScriptedModel, Conversation) {
    let server = ScriptedModel::serve(|_| busy_reply()).await;
    let mut conversation = Conversation::new(protocol, "deepseek-like");
    conversation.round(&server).await;
    (server, conversation)
}

async fn accepts(protocol: Protocol, change: impl FnOnce(&mut Conversation)) {
    let (server, mut conversation) = after_one_round(protocol).await;
    change(&mut conversation);
    conversation.round(&server).await;
}

async fn refuses(protocol: Protocol, why: &str, damage: impl FnOnce(&mut Conversation)) -> Value {
    let (server, mut conversation) = after_one_round(protocol).await;
    damage(&mut conversation);
    let answer = conversation.send(&server).await;
    assert_eq!(answer.status, 400, "{protocol:?} accepted what should give: {why}");
    let body = answer.json().await;
    let message = body["error"]["message"].to_string();
    assert!(message.contains(why), "{protocol:?}: {message} lacks: {why}");
    assert!(matches!(&server.rejections()[..], [only] if only.contains(why)));
    body
}

async fn refuses_each(protocol: Protocol, edits: &[(&str, Value, &str)]) {
    for (pointer, value, why) in edits {
        refuses(protocol, why, |conversation| conversation.set(pointer, value.clone())).await;
    }
}

#[tokio::test]
async fn a_conversation_must_exist_and_end_with_the_user() {
    for protocol in PROTOCOLS {
        refuses(protocol, "the conversation is empty", |c| c.messages().clear()).await;
        refuses(protocol, UNANSWERED, |c| drop(c.messages().pop())).await;
        refuses(protocol, BLANK, |c| c.prompt(" \n")).await;
        let closing = match protocol {
            Gemini => json!({"role": "model", "parts": [{"text": "So"}]}),
            _ => json!({"role": "assistant", "content": "So", "reasoning_content": ""}),
        };
        refuses(protocol, "must not end with the assistant", |c| c.messages().push(closing)).await;
    }
}

#[tokio::test]
async fn nothing_may_come_between_a_call_and_its_result() {
    for protocol in PROTOCOLS {
        refuses(protocol, UNANSWERED, |c| {
            c.prompt("Wait");
            let last = c.messages().len() - 1;
            c.messages().swap(last - 1, last);
        })
        .await;
    }
    let text = json!({"type": "text", "text": "Wait"});
    for (protocol, results) in [(Anthropic, "/messages/2/content"), (Gemini, "/contents/2/parts")] {
        refuses(protocol, UNANSWERED, |c| c.list(results).insert(1, text.clone())).await;
        accepts(protocol, |c| c.list(results).push(text.clone())).await;
    }
}

#[tokio::test]
async fn call_ids_must_be_distinct() {
    let cases = [
        (Anthropic, ["/messages/1/content/2/id", "/messages/1/content/3/id"]),
        (Chat, ["/messages/2/tool_calls/0/id", "/messages/2/tool_calls/1/id"]),
        (Responses, ["/input/3/call_id", "/input/4/call_id"]),
        (Gemini, ["/contents/1/parts/2/functionCall/id", "/contents/1/parts/3/functionCall/id"]),
    ];
    for (protocol, ids) in cases {
        let same_ids = |c: &mut Conversation| ids.iter().for_each(|id| c.set(id, json!("twin")));
        refuses(protocol, "duplicate call id `twin`", same_ids).await;
    }
}

#[tokio::test]
async fn anthropic_rules() {
    let edits = [
        ("/max_tokens", Value::Null, "`max_tokens` is required"),
        ("/stream", Value::Null, "only streams"),
        ("/tools/0/name", json!("fs.read"), "illegal tool name"),
        ("/tools/0/input_schema/type", json!("string"), "an object at its root"),
        ("/tools/0/input_schema/oneOf", json!([]), "oneOf"),
        ("/tools/0/input_schema/properties", json!({"a": {"items": [{}]}}), "tools.0.custom"),
        ("/thinking", json!({"type": "enabled", "budget_tokens": 1024}), "under `max_tokens`"),
        ("/system/0/text", json!(""), BLANK),
        ("/messages/0/content", json!([]), EMPTY),
        ("/messages/1/content/1/text", json!(""), BLANK),
        ("/messages/1/content/2/id", json!("functions.read:0"), "illegal call id"),
        ("/messages/1/content/2/input", json!("{}"), "must be an object"),
        ("/messages/1/content/3", Value::Null, UNASKED),
        ("/messages/2/content/1", Value::Null, UNANSWERED),
        ("/messages/2/content/0/content", json!([{"type": "text", "text": ""}]), BLANK),
        ("/messages/1/content/0/cache_control", json!({}), "thinking block must not have"),
        ("/messages/1/content/0/signature", json!("made-up"), "Invalid `signature`"),
        ("/messages/1/content/0/thinking", json!("Other"), "Invalid `signature`"),
        ("/system/0/text", json!("Be long"), REBOUND),
        ("/tools/0/description", json!("Reads"), REBOUND),
        ("/messages/0/content/0/text", json!("Stop"), REBOUND),
    ];
    refuses_each(Anthropic, &edits).await;
    let body = refuses(Anthropic, "Invalid `signature`", |c| c.model = "other").await;
    assert_eq!(body["type"], "error");
    accepts(Anthropic, |c| {
        c.set("/messages/1/content/0", Value::Null);
        c.set("/system/0/text", json!("Be long"));
    })
    .await;
}

#[tokio::test]
async fn anthropic_takes_four_cache_marks() {
    let mark = |c: &mut Conversation| {
        for block in ["/system/0", "/tools/0", "/messages/0/content/0", "/messages/2/content/1"] {
            c.set(&format!("{block}/cache_control"), json!({"type": "ephemeral"}));
        }
    };
    accepts(Anthropic, mark).await;
    refuses(Anthropic, "at most 4", |c| {
        mark(c);
        c.set("/cache_control", json!({"type": "ephemeral"}));
    })
    .await;
}

#[tokio::test]
async fn anthropic_needs_its_version_header() {
    let (server, mut conversation) = after_one_round(Anthropic).await;
    conversation.set("/model", conversation.model.into());
    let answer = send(&server, "POST /v1/messages", "", &conversation.body.to_string()).await;
    assert_eq!(answer.status, 400);
    assert!(answer.text().await.contains("anthropic-version"));
}

#[tokio::test]
async fn chat_rules() {
    let edits = [
        ("/tools", json!([]), "must not be an empty array"),
        ("/tools/0/function/name", json!("x".repeat(65)), "illegal tool name"),
        ("/tools/0/function/parameters", json!({}), "an object at its root"),
        ("/tools/0/function/parameters/properties", json!({"a": true}), "cannot unmarshal"),
        ("/messages/1/content", json!([]), EMPTY),
        ("/messages/2", json!({"role": "assistant", "reasoning_content": "Hm"}), EMPTY),
        ("/messages/2/reasoning_content", Value::Null, "`reasoning_content` must be passed back"),
        ("/messages/2/tool_calls/0/function/arguments", json!({}), "must be a string"),
        ("/messages/2/tool_calls/1", Value::Null, UNASKED),
        ("/messages/3/content", json!([{"type": "image_url"}]), "text and nothing else"),
    ];
    refuses_each(Chat, &edits).await;
    let excuses: [fn(&mut Conversation); 2] =
        [|c| c.model = "gpt", |c| c.set("/tools", Value::Null)];
    for excuse in excuses {
        accepts(Chat, |c| {
            c.set("/messages/2/reasoning_content", Value::Null);
            excuse(c);
        })
        .await;
    }
}

#[tokio::test]
async fn responses_rules() {
    let (altered, orphaned) = ("could not be verified", "without its required following item");
    let edits = [
        ("/tools/0/name", json!("read file"), "illegal tool name"),
        ("/tools/0/parameters/type", json!("array"), "an object at its root"),
        ("/input/0/content", json!([]), EMPTY),
        ("/input/1/encrypted_content", json!("partial"), altered),
        ("/input/1/encrypted_content", Value::Null, altered),
        ("/input/1/summary/0/text", json!("Other"), altered),
        ("/input/1/id", json!("rs_other"), altered),
        ("/input/2", Value::Null, orphaned),
        ("/input/2/id", json!("msg_other"), orphaned),
        ("/input/2", json!({"role": "user", "content": "Wait"}), orphaned),
        ("/input/2/content/0/type", json!("input_text"), "unexpected `input_text`"),
        ("/input/2/status", Value::Null, "`status` and `annotations`"),
        ("/input/0/content", json!([{"type": "input_image"}]), "`detail` is required"),
        ("/input/4", Value::Null, UNASKED),
    ];
    refuses_each(Responses, &edits).await;
    let body = refuses(Responses, altered, |c| c.model = "other").await;
    assert_eq!(body["error"]["code"], "invalid_encrypted_content");
    accepts(Responses, |c| c.set("/input/1", Value::Null)).await;
    accepts(Responses, |c| c.set("/input/2/id", Value::Null)).await;
}

#[tokio::test]
async fn gemini_rules() {
    let (signature, corrupted) = ("/contents/1/parts/2/thoughtSignature", "Corrupted");
    let edits = [
        ("/tools/0/functionDeclarations/0/name", json!("1read"), "illegal tool name"),
        ("/tools/0/functionDeclarations/0/parametersJsonSchema", json!({}), "object at its root"),
        ("/contents/0/parts", json!([]), EMPTY),
        ("/contents/1/parts/1/text", json!(""), BLANK),
        ("/contents/1/parts/3", Value::Null, UNASKED),
        ("/contents/2/parts/0/functionResponse/name", json!("write"), UNANSWERED),
        ("/contents/2/parts/0/functionResponse/id", json!("stray"), UNANSWERED),
        ("/contents/2/parts/0/functionResponse/response", json!("ok"), "must be an object"),
        (signature, Value::Null, "missing a thought_signature"),
        (signature, json!("made-up"), corrupted),
        ("/contents/1/parts/2/functionCall/args/path", json!("other.md"), corrupted),
    ];
    refuses_each(Gemini, &edits).await;
    let image = json!({"inlineData": {"mimeType": "image/png"}});
    refuses(Gemini, "ending with a model turn", |c| c.list("/contents/2/parts").push(image)).await;
    let body = refuses(Gemini, corrupted, |c| c.model = "other").await;
    assert_eq!(body["error"]["status"], "INVALID_ARGUMENT");
    accepts(Gemini, |c| c.set(signature, json!("skip_thought_signature_validator"))).await;
    accepts(Gemini, |c| {
        c.set(signature, Value::Null);
        c.prompt("A new turn");
    })
    .await;
}
