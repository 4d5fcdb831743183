//! How far a bead's work has come, and what people have decided about it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Bead, Status};
use crate::Actor;

/// Starts the name of the branch that keeps a bead's work while that has not landed.
pub const KEPT_BRANCH_PREFIX: &str = "autopilot/";
const MAX_SLUG_CHARS: usize = 60;

/// Where a bead's work is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// An agent is on it.
    Working,
    /// Its checks are running, or wait to.
    Verifying,
    /// On the bead's own branch, and not landed.
    Kept,
    /// On the integration branch, and waiting for review.
    Landed,
    /// On the integration branch, and a person wants it merged.
    Accepted,
    /// A person does not want it.
    Rejected,
    /// In a person's branch, or in the forge's.
    Merged,
}

/// What has become of a bead's work since it landed. It is a stored format: `planck_review` in the
/// bead's metadata. It is apart from [`Work`](super::Work), which a worker may be writing meanwhile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    /// The latest one. Reopening the card by hand clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// The work as it was when it was last sent back, to show what is new since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_back: Option<CommitRange>,
    /// Why the work had to leave the integration branch, if that was for no fault of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_back: Option<String>,
    /// The branch that has the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged_into: Option<String>,
    /// Whether `merged_into` is a branch of the forge, so that the local one may lack the work.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_merged_on_forge: bool,
}

/// What a person has said of a bead's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// What is to happen.
    pub kind: DecisionKind,
    /// The name of who decided, for people and models to read.
    pub by: String,
    /// Who decided. An older record has only `by`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actor: Option<Actor>,
    /// When.
    pub at: Timestamp,
    /// Why, with the comments on lines. After `rework`, the next worker is given it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub comment: String,
}

impl Decision {
    /// One that `actor` makes now.
    pub fn new(kind: DecisionKind, actor: &Actor, comment: String) -> Self {
        Self {
            kind,
            by: actor.to_string(),
            actor: Some(actor.clone()),
            at: Timestamp::now(),
            comment,
        }
    }
}

/// The kinds of [`Decision`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecisionKind {
    /// Merge it, whatever its concerns.
    Accept,
    /// Take it off the integration branch, and do no more about the bead.
    Reject,
    /// Take it off the integration branch, and have a worker change it.
    Rework,
}

/// The commits from `base` to `commit`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitRange {
    /// The commit before the work.
    pub base: String,
    /// The commit with the work.
    pub commit: String,
}

/// A remark on a bead, by a person or an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comment {
    /// Who wrote it.
    pub author: String,
    /// Plain text.
    pub text: String,
    /// When it was added.
    pub created_at: Timestamp,
}

/// One line of a bead's history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HistoryEntry {
    /// When it happened.
    pub at: Timestamp,
    /// Who did it.
    pub actor: String,
    /// What they did, to follow their name, such as `accepted the work`.
    pub text: String,
}

impl Stage {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::Verifying => "verifying",
            Self::Kept => "kept",
            Self::Landed => "landed",
            Self::Accepted => "accepted",
            Self::Rejected => "rejected",
            Self::Merged => "merged",
        }
    }

    /// The stage that the rest of a card implies. None if no agent is on it, and git has no work of it.
    pub fn of(bead: &Bead) -> Option<Self> {
        let Bead { work, review, .. } = bead;
        let is_agents = |holder: &String| {
            work.session.as_ref().is_some_and(|session| holder.ends_with(&format!("@{session}")))
        };
        if bead.status == Status::InProgress && bead.assignee.as_ref().is_some_and(is_agents) {
            return Some(if work.is_verifying { Self::Verifying } else { Self::Working });
        }
        if review.is(DecisionKind::Reject) && !bead.status.is_active() {
            return Some(Self::Rejected);
        }
        if review.is_merged_on_forge && bead.is_closed() {
            return Some(Self::Merged);
        }
        let is_kept = work.branch.as_ref().is_some_and(|branch| is_branch_of(&bead.id, branch));
        // A bead that has changed no file has only its receipt.
        let has_receipt = work.proof.as_ref().is_some_and(|it| !it.failed && it.commit.is_some());
        let has_landed = !is_kept && (work.commit.is_some() || has_receipt);
        match (has_landed, bead.is_closed()) {
            (true, true) if review.merged_into.is_some() => Some(Self::Merged),
            (true, true) if review.is(DecisionKind::Accept) => Some(Self::Accepted),
            (true, true) => Some(Self::Landed),
            _ => work.commit.as_ref().map(|_| Self::Kept),
        }
    }
}

impl Review {
    /// Whether the latest decision is of this kind.
    pub fn is(&self, kind: DecisionKind) -> bool {
        self.decision.as_ref().is_some_and(|decision| decision.kind == kind)
    }

    /// As it is once its card is reopened by hand. What a person has asked of a worker still holds.
    pub fn reopened(&self) -> Self {
        let decision = self.decision.clone().filter(|it| it.kind == DecisionKind::Rework);
        Self { decision, sent_back: self.sent_back.clone(), ..Self::default() }
    }
}

/// An id in the characters that a path and a branch's name can have. Two ids can give the same.
pub fn plain_id(id: &str) -> String {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    id.chars().take(MAX_SLUG_CHARS).map(|c| if is_plain(c) { c } else { '_' }).collect()
}

fn is_branch_of(id: &str, branch: &str) -> bool {
    branch.strip_prefix(KEPT_BRANCH_PREFIX).is_some_and(|name| name.starts_with(&plain_id(id)))
}
