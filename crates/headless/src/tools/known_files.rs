//! Keeps what the workbench learns of files, such as their version and encoding when they were read,
//! in the notes of the agent that called. The workbench itself may be restarted at any time.

use std::path::Path;

use planck_agent::ToolContext;
use rmcp::model::CallToolResult;
use serde_json::{Map, Value, json};

use super::mcp;
use crate::planck::Core;

/// The `known` field of a call, with only the files that the call names.
pub(super) fn for_call(core: &Core, arguments: &Value, context: &ToolContext) -> Value {
    let caller = &context.caller;
    let given = arguments["path"].as_str().or(arguments["command"].as_str()).unwrap_or_default();
    let root = caller.root.as_deref().map_or(core.workspace.root(), Path::new);
    // Notes are by real path, and a link may have another name.
    let real = arguments["path"].as_str().and_then(|path| root.join(path).canonicalize().ok());
    let files = context.notes().iter().filter(|(path, _)| {
        let name = path.rsplit_once('/').map(|(_, name)| name);
        name.is_some_and(|name| has_name(given, name))
            || real.as_ref().is_some_and(|real| real.as_os_str() == path.as_str())
    });
    json!({
        "agent": format!("{}/{}", caller.session, caller.agent_id),
        // Nobody else works in an agent's own work tree.
        "since": context.turn_began().filter(|_| caller.root.is_none()),
        "files": Map::from_iter(files.map(|(path, file)| (path.clone(), file.clone()))),
    })
}

pub(super) fn learned(result: &CallToolResult) -> Map<String, Value> {
    mcp::meta(result, "planck/files").and_then(Value::as_object).cloned().unwrap_or_default()
}

/// Whether `text` has this file name, and not just as a part of a longer one.
fn has_name(text: &str, name: &str) -> bool {
    let continues = |c: char| c.is_alphanumeric() || "._-".contains(c);
    text.match_indices(name).any(|(at, _)| {
        !text[..at].ends_with(continues) && !text[at + name.len()..].starts_with(continues)
    })
}
