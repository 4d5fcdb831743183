//! A card's changes, file by file, for its page.

use planck_config::Error;
use planck_protocol::git::{DiffFiles, DiffPart, FileDiff};

use super::{Autopilot, card};
use crate::board::Bead;

impl Autopilot {
    /// The changes of `card` as it was read, even if it has moved on since.
    pub async fn card_diff(
        &self,
        card: &Bead,
        is_since_review: bool,
        part: Option<DiffPart>,
    ) -> Result<Vec<FileDiff>, Error> {
        let no_work = || Error::NotFound(format!("autopilot has no work of {}", card.id));
        let change = card::change_of(&card.work).ok_or_else(no_work)?;
        let mut request = DiffFiles { base: change.base, commit: change.commit, part };
        if is_since_review {
            let entangled = "what is new cannot be told from what other cards have landed since; \
                read the whole change";
            let range = self.range_since_review(&card.id).await?;
            request.base = range.ok_or_else(|| Error::NotFound(entangled.to_owned()))?.base;
        }
        let mut files = self.repository().await?.ask(request).await.map_err(Error::Failed)?;
        for file in &mut files {
            file.hunks = self.project.mask(&file.hunks).into_owned();
        }
        Ok(files)
    }
}
