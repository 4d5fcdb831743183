//! What each prompt's work did to the workspace.

use super::Session;
use crate::checkpoints::{self, Change, blocking};
use crate::{ChangedFile, Error, TurnChanges};

impl Session {
    /// For each prompt that changed files, oldest first. A turn's are there once the team rests.
    pub async fn changes(&self) -> Result<Vec<TurnChanges>, Error> {
        self.changes_between(0, u64::MAX).await
    }

    /// Those of the last prompt before the message with this id, if it changed any.
    pub async fn changes_before(&self, message: u64) -> Result<Option<TurnChanges>, Error> {
        match self.0.core.database.last_prompt(self.id(), message).await? {
            Some(prompt) => Ok(self.changes_between(prompt, prompt).await?.pop()),
            None => Ok(None),
        }
    }

    /// What the prompt with this message id changed in one file or in all, as a unified diff with
    /// secrets masked.
    pub async fn diff(&self, message: u64, path: Option<&str>) -> Result<String, Error> {
        self.own_prompt(message).await?;
        let core = self.0.core.clone();
        let changes =
            Change::merged(&core.database.checkpoints(self.0.key, message, message).await?);
        let wanted = path.map(str::to_owned);
        let reading = async {
            let repository = core.repository().await?;
            let mask = move |text: &str| core.mask(text).into_owned();
            blocking(move || checkpoints::diff(&repository, &changes, wanted.as_deref(), mask))
                .await
        };
        let diff = reading.await.map_err(|it| Error::Storage(format!("there is no diff: {it}")))?;
        let path = path.unwrap_or_default();
        diff.ok_or_else(|| Error::NotFound(format!("that prompt did not change `{path:.300}`")))
    }

    async fn changes_between(&self, first: u64, last: u64) -> Result<Vec<TurnChanges>, Error> {
        let checkpoints = self.0.core.database.checkpoints(self.0.key, first, last).await?;
        let prompts = checkpoints.chunk_by(|earlier, later| earlier.prompt == later.prompt);
        let mut turns: Vec<_> = prompts.map(|all| TurnChanges::of(all[0].prompt, all)).collect();
        turns.retain(|turn| !turn.files.is_empty() || turn.problem.is_some());
        turns.iter_mut().for_each(|turn| self.mask_paths(&mut turn.files));
        Ok(turns)
    }

    pub(super) fn mask_paths(&self, files: &mut [ChangedFile]) {
        let paths = files.iter_mut().flat_map(|file| file.from.iter_mut().chain([&mut file.path]));
        paths.for_each(|path| *path = self.0.core.mask(path).into_owned());
    }
}
