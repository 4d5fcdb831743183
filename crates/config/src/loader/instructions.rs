//! What every agent is told about the place where it works.

use crate::{Workspace, files};

/// The workspace's path, then each `AGENTS.md`: the global one, and those from the git root down.
/// An agent with a `worktree` is given that path instead.
pub fn of(workspace: &Workspace, worktree: Option<&str>) -> Vec<String> {
    let root = workspace.root();
    let depth = root.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let global = workspace.global_dir();
    let top = root.ancestors().nth(depth).unwrap_or(root);
    let mut folders: Vec<_> = root.ancestors().take(depth + 1).chain([global.as_path()]).collect();
    folders.reverse();

    let mut sections = vec![match worktree {
        None => place(workspace),
        Some(root) => format!(
            "Your folder, where relative paths and commands start, is {root}. It is a clone of \
             the project, for this task alone. Change nothing outside it."
        ),
    }];
    for path in folders.into_iter().map(|folder| folder.join("AGENTS.md")) {
        let text = match path.parent() == Some(&global) {
            true => files::read_text(&path),
            false => files::read_for_models(&path, top),
        };
        match text {
            Ok(Some(text)) if !text.trim().is_empty() => {
                sections.push(format!("Instructions from {}:\n{}", path.display(), text.trim()));
            }
            Ok(_) => {}
            Err(problem) => tracing::warn!("{problem} (agents go without it)"),
        }
    }
    sections
}

fn place(workspace: &Workspace) -> String {
    format!("The workspace, where relative paths start, is {}", workspace.root().display())
}

/// A notice if the project has moved, since a system prompt keeps the path that it started with.
/// `known` records the last path that the agent was told.
pub fn move_notice(workspace: &Workspace, known: &mut serde_json::Value) -> Option<String> {
    let root = workspace.root().to_string_lossy();
    if known["root"].as_str().unwrap_or(workspace.origin()) == root {
        return None;
    }
    known["root"] = root.into();
    Some(format!("The project has moved, and its old path is not to be used. {}", place(workspace)))
}
