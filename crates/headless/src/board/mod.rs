//! The client of the board, which the bundled sidecar keeps.

mod bead;

use std::sync::Arc;
use std::time::Duration;

pub use bead::{Bead, BeadEdit, Imported, NewBead, Work};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::config::BUNDLED;
use crate::planck::Core;
use crate::{Error, Planck, Widget, WidgetChanges};

const URI: &str = "ui://widgets/board";
/// Less than a sidecar accepts, and enough for the largest import once that is escaped as JSON.
const MAX_REQUEST_BYTES: usize = 120_000_000;
/// The sidecar looks for others' changes only while it is told that someone waits.
const REMINDER: Duration = Duration::from_secs(30);

/// The workspace's backlog, as a person works it. Cheap to clone.
#[derive(Clone)]
pub struct Board(Arc<Core>);

/// Tells when the board may have changed, by any process.
pub(crate) struct BoardChanges {
    board: Board,
    notices: WidgetChanges,
    next_reminder: Instant,
}

#[derive(Deserialize)]
struct Page<T> {
    items: Vec<T>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Fault {
    kind: String,
    message: String,
}

/// What a bead's `assignee` holds for this agent.
pub(crate) fn actor(session: &str, agent: &str) -> String {
    format!("{agent}@{session}")
}

impl Planck {
    /// The board. It needs [`Builder::batteries`](crate::Builder::batteries).
    pub fn board(&self) -> Board {
        self.0.board()
    }
}

impl Core {
    pub fn board(self: &Arc<Self>) -> Board {
        Board(self.clone())
    }
}

impl Board {
    /// The largest file that [`import`](Self::import) takes.
    pub const MAX_IMPORT_BYTES: usize = 50_000_000;

    /// Every bead, by priority and then the oldest first.
    pub async fn list(&self) -> Result<Vec<Bead>, Error> {
        self.ranked("list").await
    }

    /// Those that are open and wait for nothing, in the same order.
    pub async fn ready(&self) -> Result<Vec<Bead>, Error> {
        self.ranked("ready").await
    }

    /// The bead with this id.
    pub async fn get(&self, id: &str) -> Result<Bead, Error> {
        self.ask(json!({"op": "get", "id": id})).await
    }

    /// Adds a bead.
    pub async fn create(&self, new: NewBead) -> Result<Bead, Error> {
        self.ask(json!({"op": "create", "draft": new})).await
    }

    /// Changes a bead. Dependencies that would make a cycle are refused, with the rest of the edit.
    pub async fn update(&self, id: &str, edit: BeadEdit) -> Result<Bead, Error> {
        self.ask(json!({"op": "update", "id": id, "edit": edit})).await
    }

    /// Erases a bead. Those that waited for it wait no longer.
    pub async fn delete(&self, id: &str) -> Result<(), Error> {
        self.ask(json!({"op": "delete", "id": id})).await
    }

    /// The whole board, in Beads' JSONL.
    pub async fn export(&self) -> Result<String, Error> {
        Ok(self.all::<Value>("export").await?.iter().map(|issue| format!("{issue}\n")).collect())
    }

    /// Takes in Beads' JSONL. Of two beads with one id, the one that was updated later is kept.
    pub async fn import(&self, jsonl: &[u8]) -> Result<Imported, Error> {
        if jsonl.len() > Self::MAX_IMPORT_BYTES {
            return Err(Error::TooLarge("an import is at most 50 MB; split the file".to_owned()));
        }
        let jsonl = str::from_utf8(jsonl)
            .map_err(|_| Error::Invalid("the file is not UTF-8; save it as that".to_owned()))?;
        self.ask(json!({"op": "import", "jsonl": jsonl})).await
    }

    /// Atomic. Its holder may claim it again.
    pub(crate) async fn claim(&self, id: &str, actor: &str) -> Result<Bead, Error> {
        self.ask(json!({"op": "claim", "id": id, "actor": actor})).await
    }

    /// Only if `actor` holds it.
    pub(crate) async fn release(&self, id: &str, actor: &str) -> Result<Bead, Error> {
        self.ask(json!({"op": "release", "id": id, "actor": actor})).await
    }

    /// Runs no check. A second close changes nothing.
    pub(crate) async fn close(&self, id: &str, actor: &str, reason: &str) -> Result<Bead, Error> {
        self.ask(json!({"op": "close", "id": id, "actor": actor, "reason": reason})).await
    }

    /// Which store it is in, if that answers.
    pub(crate) async fn describe(&self) -> Result<String, Error> {
        self.ask(json!({"op": "describe"})).await
    }

    pub(crate) fn changes(&self) -> Result<BoardChanges, Error> {
        let notices = self.kanban()?.changes();
        Ok(BoardChanges { board: self.clone(), notices, next_reminder: Instant::now() })
    }

    /// The `ui` of a result that offers the kanban.
    pub(crate) fn widget() -> Value {
        json!({"sidecar": BUNDLED, "uri": URI, "label": "Board"})
    }

    fn kanban(&self) -> Result<Widget, Error> {
        Widget::open(&self.0, BUNDLED, URI)
            .map_err(|_| Error::Config("there is no board without the batteries".to_owned()))
    }

    async fn ranked(&self, op: &str) -> Result<Vec<Bead>, Error> {
        let mut beads: Vec<Bead> = self.all(op).await?;
        beads.sort_by_key(|bead| bead.rank);
        Ok(beads)
    }

    async fn all<T: DeserializeOwned>(&self, op: &str) -> Result<Vec<T>, Error> {
        let (mut all, mut after) = (Vec::new(), None);
        loop {
            let Page { items, next } = self.ask(json!({"op": op, "after": after})).await?;
            all.extend::<Vec<T>>(items);
            let Some(next) = next else { return Ok(all) };
            after = Some(next);
        }
    }

    async fn ask<T: DeserializeOwned>(&self, request: Value) -> Result<T, Error> {
        if request.to_string().len() > MAX_REQUEST_BYTES {
            return Err(Error::TooLarge("that is too much text for the board".to_owned()));
        }
        let result = self.kanban()?.act("board", request).await?;
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        let unreadable = |_| Error::Failed(format!("the board failed: {text:.500}"));
        if result["isError"] != true {
            return serde_json::from_str(text).map_err(unreadable);
        }
        let Fault { kind, message } = serde_json::from_str(text).map_err(unreadable)?;
        Err(match kind.as_str() {
            "not_found" => Error::NotFound(message),
            "conflict" => Error::InUse(message),
            "invalid" => Error::Invalid(message),
            _ => Error::Failed(message),
        })
    }
}

impl BoardChanges {
    /// Returns at once the first time. It can be dropped and called again with nothing missed.
    pub async fn next(&mut self) -> Result<(), Error> {
        loop {
            if self.next_reminder <= Instant::now() {
                self.board.ask::<()>(json!({"op": "watch"})).await?;
                self.next_reminder = Instant::now() + REMINDER;
            }
            if let Ok(noticed) = timeout_at(self.next_reminder, self.notices.next()).await {
                return noticed;
            }
        }
    }
}
