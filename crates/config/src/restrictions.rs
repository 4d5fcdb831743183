//! Tells an unknown field that was meant to restrict agents from one that is safe to ignore.
//!
//! People paste settings from other harnesses, and misspell Planck's own. A file or entry with such
//! a restriction is refused, since it would otherwise run with more freedom than its author meant.

use serde_json::Value;

/// A field with one of these in its name restricts, unless it is empty or false.
#[rustfmt::skip]
const RESTRICTING: [&str; 19] = [
    "approval", "blacklist", "block", "confirm", "denied", "deny", "disable", "disallow", "exclude",
    "forbid", "hook", "maxsteps", "maxturns", "permission", "policy", "readonly", "restrict",
    "sandbox", "whitelist",
];
/// A list with one of these in its name is an allow list, and restricts even if it is empty.
const ALLOWING: [&str; 4] = ["allow", "enabled", "include", "tools"];
/// Fields that only skip approvals, or that contain one of the words above by chance.
const HARMLESS: [&str; 6] =
    ["alwaysallow", "autoapprove", "secretshook", "telemetry", "toolsdirs", "webhook"];
/// Fields for which a misspelling counts too.
#[rustfmt::skip]
const OFTEN_MISSPELT: [&str; 9] = [
    "budget", "disabled", "disabledtools", "disablemodelinvocation", "maygrant", "permissions",
    "planapproval", "sandbox", "unmatchedhosts",
];
/// The share of its letters that a misspelling has in common with the right name.
const LIKENESS: f32 = 0.8;

/// One spelling for `disabledTools`, `disabled_tools` and `disabled-tools`.
pub(crate) fn plain_name(field: &str) -> String {
    field.replace(['_', '-', ' '], "").to_lowercase()
}

/// Fails with the first of these unknown fields that is a restriction, and what is wrong with it.
pub fn refuse<'a>(
    unknown: impl IntoIterator<Item = (&'a String, &'a Value)>,
) -> Result<(), (&'a str, String)> {
    let Some((field, _)) = unknown.into_iter().find(|(field, value)| restricts(field, value))
    else {
        return Ok(());
    };
    let problem = format!(
        "`{field}` looks like a restriction, and Planck cannot apply it; correct its name, or remove \
         it and limit tools with `permissions` in config.json"
    );
    Err((field, problem))
}

/// Whether `pattern` is this tool's name, or a prefix of it followed by `*`. Ignores case.
pub fn matches(pattern: &str, tool: &str) -> bool {
    let (pattern, tool) = (pattern.trim().to_lowercase(), tool.to_lowercase());
    pattern.strip_suffix('*').map_or(pattern == tool, |start| tool.starts_with(start))
}

pub(crate) fn is_off(value: &Value) -> bool {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_lowercase);
    ["false", "no", "off", "0"].contains(&text.trim())
}

fn restricts(field: &str, value: &Value) -> bool {
    let name = plain_name(field);
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let resembles =
        |names: &[&str]| !similar::get_close_matches(&*name, names, 1, LIKENESS).is_empty();
    // JSON has no comments, so people write `_note` or `//`.
    if !field.starts_with(char::is_alphabetic) || has(&HARMLESS) || value.is_null() {
        return false;
    }
    if is_off(value) {
        return name == "active" || name.starts_with("allow") || resembles(&["enabled"]);
    }
    let is_empty = value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(serde_json::Map::is_empty);
    if has(&RESTRICTING) || resembles(&OFTEN_MISSPELT) && !name.starts_with("enable") {
        return !is_empty;
    }
    let is_list = value.is_array() || value.is_string() && name.ends_with("tools");
    has(&ALLOWING) && (is_list || value.is_object() && !is_empty)
}
