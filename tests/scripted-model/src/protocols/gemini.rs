//! Google Gemini, by the rules of Gemini 3.

use serde_json::{Value, json};

use crate::events::{Events, words};
use crate::reading::Reading;
use crate::reply::{Speech, Usage};
use crate::request::{Item, Request};
use crate::seals::{Seals, Verdict, fresh_id};
use crate::wire::{list, text};

/// Stands in for a signature on a call that another model made.
const SKIP_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn read(reading: &mut Reading, body: &Value, model: &str, seals: &Seals) {
    for part in list(&body["systemInstruction"]["parts"]) {
        reading.system_text(&part["text"]);
    }
    for tool in list(&body["tools"]).iter().flat_map(|tools| list(&tools["functionDeclarations"])) {
        let schema = tool.get("parametersJsonSchema").unwrap_or(&tool["parameters"]);
        reading.tool(&tool["name"], schema);
    }

    let contents = list(&body["contents"]);
    let turn_start = contents.iter().rposition(starts_turn).unwrap_or_default();
    let mut open_calls = Vec::new();
    for (index, content) in contents.iter().enumerate() {
        reading.position = Some(index);
        let parts = list(&content["parts"]);
        reading.require(!parts.is_empty(), "messages must not be empty");
        check_pairs(reading, &open_calls, parts);
        check_images(reading, parts, model);
        open_calls = of_kind(parts, "functionCall").collect();
        match text(&content["role"]) {
            "user" => parts.iter().for_each(|part| read_user_part(reading, part)),
            "model" => {
                parts.iter().for_each(|part| read_model_part(reading, part));
                check_signatures(reading, parts, model, seals);
                let first_call = parts.iter().find(|part| part.get("functionCall").is_some());
                let unsigned = first_call.is_some_and(|part| part["thoughtSignature"].is_null());
                if unsigned && index >= turn_start {
                    reading.refuse("a call in the current turn is missing a thought_signature");
                }
            }
            role => reading.refuse(&format!("unexpected role `{role}`")),
        }
    }
    check_pairs(reading, &open_calls, &[]);
}

fn of_kind<'a>(parts: &'a [Value], kind: &str) -> impl Iterator<Item = &'a Value> {
    parts.iter().filter_map(move |part| part.get(kind))
}

/// A message that returns results carries the turn on, whatever else it holds.
fn starts_turn(content: &Value) -> bool {
    content["role"] == "user" && of_kind(list(&content["parts"]), "functionResponse").count() == 0
}

/// Results match calls by position, since ids are optional.
fn check_pairs(reading: &mut Reading, calls: &[&Value], next: &[Value]) {
    let results: Vec<_> = of_kind(next, "functionResponse").collect();
    for (index, call) in calls.iter().enumerate() {
        let answers =
            |result: &&Value| result["name"] == call["name"] && result["id"] == call["id"];
        if !results.get(index).is_some_and(answers) {
            let name = text(&call["name"]);
            reading.refuse(&format!("call `{name}` has no result immediately after it"));
        }
    }
    if let Some(extra) = results.get(calls.len()) {
        reading.refuse(&format!("result `{}` answers no open call", text(&extra["name"])));
    }
    let after_text = next.iter().skip_while(|part| part.get("text").is_none());
    let late = after_text.filter(|part| part.get("functionResponse").is_some()).count();
    reading.require(late == 0, "a call has no result immediately after it: text comes first");
}

/// An image goes inside its result, if the model takes its type there, or else in a later message.
fn check_images(reading: &mut Reading, parts: &[Value], model: &str) {
    for result in of_kind(parts, "functionResponse") {
        let is_alone = of_kind(parts, "inlineData").count() == 0;
        reading.require(is_alone, "Requests ending with a model turn are not supported");
        for image in of_kind(list(&result["parts"]), "inlineData") {
            let is_taken = !model.starts_with("gemini-2") && image["mimeType"] != "image/gif";
            reading.require(is_taken, "this model takes no such part in a function response");
        }
    }
}

fn read_user_part(reading: &mut Reading, part: &Value) {
    if let Some(result) = part.get("functionResponse") {
        let response = &result["response"];
        reading.require(response.is_object(), "`response` must be an object");
        let output = response["output"].as_str().or(response["error"].as_str());
        let output = output.map_or_else(|| response.to_string(), String::from);
        reading.items.push(Item::Result { id: text(&result["id"]).into(), text: output });
        for image in of_kind(list(&result["parts"]), "inlineData") {
            reading.image(text(&image["mimeType"]));
        }
    } else if let Some(image) = part.get("inlineData") {
        reading.image(text(&image["mimeType"]));
    } else {
        reading.said(Item::User, &part["text"]);
    }
}

fn read_model_part(reading: &mut Reading, part: &Value) {
    let carries_only_a_signature = part["text"] == "" && part["thoughtSignature"].is_string();
    if let Some(call) = part.get("functionCall") {
        let arguments = arguments_of(call);
        reading.require(arguments.is_object(), "`args` must be an object");
        reading.positional_call(text(&call["id"]), &call["name"], arguments);
    } else if !carries_only_a_signature {
        let speaker = if part["thought"] == true { Item::Thinking } else { Item::Assistant };
        reading.said(speaker, &part["text"]);
    }
}

fn arguments_of(call: &Value) -> Value {
    call.get("args").cloned().unwrap_or_else(|| json!({}))
}

/// What the signature on a call covers.
fn signed_form(call: &Value) -> String {
    format!("{}{}", call["name"], arguments_of(call))
}

/// A signature on text covers the answer up to there, so a client may join streamed parts.
fn check_signatures(reading: &mut Reading, parts: &[Value], model: &str, seals: &Seals) {
    let mut answer = String::new();
    for part in parts {
        if part["thought"] != true {
            answer.push_str(text(&part["text"]));
        }
        let signature = part.get("thoughtSignature").filter(|sent| *sent != SKIP_SIGNATURE);
        let Some(signature) = signature else { continue };
        let covered = part.get("functionCall").map_or_else(|| answer.clone(), signed_form);
        if matches!(seals.verify(text(signature), model, &covered), Verdict::Forged) {
            reading.refuse("Corrupted thought signature");
        }
    }
}

pub(super) fn stream(
    request: &Request,
    speech: &Speech,
    usage: Usage,
    seals: &mut Seals,
) -> Events {
    let id = fresh_id("response");
    let chunk = |candidate: Value, counts: &Value| {
        let data = json!({
            "candidates": [candidate], "usageMetadata": counts,
            "modelVersion": request.model, "responseId": id,
        });
        format!("data: {data}\r\n\r\n")
    };
    let candidate =
        |part: Value| json!({"content": {"parts": [part], "role": "model"}, "index": 0});
    let mut sign = |covered: &str| seals.issue(&request.model, covered, Value::Null);

    let mut parts: Vec<_> = words(speech.thinking.as_deref().unwrap_or_default())
        .map(|word| json!({"text": word, "thought": true}))
        .chain(words(&speech.text).map(|word| json!({"text": word})))
        .collect();
    for (index, call) in speech.calls.iter().enumerate() {
        let mut part = json!({"functionCall": {"name": call.name, "args": call.arguments}});
        if let Some(id) = &call.id {
            part["functionCall"]["id"] = id.as_str().into();
        }
        if index == 0 {
            part["thoughtSignature"] = sign(&signed_form(&part["functionCall"])).into();
        }
        parts.push(part);
    }
    let mut events = Events::default();
    let so_far = json!({"promptTokenCount": usage.input, "totalTokenCount": usage.input});
    for part in parts {
        events.push(chunk(candidate(part), &so_far));
        events.mark_delta();
    }

    let mut closing = json!({"text": ""});
    if speech.thinking.is_some() && speech.calls.is_empty() {
        closing["thoughtSignature"] = sign(&speech.text).into();
    }
    let mut last = candidate(closing);
    last["finishReason"] = "STOP".into();
    let thoughts = if speech.thinking.is_some() { usage.output / 2 } else { 0 };
    let counts = json!({
        "promptTokenCount": usage.input,
        "cachedContentTokenCount": usage.cached,
        "candidatesTokenCount": usage.output - thoughts,
        "thoughtsTokenCount": thoughts,
        "totalTokenCount": usage.input + usage.output,
    });
    events.push(chunk(last, &counts));
    events
}
