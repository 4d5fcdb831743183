//! The board: its beads, and the requests by which the harness and the kanban reach the sidecar
//! that stores them.

mod bead;
mod proof;
mod pull_request;
mod request;
mod review;
mod work;

pub use bead::{Bead, ProofInWords, Status, assignee_id, one_line};
pub use proof::{CheckRun, Concern, ConcernKind, Proof, ProofLevel, RunKind, RunOutcome};
pub use pull_request::{PullRequest, PullRequestState};
pub use request::{
    BeadEdit, BoardError, BoardService, CHANGES_URI, Imported, KANBAN_TITLE, KANBAN_URI, NewBead,
    Page, Reply, Request, TOOL,
};
pub use review::{
    Comment, CommitRange, Decision, DecisionKind, HistoryEntry, KEPT_BRANCH_PREFIX, Review, Stage,
    plain_id,
};
pub use work::{ServerAnswer, Work};

/// Whether a bead's id can have this character.
pub fn is_id_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '-' | '_' | '.')
}
