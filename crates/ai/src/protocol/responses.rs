//! OpenAI Responses, with the history kept on our side.

use serde::Serialize;
use serde_json::{Value, json};

use super::draft::Kind;
use super::{Draft, Lenient, Progress, as_text, body, non_empty, with_effort};
use crate::host::Host;
use crate::lineage::{Line, Lineage};
use crate::replay::{CallResult, Part, ReplyPart, Turn};
use crate::{Error, Model, Request, Stop, ToolSpec, error_parsing};

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    spec: &'a ToolSpec,
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        /// The item's `id` and `phase`.
        #[serde(flatten)]
        seal: Option<&'a Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
        content: Output<'a>,
    },
    FunctionCall {
        #[serde(flatten)]
        seal: Option<&'a Value>,
        call_id: &'a str,
        name: &'a str,
        #[serde(serialize_with = "as_text")]
        arguments: &'a Value,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Output<'a>,
    },
    #[serde(untagged)]
    Reasoning(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Piece<'a> {
    InputText { text: &'a str },
    InputImage { image_url: String, detail: &'static str },
    OutputText { text: &'a str, annotations: [Value; 0] },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(&'a str),
    Pieces(Vec<Piece<'a>>),
}

pub(super) fn encode(model: &Model, request: &Request<'_>, turns: &[Turn<'_>]) -> Vec<u8> {
    let tools = non_empty(request.tools.iter().map(|spec| Tool { spec, strict: false }));
    let reasons = !model.name().starts_with("gpt-4");
    // OpenAI's newer models put `instructions` after the conversation, where it is never cached.
    // Many open models have no `developer` role.
    let is_openai = Host::of(model.provider()) == Host::OpenAi
        || matches!(Lineage::of(model).line, Line::Gpt(_) | Line::OSeries);
    let head = json!({
        "model": model.name(),
        "stream": true,
        "store": false,
        "include": reasons.then_some(["reasoning.encrypted_content"]),
        "max_output_tokens": model.output_limit(),
        "prompt_cache_key": request.cache_key,
        "instructions": request.system().filter(|_| !is_openai),
    });
    let mut items = Vec::with_capacity(turns.len() + 1);
    items.extend(
        request.system().filter(|_| is_openai).map(|it| given("developer", &[Part::Text(it)])),
    );
    for turn in turns {
        match turn {
            Turn::User(parts) => items.push(given("user", parts)),
            Turn::Assistant(blocks) => items.extend(blocks.iter().map(said)),
            Turn::Results(answers) => items.extend(answers.iter().map(result)),
        }
    }
    body(with_effort(head, model), &model.options().params, tools, "input", &items)
}

fn given<'a>(role: &'static str, parts: &[Part<'a>]) -> Item<'a> {
    let content = Output::Pieces(parts.iter().copied().map(piece).collect());
    Item::Message { role, seal: None, status: None, content }
}

fn piece(part: Part<'_>) -> Piece<'_> {
    match part {
        Part::Text(text) => Piece::InputText { text },
        Part::Image(image) => Piece::InputImage { image_url: image.data_url(), detail: "auto" },
    }
}

fn said<'a>(said: &'a ReplyPart<'a>) -> Item<'a> {
    match *said {
        // The API has two forms of message: its own item, whole and with its id, or plain text.
        ReplyPart::Text(text, seal) if seal.is_some_and(|seal| seal["id"].is_string()) => {
            let content = Output::Pieces(vec![Piece::OutputText { text, annotations: [] }]);
            Item::Message { role: "assistant", seal, status: Some("completed"), content }
        }
        ReplyPart::Text(text, seal) => {
            Item::Message { role: "assistant", seal, status: None, content: Output::Text(text) }
        }
        ReplyPart::Thinking(_, item) => Item::Reasoning(item),
        ReplyPart::Call(ref call, seal) => Item::FunctionCall {
            seal,
            call_id: &call.id,
            name: &call.name,
            arguments: call.arguments,
        },
    }
}

fn result<'a>(answer: &'a CallResult<'a>) -> Item<'a> {
    let output = if answer.images.is_empty() {
        Output::Text(&answer.text)
    } else {
        let images = answer.images.iter().copied().map(Part::Image);
        Output::Pieces([Part::Text(&answer.text)].into_iter().chain(images).map(piece).collect())
    };
    Item::FunctionCallOutput { call_id: &answer.call.id, output }
}

pub(super) fn decode(event: &Value, draft: &mut Draft) -> Result<(), Error> {
    let (index, delta) = (event["output_index"].as_u64(), event["delta"].text());
    match event["type"].text() {
        "response.output_text.delta" => draft.extend(Kind::Text, index, delta),
        "response.refusal.delta" => {
            draft.refuses = true;
            draft.extend(Kind::Text, index, delta)
        }
        "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
            draft.extend(Kind::Thinking, index, delta);
        }
        "response.reasoning_summary_part.added" => {
            if let Some(at) = draft.find(Kind::Thinking, index) {
                draft.append(at, "\n\n");
            }
        }
        "response.function_call_arguments.delta" => draft.extend(Kind::Call, index, delta),
        "response.output_item.added" if event["item"]["type"] == "function_call" => {
            name_call(&event["item"], index, draft);
        }
        "response.output_item.done" => done(&event["item"], index, draft),
        "response.failed" => return Err(error_parsing::from_event(&event["response"]["error"])),
        "response.completed" | "response.incomplete" => end(&event["response"], draft),
        _ => {}
    }
    Ok(())
}

fn name_call(item: &Value, index: Option<u64>, draft: &mut Draft) -> usize {
    let at = draft.at(Kind::Call, index);
    let piece = &mut draft.pieces[at];
    (piece.id, piece.name) = (item["call_id"].text().into(), item["name"].text().into());
    at
}

/// Handles a finished item. This copy of it is complete, and some servers send no deltas before it.
fn done(item: &Value, index: Option<u64>, draft: &mut Draft) {
    let (at, texts) = match item["type"].text() {
        "reasoning" => (draft.at(Kind::Thinking, index), item["summary"].items()),
        "message" => (draft.at(Kind::Text, index), item["content"].items()),
        "function_call" => (name_call(item, index, draft), &[][..]),
        _ => return,
    };
    draft.refuses |= texts.iter().any(|part| part["type"] == "refusal");
    if draft.pieces[at].text.is_empty() {
        texts.iter().for_each(|part| draft.append(at, part["text"].text()));
    }
    // An item's id refers to the reasoning before it, so the two go back together or not at all.
    let tied =
        draft.pieces.iter().any(|piece| piece.kind == Kind::Thinking && piece.seal.is_some());
    let piece = &mut draft.pieces[at];
    let kept: &[&str] = match piece.kind {
        Kind::Thinking if item["encrypted_content"].is_string() => {
            &["type", "id", "summary", "encrypted_content"]
        }
        Kind::Thinking => &[],
        _ if tied => &["id", "phase"],
        _ => &["phase"],
    };
    let fields = kept.iter().filter(|name| !item[name].is_null());
    let seal: serde_json::Map<_, _> =
        fields.map(|name| ((*name).to_owned(), item[name].clone())).collect();
    piece.seal = (!seal.is_empty()).then(|| seal.into());
    let arguments = item["arguments"].text();
    if piece.kind == Kind::Call && !arguments.is_empty() {
        piece.text = arguments.to_owned();
    }
}

fn end(response: &Value, draft: &mut Draft) {
    draft.note_tier(&response["service_tier"]);
    let (reported, usage) = (&response["usage"], &mut draft.usage);
    usage.input_tokens = reported["input_tokens"].count();
    usage.output_tokens = reported["output_tokens"].count();
    usage.cached_tokens = reported["input_tokens_details"]["cached_tokens"].count();
    usage.cache_write_tokens = reported["input_tokens_details"]["cache_write_tokens"].count();
    draft.stop = match response["incomplete_details"]["reason"].text() {
        "" => Stop::End,
        "content_filter" => Stop::Refused("content_filter".to_owned()),
        _ => Stop::Length,
    };
    draft.progress = Progress::Ended;
}
