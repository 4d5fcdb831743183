//! The settings that particular models refuse: kinds and levels of reasoning, and what cannot be
//! combined with it. A model that is not named here takes any.

use serde_json::Value;

use crate::reading::Reading;
use crate::request::Protocol;
use crate::wire::{list, text};

/// Levels that a model refuses, by the start of its name.
const REFUSED_LEVELS: [(&str, &[&str]); 9] = [
    ("gpt-4", &["none", "minimal", "low", "medium", "high", "xhigh", "max"]),
    ("gpt-5-", &["none", "xhigh", "max"]),
    ("gpt-5.4", &["minimal", "max"]),
    ("gpt-6.2", &["none", "minimal"]),
    ("o3", &["none", "minimal", "xhigh", "max"]),
    ("gemini-2", &["MINIMAL", "LOW", "MEDIUM", "HIGH", "XHIGH"]),
    ("gemini-3-pro", &["MINIMAL", "MEDIUM", "XHIGH"]),
    ("gemini-3.8", &["MINIMAL", "XHIGH"]),
    ("gemini-4", &["MINIMAL"]),
];
/// Values of `thinking.type` that a model refuses.
const REFUSED_THINKING: [(&str, &[&str]); 6] = [
    ("claude-3-5", &["enabled", "adaptive"]),
    ("claude-haiku-4", &["adaptive"]),
    ("claude-sonnet-4-5", &["adaptive"]),
    ("claude-opus-5", &["enabled"]),
    ("claude-sonnet-5-5", &["enabled", "disabled"]),
    ("claude-sonnet-5-6", &["enabled", "disabled", "between_tools"]),
];

pub(super) fn read(reading: &mut Reading, protocol: Protocol, body: &Value, model: &str) {
    let level = text(match protocol {
        Protocol::Anthropic => return claude(reading, body, model),
        Protocol::Chat => &body["reasoning_effort"],
        Protocol::Responses => &body["reasoning"]["effort"],
        Protocol::Gemini => &body["generationConfig"]["thinkingConfig"]["thinkingLevel"],
    });
    let complaint = format!("this model does not support the thinking effort `{level}`");
    reading.require(!refuses(&REFUSED_LEVELS, model, level), &complaint);
    if !model.starts_with("gpt-5") && !model.starts_with("gpt-6") {
        return;
    }
    let reasons = !matches!(level, "" | "none");
    reading.require(!reasons || body["temperature"].is_null(), "`temperature` is not supported");
    if protocol == Protocol::Chat {
        reading.require(body["max_tokens"].is_null(), "use `max_completion_tokens` instead");
        let is_new = model >= "gpt-5.6";
        let conflicts = (reasons && model >= "gpt-5.4") || (is_new && level.is_empty());
        let complaint = "Function tools with reasoning_effort are not supported in \
            /v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'.";
        reading.require(!conflicts || list(&body["tools"]).is_empty(), complaint);
    }
}

fn refuses(table: &[(&str, &[&str])], model: &str, value: &str) -> bool {
    table.iter().any(|(start, values)| model.starts_with(start) && values.contains(&value))
}

fn claude(reading: &mut Reading, body: &Value, model: &str) {
    let kind = text(&body["thinking"]["type"]);
    let complaint = format!("`thinking.type.{kind}` is not supported for this model");
    reading.require(!refuses(&REFUSED_THINKING, model, kind), &complaint);
    if matches!(kind, "enabled" | "adaptive") {
        let is_usual = body["temperature"].as_f64().is_none_or(|value| value == 1.0);
        reading.require(is_usual, "`temperature` may only be set to 1 when thinking is enabled");
    }
    if kind == "enabled" {
        let (budget, limit) =
            (body["thinking"]["budget_tokens"].as_u64(), body["max_tokens"].as_u64());
        let complaint = "`thinking.budget_tokens` must be at least 1024, and under `max_tokens`";
        reading.require(budget >= Some(1024) && budget < limit, complaint);
    }
}
