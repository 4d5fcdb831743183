//! The instructions of the folders in which a call works.

use std::path::PathBuf;

use planck_config::{absolute_path, instructions};
use planck_protocol::changes::named_paths;
use serde_json::Value;

use crate::sandbox::Sandbox;

/// They come from the user's checkout even for a call in a clone, as those of the top folder do.
/// So no worker can instruct the agent that reviews its work.
pub(crate) fn for_call(sandbox: &Sandbox, arguments: &Value) -> Vec<String> {
    let workspace = sandbox.workspace();
    let in_checkout = |given: &String| -> PathBuf {
        let path = absolute_path(workspace, given);
        let in_clone = sandbox.view.as_ref().and_then(|view| path.strip_prefix(&view.root).ok());
        in_clone.map_or_else(|| path.clone(), |rest| workspace.root().join(rest))
    };
    instructions::of_folders(
        workspace,
        &Vec::from_iter(named_paths(arguments).iter().map(in_checkout)),
    )
}
