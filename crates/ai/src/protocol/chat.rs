//! Chat completions, in the dialects of the servers that imitate OpenAI.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::draft::Kind;
use super::gemini::UNSIGNED;
use super::think_tags::{CLOSE, OPEN};
use super::{Draft, Lenient, Progress, as_text, body, non_empty, with_effort};
use crate::host::Host;
use crate::lineage::{Line, Lineage};
use crate::message::PlainReasoning;
use crate::replay::{IMAGES_FOLLOW, Part, ReplyPart, Turn};
use crate::{Error, Model, Protocol, Provider, Request, Stop, ToolSpec};

/// Model families whose templates refuse a user message that does not follow the assistant's.
const STRICTLY_ALTERNATING: [&str; 3] = ["stral", "mixtral", "gemma"];
/// A larger bill is ignored. No reply costs this many dollars, and a sum of huge bills could be
/// infinite, which JSON cannot hold.
const MAX_BILL: f64 = 1e6;

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: &'a ToolSpec,
}

#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Option<Body<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
    /// Where Gemini's imitation of this protocol keeps its signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    #[serde(serialize_with = "as_text")]
    arguments: &'a Value,
}

impl<'a> Message<'a> {
    fn text(role: &'static str, text: impl Into<Cow<'a, str>>) -> Self {
        Self { role, content: Some(Body::Text(text.into())), ..Self::default() }
    }
}

pub(super) fn encode(model: &Model, request: &Request<'_>, turns: &[Turn<'_>]) -> Vec<u8> {
    let (host, name) = (Host::of(model.provider()), model.name().to_lowercase());
    let tools = non_empty(request.tools.iter().map(|function| Tool { function }));
    // DeepSeek wants the field even where there was no reasoning. Other hosts of its models refuse
    // it, but an unknown one may be a gateway to DeepSeek.
    let needs_reasoning =
        host == Host::DeepSeek || (host == Host::Other && name.starts_with("deepseek"));
    let placeholder =
        (host == Host::Google).then(|| json!({"google": {"thought_signature": UNSIGNED}}));
    let alternates = STRICTLY_ALTERNATING.iter().any(|family| name.contains(family));

    let mut messages = Vec::with_capacity(turns.len() + 1);
    messages.extend(request.system().map(|text| Message::text("system", text)));
    for turn in turns {
        let given = match turn {
            Turn::User(parts) => Some(user(parts)),
            Turn::Assistant(said) => {
                let mut reply = assistant(said, needs_reasoning);
                if let Some(first) = reply.tool_calls.first_mut() {
                    first.extra_content = first.extra_content.or(placeholder.as_ref());
                }
                messages.push(reply);
                None
            }
            Turn::Results(answers) => {
                messages.extend(answers.iter().map(|answer| Message {
                    tool_call_id: Some(&answer.call.id),
                    ..Message::text("tool", &*answer.text)
                }));
                // A tool message holds only text.
                let images = answers.iter().flat_map(|a| &a.images).map(|image| Part::Image(image));
                let parts: Vec<_> = [Part::Text(IMAGES_FOLLOW)].into_iter().chain(images).collect();
                (parts.len() > 1).then(|| user(&parts))
            }
        };
        let Some(given) = given else { continue };
        if alternates && messages.last().is_some_and(|last| matches!(last.role, "user" | "tool")) {
            messages.push(Message::text("assistant", "..."));
        }
        messages.push(given);
    }
    body(head(model, request, host), &model.options().params, tools, "messages", &messages)
}

fn head(model: &Model, request: &Request<'_>, host: Host) -> Value {
    let lineage = Lineage::of(model);
    let limit = match host {
        Host::OpenAi | Host::Groq => "max_completion_tokens",
        Host::Other if lineage.is_openai_reasoner() => "max_completion_tokens",
        _ => "max_tokens",
    };
    let takes_key = matches!(host, Host::OpenAi | Host::Mistral);
    // Claude caches nothing that is not marked.
    let needs_mark = matches!(lineage.line, Line::Claude(_))
        || model.name().trim_start_matches('~').starts_with("anthropic/");
    let head = json!({
        "model": model.name(),
        "stream": true,
        "stream_options": {"include_usage": true},
        limit: model.output_limit(),
        "prompt_cache_key": request.cache_key.filter(|_| takes_key),
        "session_id": request.cache_key.filter(|_| host == Host::OpenRouter),
        "cache_control": needs_mark.then(|| json!({"type": "ephemeral"})),
    });
    with_effort(head, model)
}

/// `provider` with the request's cache key, if it takes that in a header. xAI does.
pub(crate) fn with_cache_header(provider: &Provider, request: &Request<'_>) -> Option<Provider> {
    let takes_header = provider.protocol() == Protocol::Chat && Host::of(provider) == Host::Xai;
    let key = request.cache_key.filter(|_| takes_header)?.parse().ok()?;
    Some(provider.clone().with_default_header("x-grok-conv-id", key))
}

fn user<'a>(parts: &[Part<'a>]) -> Message<'a> {
    let texts: Vec<_> = parts
        .iter()
        .filter_map(|part| match *part {
            Part::Text(text) => Some(text),
            Part::Image(_) => None,
        })
        .collect();
    match texts[..] {
        [only] if parts.len() == 1 => Message::text("user", only),
        _ if texts.len() == parts.len() => Message::text("user", texts.join("\n\n")),
        _ => {
            let parts = parts.iter().map(|part| match part {
                Part::Text(text) => json!({"type": "text", "text": text}),
                Part::Image(image) => {
                    json!({"type": "image_url", "image_url": {"url": image.data_url()}})
                }
            });
            Message {
                role: "user",
                content: Some(Body::Parts(parts.collect())),
                ..Message::default()
            }
        }
    }
}

fn assistant<'a>(said: &'a [ReplyPart<'a>], needs_reasoning: bool) -> Message<'a> {
    let reasoning_content = needs_reasoning.then_some("");
    let mut message = Message { role: "assistant", reasoning_content, ..Message::default() };
    for block in said {
        match block {
            ReplyPart::Text(text, _) => match &mut message.content {
                Some(Body::Text(so_far)) => so_far.to_mut().push_str(text),
                content => *content = Some(Body::Text(Cow::Borrowed(text))),
            },
            ReplyPart::Thinking(..) => {}
            ReplyPart::Call(call, seal) => message.tool_calls.push(Call {
                id: &call.id,
                function: Function { name: &call.name, arguments: call.arguments },
                extra_content: *seal,
            }),
        }
    }
    for block in said {
        if let ReplyPart::Thinking(thought, seal) = block {
            put_back(thought, seal, &mut message);
        }
    }
    message
}

/// Returns reasoning in the place that it came from.
fn put_back<'a>(thought: &'a str, seal: &'a Value, message: &mut Message<'a>) {
    let answer = if let Some(Body::Text(text)) = &message.content { &**text } else { "" };
    match PlainReasoning::of(seal) {
        Some(PlainReasoning::ReasoningContent) => message.reasoning_content = Some(thought),
        Some(PlainReasoning::Reasoning) => message.reasoning = Some(thought),
        Some(PlainReasoning::Tags) => {
            message.content = Some(Body::Text(format!("{OPEN}{thought}{CLOSE}\n\n{answer}").into()))
        }
        None if seal.is_array() => message.reasoning_details = Some(seal),
        Some(PlainReasoning::Chunk) | None => {
            let text = |text: &str| json!({"type": "text", "text": text});
            let mut chunk = json!({"type": "thinking", "thinking": [text(thought)]});
            if let Some(signature) = seal.get("signature") {
                chunk["signature"] = signature.clone();
            }
            let answer = (!answer.is_empty()).then(|| text(answer));
            message.content = Some(Body::Parts([chunk].into_iter().chain(answer).collect()));
        }
    }
}

pub(super) fn decode(chunk: &Value, draft: &mut Draft) -> Result<(), Error> {
    let mut reports = [&chunk["usage"], &chunk["x_groq"]["usage"]].into_iter();
    if let Some(reported) = reports.find(|usage| usage.is_object()) {
        usage(reported, draft);
    }
    draft.note_tier(&chunk["service_tier"]);
    let choice = &chunk["choices"][0];
    if choice["error"].is_object() {
        return Err(crate::error_parsing::from_event(choice));
    }
    let delta = &choice["delta"];
    reasoning(delta, draft);
    draft.extend_content(delta["content"].text());
    draft.extend(Kind::Text, None, delta["refusal"].text());
    draft.refuses |= !delta["refusal"].text().is_empty();
    for part in delta["content"].items() {
        thinking_chunk(part, draft);
        draft.extend_content(part["text"].text());
    }
    delta["tool_calls"].items().iter().for_each(|fragment| call(fragment, draft));

    draft.stop = match choice["finish_reason"].text() {
        "" => return Ok(()),
        "stop" | "tool_calls" => Stop::End,
        "length" | "model_length" => Stop::Length,
        "content_filter" => Stop::Refused("content_filter".to_owned()),
        reason @ ("error" | "abort" | "insufficient_system_resource") => {
            return Err(Error::transient(format!("the reply ended with `{reason}`")));
        }
        other => Stop::Other(other.to_owned()),
    };
    draft.end_content();
    draft.progress = Progress::Complete;
    Ok(())
}

fn reasoning(delta: &Value, draft: &mut Draft) {
    let details = delta["reasoning_details"].items();
    let (text, field) = match delta["reasoning_content"].text() {
        "" => (delta["reasoning"].text(), PlainReasoning::Reasoning),
        text => (text, PlainReasoning::ReasoningContent),
    };
    if text.is_empty() && details.is_empty() {
        return;
    }
    let at = draft.at(Kind::Thinking, None);
    draft.append(at, text);
    let seal = &mut draft.pieces[at].seal;
    seal.get_or_insert_with(|| field.seal());
    for detail in details {
        match seal {
            Some(Value::Array(kept)) => join_detail(kept, detail),
            _ => *seal = Some(json!([detail])),
        }
    }
}

/// Mistral's reasoning is a part of the content.
fn thinking_chunk(part: &Value, draft: &mut Draft) {
    if part["type"] != "thinking" {
        return;
    }
    let at = draft.at(Kind::Thinking, None);
    part["thinking"].items().iter().for_each(|thought| draft.append(at, thought["text"].text()));
    let signed = part["signature"].as_str().map(|signature| json!({"signature": signature}));
    let seal = &mut draft.pieces[at].seal;
    *seal = signed.or(seal.take()).or_else(|| Some(PlainReasoning::Chunk.seal()));
}

/// OpenRouter streams each detail in fragments, and wants it back whole.
fn join_detail(kept: &mut Vec<Value>, fragment: &Value) {
    let continues = |last: &&mut Value| {
        last["type"] == fragment["type"]
            && last["index"] == fragment["index"]
            && last["type"] != "reasoning.encrypted"
    };
    let Some(last) = kept.last_mut().filter(continues).and_then(Value::as_object_mut) else {
        return kept.push(fragment.clone());
    };
    for (name, value) in fragment.as_object().into_iter().flatten() {
        match (name.as_str(), last.get_mut(name)) {
            ("text" | "summary" | "signature", Some(Value::String(so_far))) => {
                so_far.push_str(value.text())
            }
            _ if value.is_null() => {}
            _ => drop(last.insert(name.clone(), value.clone())),
        }
    }
}

/// Adds a fragment of a tool call. A new id or index starts a new call. With neither, the fragment
/// continues the last call.
fn call(fragment: &Value, draft: &mut Draft) {
    let (id, index) = (fragment["id"].text(), fragment["index"].as_u64());
    let (name, arguments) =
        (fragment["function"]["name"].text(), &fragment["function"]["arguments"]);
    let continued = draft.pieces.iter().rposition(|piece| {
        piece.kind == Kind::Call
            && (id.is_empty() || piece.id.is_empty() || piece.id == id)
            && (index.is_none() || piece.index.is_none() || piece.index == index)
    });
    // Some servers send complete calls in a row with no id to tell them apart. A fragment with a
    // name and arguments starts a new call if the last call is complete.
    let restarts = |at: &usize| {
        let piece = &draft.pieces[*at];
        let anonymous = id.is_empty() || piece.id.is_empty();
        anonymous
            && !name.is_empty()
            && !piece.name.is_empty()
            && serde_json::from_str::<serde::de::IgnoredAny>(&piece.text).is_ok()
            && (arguments.is_object() || !arguments.text().is_empty())
    };
    let at = continued.filter(|at| !restarts(at)).unwrap_or_else(|| draft.open(Kind::Call, index));
    let piece = &mut draft.pieces[at];
    piece.index = piece.index.or(index);
    if piece.id.is_empty() {
        piece.id = id.to_owned();
    }
    if piece.name.is_empty() {
        piece.name = name.to_owned();
    }
    if fragment["extra_content"].is_object() {
        piece.seal = Some(fragment["extra_content"].clone());
    }
    match arguments {
        Value::Object(_) => piece.text = arguments.to_string(),
        _ => draft.append(at, arguments.text()),
    }
}

fn usage(reported: &Value, draft: &mut Draft) {
    let (usage, details) = (&mut draft.usage, &reported["prompt_tokens_details"]);
    usage.input_tokens = reported["prompt_tokens"].count();
    usage.cached_tokens =
        details["cached_tokens"].count().max(reported["prompt_cache_hit_tokens"].count());
    usage.cache_write_tokens = details["cache_write_tokens"].count();
    // xAI counts reasoning in the total but not in the completion.
    let generated = reported["total_tokens"].count().saturating_sub(usage.input_tokens);
    usage.output_tokens = reported["completion_tokens"].count().max(generated);
    // With the user's own key for the model's maker, OpenRouter's `cost` is only its fee.
    let upstream = reported["cost_details"]["upstream_inference_cost"].as_f64();
    let upstream = if reported["is_byok"] == true { upstream } else { Some(0.0) };
    let bill = reported["cost"].as_f64().zip(upstream).map(|(own, upstream)| own + upstream);
    draft.billed = bill.filter(|bill| *bill < MAX_BILL);
}
