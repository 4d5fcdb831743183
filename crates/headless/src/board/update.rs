//! `bd_update`, and what keeps an agent from using it to get around a check.

use schemars::JsonSchema;
use serde::Deserialize;

use super::rules::{ToolCall, require_undecided, summary};
use super::{Bead, BeadEdit, BoardError, Status};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct UpdateArguments {
    id: String,
    title: Option<String>,
    description: Option<String>,
    #[schemars(with = "Option<u64>")]
    priority: Option<i64>,
    depends_on: Option<Vec<String>>,
    check: Option<String>,
    /// open, blocked or deferred
    status: Option<String>,
}

impl ToolCall {
    pub async fn update(self, arguments: UpdateArguments) -> Result<String, BoardError> {
        let UpdateArguments { id, title, description, priority, depends_on, check, status } =
            arguments;
        let bead = self.board.get(&id).await?;
        let status = status.filter(|name| !name.is_empty()).map(Status::from);
        let status = status.filter(|status| *status != bead.status);
        if !matches!(status, None | Some(Status::Open | Status::Blocked | Status::Deferred)) {
            let why = "`status` takes open, blocked or deferred. To close a bead, call bd_done.";
            return Err(BoardError::Invalid(why.to_owned()));
        }
        if status.is_some() {
            require_undecided(&bead)?;
        }
        // The cost is left as it is, so only a person's reopening lets a bead spend more.
        let mut work =
            if status == Some(Status::Open) { bead.work.reopened() } else { bead.work.clone() };
        let check = check.filter(|new| new.trim() != bead.check.as_deref().unwrap_or("").trim());
        if check.is_some() {
            self.caller.require_may_run()?;
            require_check_not_in_use(&bead)?;
            work.replaced_check = work.replaced_check.or_else(|| bead.check.clone());
        }
        let is_replaced = check.is_some() && bead.check.is_some();
        let work = (check.is_some() || status == Some(Status::Open)).then_some(work);
        let edit = BeadEdit {
            title,
            description,
            priority,
            depends_on,
            check,
            status,
            work,
            ..BeadEdit::default()
        };
        let bead = self.board.update(&bead.id, edit).await?;
        if is_replaced && let Some((_, context)) = &self.caller.verification {
            let (name, id) = (&self.caller.name, &bead.id);
            context
                .notify(format!("{name} has changed the check of {id}; its card shows both"))
                .await;
        }
        Ok(format!("Updated {}", summary(&bead)))
    }
}

/// A check judges the work in progress, and all that lands after its bead is closed.
fn require_check_not_in_use(bead: &Bead) -> Result<(), BoardError> {
    let state = match bead.status {
        Status::InProgress if bead.check.is_some() => "is being worked on",
        Status::Closed => "is closed",
        _ if bead.work.autopilot => "is being worked on",
        _ => return Ok(()),
    };
    Err(BoardError::Conflict(format!(
        "{} {state}, so only a person can change its check. Tell the user what is wrong with it.",
        bead.id
    )))
}
