//! Google Gemini.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::draft::Kind;
use super::{Draft, Lenient, Progress, body, merge, non_empty};
use crate::lineage::{Line, Lineage};
use crate::replay::{self, CallResult, ReplyPart, Turn};
use crate::{Error, ErrorKind, Image, Model, Request, Stop, reasoning};

/// Stands in for the signature of a call that another model made.
pub(super) const UNSIGNED: &str = "skip_thought_signature_validator";
/// The images that a function's response can hold, from Gemini 3 on.
const NESTED_IMAGES: [&str; 3] = ["image/png", "image/jpeg", "image/webp"];
/// Any other parameter belongs in `generationConfig`.
const TOP_LEVEL: [&str; 6] =
    ["generationConfig", "safetySettings", "toolConfig", "cachedContent", "labels", "serviceTier"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tool<'a> {
    function_declarations: Vec<Declaration<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    parameters_json_schema: &'a Value,
}

#[derive(Serialize)]
struct Content<'a> {
    role: &'static str,
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(flatten)]
    data: Payload<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    thought: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Payload<'a> {
    Text(&'a str),
    InlineData {
        mime_type: &'a str,
        data: &'a str,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        args: &'a Value,
    },
    FunctionResponse {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        response: Outcome<'a>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        parts: Vec<Payload<'a>>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome<'a> {
    Output(&'a str),
    Error(&'a str),
}

pub(crate) fn resource(model: &Model) -> String {
    format!("models/{}", model.name().trim_start_matches("models/"))
}

pub(super) fn encode(model: &Model, request: &Request<'_>, turns: &[Turn<'_>]) -> Vec<u8> {
    let declarations = non_empty(request.tools.iter().map(|tool| Declaration {
        name: &tool.name,
        description: &tool.description,
        parameters_json_schema: &tool.parameters,
    }));
    let tools = declarations.map(|function_declarations| [Tool { function_declarations }]);
    let options = model.options();
    let (params, tuning): (Map<_, _>, Map<_, _>) = options
        .params
        .clone()
        .into_iter()
        .partition(|(name, _)| TOP_LEVEL.contains(&name.as_str()));
    let mut config = reasoning::fields(model);
    config.extend(options.max_tokens.map(|limit| ("maxOutputTokens".to_owned(), limit.into())));
    merge(&mut config, &tuning);
    let head = json!({
        "generationConfig": (!config.is_empty()).then_some(config),
        "systemInstruction": request.system().map(|text| json!({"parts": [{"text": text}]})),
    });
    let lineage = Lineage::of(model);
    let is_old = matches!(lineage.line, Line::Gemini((..3, _))) || lineage.has(&["gemma"]);
    let nests = |image: &Image| !is_old && NESTED_IMAGES.contains(&image.media_type.as_str());
    let contents =
        turns.iter().flat_map(|turn| [Some(content(turn, nests)), loose_images(turn, nests)]);
    body(head, &params, tools, "contents", &contents.flatten().collect::<Vec<_>>())
}

/// The request `body`, asking for the rest of the reply that gave `token`.
pub(crate) fn continued(body: &[u8], token: &str) -> Vec<u8> {
    let opening = format!(r#"{{"continuationToken":{},"#, Value::from(token));
    [opening.as_bytes(), &body[1..]].concat()
}

fn plain(data: Payload<'_>) -> Part<'_> {
    Part { data, thought: false, thought_signature: None }
}

/// `nests` says whether an image of a result goes inside that result.
fn content<'a>(turn: &'a Turn<'a>, nests: impl Fn(&Image) -> bool + Copy) -> Content<'a> {
    match turn {
        Turn::User(parts) => {
            let parts = parts.iter().map(|part| match *part {
                replay::Part::Text(text) => Payload::Text(text),
                replay::Part::Image(picture) => image(picture),
            });
            Content { role: "user", parts: parts.map(plain).collect() }
        }
        Turn::Assistant(blocks) => {
            let mut parts: Vec<_> = blocks.iter().map(said).collect();
            parts.retain(|part| {
                !matches!(part.data, Payload::Text("")) || part.thought_signature.is_some()
            });
            if let Some(first) =
                parts.iter_mut().find(|p| matches!(p.data, Payload::FunctionCall { .. }))
            {
                first.thought_signature.get_or_insert(UNSIGNED);
            }
            Content { role: "model", parts }
        }
        Turn::Results(answers) => {
            let parts = answers.iter().map(|answer| response(answer, nests));
            Content { role: "user", parts: parts.map(plain).collect() }
        }
    }
}

/// The images of results that cannot go inside them. Gemini refuses them beside the results, so
/// they follow in a message of their own.
fn loose_images<'a>(turn: &'a Turn<'a>, nests: impl Fn(&Image) -> bool) -> Option<Content<'a>> {
    let Turn::Results(answers) = turn else { return None };
    let images = answers.iter().flat_map(|answer| &answer.images).copied();
    let images = non_empty(images.filter(|it| !nests(it)).map(image))?;
    let parts = [Payload::Text(replay::IMAGES_FOLLOW)].into_iter().chain(images);
    Some(Content { role: "user", parts: parts.map(plain).collect() })
}

fn image(image: &Image) -> Payload<'_> {
    Payload::InlineData { mime_type: &image.media_type, data: &image.base64 }
}

fn said<'a>(said: &'a ReplyPart<'a>) -> Part<'a> {
    let (data, seal) = match said {
        ReplyPart::Text(text, seal) => (Payload::Text(text), *seal),
        ReplyPart::Thinking(text, seal) => (Payload::Text(text), Some(*seal)),
        ReplyPart::Call(call, seal) => {
            let id = call.from_provider.then_some(&*call.id);
            (Payload::FunctionCall { id, name: &call.name, args: call.arguments }, *seal)
        }
    };
    let thought = matches!(said, ReplyPart::Thinking(..));
    Part { data, thought, thought_signature: seal.map(|seal| seal["signature"].text()) }
}

fn response<'a>(answer: &'a CallResult<'a>, nests: impl Fn(&Image) -> bool) -> Payload<'a> {
    let CallResult { call, text, is_error, images } = answer;
    let response = if *is_error { Outcome::Error(text) } else { Outcome::Output(text) };
    Payload::FunctionResponse {
        id: call.from_provider.then_some(&call.id),
        name: &call.name,
        response,
        parts: images.iter().copied().filter(|it| nests(it)).map(image).collect(),
    }
}

pub(super) fn decode(chunk: &Value, draft: &mut Draft) -> Result<(), Error> {
    if let Some(reason) = chunk["promptFeedback"]["blockReason"].as_str() {
        return Err(Error::new(ErrorKind::Rejected, format!("the prompt was blocked ({reason})")));
    }
    let reported = &chunk["usageMetadata"];
    draft.note_tier(&reported["serviceTier"]);
    if reported["promptTokenCount"].is_u64() {
        let usage = &mut draft.usage;
        usage.input_tokens = reported["promptTokenCount"].count();
        usage.cached_tokens = reported["cachedContentTokenCount"].count();
        usage.output_tokens =
            reported["candidatesTokenCount"].count() + reported["thoughtsTokenCount"].count();
    }
    let candidate = &chunk["candidates"][0];
    candidate["content"]["parts"].items().iter().for_each(|item| part(item, draft));

    draft.stop = match candidate["finishReason"].text() {
        "" | "FINISH_REASON_UNSPECIFIED" => return Ok(()),
        "STOP" => Stop::End,
        "MAX_TOKENS" | "OTHER" => Stop::Length,
        "CONTINUATION" => {
            draft.continuation = candidate["continuationToken"].as_str().map(str::to_owned);
            Stop::Length
        }
        reason @ ("SAFETY"
        | "RECITATION"
        | "LANGUAGE"
        | "BLOCKLIST"
        | "PROHIBITED_CONTENT"
        | "SPII"
        | "IMAGE_SAFETY"
        | "IMAGE_PROHIBITED_CONTENT"
        | "IMAGE_RECITATION") => Stop::Refused(reason.to_owned()),
        reason @ ("MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" | "MALFORMED_RESPONSE") => {
            return Err(Error::model_fault(format!("the reply ended with `{reason}`")));
        }
        "MISSING_THOUGHT_SIGNATURE" => {
            return Err(Error::new(ErrorKind::ReasoningRefused, "a thought signature is missing"));
        }
        other => Stop::Other(other.to_owned()),
    };
    draft.progress = Progress::Complete;
    Ok(())
}

fn part(part: &Value, draft: &mut Draft) {
    let seal = part["thoughtSignature"].as_str().map(|signature| json!({"signature": signature}));
    let call = &part["functionCall"];
    let at = if call.is_object() {
        let at = draft.open(Kind::Call, None);
        let piece = &mut draft.pieces[at];
        (piece.id, piece.name) = (call["id"].text().into(), call["name"].text().into());
        piece.text = call["args"].to_string();
        at
    } else {
        let kind = if part["thought"] == true { Kind::Thinking } else { Kind::Text };
        // A signature holds for its own part, so signed parts are joined with no other.
        let joins = seal.is_none()
            && draft.pieces.last().is_some_and(|last| last.kind == kind && last.seal.is_none());
        let at = if joins { draft.pieces.len() - 1 } else { draft.open(kind, None) };
        draft.append(at, part["text"].text());
        at
    };
    draft.pieces[at].seal = seal;
}
