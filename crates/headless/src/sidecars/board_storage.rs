//! The way to the board's storage, which is in the bundled sidecar.

use std::sync::Arc;

use planck_config::{BUNDLED, Error};
use planck_protocol::board::{self, BoardError, BoardService, CHANGES_URI, Reply, Request};
use planck_sandbox::mcp;
use serde_json::json;

use super::Sidecars;
use super::handle::{ResourceChanges, SidecarHandle};

/// Less than a sidecar accepts, and enough for the largest import once that is escaped as JSON.
const MAX_REQUEST_BYTES: usize = 120_000_000;

/// Every request of this process passes here, the kanban's too, so no known secret reaches a card.
#[derive(Clone)]
pub(crate) struct BoardStorage(SidecarHandle);

impl BoardStorage {
    /// None if the program has no bundled sidecar.
    pub fn of(sidecars: &Arc<Sidecars>) -> Option<Self> {
        sidecars.has_bundled().then(|| Self(SidecarHandle::new(sidecars, BUNDLED)))
    }

    pub fn changes(&self) -> ResourceChanges {
        self.0.changes(CHANGES_URI)
    }

    async fn send(&self, mut request: Request) -> Result<String, BoardError> {
        let project = &self.0.sidecars.project;
        for text in request.prose_mut() {
            project.ensure_loaded().await;
            *text = project.mask(text).into_owned();
        }
        let arguments = json!(request);
        if arguments.to_string().len() > MAX_REQUEST_BYTES {
            return Err(BoardError::TooLarge("that is too much text for the board".to_owned()));
        }
        let tool = self.0.tool(board::TOOL).await.map_err(failure)?;
        let missing = || BoardError::Unavailable("the bundled sidecar has no board".to_owned());
        let result = self.0.call(&tool.ok_or_else(missing)?, arguments).await.map_err(failure)?;
        let text = mcp::text(&result);
        if result.is_error != Some(true) {
            return Ok(text);
        }
        let unreadable = |_| BoardError::Unavailable(format!("the board failed: {text:.500}"));
        Err(serde_json::from_str(&text).unwrap_or_else(unreadable))
    }
}

impl BoardService for BoardStorage {
    fn answer(&self, request: Request) -> Reply<'_> {
        Box::pin(self.send(request))
    }
}

fn failure(error: Error) -> BoardError {
    match error {
        Error::Invalid(refusal) => BoardError::Invalid(refusal),
        other => BoardError::Unavailable(other.to_string()),
    }
}
