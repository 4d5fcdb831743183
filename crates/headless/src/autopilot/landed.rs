//! The beads that stand on the integration branch, and their checks.
//!
//! Each commit there names its bead, its level of proof and its concerns in trailers. So a merge
//! knows what to leave out, whatever has become of the card since.

use std::collections::{HashMap, HashSet};

use planck_protocol::board::{ConcernKind, DecisionKind, Proof, RunKind, one_line};
use planck_protocol::git::{Integration, Landed, ListLanded, Resolve};

use super::git::{self, Repository};
use super::trials::Check;
use crate::board::{Bead, Board, Status};

pub(super) const BEAD: &str = "Bead: ";
const CONCERN: &str = "Concern: ";

/// The integration branch and the board, read together.
pub(super) struct Branch {
    /// The oldest first.
    pub commits: Vec<LandedWork>,
    /// The whole board by id, without its long texts.
    pub cards: HashMap<String, Bead>,
    /// Whether Planck made the branch, and not the person.
    pub is_own: bool,
    /// The person's branch. None while `HEAD` is detached, or is the integration branch itself.
    pub target: Option<String>,
    /// Whether `target` is the branch that the work is meant for. What another has proves nothing.
    pub is_home: bool,
    /// The rejected beads that others still wait for.
    pub rejected: HashSet<String>,
}

/// A commit of the integration branch.
pub(super) struct LandedWork {
    pub git: Landed,
    /// None for a commit that a person has put there.
    pub id: Option<String>,
    /// None also if the card has been deleted.
    pub card: Option<Bead>,
    /// Whether it is the work of this project's board, and not of a person or another project.
    pub is_ours: bool,
    /// Whether it has reached the branch that it is meant for, or one that a merge has put it on.
    pub is_merged: bool,
}

/// The message of the commit with which a bead lands.
pub(super) fn message(bead: &Bead, proof: &Proof) -> String {
    let concerns = proof.concerns.iter().map(|it| format!("\n{CONCERN}{}", it.kind.as_str()));
    let start = git::message(&bead.id, &bead.title);
    format!("{start}\nProof: {}{}", proof.level.as_str(), String::from_iter(concerns))
}

impl Branch {
    pub async fn read(repository: &Repository, board: &Board) -> Result<Self, String> {
        let Integration { commits, is_own, target } =
            repository.ask(ListLanded { branch: repository.branch.clone() }).await?;
        let cards = board.list_briefly().await.map_err(|error| error.to_string())?;
        let cards: HashMap<_, _> = cards.into_iter().map(|card| (card.id.clone(), card)).collect();
        let target = target.filter(|target| *target != repository.branch);
        let is_home = match (&target, repository.home_branch()) {
            (Some(target), Some(home)) if *target != home => {
                repository.ask(Resolve { name: format!("refs/heads/{home}") }).await.is_err()
            }
            (target, _) => target.is_some(),
        };
        let with_card = |git: Landed| {
            let id = trailers(&git, BEAD).next().map(str::to_owned);
            let card = id.as_ref().and_then(|id| cards.get(id)).cloned();
            let is_ours = card.is_some() || id.iter().any(|id| repository.is_own_bead(id));
            let is_merged = is_home && (git.is_merged || git.is_copied)
                || card.as_ref().is_some_and(|card| card.review.merged_into.is_some());
            LandedWork { git, id, card, is_ours, is_merged }
        };
        let commits = commits.into_iter().map(with_card).collect();
        let is_rejected = |it: &&Bead| it.review.is(DecisionKind::Reject) && !it.is_closed();
        let rejected = cards.values().filter(is_rejected).map(|it| it.id.clone()).collect();
        Ok(Self { commits, cards, is_own, target, is_home, rejected })
    }

    /// The nearest of `ids` that is this bead, or that it depends on. That may be through others,
    /// since a bead that changed no file has no commit but passes its dependencies on.
    pub fn needs<'a>(&'a self, id: &'a str, ids: &HashSet<&str>) -> Option<&'a str> {
        let (mut needed, mut seen) = (vec![id], HashSet::new());
        for next in 0.. {
            let id = *needed.get(next).filter(|_| !ids.is_empty())?;
            if ids.contains(id) {
                return Some(id);
            }
            let card = self.cards.get(id).into_iter();
            let before = card.flat_map(|card| card.depends_on.iter().chain(&card.work.built_on));
            needed.extend(before.map(String::as_str).filter(|it| seen.insert(*it)));
        }
        None
    }

    /// Whether this bead is rejected, or depends on one that is.
    pub fn needs_rejected(&self, id: &str) -> bool {
        self.needs(id, &self.rejected.iter().map(String::as_str).collect()).is_some()
    }

    /// Whether `id` can be made to depend on `other` without a cycle.
    pub fn can_wait(&self, id: &str, other: &str) -> bool {
        self.needs(other, &HashSet::from([id])).is_none()
    }
}

fn trailers<'a>(commit: &'a Landed, key: &'a str) -> impl Iterator<Item = &'a str> {
    commit.message.lines().skip(1).filter_map(move |line| line.strip_prefix(key))
}

impl LandedWork {
    pub fn is_in_head(&self) -> bool {
        self.git.is_merged || self.git.is_copied
    }

    /// Why its card says that it is not wanted, if it does.
    pub fn withdrawn_because(&self) -> Option<&'static str> {
        match &self.card {
            None => self.is_ours.then_some("its card has been deleted"),
            Some(card) if card.review.is(DecisionKind::Reject) => Some("it was rejected"),
            Some(card) => (!card.is_closed()).then_some("its card is not closed"),
        }
    }

    /// Whether a worker has its bead, as between its landing and its close.
    pub fn is_worked_on(&self) -> bool {
        self.card.as_ref().is_some_and(|it| it.status == Status::InProgress && it.work.autopilot)
    }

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
