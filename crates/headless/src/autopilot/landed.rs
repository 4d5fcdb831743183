//! The beads that stand on the integration branch, and their checks.
//!
//! Each commit there names its bead, its level of proof and its concerns in trailers. So a merge
//! knows what to leave out, whatever has become of the card since.

use std::collections::HashMap;

use planck_protocol::board::{ConcernKind, Proof, RunKind, one_line};
use planck_protocol::git::{Landed, ListLanded};

use super::git::{self, Repository};
use super::trials::Check;
use crate::board::{Bead, Board};

const BEAD: &str = "Bead: ";
const CONCERN: &str = "Concern: ";

/// A commit of the integration branch.
pub(super) struct LandedWork {
    pub git: Landed,
    /// None for a commit that a person has put there.
    pub id: Option<String>,
    /// None also if the card has been deleted.
    pub card: Option<Bead>,
}

/// The message of the commit with which a bead lands.
pub(super) fn message(bead: &Bead, proof: &Proof) -> String {
    let concerns = proof.concerns.iter().map(|it| format!("\n{CONCERN}{}", it.kind.as_str()));
    let start = git::message(&bead.id, &bead.title);
    format!("{start}\nProof: {}{}", proof.level.as_str(), String::from_iter(concerns))
}

/// The oldest first.
pub(super) async fn list(
    repository: &Repository,
    board: &Board,
) -> Result<Vec<LandedWork>, String> {
    let commits = repository.ask(ListLanded { branch: repository.branch.clone() }).await?;
    if commits.is_empty() {
        return Ok(Vec::new());
    }
    let cards = board.list_briefly().await.map_err(|error| error.to_string())?;
    let cards: HashMap<_, _> = cards.into_iter().map(|card| (card.id.clone(), card)).collect();
    let with_card = |git: Landed| {
        let id = trailers(&git, BEAD).next().map(str::to_owned);
        LandedWork { card: id.as_ref().and_then(|id| cards.get(id)).cloned(), id, git }
    };
    Ok(commits.into_iter().map(with_card).collect())
}

fn trailers<'a>(commit: &'a Landed, key: &'a str) -> impl Iterator<Item = &'a str> {
    commit.message.lines().skip(1).filter_map(move |line| line.strip_prefix(key))
}

impl LandedWork {
    pub fn has_concern(&self, kind: ConcernKind) -> bool {
        trailers(&self.git, CONCERN).any(|name| name == kind.as_str())
    }

    /// Such as `planck-a1b (Parse dates)`.
    pub fn name(&self) -> String {
        let subject = one_line(self.git.message.lines().next().unwrap_or_default());
        format!("{} ({subject})", self.id.as_deref().unwrap_or(&self.git.commit))
    }
}

/// The checks of a closed bead. A check that was put on the card after its verdict has had nobody's
/// approval, so it counts only if commands may run unasked.
pub(super) fn standing_checks(card: &Bead, may_run_unasked: bool) -> Vec<Check> {
    if !card.is_closed() {
        return Vec::new();
    }
    let proof = card.work.proof.as_ref().filter(|proof| !proof.failed && proof.check == card.check);
    let own = card.check.iter().filter(|_| may_run_unasked || proof.is_some());
    let commands = own.chain(proof.iter().flat_map(|proof| &proof.reviewer_checks));
    let check = |command: &String| Check {
        kind: RunKind::Standing,
        bead: card.id.clone(),
        command: command.clone(),
    };
    commands.map(check).collect()
}

/// The checks of all of `work`.
pub(super) fn checks_of<'a>(
    work: impl IntoIterator<Item = &'a LandedWork>,
    may_run_unasked: bool,
) -> Vec<Check> {
    let cards = work.into_iter().filter_map(|it| it.card.as_ref());
    cards.flat_map(|card| standing_checks(card, may_run_unasked)).collect()
}
