//! What an undo or a redo is asked to do, and what it has done.

use serde::{Deserialize, Serialize};

use super::{ChangedFile, KeptFile};
use crate::text::first_line;

/// How to undo or redo. Start from `default()`, which takes the last prompt and overwrites nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UndoOptions {
    /// The id of the prompt's message. An undo takes all later prompts with it.
    pub message: Option<u64>,
    /// Also restores the turn's files that someone has changed since, or whose `HEAD` has moved.
    pub force: bool,
    /// Paths to restore, though they would be [kept](Undone::kept).
    pub overwrite: Vec<String>,
    /// Only says what would happen.
    pub dry_run: bool,
}

/// What an undo or a redo has done.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Undone {
    /// The id of the prompt's message.
    pub message_id: u64,
    /// The prompt. It is empty for a redo that is only a dry run.
    pub text: String,
    /// What this has done to the workspace.
    pub files: Vec<ChangedFile>,
    /// What it has left as it is.
    pub kept: Vec<KeptFile>,
    /// Why some or all files are in neither list, and stay as they are.
    pub problem: Option<String>,
    /// The folder that holds, for 30 days, the files that this has replaced or removed.
    pub copies: Option<String>,
    #[serde(skip)]
    pub(crate) is_redo: bool,
    #[serde(skip)]
    pub(crate) is_dry_run: bool,
    /// This call only finished an undo or a redo that had been interrupted.
    #[serde(skip)]
    pub(crate) is_resumed: bool,
}

impl Undone {
    /// Whether every change that may be the prompt's was undone, or for a redo restored.
    pub fn is_complete(&self) -> bool {
        self.problem.is_none() && self.kept.iter().all(|file| file.is_foreign)
    }

    /// In a few lines, for a person.
    pub fn summary(&self) -> String {
        const LISTED: usize = 20;
        let verb = match (self.is_redo, self.is_dry_run) {
            (false, false) if self.is_resumed => "Finished taking back",
            (true, false) if self.is_resumed => "Finished bringing back",
            (false, false) => "Took back",
            (false, true) => "Would take back",
            (true, false) => "Brought back",
            (true, true) => "Would bring back",
        };
        let prompt = match first_line(&self.text) {
            line if line.is_empty() => "the prompt".to_owned(),
            line => format!("“{line}”"),
        };
        let mut lines = vec![match self.files.len() {
            0 => format!("{verb} {prompt}."),
            1 => format!("{verb} {prompt}, with its change to 1 file."),
            count => format!("{verb} {prompt}, with its changes to {count} files."),
        }];
        let kept = self.kept.iter().take(LISTED);
        lines.extend(kept.map(|file| format!("{} stays as it is: {}.", file.path, file.reason)));
        let more = self.kept.len().saturating_sub(LISTED);
        lines.extend((more > 0).then(|| format!("So do {more} more.")));
        lines.extend(self.problem.iter().map(|why| format!("Files stay as they are: {why}.")));
        if let Some(folder) = &self.copies {
            lines.push(format!("What this replaced or removed is kept for 30 days in {folder}"));
        }
        lines.join("\n")
    }
}
