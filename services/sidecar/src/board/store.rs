//! Where beads are kept. Each change is atomic, also against other processes.

use std::time::Duration;

use async_trait::async_trait;
use planck_protocol::board::BoardError;
use serde_json::{Map, Value};

use super::issue::Issue;

pub type Result<T> = std::result::Result<T, BoardError>;

/// A change to an issue. The fields that it does not name stay as they are.
#[derive(Default)]
pub struct Patch {
    /// An empty text clears a field. A `status` must not be `closed`, and reopens a closed bead.
    pub fields: Map<String, Value>,
    /// Null removes a key.
    pub metadata: Map<String, Value>,
    /// Nothing is written unless this actor holds the bead.
    pub holder: Option<String>,
}

impl Patch {
    /// Does not look at `holder`.
    pub fn apply_to(&self, issue: &mut Issue) {
        if self.fields.contains_key("status") {
            for name in ["closed_at", "close_reason", "closed_by_session"] {
                issue.set(name, "");
            }
        }
        self.fields.iter().for_each(|(name, value)| issue.set(name, value.clone()));
        self.metadata.iter().for_each(|(key, value)| issue.set_metadata(key, value.clone()));
    }
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Names the store, if it works.
    async fn describe(&self) -> Result<String>;

    /// Every issue, closed ones too, in any order.
    async fn all(&self) -> Result<Vec<Issue>>;

    /// As [`all`](Self::all), plus the fields that are too costly to read every time.
    async fn export(&self) -> Result<Vec<Issue>> {
        self.all().await
    }

    async fn get(&self, id: &str) -> Result<Issue>;

    /// As [`get`](Self::get), which may leave comments out.
    async fn get_with_comments(&self, id: &str) -> Result<Issue> {
        self.get(id).await
    }

    /// Returns the comment as it is stored.
    async fn add_comment(&self, author: &str, id: &str, text: &str) -> Result<Value>;

    /// The children of this issue. The list may also have issues that are not its children.
    async fn children(&self, id: &str) -> Result<Vec<Issue>>;

    /// Adds `issue`, depending on `depends_on`, and returns its new id.
    async fn create(&self, actor: &str, issue: Issue, depends_on: &[String]) -> Result<String>;

    async fn update(&self, actor: &str, id: &str, patch: Patch) -> Result<()>;

    /// Succeeds only for an open bead that nobody else holds. Its holder may claim it again.
    async fn claim(&self, actor: &str, id: &str) -> Result<()>;

    /// Reopens a bead that `actor` holds.
    async fn release(&self, actor: &str, id: &str) -> Result<()>;

    /// A second close changes nothing. Without `force`, Beads may refuse one that waits for others.
    async fn close(&self, actor: &str, id: &str, reason: &str, force: bool) -> Result<()>;

    /// Refuses a cycle.
    async fn add_dependencies(&self, actor: &str, id: &str, targets: &[String]) -> Result<()>;

    async fn remove_dependency(&self, actor: &str, id: &str, target: &str) -> Result<()>;

    /// Also removes the other issues' dependencies on it.
    async fn delete(&self, actor: &str, id: &str) -> Result<()>;

    /// Adds these under their own ids, replacing any issue with the same id. Each must come after
    /// those that it depends on.
    async fn import(&self, actor: &str, issues: Vec<Issue>) -> Result<()>;

    /// A number that changes whenever another process changes the board.
    async fn version(&self) -> Result<u64>;

    /// How often [`version`](Self::version) may be called.
    fn poll_interval(&self) -> Duration;
}

pub fn missing(id: &str) -> BoardError {
    BoardError::NotFound(format!("There is no bead `{id:.80}`."))
}

pub fn cycle(path: &[&str]) -> BoardError {
    BoardError::Conflict(format!("That would make a cycle: {:.500}.", path.join(" waits for ")))
}

pub fn not_claimable(issue: &Issue) -> BoardError {
    let id = issue.id();
    let holder = issue.assignee();
    let status = issue.status();
    BoardError::Conflict(if status.is_active() && !holder.is_empty() {
        format!("{id} is already claimed by {holder}.")
    } else {
        format!("{id} is {status}, and only an open bead can be claimed.")
    })
}

pub fn not_held(id: &str, actor: &str) -> BoardError {
    BoardError::Conflict(format!("{id} is not held by {actor}."))
}

/// `None` for a bead that is not there.
pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(BoardError::NotFound(_)) => Ok(None),
        result => result.map(Some),
    }
}
