//! Tells a reply that is a tool call written as text from one that talks about a call.

use planck_ai::ToolSpec;
use planck_protocol::patch;
use serde_json::Value;

use super::fields::{decoded, is_among};
use super::names::is_known;

/// How chat templates open a call, and how such a call can end: Hermes, Qwen and GLM, Llama,
/// Mistral, Claude, DeepSeek, Kimi, gpt-oss and others.
const MARKUP: [(&str, &[&str]); 14] = [
    ("<tool_call>", &["</tool_call>", "</function>", "}"]),
    ("<tool_calls>", &["</tool_calls>"]),
    ("<tool_use>", &["</tool_use>"]),
    ("<function=", &["</function>", "</tool_call>", "}"]),
    ("<function_call", &["</function_call>", "</function_calls>"]),
    ("<invoke name=", &["</invoke>"]),
    ("<minimax:tool_call>", &["</minimax:tool_call>"]),
    ("[TOOL_CALLS]", &["]", "}"]),
    ("[TOOL_REQUEST]", &["[END_TOOL_REQUEST]"]),
    ("<|python_tag|>", &["}", ")", "|>"]),
    ("<|tool_call", &["|>", "]"]),
    ("<｜tool▁call", &["｜>"]),
    ("<|channel|>commentary to=", &["}", "|>"]),
    ("<|start|>assistant<|channel|>commentary to=", &["}", "|>"]),
];
/// A short lead-in with one of these announces a call. Any other may introduce a quotation.
const ANNOUNCEMENTS: [&str; 6] =
    ["I'll ", "I will ", "Let me ", "Let's ", "I need to ", "going to "];
const MAX_LEAD_IN_BYTES: usize = 400;
/// An object with any other key is data, such as a tool's definition with its `description`.
const KEYS_OF_CALL: &str =
    "name tool tool_name function arguments parameters args input id call_id type index";

pub(crate) fn is_call_as_text(text: &str, tools: &[&ToolSpec]) -> bool {
    let text = text.trim();
    let inner = unfenced(text).unwrap_or(text);
    let is_call = is_markup(inner)
        || is_json(inner, tools)
        || is_code(inner, tools)
        || is_element(inner, tools)
        || is_patch(inner, tools)
        || is_announced(text, tools);
    is_call && !tools.is_empty()
}

fn unfenced(text: &str) -> Option<&str> {
    let (_language, code) = text.strip_prefix("```")?.split_once('\n')?;
    code.strip_suffix("```").filter(|code| !code.contains("\n```")).map(str::trim)
}

fn is_markup(text: &str) -> bool {
    MARKUP.iter().any(|(start, ends)| {
        // A sentence about a tag goes on with a space and a word.
        let is_sentence = |rest: &str| {
            rest.strip_prefix(' ').is_some_and(|it| it.starts_with(char::is_alphabetic))
        };
        text.strip_prefix(start).is_some_and(|rest| !is_sentence(rest))
            && ends.iter().any(|end| text.ends_with(end))
    })
}

fn is_announced(text: &str, tools: &[&ToolSpec]) -> bool {
    let breaks = text.match_indices('\n').take_while(|(at, _)| *at < MAX_LEAD_IN_BYTES);
    breaks.map(|(at, _)| text.split_at(at + 1)).any(|(lead_in, call)| {
        let mut first_words = call.split(|c: char| !c.is_alphanumeric() && c != '_').take(20);
        is_markup(call)
            && ANNOUNCEMENTS.iter().any(|words| lead_in.replace('’', "'").contains(words))
            && !["```", "example", "show you"].iter().any(|sign| lead_in.contains(sign))
            && first_words.any(|word| !word.is_empty() && is_known(tools, word))
    })
}

/// One or more of `{"name": ..., "arguments": ...}`.
fn is_json(text: &str, tools: &[&ToolSpec]) -> bool {
    let values = serde_json::Deserializer::from_str(text).into_iter();
    let values: Result<Vec<Value>, _> = values.collect();
    values.is_ok_and(|values| are_calls(&values, tools))
}

fn are_calls(values: &[Value], tools: &[&ToolSpec]) -> bool {
    let is_call = |value: &Value| {
        let inner = ["tool_calls", "tool_call", "function_call", "function"].map(|it| &value[it]);
        let name =
            ["name", "tool", "tool_name", "function"].iter().find_map(|it| value[it].as_str());
        let arguments = ["arguments", "parameters", "args", "input"].map(|it| &value[it]);
        let mut keys = value.as_object().into_iter().flat_map(|fields| fields.keys());
        let is_whole = arguments.iter().any(|it| decoded(it).is_object())
            && keys.all(|key| is_among(key, KEYS_OF_CALL));
        match (value, inner.into_iter().find(|it| it.is_object() || it.is_array())) {
            (Value::Array(items), _) => are_calls(items, tools),
            (_, Some(inner)) => are_calls(std::slice::from_ref(inner), tools),
            _ => is_whole && name.is_some_and(|name| is_known(tools, name)),
        }
    };
    !values.is_empty() && values.iter().all(is_call)
}

/// `[read(path="a")]` from Llama, or `print(default_api.read(path="a"))` from Gemini. Without that
/// wrapping it could be code that the user asked for.
fn is_code(text: &str, tools: &[&ToolSpec]) -> bool {
    let listed = || text.strip_prefix('[')?.strip_suffix(")]");
    let printed = || text.strip_prefix("print(default_api.")?.strip_suffix("))");
    let call = listed().or_else(printed).and_then(|call| call.split_once('('));
    call.is_some_and(|(name, _)| is_known(tools, name))
}

/// Cline's `<read_file><path>a</path></read_file>`.
fn is_element(text: &str, tools: &[&ToolSpec]) -> bool {
    text.strip_prefix('<').and_then(|it| it.split_once('>')).is_some_and(|(name, rest)| {
        // A single word, such as `task` or `list`, is common in ordinary XML.
        (name.contains('_') || tools.iter().any(|tool| tool.name == name))
            && rest.trim_start().starts_with('<')
            && rest.ends_with(&format!("</{name}>"))
            && is_known(tools, name)
    })
}

fn is_patch(text: &str, tools: &[&ToolSpec]) -> bool {
    text.starts_with(patch::BEGIN) && text.ends_with(patch::END) && is_known(tools, "apply_patch")
}
