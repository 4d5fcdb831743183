//! The typed client of the board's storage.

use std::sync::Arc;
use std::time::Duration;

use planck_protocol::board::{BoardService, Comment, HistoryEntry, Page, Request};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{Bead, BeadEdit, BoardError, Imported, NewBead};
use crate::sidecars::{BoardStorage, ResourceChanges, Sidecars};

/// The sidecar stops looking for other processes' changes unless it is asked again in time.
const WATCH_RENEWAL: Duration = Duration::from_secs(30);

/// The workspace's board. It applies no rule about who may do what. Cheap to clone.
#[derive(Clone)]
pub struct Board {
    storage: Storage,
    /// Who is recorded as making the changes. None for a person.
    actor: Option<String>,
}

#[derive(Clone)]
enum Storage {
    /// The bundled sidecar, in this process or in its container.
    Sidecar(BoardStorage),
    /// The storage itself, when the board's tools are served beside it.
    Direct(Arc<dyn BoardService>),
    Absent,
}

/// Tells when the board may have been changed, by any process.
pub(crate) struct BoardChanges {
    board: Board,
    notices: ResourceChanges,
    next_renewal: Instant,
}

impl Board {
    /// The largest file that [`import`](Self::import) takes.
    pub const MAX_IMPORT_BYTES: usize = 50_000_000;

    pub(crate) fn new(sidecars: &Arc<Sidecars>) -> Self {
        Self {
            storage: BoardStorage::of(sidecars).map_or(Storage::Absent, Storage::Sidecar),
            actor: None,
        }
    }

    pub(super) fn direct(service: Arc<dyn BoardService>) -> Self {
        Self { storage: Storage::Direct(service), actor: None }
    }

    /// The same board, with `actor` as the author of what is created, updated or deleted.
    pub(crate) fn acting_as(&self, actor: String) -> Self {
        Self { storage: self.storage.clone(), actor: Some(actor) }
    }

    /// Every bead, by priority and then the oldest first.
    pub async fn list(&self) -> Result<Vec<Bead>, BoardError> {
        self.all_pages(|after| Request::List { after, brief: false }).await.map(by_rank)
    }

    /// As [`list`](Self::list), without the beads' long texts.
    pub(crate) async fn list_briefly(&self) -> Result<Vec<Bead>, BoardError> {
        self.all_pages(|after| Request::List { after, brief: true }).await.map(by_rank)
    }

    /// Those that are open and wait for nothing, in the same order.
    pub async fn ready(&self) -> Result<Vec<Bead>, BoardError> {
        self.all_pages(|after| Request::Ready { after }).await.map(by_rank)
    }

    /// The bead with this id.
    pub async fn get(&self, id: &str) -> Result<Bead, BoardError> {
        self.ask(Request::Get { id: id.into() }).await
    }

    /// Adds a bead.
    pub async fn create(&self, draft: NewBead) -> Result<Bead, BoardError> {
        self.ask(Request::Create { draft, actor: self.actor.clone() }).await
    }

    /// Changes a bead. If the new dependencies would make a cycle, the whole edit is refused.
    pub async fn update(&self, id: &str, edit: BeadEdit) -> Result<Bead, BoardError> {
        let actor = self.actor.clone();
        self.ask(Request::Update { id: id.into(), edit: Box::new(edit), actor }).await
    }

    /// Erases a bead. Those that waited for it wait no longer.
    pub async fn delete(&self, id: &str) -> Result<(), BoardError> {
        self.ask(Request::Delete { id: id.into(), actor: self.actor.clone() }).await
    }

    /// A bead's comments, the oldest first.
    pub async fn comments(&self, id: &str) -> Result<Vec<Comment>, BoardError> {
        self.ask(Request::Comments { id: id.into() }).await
    }

    /// Adds a comment of up to 64 KB.
    pub async fn comment(&self, id: &str, text: &str) -> Result<Comment, BoardError> {
        self.ask(Request::Comment { id: id.into(), text: text.into(), actor: self.actor.clone() })
            .await
    }

    /// What has been done to a bead, the oldest first. Only the first entry and the latest are kept.
    pub async fn history(&self, id: &str) -> Result<Vec<HistoryEntry>, BoardError> {
        self.ask(Request::History { id: id.into() }).await
    }

    /// The whole board, in Beads' JSONL.
    pub async fn export(&self) -> Result<String, BoardError> {
        let issues: Vec<Value> = self.all_pages(|after| Request::Export { after }).await?;
        Ok(issues.iter().map(|issue| format!("{issue}\n")).collect())
    }

    /// Imports Beads' JSONL. Of two beads with one id, the one that was updated later is kept.
    pub async fn import(&self, jsonl: &[u8]) -> Result<Imported, BoardError> {
        if jsonl.len() > Self::MAX_IMPORT_BYTES {
            return Err(BoardError::TooLarge("an import is at most 50 MB; split the file".into()));
        }
        let jsonl = str::from_utf8(jsonl)
            .map_err(|_| BoardError::Invalid("the file is not UTF-8; save it as that".into()))?;
        self.ask(Request::Import { jsonl: jsonl.into() }).await
    }

    /// Of simultaneous claims exactly one succeeds. The holder may claim it again.
    pub(crate) async fn claim(&self, id: &str, actor: &str) -> Result<Bead, BoardError> {
        self.ask(Request::Claim { id: id.into(), actor: actor.into(), take_from: None, by: None })
            .await
    }

    /// As [`claim`](Self::claim), but it also succeeds if `holder` has the bead, and the history
    /// names this board's actor.
    pub(super) async fn claim_from(
        &self,
        id: &str,
        actor: &str,
        holder: Option<String>,
    ) -> Result<Bead, BoardError> {
        let by = self.actor.clone();
        self.ask(Request::Claim { id: id.into(), actor: actor.into(), take_from: holder, by }).await
    }

    /// Reopens a bead that `actor` holds.
    pub(crate) async fn release(&self, id: &str, actor: &str) -> Result<Bead, BoardError> {
        self.ask(Request::Release { id: id.into(), actor: actor.into() }).await
    }

    /// Runs no check. A second close changes nothing.
    pub(crate) async fn close(
        &self,
        id: &str,
        actor: &str,
        reason: &str,
    ) -> Result<Bead, BoardError> {
        self.ask(Request::Close { id: id.into(), actor: actor.into(), reason: reason.into() }).await
    }

    /// Names the store, if the store works.
    pub(crate) async fn describe(&self) -> Result<String, BoardError> {
        self.ask(Request::Describe).await
    }

    /// None if there is no sidecar to send notices.
    pub(crate) fn changes(&self) -> Option<BoardChanges> {
        let Storage::Sidecar(sidecar) = &self.storage else { return None };
        let notices = sidecar.changes();
        Some(BoardChanges { board: self.clone(), notices, next_renewal: Instant::now() })
    }

    async fn all_pages<T: DeserializeOwned>(
        &self,
        request: fn(Option<String>) -> Request,
    ) -> Result<Vec<T>, BoardError> {
        let (mut all, mut after) = (Vec::new(), None);
        loop {
            let page: Page<T> = self.ask(request(after)).await?;
            all.extend(page.items);
            let Some(next) = page.next else { return Ok(all) };
            after = Some(next);
        }
    }

    async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T, BoardError> {
        let answer = match &self.storage {
            Storage::Sidecar(sidecar) => sidecar.answer(request).await?,
            Storage::Direct(service) => service.answer(request).await?,
            Storage::Absent => return Err(BoardError::NoBoard),
        };
        parse(&answer)
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, BoardError> {
    serde_json::from_str(json)
        .map_err(|_| BoardError::Unavailable(format!("the board failed: {json:.500}")))
}

fn by_rank(mut beads: Vec<Bead>) -> Vec<Bead> {
    beads.sort_by_key(|bead| bead.rank);
    beads
}

impl BoardChanges {
    /// Returns at once the first time. It is cancel safe: no change is missed between two calls.
    pub async fn next(&mut self) -> Result<(), BoardError> {
        loop {
            if self.next_renewal <= Instant::now() {
                self.board.ask::<()>(Request::Watch).await?;
                self.next_renewal = Instant::now() + WATCH_RENEWAL;
            }
            if let Ok(noticed) = timeout_at(self.next_renewal, self.notices.next()).await {
                return noticed.map_err(|_| BoardError::NoBoard);
            }
        }
    }
}
