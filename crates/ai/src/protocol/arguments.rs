//! Reads the arguments of a call. A slip with only one reading is mended. Nothing is ever added to
//! close a string or a bracket, so arguments that were cut off never parse.

use serde_json::{Map, Value, json};

use crate::nesting::{MAX_LEVELS, nests_too_deeply};
use crate::{Defect, parse_unambiguous};

pub(super) fn parse(text: &str, may_be_cut: bool) -> Result<Value, Defect> {
    let value = match parse_unambiguous(text) {
        Ok(Value::Object(fields)) => fields.into(),
        _ if may_be_cut => return Err(Defect::Cut),
        _ if matches!(text.trim(), "" | "null") => Map::new().into(),
        Ok(other) => unwrapped(other)
            .ok_or_else(|| Defect::Malformed("it is another kind of value".to_owned()))?,
        Err(error) => mended(text).ok_or_else(|| Defect::Malformed(error.to_string()))?,
    };
    if nests_too_deeply(&value) {
        return Err(Defect::Malformed(format!("it is nested over {MAX_LEVELS} levels deep")));
    }
    Ok(value)
}

/// An object that was encoded twice, or is alone in a list.
fn unwrapped(value: Value) -> Option<Value> {
    match value {
        Value::String(text) => mended(&text),
        Value::Array(mut items) if items.len() == 1 => items.pop().filter(Value::is_object),
        _ => None,
    }
}

fn mended(text: &str) -> Option<Value> {
    let text = text.trim();
    // Where these models were trained, a patch is sent as it is, without JSON.
    if text.starts_with("*** Begin Patch") && text.ends_with("*** End Patch") {
        return Some(json!({"input": text}));
    }
    let (object, rest) = first_object(without_wrapping(text))?;
    // Some servers send the arguments twice, or send `{}` before them.
    let Some((second, rest)) = first_object(without_wrapping(rest)) else {
        return without_wrapping(rest).is_empty().then_some(object.into());
    };
    let agrees = object.is_empty() || second.is_empty() || object == second;
    let fuller = if object.is_empty() { second } else { object };
    (agrees && without_wrapping(rest).is_empty()).then_some(fuller.into())
}

/// Skips code fences, the tags of chat templates, and stray closing brackets and commas.
fn without_wrapping(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || "}],;\u{FEFF}".contains(c));
        let fence = || text.strip_prefix("```json").or_else(|| text.strip_prefix("```"));
        let tag = || {
            let (name, rest) = text.strip_prefix('<')?.split_once('>')?;
            // A tag with a value, such as `<parameter=path>`, would start another argument.
            name.chars().all(|c| c.is_alphanumeric() || "/|｜_▁:".contains(c)).then_some(rest)
        };
        match fence().or_else(tag) {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}

/// The object that starts `text`, and what follows it. It may have raw line breaks and tabs in its
/// strings, and a comma before a closing bracket.
fn first_object(text: &str) -> Option<(Map<String, Value>, &str)> {
    if !text.starts_with('{') {
        return None;
    }
    let mut json = String::with_capacity(text.len());
    let (mut depth, mut in_string, mut is_escaped) = (0_usize, false, false);
    for (at, c) in text.char_indices() {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' if in_string => is_escaped = true,
            '"' => in_string = !in_string,
            '\n' | '\r' | '\t' if in_string => {
                json.extend(c.escape_default());
                continue;
            }
            _ if in_string => {}
            '{' | '[' => depth += 1,
            '}' | ']' => {
                depth -= 1;
                json.truncate(json.trim_end().strip_suffix(',').map_or(json.len(), str::len));
            }
            _ => {}
        }
        json.push(c);
        if depth == 0 {
            let Value::Object(object) = parse_unambiguous(&json).ok()? else { return None };
            return Some((object, &text[at + 1..]));
        }
    }
    None
}
