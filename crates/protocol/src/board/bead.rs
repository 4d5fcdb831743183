//! A task on the board.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BoardError, CheckRun, Proof, PullRequest, Review, Stage, Work};

/// One task, as agents and people are shown it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bead {
    /// Such as `planck-a1b`.
    pub id: String,
    /// One line.
    pub title: String,
    /// The task in full.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// What has been learnt about it since.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub notes: String,
    /// How to do it. Only Beads' own clients write this.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub design: String,
    /// When it counts as done. Only Beads' own clients write this.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub acceptance_criteria: String,
    /// How far it has come.
    pub status: Status,
    /// From 0, the first, to 4.
    pub priority: u8,
    /// Who holds it. An agent is [`name@session`](assignee_id).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignee: Option<String>,
    /// For display: `assignee` without its `@session`. The board derives it. To tell who holds a
    /// bead, compare `assignee`, since agents of two sessions can share a name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    /// A command that must pass before an agent can close it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// The beads that come before it.
    pub depends_on: Vec<String>,
    /// The unfinished beads that it waits for.
    pub blocked_by: Vec<String>,
    /// Whether it is open and waits for nothing.
    pub ready: bool,
    /// What has been done for it.
    pub work: Work,
    /// What has become of that since it landed.
    pub review: Review,
    /// Where its work is. The board derives it, by [`Stage::of`].
    pub stage: Option<Stage>,
    /// The latest pull request that its work was put in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequest>,
    /// For display: the words for `work.proof`. The board derives them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof_in_words: Option<ProofInWords>,
    /// The tool that its worker may not use until a person approves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaits_approval: Option<String>,
    /// How many comments it has.
    pub comment_count: usize,
    /// Why it was closed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub close_reason: String,
    /// When it was added.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
    /// When it was closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<Timestamp>,
    /// Its place in a list of the whole board: by priority, then the oldest first.
    pub rank: usize,
}

/// What a client that is not written in Rust shows of a [`Proof`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProofInWords {
    /// The level and the concerns.
    pub summary: String,
    /// A line for each run.
    pub runs: Vec<String>,
}

impl From<&Proof> for ProofInWords {
    fn from(proof: &Proof) -> Self {
        Self {
            summary: proof.in_words(),
            runs: proof.runs.iter().map(CheckRun::in_words).collect(),
        }
    }
}

impl Bead {
    /// Whether closing it means running a check or landing work, which only a harness can do.
    pub fn needs_verification(&self) -> bool {
        self.check.is_some() || self.work.autopilot
    }

    /// Whether it is finished.
    pub fn is_closed(&self) -> bool {
        self.status == Status::Closed
    }

    /// Whether `actor` has claimed it, and it is still in progress.
    pub fn is_held_by(&self, actor: &str) -> bool {
        self.status == Status::InProgress && self.assignee.as_deref() == Some(actor)
    }

    /// Whether autopilot has given up on it, and left it to a person.
    pub fn needs_person(&self) -> bool {
        self.status == Status::Blocked && self.work.needs_person.is_some()
    }

    /// Fails if it waits for other beads.
    pub fn require_unblocked(&self) -> Result<(), BoardError> {
        if self.blocked_by.is_empty() {
            return Ok(());
        }
        let blockers = self.blocked_by.join(", ");
        Err(BoardError::Conflict(format!("{} is blocked by {blockers}.", self.id)))
    }
}

/// How far a bead has come. In JSON it is the text that Beads uses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Status {
    /// Nobody has started it. It may still wait for other beads.
    #[default]
    Open,
    /// Someone has claimed it.
    InProgress,
    /// A person or autopilot has marked it as stuck.
    Blocked,
    /// A person has put it off.
    Deferred,
    /// It is finished.
    Closed,
    /// A custom status of Beads. Planck shows and keeps it, but never sets it.
    Other(String),
}

impl Status {
    /// Those that Planck can set.
    pub const KNOWN: [Self; 5] =
        [Self::Open, Self::InProgress, Self::Blocked, Self::Deferred, Self::Closed];

    /// Its name in Beads.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Open => "open",
            Self::InProgress => "in_progress",
            Self::Blocked => "blocked",
            Self::Deferred => "deferred",
            Self::Closed => "closed",
            Self::Other(name) => name,
        }
    }

    /// Whether it is open or in progress, the two in which a bead can have a claim.
    pub fn is_active(&self) -> bool {
        matches!(self, Self::Open | Self::InProgress)
    }
}

impl From<&str> for Status {
    fn from(name: &str) -> Self {
        let known = Self::KNOWN.into_iter().find(|status| status.as_str() == name);
        known.unwrap_or_else(|| Self::Other(name.to_owned()))
    }
}

impl From<String> for Status {
    fn from(name: String) -> Self {
        name.as_str().into()
    }
}

impl From<Status> for String {
    fn from(status: Status) -> Self {
        status.as_str().to_owned()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The name under which an agent holds beads. It includes the session, so that agents of one name
/// in two sessions are told apart. An outside agent has no session.
pub fn assignee_id(session: &str, agent: &str) -> String {
    if session.is_empty() { agent.to_owned() } else { format!("{agent}@{session}") }
}

/// `text` with each run of line breaks and control characters replaced by a space.
pub fn one_line(text: &str) -> String {
    let is_break = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    let parts = text.split(is_break).map(str::trim).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_keeps_its_name_whether_known_or_not() {
        for (name, status) in
            [("in_progress", Status::InProgress), ("in_review", Status::Other("in_review".into()))]
        {
            assert_eq!(Status::deserialize(json!(name)).unwrap(), status);
            assert_eq!(json!(status), name);
        }
    }
}
