//! Keeps what the workbench knows of files, such as their version and encoding when they were read,
//! in the calling agent's notes. The workbench cannot keep it, as it may restart at any time.

use std::path::Path;

use planck_agent::ToolContext;
use planck_config::Workspace;
use planck_protocol::call::{Known, KnownFile};
use planck_protocol::{changes, keys};
use planck_sidecar_kit::as_stored;
use rmcp::model::CallToolResult;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::mcp;

/// The `known` field of a call, with only the files that the call names.
pub(crate) fn for_call(workspace: &Workspace, arguments: &Value, context: &ToolContext) -> Known {
    let caller = &context.caller;
    let named = changes::named_paths(arguments);
    let argument = arguments["command"].as_str().map_or_else(|| named.join("\n"), str::to_owned);
    let root = caller.root.as_deref().map_or(workspace.root(), Path::new);
    // Notes are keyed by canonical path, and a link may have a different name.
    let real = named.iter().filter_map(|it| as_stored(&root.join(it)).ok()?.canonicalize().ok());
    let real = Vec::from_iter(real);
    let files = context.notes().iter().filter(|(path, _)| {
        let name = path.rsplit_once('/').map(|(_, name)| name);
        name.is_some_and(|name| has_name(&argument, name))
            || real.iter().any(|real| real.as_os_str() == path.as_str())
    });
    let parse =
        |(path, file): (&String, &Value)| Some((path.into(), KnownFile::deserialize(file).ok()?));
    Known {
        agent: format!("{}/{}", caller.session, caller.agent_id),
        // Nobody else works in an agent's own clone.
        since: context.turn_began().filter(|_| caller.root.is_none()),
        files: files.filter_map(parse).collect(),
    }
}

pub(crate) fn learned(result: &CallToolResult) -> Map<String, Value> {
    mcp::meta(result, keys::FILES).and_then(Value::as_object).cloned().unwrap_or_default()
}

/// Whether `text` has this file name, and not just as a part of a longer one.
fn has_name(text: &str, name: &str) -> bool {
    let continues = |c: char| c.is_alphanumeric() || "._-".contains(c);
    text.match_indices(name).any(|(at, _)| {
        !text[..at].ends_with(continues) && !text[at + name.len()..].starts_with(continues)
    })
}
