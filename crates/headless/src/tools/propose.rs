//! Turns an agent's `write` or `edit` of a team, skill, command or agent into a proposal.

use std::path::PathBuf;

use planck_agent::{Caller, ToolOutput};
use planck_config::Workspace;
use planck_protocol::changes::{Change, Edit};

use crate::session::Session;

pub(super) async fn propose(
    session: &Session,
    workspace: &Workspace,
    target: PathBuf,
    change: Change,
    caller: &Caller,
) -> ToolOutput {
    let (own, author, path) = (workspace.clone(), caller.clone(), target.clone());
    let proposing = move || own.propose(&path, &author, false, |text| apply(change, text));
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

fn apply(change: Change, text: &str) -> Result<String, String> {
    match change {
        Change::Content(content) => Ok(plain(&content)),
        Change::Edits(edits) if edits.is_empty() => {
            Err("give `content`, or `old_string` and `new_string`".into())
        }
        Change::Edits(edits) => edits.iter().try_fold(text.to_owned(), |text, it| edit(&text, it)),
        Change::Removal => Err("only the user can delete this file".into()),
    }
}

fn edit(text: &str, edit: &Edit) -> Result<String, String> {
    let (old, new) = (plain(&edit.old_string), plain(&edit.new_string));
    match text.matches(&old).count() {
        _ if old.is_empty() => Err("`old_string` is empty".into()),
        0 => Err("`old_string` is not in the text as last proposed; write the whole file".into()),
        count if count > 1 && edit.replace_all != Some(true) => {
            Err(format!("`old_string` occurs {count} times"))
        }
        count if count.saturating_mul(new.len()) + text.len() > 1 << 20 => {
            Err("the result would be too large".into())
        }
        _ => Ok(text.replace(&old, &new)),
    }
}

fn plain(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}
