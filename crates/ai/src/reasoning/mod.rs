//! Decides a model's effort, and puts it in the terms of its protocol.

mod levels;

use serde_json::{Map, Value, json};

use self::levels::{Control, Levels, NONE};
use crate::host::Host;
use crate::limits::LIMIT_PARAMS;
use crate::lineage::{Line, Lineage, Version};
use crate::{Effort, Model, Protocol};

/// Reasoning counts against the output limit. Under this limit it could crowd out the answer, so it
/// is not switched on unasked.
const ROOM_FOR_DEFAULT: u64 = 16_000;
/// The tokens of thinking for each effort, where a model takes a budget.
const BUDGETS: [u64; 5] = [0, 2_048, 8_192, 16_384, 24_576];
const MIN_CLAUDE_BUDGET: u64 = 1_024;
const MIN_GEMINI_PRO_BUDGET: u64 = 128;

/// Parameters by which users set reasoning themselves.
const REASONING_PARAMS: [&str; 9] = [
    "thinking",
    "output_config",
    "reasoning",
    "reasoning_effort",
    "thinkingConfig",
    "thinking_config",
    "enable_thinking",
    "chat_template_kwargs",
    "extra_body",
];
/// Fields of those parameters that leave the effort open.
const DISPLAY_FIELDS: [&str; 4] = ["summary", "includeThoughts", "exclude", "format"];
/// Parameters that Claude or GPT refuse while they reason.
const SAMPLING_PARAMS: [&str; 8] = [
    "temperature",
    "top_p",
    "top_k",
    "presence_penalty",
    "frequency_penalty",
    "logit_bias",
    "logprobs",
    "top_logprobs",
];

struct Plan {
    effort: Effort,
    level: &'static str,
    lineage: Lineage,
}

pub(crate) fn effort(model: &Model) -> Option<Effort> {
    plan(model).map(|plan| plan.effort)
}

/// The fields that ask for the model's effort. Gemini's belong in its `generationConfig`.
pub(crate) fn fields(model: &Model) -> Map<String, Value> {
    let fields = plan(model).map(|plan| match model.provider().protocol() {
        Protocol::Anthropic => anthropic(&plan, model),
        Protocol::Chat => chat(&plan, model),
        Protocol::Responses if plan.level == NONE => json!({"reasoning": {"effort": NONE}}),
        Protocol::Responses => json!({"reasoning": {"effort": plan.level, "summary": "auto"}}),
        Protocol::Gemini => json!({"thinkingConfig": gemini(&plan)}),
    });
    if let Some(Value::Object(fields)) = fields { fields } else { Map::new() }
}

fn plan(model: &Model) -> Option<Plan> {
    let (options, protocol) = (model.options(), model.provider().protocol());
    let (lineage, host) = (Lineage::of(model), Host::of(model.provider()));
    let (levels, is_known) = match levels::control(&lineage, host, protocol) {
        Control::Adjustable(levels) => (levels, true),
        Control::Unknown => (Levels::COMMON, false),
        Control::Fixed => return None,
    };
    let has_default =
        is_known && reasons_with_tools(lineage.line, host, protocol) && has_room(model);
    let effort = options.effort.or(has_default.then_some(Effort::Medium))?;
    let level = levels.at(effort);
    let is_strict = matches!(lineage.line, Line::Claude(_)) || lineage.is_openai_reasoner();
    // Behind another address may be a gateway that turns the request into one for Responses.
    let refuses_tools = host == Host::OpenAi && !reasons_with_tools(lineage.line, host, protocol);
    let is_refused = refuses_tools || (is_strict && forbids_reasoning(&options.params));
    let is_open = !sets_effort(&options.params) && (level == NONE || !is_refused);
    is_open.then_some(Plan { effort, level, lineage })
}

/// Whether the protocol can carry this model's reasoning through a turn with tools.
fn reasons_with_tools(line: Line, host: Host, protocol: Protocol) -> bool {
    match (protocol, line) {
        (Protocol::Anthropic, _) => matches!(line, Line::Claude(_)),
        (Protocol::Gemini, _) => matches!(line, Line::Gemini(_)),
        _ if host == Host::OpenRouter => true,
        // Claude wants its signed blocks back, and only OpenRouter has a field for them.
        (_, Line::Claude(_)) => false,
        (Protocol::Chat, Line::Gpt(version)) => version < (5, 4),
        _ => true,
    }
}

/// The parameters, with those that Gemini keeps one level down.
fn flattened(params: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    let nested = params.get("generationConfig").and_then(Value::as_object);
    params.iter().chain(nested.into_iter().flatten())
}

fn has_room(model: &Model) -> bool {
    let own = flattened(&model.options().params)
        .filter(|(name, _)| LIMIT_PARAMS.contains(&name.as_str()))
        .filter_map(|(_, limit)| limit.as_u64());
    own.chain(model.output_limit()).all(|limit| limit >= ROOM_FOR_DEFAULT)
}

fn sets_effort(params: &Map<String, Value>) -> bool {
    let is_display = |field: &String| DISPLAY_FIELDS.contains(&field.as_str());
    flattened(params).any(|(name, value)| {
        REASONING_PARAMS.contains(&name.as_str())
            && !value.as_object().is_some_and(|fields| fields.keys().all(is_display))
    })
}

fn forbids_reasoning(params: &Map<String, Value>) -> bool {
    params.iter().any(|(name, value)| match name.as_str() {
        _ if value.is_null() => false,
        "temperature" => value.as_f64() != Some(1.0),
        "tool_choice" => matches!(value["type"].as_str(), Some("any" | "tool")),
        name => SAMPLING_PARAMS.contains(&name),
    })
}

fn anthropic(plan: &Plan, model: &Model) -> Value {
    match plan.lineage.line {
        Line::Claude(version) if version >= (4, 6) => adaptive(plan, version),
        _ if plan.effort == Effort::Off => json!({"thinking": {"type": "disabled"}}),
        _ => {
            let room = model.output_limit().unwrap_or_default() / 4 * 3;
            match BUDGETS[plan.effort as usize].min(room) {
                ..MIN_CLAUDE_BUDGET => Value::Null,
                budget => json!({"thinking": {"type": "enabled", "budget_tokens": budget}}),
            }
        }
    }
}

fn adaptive(plan: &Plan, version: Version) -> Value {
    if plan.level == NONE {
        let is_sonnet_5_5 = version == (5, 5) && plan.lineage.has(&["sonnet"]);
        return json!({"thinking": {"type": if is_sonnet_5_5 { "between_tools" } else { "disabled" }}});
    }
    let mut thinking = json!({"type": "adaptive"});
    // Later models hide the text of their thinking unless it is asked for.
    if version > (4, 6) {
        thinking["display"] = "summarized".into();
    }
    json!({"thinking": thinking, "output_config": {"effort": plan.level}})
}

fn chat(plan: &Plan, model: &Model) -> Value {
    match (Host::of(model.provider()), plan.level) {
        (Host::OpenRouter, NONE) => json!({"reasoning": {"effort": NONE}}),
        (Host::OpenRouter, level) => json!({"reasoning": {"effort": level, "enabled": true}}),
        (Host::DeepSeek, NONE) => json!({"thinking": {"type": "disabled"}}),
        (_, level) => json!({"reasoning_effort": level}),
    }
}

fn gemini(plan: &Plan) -> Value {
    if !matches!(plan.lineage.line, Line::Gemini((2, _))) {
        let level = if plan.level == NONE { "low" } else { plan.level };
        return json!({"thinkingLevel": level.to_uppercase(), "includeThoughts": true});
    }
    if plan.level == NONE {
        return json!({"thinkingBudget": 0});
    }
    let budget = BUDGETS[plan.effort as usize].max(MIN_GEMINI_PRO_BUDGET);
    json!({"thinkingBudget": budget, "includeThoughts": true})
}
