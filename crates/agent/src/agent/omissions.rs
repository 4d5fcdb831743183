//! Finds out which images or tools a provider refuses, by asking again without them.
//!
//! The history changes only once such a request has been answered. A refusal that had another cause
//! therefore costs the agent nothing.

use planck_ai::{Error, ErrorKind};

use super::{Agent, Turn, TurnError};
use crate::record::Entry;
use crate::tools;

/// Under half of the 20 above which Anthropic limits each image's size, so that many more can come
/// before the cache is lost again.
const MAX_KEPT_IMAGES: usize = 10;

/// What the next request goes without.
#[derive(Default)]
pub(super) struct Omissions {
    /// How many of the newest images it keeps, if not all.
    kept_images: Option<usize>,
    /// Each tool's name, and the provider's reason.
    tools: Vec<(String, String)>,
}

impl Omissions {
    /// The entries that take the same from a history.
    pub fn entries(&self) -> Vec<Entry> {
        let images = self.kept_images.map(|keep| match keep {
            0 => Entry::ImagesDropped,
            keep => Entry::OldImagesDropped { keep },
        });
        let names: Vec<_> = self.tools.iter().map(|(name, _)| name.clone()).collect();
        images
            .into_iter()
            .chain((!names.is_empty()).then_some(Entry::ToolsRefused(names)))
            .collect()
    }
}

impl Agent {
    /// Leaves out more of what `error` may be about. Returns false if there is nothing left to try.
    pub(super) fn omit_more(&self, omissions: &mut Omissions, error: &Error, turn: &Turn) -> bool {
        if let Some(name) = error.refused_tool() {
            let offered = self.history.request().tools;
            // A server that refuses our own simple schemas will refuse them all, and an agent with
            // no tools would only pretend to work.
            let can_spare = offered.len() > omissions.tools.len() + 1
                && offered.iter().any(|tool| tool.name == name)
                && omissions.tools.iter().all(|(omitted, _)| omitted != name)
                && tools::CORE.iter().all(|tool| tool.spec().name != name);
            omissions.tools.extend(can_spare.then(|| (name.to_owned(), error.to_string())));
            return can_spare;
        }
        // Some servers refuse an image in words that do not name one.
        let may_be_images = error.kind() == ErrorKind::ImagesRefused
            || (error.kind() == ErrorKind::Rejected && error.is_bad_request());
        let sent = omissions.kept_images.unwrap_or_else(|| self.history.count_images());
        if !may_be_images || sent == 0 || !turn.model.model.takes_images() {
            return false;
        }
        omissions.kept_images = Some((sent / 2).min(MAX_KEPT_IMAGES));
        true
    }

    /// Makes the omissions last, now that the model has answered with them.
    pub(super) async fn keep_omissions(
        &mut self,
        omissions: Omissions,
        turn: &Turn,
    ) -> Result<(), TurnError> {
        let (agent, model, entries) = (&turn.start.spec.name, &turn.model.id, omissions.entries());
        if entries.is_empty() {
            return Ok(());
        }
        if let Some(kept) = omissions.kept_images {
            let all = self.history.count_images();
            let notice = match kept {
                0 => format!("{model} refused the images of {agent}, which goes on without them"),
                _ => format!("{model} refused {all} images, so {agent} keeps the newest {kept}"),
            };
            self.notify(notice).await?;
        }
        for (name, reason) in &omissions.tools {
            self.notify(format!("{agent} goes without `{name}`: {reason}")).await?;
        }
        Ok(self.record_all(entries).await?)
    }
}
