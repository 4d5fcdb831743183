//! What every agent is told about the place where it works.

mod folders;
mod reader;

use std::path::PathBuf;

use self::reader::Reader;
use crate::Workspace;

pub use self::folders::{of_all_folders, of_folders};
pub use self::reader::Instructions;

/// The workspace's path, then the [instructions that hold everywhere](of_workspace). An agent with
/// a `worktree` is given that path instead.
pub fn of(workspace: &Workspace, worktree: Option<&str>) -> Vec<String> {
    let mut sections = vec![match worktree {
        None => place(workspace),
        Some(root) => format!(
            "Your folder, where relative paths and commands start, is {root}. It is a clone of \
             the project, for this task alone. Change nothing outside it."
        ),
    }];
    for (path, text) in warn_of_problems(of_workspace(workspace)) {
        sections.push(format!("Instructions from {}:\n{text}", path.display()));
    }
    sections
}

/// The user's own instructions, and those from the git root down to the workspace.
pub fn of_workspace(workspace: &Workspace) -> Instructions {
    let root = workspace.root();
    let depth = root.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let mut reader = Reader::new(workspace);
    reader.add_personal();
    for folder in Vec::from_iter(root.ancestors().take(depth + 1)).into_iter().rev() {
        reader.add_folder(folder);
    }
    reader.read
}

fn warn_of_problems(instructions: Instructions) -> Vec<(PathBuf, String)> {
    for problem in instructions.problems {
        tracing::warn!("{problem} (agents go without it)");
    }
    instructions.files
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
