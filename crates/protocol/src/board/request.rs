//! What can be asked of the sidecar that stores the board, and what it answers.

use std::pin::Pin;

use serde::{Deserialize, Serialize};

use super::{Review, Status, Work};

/// The bundled sidecar's tool that takes a [`Request`]. No model sees it. The text of its result
/// is JSON: the answer, or a [`BoardError`].
pub const TOOL: &str = "board";
/// The sidecar reports this as updated whenever the board may have changed. It cannot be read.
pub const CHANGES_URI: &str = "planck://board/changes";
/// The kanban's MCP resource.
pub const KANBAN_URI: &str = "ui://widgets/board";
/// The label of the button that opens the kanban.
pub const KANBAN_TITLE: &str = "Board";

/// A request to the board's storage, which asks nothing about the caller's role.
///
/// `actor` is who makes a change; where it is optional, the default is a person. The answer is the
/// [`Bead`](super::Bead) as it then is, unless the variant says otherwise.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Request {
    /// Answers with a text that names the store, if the store works.
    Describe,
    /// Has the sidecar look for other processes' changes for the next 90 seconds. Answers null.
    Watch,
    /// Answers with a [`Page`] of all beads. `brief` leaves out their long texts.
    List {
        after: Option<String>,
        #[serde(default)]
        brief: bool,
    },
    /// Answers with a [`Page`] of the ready beads.
    Ready { after: Option<String> },
    /// Answers with a [`Page`] of all beads as they are stored, in Beads' format.
    Export { after: Option<String> },
    /// Adds or replaces the beads in Beads' JSONL. Answers with [`Imported`].
    Import { jsonl: String },
    /// Reads a bead.
    Get { id: String },
    /// Adds a bead.
    Create { draft: NewBead, actor: Option<String> },
    /// Changes a bead.
    Update { id: String, edit: Box<BeadEdit>, actor: Option<String> },
    /// Gives an open, unblocked bead to `actor`, atomically. It fails if anyone but `actor` or
    /// `take_from` holds the bead. The history names `by`, if it is not `actor` who asks.
    Claim { id: String, actor: String, take_from: Option<String>, by: Option<String> },
    /// Reopens a bead that `actor` holds.
    Release { id: String, actor: String },
    /// Closes an unblocked bead, without running its check. A second close changes nothing.
    Close { id: String, actor: String, reason: String },
    /// Erases a bead. Answers null.
    Delete { id: String, actor: Option<String> },
    /// Answers with the bead's [`Comment`](super::Comment)s, the oldest first.
    Comments { id: String },
    /// Adds a comment, and answers with it.
    Comment { id: String, text: String, actor: Option<String> },
    /// Answers with a list of [`HistoryEntry`](super::HistoryEntry), the oldest first.
    History { id: String },
}

impl Request {
    /// The texts that someone has written for a card, and that a model may be given later. A check
    /// is not among them, since it must run as it was written.
    pub fn prose_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Create { draft, .. } => {
                [&mut draft.title].into_iter().chain(&mut draft.description).collect()
            }
            Self::Update { edit, .. } => {
                let BeadEdit { title, description, notes, answer, review, .. } = &mut **edit;
                let decision = review.as_mut().and_then(|review| review.decision.as_mut());
                let texts = [title, description, notes, answer].into_iter().flatten();
                texts.chain(decision.map(|decision| &mut decision.comment)).collect()
            }
            Self::Comment { text, .. } | Self::Close { reason: text, .. } => vec![text],
            _ => Vec::new(),
        }
    }
}

/// What a bead is made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewBead {
    /// Up to 255 characters and 500 bytes.
    pub title: String,
    /// Up to 64 KB.
    pub description: Option<String>,
    /// From 0, the first, to 4; 2 if absent.
    pub priority: Option<i64>,
    /// The ids of the beads that come before it.
    pub depends_on: Option<Vec<String>>,
    /// A command that must pass before an agent can close it.
    pub check: Option<String>,
}

/// A change to a bead. An absent field stays as it is, and an empty text clears its field.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BeadEdit {
    /// Its title.
    pub title: Option<String>,
    /// Its description.
    pub description: Option<String>,
    /// Its notes.
    pub notes: Option<String>,
    /// Its priority.
    pub priority: Option<i64>,
    /// `Open` also removes its holder, and `Closed` runs no check.
    pub status: Option<Status>,
    /// Who holds it.
    pub assignee: Option<String>,
    /// Its check.
    pub check: Option<String>,
    /// All the beads that come before it.
    pub depends_on: Option<Vec<String>>,
    /// All that has been done for it.
    pub work: Option<Work>,
    /// What has become of that since it landed.
    pub review: Option<Review>,
    /// The pull request that has its work.
    pub pull_request: Option<super::PullRequest>,
    /// The tool whose approval its worker waits for. It is apart from `work`, because it changes
    /// while the worker's own calls may be writing that.
    pub awaits_approval: Option<String>,
    /// A person's reply to what the card asks. It is added to the notes, and reopens the bead.
    pub answer: Option<String>,
}

impl From<Work> for BeadEdit {
    fn from(work: Work) -> Self {
        Self { work: Some(work), ..Self::default() }
    }
}

/// A part of a list, in the order of ids.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page<T> {
    /// The part.
    pub items: Vec<T>,
    /// The `after` that asks for the next part, if there is one.
    pub next: Option<String>,
}

/// What an import did with the lines of its file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Imported {
    /// Beads that were not on the board.
    pub created: usize,
    /// Beads of which the file had a newer version.
    pub updated: usize,
    /// Beads of which the board's version is as new, or newer.
    pub unchanged: usize,
    /// Lines that are not beads, such as Beads' memories.
    pub skipped: usize,
}

/// Why a request failed. Its text is written for a person or a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", content = "message", rename_all = "snake_case")]
pub enum BoardError {
    /// There is no such bead.
    #[error("{0}")]
    NotFound(String),
    /// The state of the board does not allow it, as when someone else holds the bead.
    #[error("{0}")]
    Conflict(String),
    /// The request is wrong, or its caller may not make it.
    #[error("{0}")]
    Invalid(String),
    /// The request is over a size limit.
    #[error("{0}")]
    TooLarge(String),
    /// The sidecar or its store does not work at the moment. A later try may succeed.
    #[error("{0}")]
    Unavailable(String),
    /// The program was built without the bundled sidecar.
    #[error("there is no board without the batteries")]
    NoBoard,
}

/// The JSON text of the answer to a [`Request`].
pub type Reply<'a> = Pin<Box<dyn Future<Output = Result<String, BoardError>> + Send + 'a>>;

/// The board's storage, for a caller in the same process as the sidecar.
pub trait BoardService: Send + Sync {
    /// Carries out `request`.
    fn answer(&self, request: Request) -> Reply<'_>;
}
