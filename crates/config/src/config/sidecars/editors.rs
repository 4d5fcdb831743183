//! Rewrites an MCP server's entry from the spellings of editors and other harnesses into Planck's.

use std::path::Path;

use serde_json::{Map, Value};

use crate::looks_secret;

const FIELDS: [(&str, &str); 3] =
    [("serverUrl", "url"), ("httpUrl", "url"), ("environment", "env")];
/// Applied in this order.
const VARIABLES: [(&str, &str); 7] = [
    ("${env:", "${"),
    ("{env:", "${"),
    ("${workspaceFolder}", "${PLANCK_WORKSPACE}"),
    ("${workspaceRoot}", "${PLANCK_WORKSPACE}"),
    ("${CLAUDE_PROJECT_DIR", "${PLANCK_WORKSPACE"),
    ("${pathSeparator}", "/"),
    ("${/}", "/"),
];

/// What is wrong with the entry stays wrong, for its reader to report.
pub(in crate::config) fn normalized(entry: &Value, home: &Path) -> Value {
    let Some(mut fields) = entry.as_object().cloned() else { return entry.clone() };
    for (theirs, ours) in FIELDS {
        if let Some(value) = fields.shift_remove(theirs) {
            fields.insert(ours.to_owned(), value);
        }
    }
    split_command(&mut fields);
    for name in ["command", "args", "env", "cwd", "url", "headers"] {
        let Some(value) = fields.get_mut(name) else { continue };
        let texts: Vec<_> = match value {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(entries) => {
                entries.retain(|_, value| !value.is_null());
                entries.values_mut().collect()
            }
            Value::String(_) => vec![value],
            _ => Vec::new(),
        };
        texts.into_iter().for_each(|text| respell(text, &home.to_string_lossy()));
    }
    if let Some(Value::Object(oauth)) = fields.get_mut("oauth") {
        let texts = oauth.values_mut().filter(|value| value.is_string());
        texts.for_each(|text| respell(text, &home.to_string_lossy()));
    }
    fields.retain(|_, value| !value.is_null());
    fields.into()
}

/// Whether the entry holds a header or a key itself, and not just the name of a variable.
pub(crate) fn has_literal_secret(entry: &Value) -> bool {
    let entry = normalized(entry, Path::new(""));
    let is_literal = |value: &Value| !value.to_string().contains("${");
    let entries = |part: &str| entry[part].as_object().into_iter().flatten();
    entries("headers").any(|(_, value)| is_literal(value))
        || entries("env")
            .chain(entries("oauth"))
            .any(|(name, it)| looks_secret(name) && is_literal(it))
}

/// `command` may be a list that has the arguments too, or an object with `path`, `args` and `env`.
fn split_command(fields: &mut Map<String, Value>) {
    match fields.get("command").cloned() {
        Some(Value::Array(mut words)) if !words.is_empty() => {
            fields.insert("command".to_owned(), words.remove(0));
            match fields.entry("args").or_insert(Value::Null) {
                Value::Array(args) => drop(args.splice(..0, words)),
                args @ Value::Null => *args = words.into(),
                _ => {}
            }
        }
        Some(Value::Object(mut inner)) => {
            if let Some(path) = inner.shift_remove("path") {
                fields.insert("command".to_owned(), path);
                fields.extend(inner);
            }
        }
        _ => {}
    }
}

fn respell(value: &mut Value, home: &str) {
    *value = match &*value {
        Value::Number(_) | Value::Bool(_) => value.to_string().into(),
        Value::String(text) => {
            let text =
                text.strip_prefix("~/").map_or(text.clone(), |rest| format!("{home}/{rest}"));
            let spellings = VARIABLES.into_iter().chain([("${userHome}", home)]);
            spellings.fold(text, |text, (theirs, ours)| text.replace(theirs, ours)).into()
        }
        _ => return,
    };
}
