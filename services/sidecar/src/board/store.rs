//! Where beads are kept. Each change is atomic, also against other processes.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Map, Value};

use super::issue::Issue;

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "message", rename_all = "snake_case")]
pub enum Fault {
    NotFound(String),
    /// The state of the board refuses it.
    Conflict(String),
    Invalid(String),
    Unavailable(String),
}

/// What is not named stays as it is.
#[derive(Default)]
pub struct Patch {
    /// An empty text clears a field. A `status` is never `closed`, and reopens a bead that is.
    pub fields: Map<String, Value>,
    /// Null removes a key.
    pub metadata: Map<String, Value>,
    /// Nothing is written unless this actor holds the bead.
    pub holder: Option<String>,
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Says which store it is, if it answers.
    async fn describe(&self) -> Result<String>;

    /// Closed ones too, in any order.
    async fn all(&self) -> Result<Vec<Issue>>;

    /// As [`all`](Self::all), with what is too costly for every read.
    async fn export(&self) -> Result<Vec<Issue>> {
        self.all().await
    }

    async fn get(&self, id: &str) -> Result<Issue>;

    /// Its children, and perhaps others with them.
    async fn children(&self, id: &str) -> Result<Vec<Issue>>;

    /// Gives `issue` an id, and has it wait for those of `depends_on`.
    async fn create(&self, actor: &str, issue: Issue, depends_on: &[String]) -> Result<String>;

    async fn update(&self, actor: &str, id: &str, patch: Patch) -> Result<()>;

    /// Of an open bead that nobody else holds. Its holder may claim it again.
    async fn claim(&self, actor: &str, id: &str) -> Result<()>;

    /// By its holder.
    async fn release(&self, actor: &str, id: &str) -> Result<()>;

    /// The first close stands. With no `force`, Beads may refuse one that waits for others.
    async fn close(&self, actor: &str, id: &str, reason: &str, force: bool) -> Result<()>;

    /// Refuses a cycle.
    async fn add_dependencies(&self, actor: &str, id: &str, targets: &[String]) -> Result<()>;

    async fn remove_dependency(&self, actor: &str, id: &str, target: &str) -> Result<()>;

    /// Those that waited for it wait no longer.
    async fn delete(&self, actor: &str, id: &str) -> Result<()>;

    /// Adds these under their own ids, or replaces what has them. Each comes after those that it
    /// depends on.
    async fn import(&self, actor: &str, issues: Vec<Issue>) -> Result<()>;

    /// Differs after someone else has changed anything.
    async fn version(&self) -> Result<u64>;

    /// How often that can be asked.
    fn poll_interval(&self) -> Duration;
}

impl Fault {
    pub fn missing(id: &str) -> Self {
        Self::NotFound(format!("There is no bead `{id:.80}`."))
    }

    pub fn cycle(path: &[&str]) -> Self {
        Self::Conflict(format!("That would make a cycle: {:.500}.", path.join(" waits for ")))
    }

    pub fn not_claimable(issue: &Issue) -> Self {
        let id = issue.id();
        Self::Conflict(match (issue.assignee(), issue.status()) {
            (holder, "open" | "in_progress") if !holder.is_empty() => {
                format!("{id} is already claimed by {holder}.")
            }
            (_, status) => format!("{id} is {status}, and only an open bead can be claimed."),
        })
    }

    pub fn not_held(id: &str, actor: &str) -> Self {
        Self::Conflict(format!("{id} is not held by {actor}."))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::NotFound(text)
        | Self::Conflict(text)
        | Self::Invalid(text)
        | Self::Unavailable(text)) = self;
        f.write_str(text)
    }
}

/// `None` for a bead that is not there.
pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Fault::NotFound(_)) => Ok(None),
        result => result.map(Some),
    }
}
