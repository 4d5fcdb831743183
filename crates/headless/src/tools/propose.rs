//! Turns an agent's `write` or `edit` of a team, skill or command into a proposal.

use std::path::PathBuf;

use planck_agent::{Caller, ToolOutput};
use planck_config::Workspace;
use serde::Deserialize;
use serde_json::Value;

use crate::session::Session;

#[derive(Deserialize)]
#[serde(untagged)]
enum Change {
    Write { content: String },
    Edit { old_string: String, new_string: String, replace_all: Option<bool> },
}

pub(super) async fn propose(
    session: &Session,
    workspace: &Workspace,
    target: PathBuf,
    arguments: Value,
    caller: &Caller,
) -> ToolOutput {
    let Ok(change) = serde_json::from_value::<Change>(arguments) else {
        return ToolOutput::error(
            "Bad arguments: give `content`, or `old_string` and `new_string`.",
        );
    };
    let (own, author, path) = (workspace.clone(), caller.clone(), target.clone());
    let proposing = move || own.propose(&path, &author, false, |text| change.apply(text));
    let id = match tokio::task::spawn_blocking(proposing).await {
        Ok(Ok(id)) => id,
        Ok(Err(problem)) => return ToolOutput::error(format!("Not proposed: {problem}.")),
        Err(crash) => return ToolOutput::error(crash),
    };
    let path = target.strip_prefix(workspace.root()).unwrap_or(&target).display();
    session
        .notify(&format!(
            "{} proposes a change to {path}; see `planck proposals`, or the settings page",
            caller.name
        ))
        .await;
    ToolOutput::text(format!(
        "Proposed as {id}. The file stays as it is until the user accepts that, with `planck \
         proposals` or on the settings page: tell them. Further edits add to the proposal."
    ))
}

impl Change {
    fn apply(self, text: &str) -> Result<String, String> {
        let plain = |text: &str| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (old, new, all) = match self {
            Self::Write { content } => return Ok(plain(&content)),
            Self::Edit { old_string, new_string, replace_all } => {
                (plain(&old_string), plain(&new_string), replace_all)
            }
        };

        match text.matches(&old).count() {
            _ if old.is_empty() => Err("`old_string` is empty".into()),
            0 => {
                Err("`old_string` is not in the text as last proposed; write the whole file".into())
            }
            count if count > 1 && all != Some(true) => {
                Err(format!("`old_string` occurs {count} times"))
            }
            count if count.saturating_mul(new.len()) > 1 << 20 => {
                Err("the result would be too large".into())
            }
            _ => Ok(text.replace(&old, &new)),
        }
    }
}
