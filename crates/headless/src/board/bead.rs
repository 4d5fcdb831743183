//! What is on the board.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

/// One task.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Bead {
    /// Such as `planck-a1b`.
    pub id: String,
    /// One line.
    pub title: String,
    /// The task in full.
    pub description: String,
    /// What has been learnt about it since.
    pub notes: String,
    /// `open`, `in_progress`, `blocked`, `deferred` or `closed`. Beads can be set up with others.
    pub status: String,
    /// From 0, the first, to 4.
    pub priority: u8,
    /// Who holds it. An agent is `name@session`.
    pub assignee: Option<String>,
    /// The assignee, less its session.
    pub holder: Option<String>,
    /// A command that must pass before an agent can close it.
    pub check: Option<String>,
    /// The beads that come before it.
    pub depends_on: Vec<String>,
    /// The unfinished beads that it waits for.
    pub blocked_by: Vec<String>,
    /// Whether it is open and waits for nothing.
    pub ready: bool,
    /// What has been done for it.
    #[serde(deserialize_with = "tolerantly")]
    pub work: Work,
    /// Why it was closed.
    pub close_reason: String,
    /// In RFC 3339, UTC.
    pub created_at: String,
    /// Likewise.
    pub updated_at: String,
    /// Likewise.
    pub closed_at: Option<String>,
    /// Only Beads' own clients write these two.
    pub(crate) design: String,
    pub(crate) acceptance_criteria: String,
    pub(super) rank: usize,
}

/// What has been done for a bead. It is a stored format: `planck_work` in the bead's metadata,
/// where any client of Beads can write it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Work {
    /// The session in which it was last worked on.
    pub session: Option<String>,
    /// The name of the agent that did.
    pub agent: Option<String>,
    /// That agent's id.
    pub agent_id: Option<String>,
    /// In dollars.
    pub cost: f64,
    /// Whether autopilot holds it.
    pub autopilot: bool,
    /// The branch that has the work.
    pub branch: Option<String>,
    /// The commit from which the work started.
    pub base: Option<String>,
    /// The commit that has the work.
    pub commit: Option<String>,
    /// Such as `3 files, +10 -2`.
    pub diff_summary: Option<String>,
    /// How often autopilot has tried it.
    pub attempts: u32,
    /// Why it waits for a person.
    pub needs_person: Option<String>,
    #[serde(flatten)]
    pub(crate) unknown: Map<String, Value>,
}

/// What a bead is made from. Start from `default()`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct NewBead {
    /// Up to 255 characters and 500 bytes.
    pub title: String,
    /// Up to 64 KB.
    pub description: Option<String>,
    /// From 0, the first, to 4; 2 if absent.
    pub priority: Option<i64>,
    /// The ids of the beads that come before it.
    pub depends_on: Vec<String>,
    /// A command that must pass before an agent can close it.
    pub check: Option<String>,
}

/// A change to a bead. What is absent stays, and an empty text clears. Start from `default()`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct BeadEdit {
    /// Its title.
    pub title: Option<String>,
    /// Its description.
    pub description: Option<String>,
    /// Its notes.
    pub notes: Option<String>,
    /// Its priority.
    pub priority: Option<i64>,
    /// `open` also frees it of its holder, and `closed` runs no check.
    pub status: Option<String>,
    /// Its check.
    pub check: Option<String>,
    /// All the beads that come before it.
    pub depends_on: Option<Vec<String>>,
    pub(crate) assignee: Option<String>,
    pub(crate) work: Option<Work>,
}

/// What an import did with the lines of its file.
#[derive(Clone, Copy, Debug, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// Beads that were not on the board.
    pub created: usize,
    /// Beads of which the file's version was newer.
    pub updated: usize,
    /// Beads of which it was not.
    pub unchanged: usize,
    /// Lines that are no beads.
    pub skipped: usize,
}

/// One bead's odd metadata must not hide the whole board.
fn tolerantly<'de, D: Deserializer<'de>>(from: D) -> Result<Work, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(from)?).unwrap_or_default())
}
