//! Chat completions, in the dialects of the servers that imitate OpenAI.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::draft::Kind;
use super::gemini::UNSIGNED;
use super::{Draft, Lenient, Progress, as_text, body, non_empty};
use crate::replay::{Part, ReplyPart, Turn};
use crate::{Error, Model, Request, Seal, Stop, ToolSpec};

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
    let (host, name) = (model.provider().host(), model.name().to_lowercase());
    let openai = host == "api.openai.com";
    let tools = non_empty(request.tools.iter().map(|function| Tool { function }));
    let limit = if openai { "max_completion_tokens" } else { "max_tokens" };
    let needs_mark = host == "openrouter.ai" && name.starts_with("anthropic/");
    let head = json!({
        "model": model.name(),
        "stream": true,
        "stream_options": {"include_usage": true},
        limit: model.options().max_tokens,
        "prompt_cache_key": request.cache_key.filter(|_| openai),
        "cache_control": needs_mark.then(|| json!({"type": "ephemeral"})),
    });
    let needs_reasoning = host == "api.deepseek.com" || name.starts_with("deepseek");
    let placeholder = host
        .ends_with(".googleapis.com")
        .then(|| json!({"google": {"thought_signature": UNSIGNED}}));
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
                let parts: Vec<_> =
                    [Part::Text("Images from those results:")].into_iter().chain(images).collect();
                (parts.len() > 1).then(|| user(&parts))
            }
        };
        let Some(given) = given else { continue };
        if alternates && messages.last().is_some_and(|last| matches!(last.role, "user" | "tool")) {
            messages.push(Message::text("assistant", "..."));
        }
        messages.push(given);
    }
    body(head, &model.options().params, tools, "messages", &messages)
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
            ReplyPart::Thinking(_, details) if details.is_array() => {
                message.reasoning_details = Some(details)
            }
            ReplyPart::Thinking(text, _) => message.reasoning_content = Some(text),
            ReplyPart::Call(call, seal) => message.tool_calls.push(Call {
                id: &call.id,
                function: Function { name: &call.name, arguments: call.arguments },
                extra_content: *seal,
            }),
        }
    }
    message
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
    draft.extend(Kind::Text, None, delta["content"].text());
    draft.extend(Kind::Text, None, delta["refusal"].text());
    draft.refuses |= !delta["refusal"].text().is_empty();
    for part in delta["content"].items() {
        for thought in part["thinking"].items() {
            draft.extend(Kind::Thinking, None, thought["text"].text());
        }
        draft.extend(Kind::Text, None, part["text"].text());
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
    draft.progress = Progress::Complete;
    Ok(())
}

fn reasoning(delta: &Value, draft: &mut Draft) {
    let (replayed, details) =
        (delta["reasoning_content"].text(), delta["reasoning_details"].items());
    let text = if replayed.is_empty() { delta["reasoning"].text() } else { replayed };
    if text.is_empty() && details.is_empty() {
        return;
    }
    let at = draft.at(Kind::Thinking, None);
    draft.append(at, text);
    let seal = &mut draft.pieces[at].seal;
    if !replayed.is_empty() {
        seal.get_or_insert(Seal::plain_reasoning().0);
    }
    for detail in details {
        match seal {
            Some(Value::Array(kept)) => join_detail(kept, detail),
            _ => *seal = Some(json!([detail])),
        }
    }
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

// This is a unit test because no test server has these host names.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Protocol, Provider};

    #[test]
    fn only_gemini_is_sent_a_stand_in_for_a_missing_signature() {
        let call = |id| json!({"tool_call": {"call": {"id": id, "name": "read", "arguments": {}}}});
        let result = |id| crate::Message::ToolResult(crate::ToolResult::new(id, Vec::new(), false));
        let mut reply = crate::Reply { origin: "another".into(), ..Default::default() };
        reply.blocks = serde_json::from_value(json!([call("a"), call("b")])).unwrap();
        let messages = [
            crate::Message::user("Go"),
            crate::Message::Assistant(reply),
            result("a"),
            result("b"),
        ];
        for (host, signatures) in [("generativelanguage.googleapis.com", 1), ("api.openai.com", 0)]
        {
            let provider =
                Provider::new("p", Protocol::Chat).with_base_url(&format!("https://{host}"));
            let model = Model::new(provider.unwrap(), "gemini-3-pro");
            let body = crate::protocol::encode(&model, &Request::new("", &[], &messages));
            assert_eq!(String::from_utf8(body).unwrap().matches(UNSIGNED).count(), signatures);
        }
    }
}
