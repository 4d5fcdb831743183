//! What Planck last knew of the forge. Reading it makes no request.

use std::fmt;

use planck_config::Error;
use planck_protocol::board::PullRequestState;

use super::Forge;
use super::connection::address;
use super::ledger::{Cards, KnownIssue, Ledger, Need, WaitingIssue};
use crate::board::Bead;

/// The forge, and what waits there.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ForgeStatus {
    /// Such as `GitHub`. None if no forge can be used.
    pub forge: Option<String>,
    /// The repository's page.
    pub url: Option<String>,
    /// Why the forge that is set cannot be used, or why the last poll failed.
    pub problem: Option<String>,
    /// Those that are open.
    pub pulls: Vec<PullStatus>,
    /// Those that a person has to accept or decline, the oldest first.
    pub issues: Vec<WaitingIssue>,
}

/// An open pull request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PullStatus {
    /// Its number in the repository.
    pub number: u64,
    /// Its page.
    pub url: String,
    /// The ids of its cards.
    pub cards: Vec<String>,
    /// What it waits for, as a clause.
    pub state: String,
    /// Whether it lacks changes that are ready to be pushed.
    pub needs_push: bool,
    /// Whether a card that was sent back waits for autopilot to take it.
    pub needs_worker: bool,
}

impl Forge {
    /// As of the last poll, and the board as it is now.
    pub async fn status(&self) -> Result<ForgeStatus, Error> {
        let cards = match self.settings() {
            Ok(Some(_)) => self.autopilot.board.list_briefly().await?,
            _ => Vec::new(),
        };
        Ok(self.status_with(&cards))
    }

    /// As [`status`](Self::status), for a caller that has read the board.
    pub(crate) fn status_with(&self, cards: &[Bead]) -> ForgeStatus {
        let settings = match self.settings() {
            Ok(Some(settings)) => settings,
            other => return ForgeStatus { problem: other.err(), ..ForgeStatus::default() },
        };
        let unreadable =
            |error: Error| Ledger { problem: Some(error.to_string()), ..Ledger::default() };
        let ledger = Ledger::read(&self.folder(&settings)).unwrap_or_else(unreadable);
        let moved = self.require_same_origin(&settings).err().filter(|_| settings.is_set);
        let waiting = ledger.issues.into_values().filter_map(|known| match known {
            KnownIssue::Waiting(issue) if settings.label.is_some() => Some(issue),
            _ => None,
        });
        let mut status = ForgeStatus {
            forge: Some(settings.kind.name().to_owned()),
            url: Some(address(&settings)),
            problem: moved.map(|error| error.to_string()).or(ledger.problem),
            pulls: Vec::new(),
            issues: waiting.collect(),
        };
        if ledger.pulls.is_empty() || cards.is_empty() {
            return status;
        }
        let cards = Cards::new(cards.to_vec());
        for pull in ledger.pulls.values() {
            let Some(link) = pull.link.clone().filter(|it| it.state == PullRequestState::Open)
            else {
                continue;
            };
            let need = pull.need(&cards);
            let is_ready = |id: &String| cards.get(id).is_some_and(|card| card.ready);
            status.pulls.push(PullStatus {
                number: link.number,
                url: link.url,
                cards: pull.cards().iter().map(|card| card.id.clone()).collect(),
                state: match need {
                    Need::Nothing if pull.is_failing => "its CI fails".to_owned(),
                    _ => need.to_string(),
                },
                needs_push: matches!(need, Need::Push(_)),
                needs_worker: matches!(&need, Need::Rework(ids) if ids.iter().any(is_ready)),
            });
        }
        status.pulls.sort_by_key(|pull| pull.number);
        status
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("it waits to be merged"),
            Self::Rework(ids) => write!(f, "it waits for {} to be reworked", ids.join(", ")),
            Self::Acceptance(ids) => {
                write!(
                    f,
                    "it waits for you to accept {}, whose rework has concerns",
                    ids.join(", ")
                )
            }
            Self::Push(_) => f.write_str("its cards have changed, and wait to be pushed"),
            Self::Close => f.write_str("its cards are withdrawn, so it is to be closed"),
        }
    }
}
