//! What a client other than Planck may ask of the tool `board`.
//!
//! Such a client may be showing the kanban to a person. But one that does not know MCP Apps shows
//! the tool to its model. So it can write only what the kanban's editor can, under its own name:
//! no command, no receipt and no decision. All that is not listed here is refused.

use planck_protocol::board::{Bead, BoardError, Request, Stage, Status};
use serde::Serialize;
use serde_json::json;

use super::service::Service;
use super::store::Result;

const ACTOR: &str = "mcp-client";
const WRITABLE: [&str; 7] =
    ["title", "description", "notes", "priority", "status", "depends_on", "answer"];

impl Service {
    /// Refuses `request`, or makes the client its actor.
    pub async fn restrict(&self, request: &mut Request) -> Result<()> {
        let actor = match request {
            Request::Describe
            | Request::Watch
            | Request::List { .. }
            | Request::Ready { .. }
            | Request::Export { .. }
            | Request::Get { .. }
            | Request::Comments { .. }
            | Request::History { .. } => return Ok(()),
            Request::Comment { actor, .. } => actor,
            Request::Create { draft, actor } => {
                draft.check.take_if(|check| check.is_empty());
                require_writable(draft)?;
                actor
            }
            Request::Update { id, edit, actor } => {
                require_writable(edit)?;
                if let Some(status) = &edit.status {
                    require_movable(&self.bead(id).await?, status)?;
                }
                actor
            }
            Request::Delete { id, actor } => {
                if self.bead(id).await?.work.commit.is_some() {
                    return Err(refusal("A card with work can be deleted"));
                }
                actor
            }
            _ => return Err(refusal("That can be done")),
        };
        *actor = Some(ACTOR.to_owned());
        Ok(())
    }
}

fn require_movable(bead: &Bead, to: &Status) -> Result<()> {
    if matches!(bead.stage, Some(Stage::Accepted | Stage::Rejected)) {
        return Err(refusal("A card that a person has reviewed can be moved"));
    }
    if *to == Status::Closed && (bead.needs_verification() || bead.work.commit.is_some()) {
        return Err(refusal("A card with a check or with work can be closed"));
    }
    Ok(())
}

fn require_writable(fields: &impl Serialize) -> Result<()> {
    let fields = json!(fields);
    let mut given = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let other = given.find(|(name, _)| !WRITABLE.contains(&name.as_str()));
    other.map_or(Ok(()), |(name, _)| Err(refusal(&format!("`{name}` can be set"))))
}

fn refusal(what: &str) -> BoardError {
    BoardError::Invalid(format!("{what} only through Planck itself."))
}
