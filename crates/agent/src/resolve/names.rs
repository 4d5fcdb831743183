//! Finds the tool that a name means.

use planck_ai::ToolSpec;

use super::fields::{Fields, is_alike, is_among, take_as, text};
use super::habits::HABITS;

/// Anthropic's text editor, which is three of our tools in one.
const EDITORS: &str = "str_replace_editor str_replace_based_edit_tool text_editor file_editor";

/// Without what chat templates leave around a name, as in `functions.read:0`.
pub(super) fn bare(name: &str) -> &str {
    let name = name.split("<|").next().unwrap_or(name).trim();
    let inner = ["functions", "default_api", "tools"]
        .iter()
        .find_map(|space| name.strip_prefix(space)?.strip_prefix(['.', ':', '/']));
    let name = inner.unwrap_or(name);
    match name.rsplit_once(':') {
        Some((before, index)) if index.parse::<u32>().is_ok() => before,
        _ => name,
    }
}

/// The agent's tool with this name, perhaps in another case or with other punctuation.
pub(super) fn own<'a>(tools: &[&'a ToolSpec], name: &str) -> Result<Option<&'a ToolSpec>, String> {
    if let Some(tool) = tools.iter().find(|tool| tool.name == name) {
        return Ok(Some(tool));
    }
    // `mcp__server__tool` is our `server_tool`. A plain `tool` could be another server's.
    let name = name.strip_prefix("mcp__").unwrap_or(name);
    let mut alike = tools.iter().filter(|tool| is_alike(&tool.name, name));
    match (alike.next(), alike.next()) {
        (Some(one), Some(other)) => {
            Err(format!("`{name}` could be `{}` or `{}`; name one", one.name, other.name))
        }
        (only, _) => Ok(only.copied()),
    }
}

/// The tool of ours that another harness has under this name.
pub(super) fn foreign(name: &str, fields: &mut Fields) -> Result<Option<&'static str>, String> {
    if is_among(name, EDITORS) {
        return match take_as(fields, "command", text).as_deref() {
            Some("view") => Ok(Some("read")),
            Some("create") => Ok(Some("write")),
            Some("str_replace") => Ok(Some("edit")),
            _ => Err("that editor's `command` can be view, create or str_replace; \
                 for anything else use edit"
                .to_owned()),
        };
    }
    // Cline's searches contents and takes `regex`. Others' search names, and take `pattern`.
    if is_alike(name, "search_files") && !fields.contains_key("regex") {
        return Err(format!("`{name}` could search contents or names; use grep or glob"));
    }
    Ok(HABITS.iter().find(|habit| is_among(name, habit.names)).map(|habit| habit.tool))
}

/// Whether a call under this name would be taken for a call of some tool.
pub(super) fn is_known(tools: &[&ToolSpec], name: &str) -> bool {
    let name = bare(name);
    let has = |wanted: &str| tools.iter().any(|tool| tool.name == wanted);
    !matches!(own(tools, name), Ok(None))
        || HABITS.iter().any(|habit| is_among(name, habit.names) && has(habit.tool))
        || (is_among(name, EDITORS) || super::patches::is_tool(name)) && has("edit")
}
