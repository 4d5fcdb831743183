//! What Planck has pushed to a repository, and what it has read there. It is a stored format.
//!
//! It is a file in the state folder and not a part of the cards, because it must outlast a deleted
//! card, and because agents and other clients of the board must not change it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use jiff::Timestamp;
use planck_agent::Actor;
use planck_config::{Error, files, private, sha256_hex};
use planck_protocol::board::{CommitRange, ConcernKind, PullRequest, PullRequestState, Stage};
use serde::{Deserialize, Serialize};

use crate::board::Bead;

pub(super) const FILE: &str = "ledger.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ledger {
    /// The forge's address and its number for the repository, once that has been asked.
    pub repository: Option<String>,
    /// By branch. A card is in at most one of them.
    pub pulls: BTreeMap<String, TrackedPull>,
    pub issues: BTreeMap<u64, KnownIssue>,
    /// Why the last catching up failed.
    pub problem: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TrackedPull {
    /// The branch that it goes into.
    pub base: String,
    /// None until the forge has confirmed that it is open.
    pub link: Option<PullRequest>,
    /// What has been pushed, the latest last.
    pub versions: Vec<Version>,
    /// A push that was begun. Only the forge knows whether it has arrived.
    pub unconfirmed: Option<Version>,
    /// Names each review, failed check and notice that has been dealt with.
    pub handled: BTreeSet<String>,
    /// What the forge has said, and no card has been told yet.
    pub feedback: Vec<Feedback>,
    /// How often the forge has sent each card back.
    pub rounds: BTreeMap<String, u32>,
    /// Whether a check failed on its last commit, at the last look.
    pub is_failing: bool,
    /// Set while its rework cannot be pushed.
    pub setback: Option<Setback>,
}

/// Failed tries to push the same rework.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Setback {
    /// Names the state of the cards that was tried.
    pub work: String,
    pub count: u32,
    /// When the last one ended.
    pub at: Timestamp,
}

/// One push.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Version {
    /// The commit that was pushed.
    pub head: String,
    /// The commit of the base branch that the work was built on.
    pub base: String,
    /// The tree that was checked. It lacks what other people have pushed.
    pub own_tree: String,
    pub cards: Vec<PushedCard>,
    /// The pull request's title and text, until the forge has them.
    pub description: Option<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PushedCard {
    pub id: String,
    /// Its [`landing`] at the time.
    pub landing: String,
    /// Its work at the time, in the user's repository. None if it changed no file.
    pub change: Option<CommitRange>,
    /// The files that it changes.
    pub files: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Feedback {
    pub card: String,
    pub by: String,
    /// Whether a reviewer has said it, and not the CI.
    #[serde(default)]
    pub is_review: bool,
    pub text: String,
}

impl Feedback {
    pub fn actor(&self) -> Actor {
        let name = self.by.clone();
        if self.is_review { Actor::Person { name: Some(name) } } else { Actor::Agent { name } }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum KnownIssue {
    Waiting(WaitingIssue),
    /// A stranger's, while too many others wait.
    Queued,
    Declined,
    /// The id of its card.
    Card(String),
}

/// An issue by someone without write access. No agent sees it until a person accepts it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WaitingIssue {
    /// Its number in the repository.
    pub number: u64,
    /// Its page.
    pub url: String,
    /// Who opened it.
    pub author: String,
    /// One line.
    pub title: String,
    /// Its text, as a card would have it.
    pub body: String,
}

impl WaitingIssue {
    /// Changes with its text. Whoever accepts the issue gives this, to say which text they read.
    pub fn digest(&self) -> String {
        let Self { number, author, title, body, .. } = self;
        sha256_hex(format!("{number}\n{author}\n{title}\n{body}").as_bytes())[..32].to_owned()
    }
}

/// What an open pull request needs, given its cards as they are now. Each lists cards' ids.
#[derive(Debug, PartialEq)]
pub(super) enum Need {
    Nothing,
    /// These have to land again.
    Rework(Vec<String>),
    /// These have landed again, with concerns.
    Acceptance(Vec<String>),
    /// It is to hold these, as they are now.
    Push(Vec<String>),
    /// None of its cards is wanted.
    Close,
}

/// The board, by id.
pub(super) struct Cards(HashMap<String, Bead>);

impl Ledger {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(FILE);
        let text = files::read_text(&path).map_err(Error::Storage)?;
        text.map_or(Ok(Self::default()), |text| files::parse_json(&path, &text))
            .map_err(Error::Storage)
    }

    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        let text = serde_json::to_string(self).map_err(|it| Error::Storage(it.to_string()))?;
        private::save_durably(&folder.join(FILE), &text)
    }

    pub fn pull(&mut self, branch: &str) -> &mut TrackedPull {
        self.pulls.entry(branch.to_owned()).or_default()
    }

    pub fn pull_of(&self, card: &str) -> Option<&TrackedPull> {
        self.pulls.values().find(|pull| pull.cards().iter().any(|it| it.id == card))
    }

    /// The numbers of the issues that this card was made from.
    pub fn issues_of(&self, card: &str) -> Vec<u64> {
        let is_its = |known: &KnownIssue| matches!(known, KnownIssue::Card(id) if id == card);
        self.issues.iter().filter(|(_, known)| is_its(known)).map(|(number, _)| *number).collect()
    }
}

impl TrackedPull {
    /// Those of the latest push.
    pub fn cards(&self) -> &[PushedCard] {
        self.versions.last().map_or(&[], |version| &version.cards)
    }

    pub fn is_closed(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.state != PullRequestState::Open)
    }

    pub fn need(&self, cards: &Cards) -> Need {
        let wanted = self.cards().iter().filter(|it| !cards.is_given_up(&it.id));
        let wanted: Vec<_> = wanted.filter_map(|it| Some((it, cards.get(&it.id)?))).collect();
        let ids = |test: &dyn Fn(&PushedCard, &Bead) -> bool| {
            let found = wanted.iter().filter(|(pushed, card)| test(pushed, card));
            Vec::from_iter(found.map(|(pushed, _)| pushed.id.clone()))
        };
        let away = ids(&|_, card| !has_landed(card));
        let doubted = ids(&|pushed, card| !pushed.is_current(card) && needs_acceptance(card));
        let changed = ids(&|pushed, card| !pushed.is_current(card));
        if wanted.is_empty() {
            Need::Close
        } else if !away.is_empty() {
            Need::Rework(away)
        } else if !doubted.is_empty() {
            Need::Acceptance(doubted)
        } else if changed.is_empty() && wanted.len() == self.cards().len() {
            Need::Nothing
        } else {
            Need::Push(ids(&|_, _| true))
        }
    }
}

impl PushedCard {
    /// Whether the card still has the work that was pushed.
    pub fn is_current(&self, card: &Bead) -> bool {
        has_landed(card) && self.landing == landing(card)
    }
}

impl Cards {
    pub fn new(cards: Vec<Bead>) -> Self {
        Self(cards.into_iter().map(|card| (card.id.clone(), card)).collect())
    }

    pub fn get(&self, id: &str) -> Option<&Bead> {
        self.0.get(id)
    }

    /// Whether its work is not going to land again: it was deleted, rejected or closed without it,
    /// or it waits for a card that was rejected.
    pub fn is_given_up(&self, id: &str) -> bool {
        let Some(card) = self.get(id) else { return true };
        let (mut awaited, mut seen) = (vec![card], BTreeSet::new());
        while let Some(next) = awaited.pop() {
            if next.stage == Some(Stage::Rejected) {
                return !has_landed(card);
            }
            let blockers = next.blocked_by.iter().filter(|id| seen.insert(*id));
            awaited.extend(blockers.filter_map(|id| self.get(id)));
        }
        card.is_closed() && !has_landed(card)
    }
}

/// Tells one landing of a card from the next. Its commit cannot, since that changes whenever the
/// integration branch is rebuilt.
pub(super) fn landing(card: &Bead) -> String {
    let sent_back = card.review.sent_back.as_ref().map_or("", |range| &range.commit);
    format!("{} {sent_back}", card.closed_at.unwrap_or_default())
}

pub(super) fn has_landed(card: &Bead) -> bool {
    matches!(card.stage, Some(Stage::Landed | Stage::Accepted | Stage::Merged))
}

fn needs_acceptance(card: &Bead) -> bool {
    let mut concerns = card.work.proof.iter().flat_map(|proof| &proof.concerns);
    let is_doubted = concerns.any(|it| it.kind != ConcernKind::NoChange);
    card.stage == Some(Stage::Landed) && (is_doubted || card.work.replaced_check.is_some())
}
