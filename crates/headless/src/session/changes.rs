//! What each prompt's work did to the workspace.

use std::path::PathBuf;

use planck_config::{Error, Project};
use planck_store::ReadSteps;
use planck_store::change::Change;

use super::Session;
use crate::checkpoints::{self, ChangedFile, TurnChanges, blocking};

impl Session {
    /// The changes of each prompt that changed files, oldest first. A turn's are listed once the
    /// team is at rest.
    pub async fn changes(&self) -> Result<Vec<TurnChanges>, Error> {
        self.changes_between(0, u64::MAX).await
    }

    /// The changes of the last prompt before the message with this id, if it made any.
    pub async fn changes_before(&self, message: u64) -> Result<Option<TurnChanges>, Error> {
        match self.database().last_prompt(self.id(), message).await? {
            Some(prompt) => Ok(self.changes_between(prompt, prompt).await?.pop()),
            None => Ok(None),
        }
    }

    /// What the prompt with this message id changed in one file or in all, as a unified diff with
    /// secrets masked.
    pub async fn diff(&self, message: u64, path: Option<&str>) -> Result<String, Error> {
        self.own_prompt(message).await?;
        let project = self.project().clone();
        let changes =
            Change::merged(&self.database().checkpoints(self.key(), message, message).await?);
        let wanted = path.map(str::to_owned);
        let reading = async {
            let store = checkpoints::lock_store(&project.workspace).await?;
            let mask = move |text: &str| project.mask(text).into_owned();
            blocking(move || checkpoints::diff(&store, &changes, wanted.as_deref(), mask)).await
        };
        let diff = reading.await.map_err(|it| Error::Storage(format!("there is no diff: {it}")))?;
        let path = path.unwrap_or_default();
        diff.ok_or_else(|| Error::NotFound(format!("that prompt did not change `{path:.300}`")))
    }

    /// The id of the prompt that [`redo`](Self::redo) would bring back.
    pub async fn redoable(&self) -> Result<Option<u64>, Error> {
        Ok(self
            .database()
            .last_undo(self.key(), ReadSteps::IfUnfinished)
            .await?
            .map(|undo| undo.prompt))
    }

    /// The folder that holds the [`copies`](Undone::copies) of all its undos, if there are any.
    pub fn undone_files(&self) -> Option<PathBuf> {
        Some(checkpoints::rescued_from(&self.project().workspace, self.id()))
            .filter(|it| it.exists())
    }

    async fn changes_between(&self, first: u64, last: u64) -> Result<Vec<TurnChanges>, Error> {
        let checkpoints = self.database().checkpoints(self.key(), first, last).await?;
        let prompts = checkpoints.chunk_by(|earlier, later| earlier.prompt == later.prompt);
        let mut turns: Vec<_> = prompts.map(|all| TurnChanges::of(all[0].prompt, all)).collect();
        turns.retain(|turn| !turn.files.is_empty() || turn.problem.is_some());
        turns.iter_mut().for_each(|turn| mask_paths(self.project(), &mut turn.files));
        Ok(turns)
    }
}

pub(crate) fn mask_paths(project: &Project, files: &mut [ChangedFile]) {
    let paths = files.iter_mut().flat_map(|file| file.from.iter_mut().chain([&mut file.path]));
    paths.for_each(|path| *path = project.mask(path).into_owned());
}
