//! What is checked before a call reaches the workbench. Each file of a patch gets the same checks as
//! a `write` or `edit` of that file alone.

use std::path::{Path, PathBuf};

use planck_config::{PendingCall, Project, absolute_path};
use planck_protocol::changes::{Change, FileChange};
use planck_sidecar_kit::as_stored;
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// Refuses a call that would lose a secret. Otherwise returns the checks to finish after it.
pub(crate) async fn guard_secrets<'a>(
    project: &'a Project,
    arguments: &Value,
    changes: &[FileChange],
    root: Option<&str>,
) -> Result<Vec<PendingCall<'a>>, String> {
    let secrets = &project.app_secrets;
    if changes.is_empty() {
        return Ok(vec![secrets.before_call(project.config(), arguments, root).await?]);
    }
    let mut pending = Vec::new();
    for FileChange { path, change } in changes {
        let text = change.new_text();
        refuse_masks(project, &text)?;
        let typed = root.map_or(project.workspace.root(), Path::new).join(path);
        let stored = as_stored(&typed).ok().filter(|stored| *stored != typed);
        let stored = stored.and_then(|it| it.into_os_string().into_string().ok());
        // A removal loses whatever emptying the file would.
        let field = if matches!(change, Change::Edits(_)) { "new_string" } else { "content" };
        let alone = json!({"path": stored.as_ref().unwrap_or(path), field: text});
        pending.push(secrets.before_call(project.config(), &alone, root).await?);
        // The edit of a cover can still be refused after the call, when the others would stand.
        let real = stored.map_or(typed, PathBuf::from).canonicalize();
        if changes.len() > 1 && real.is_ok_and(|real| secrets.covers().contains_key(&real)) {
            return Err(alone_only(path, "holds secrets"));
        }
    }
    Ok(pending)
}

/// The file and change to propose, if the call changes a file that only a person may change.
pub(crate) fn proposal(
    sandbox: &Sandbox,
    changes: &[FileChange],
) -> Result<Option<(PathBuf, Change)>, String> {
    for FileChange { path, change } in changes {
        let target = absolute_path(sandbox.workspace(), path);
        // People link `.claude/skills` to `.agents/skills`. The proposal names the real file.
        let mut candidates = without_links(&target).into_iter().chain([target]);
        if let Some(target) = candidates.find(|it| sandbox.takes_proposal(it)) {
            return match changes.len() {
                1 => Ok(Some((target, change.clone()))),
                _ => Err(alone_only(path, "changes only when the user accepts a proposal")),
            };
        }
    }
    Ok(None)
}

/// The file need not exist.
fn without_links(path: &Path) -> Option<PathBuf> {
    path.ancestors().find_map(|above| {
        let (real, rest) = (above.canonicalize().ok()?, path.strip_prefix(above).ok()?);
        Some(real.components().chain(rest.components()).collect())
    })
}

fn alone_only(path: &str, why: &str) -> String {
    format!("The patch changed no file: `{path}` {why}. Change it in a call of its own.")
}

/// A file that was read with a secret masked, and written back, would lose that secret.
fn refuse_masks(project: &Project, text: &str) -> Result<(), String> {
    let config = project.config();
    let mut names = text.split("[secret:").skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
    match names.find(|name| config.credentials.masks(name) || project.app_secrets.masks(name)) {
        Some(name) => Err(format!(
            "Not written: `[secret:{name}]` only stands for a value that you cannot see. Use edit \
             on the lines around it."
        )),
        None => Ok(()),
    }
}
