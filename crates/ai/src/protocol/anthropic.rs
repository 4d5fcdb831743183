//! Anthropic Messages.

use serde::Serialize;
use serde_json::{Value, json};

use super::draft::Kind;
use super::{Draft, Lenient, Progress, body, non_empty, with_effort};
use crate::host::Host;
use crate::replay::{CallResult, Part, ReplyPart, Turn};
use crate::{Image, Model, Request, Stop};

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
    /// Without it a long argument comes all at once, after a silence that can outlast our timeout.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    eager_input_streaming: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text { text: &'a str },
    Image { source: Source<'a> },
    Thinking { thinking: &'a str, signature: &'a str },
    RedactedThinking { data: &'a str },
    ToolUse { id: &'a str, name: &'a str, input: &'a Value },
    ToolResult { tool_use_id: &'a str, content: Output<'a>, is_error: bool },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(&'a str),
    Blocks(Vec<Block<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

pub(super) fn encode(model: &Model, request: &Request<'_>, turns: &[Turn<'_>]) -> Vec<u8> {
    let mark = || json!({"type": "ephemeral"});
    let eager_input_streaming =
        Host::of(model.provider()) == Host::Anthropic || model.provider().cloud().is_some();
    let mut tools = non_empty(request.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        input_schema: &tool.parameters,
        eager_input_streaming,
        cache_control: None,
    }));
    if let Some(last) = tools.as_mut().and_then(|tools| tools.last_mut()) {
        last.cache_control = Some(mark());
    }
    let mut messages: Vec<_> = turns.iter().map(message).collect();
    // A cache mark finds cached content only within about 20 blocks before it, so the end of the
    // previous request is marked too.
    let previous_end = messages.iter().rposition(|m| m.role == "assistant").unwrap_or(0);
    for end in [previous_end, messages.len()] {
        let last = messages[..end].last_mut().filter(|message| message.role == "user");
        if let Some(block) = last.and_then(|message| message.content.last_mut()) {
            block.cache_control = Some(mark());
        }
    }
    let head = json!({
        "model": model.name(),
        "max_tokens": model.output_limit(),
        "stream": true,
        "system": request.system().map(|text| [json!({"type": "text", "text": text, "cache_control": mark()})]),
    });
    body(with_effort(head, model), &model.options().params, tools, "messages", &messages)
}

fn message<'a>(turn: &'a Turn<'a>) -> Message<'a> {
    let marked = |block| Marked { block, cache_control: None };
    match turn {
        Turn::User(parts) => {
            let blocks = parts.iter().map(|part| match *part {
                Part::Text(text) => Block::Text { text },
                Part::Image(picture) => image(picture),
            });
            Message { role: "user", content: blocks.map(marked).collect() }
        }
        Turn::Assistant(blocks) => {
            Message { role: "assistant", content: blocks.iter().map(said).map(marked).collect() }
        }
        Turn::Results(answers) => {
            Message { role: "user", content: answers.iter().map(result).map(marked).collect() }
        }
    }
}

fn image(image: &Image) -> Block<'_> {
    Block::Image { source: Source { media_type: &image.media_type, data: &image.base64 } }
}

fn said<'a>(said: &'a ReplyPart<'a>) -> Block<'a> {
    match said {
        ReplyPart::Text(text, _) => Block::Text { text },
        ReplyPart::Thinking(thinking, seal) => match seal["data"].as_str() {
            Some(data) => Block::RedactedThinking { data },
            None => Block::Thinking { thinking, signature: seal["signature"].text() },
        },
        ReplyPart::Call(call, _) => {
            Block::ToolUse { id: &call.id, name: &call.name, input: call.arguments }
        }
    }
}

fn result<'a>(answer: &'a CallResult<'a>) -> Block<'a> {
    let content = if answer.images.is_empty() {
        Output::Text(&answer.text)
    } else {
        let images = answer.images.iter().copied().map(image);
        Output::Blocks([Block::Text { text: &answer.text }].into_iter().chain(images).collect())
    };
    Block::ToolResult { tool_use_id: &answer.call.id, content, is_error: answer.is_error }
}

pub(super) fn decode(event: &Value, draft: &mut Draft) {
    let index = event["index"].as_u64();
    match event["type"].text() {
        "message_start" => usage(&event["message"]["usage"], draft),
        "content_block_start" => start(&event["content_block"], index, draft),
        "content_block_delta" => delta(&event["delta"], index, draft),
        "message_delta" => {
            usage(&event["usage"], draft);
            draft.stop = match event["delta"]["stop_reason"].text() {
                "" | "end_turn" | "tool_use" | "stop_sequence" => Stop::End,
                "max_tokens" | "model_context_window_exceeded" | "pause_turn" => Stop::Length,
                reason @ ("refusal" | "schema_enforcement_failed") => {
                    refusal(reason, &event["delta"]["stop_details"])
                }
                other => Stop::Other(other.to_owned()),
            };
        }
        "message_stop" => draft.progress = Progress::Ended,
        _ => {}
    }
}

fn refusal(reason: &str, details: &Value) -> Stop {
    let category = details["category"].as_str().unwrap_or(reason);
    Stop::Refused(match details["explanation"].as_str() {
        Some(explanation) => format!("{category}: {explanation}"),
        None => category.to_owned(),
    })
}

fn start(block: &Value, index: Option<u64>, draft: &mut Draft) {
    match block["type"].text() {
        "text" => draft.extend(Kind::Text, index, block["text"].text()),
        "thinking" => {
            draft.extend(Kind::Thinking, index, block["thinking"].text());
            append_signature(block["signature"].text(), index, draft);
        }
        "redacted_thinking" => {
            let at = draft.open(Kind::Thinking, index);
            draft.pieces[at].seal = Some(json!({"data": block["data"]}));
        }
        "tool_use" => {
            let at = draft.open(Kind::Call, index);
            let piece = &mut draft.pieces[at];
            (piece.id, piece.name) = (block["id"].text().into(), block["name"].text().into());
            if block["input"].as_object().is_some_and(|input| !input.is_empty()) {
                piece.text = block["input"].to_string();
            }
        }
        _ => {}
    }
}

fn delta(delta: &Value, index: Option<u64>, draft: &mut Draft) {
    match delta["type"].text() {
        "text_delta" => draft.extend(Kind::Text, index, delta["text"].text()),
        "thinking_delta" => draft.extend(Kind::Thinking, index, delta["thinking"].text()),
        "signature_delta" => append_signature(delta["signature"].text(), index, draft),
        // The provider's own tools stream their input too, into blocks that are not calls.
        "input_json_delta" => {
            if let Some(at) = draft.find(Kind::Call, index) {
                draft.append(at, delta["partial_json"].text());
            }
        }
        _ => {}
    }
}

fn append_signature(more: &str, index: Option<u64>, draft: &mut Draft) {
    if !more.is_empty() {
        let at = draft.at(Kind::Thinking, index);
        let seal = &mut draft.pieces[at].seal;
        let so_far = seal.as_ref().map_or("", |seal| seal["signature"].text());
        *seal = Some(json!({"signature": format!("{so_far}{more}")}));
    }
}

/// Figures are cumulative, and a later event may leave some out.
fn usage(reported: &Value, draft: &mut Draft) {
    draft.note_tier(&reported["speed"]);
    let usage = &mut draft.usage;
    let fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens;
    let latest = |name: &str, old: u64| match reported[name].count() {
        0 => old,
        new => new,
    };
    usage.cached_tokens = latest("cache_read_input_tokens", usage.cached_tokens);
    usage.cache_write_tokens = latest("cache_creation_input_tokens", usage.cache_write_tokens);
    usage.input_tokens =
        latest("input_tokens", fresh) + usage.cached_tokens + usage.cache_write_tokens;
    usage.output_tokens = latest("output_tokens", usage.output_tokens);
}
