//! The card that lists the files changed by a prompt. It is shown before the next prompt, or at the
//! end of the conversation.

use askama::Template;
use axum::extract::{Path, Query, State};
use planck_headless::unstable::Backend;
use planck_headless::{ChangeKind, ChangedFile, Error, TurnChanges};

use super::context::ChatContext;
use super::diff::Diff;
use super::{Page, format};
use crate::http::error::ApiError;
use crate::http::undo::FileQuery;

/// Further files are collapsed, up to `MAX_FILES` in all.
const SHOWN_FILES: usize = 6;
const MAX_FILES: usize = 200;

#[derive(Template)]
#[template(path = "chat/changes.html")]
struct ChangesCard<'a> {
    context: &'a ChatContext,
    turn: &'a TurnChanges,
    is_last: bool,
}

#[derive(Template)]
#[template(path = "chat/ending.html")]
struct Ending {
    card: String,
    /// The prompt that a redo would bring back.
    undone: Option<u64>,
    /// The folder with copies of the files that undos have replaced or removed.
    copies: Option<String>,
}

#[derive(Template)]
#[template(path = "chat/file.html")]
pub struct FileDiff {
    /// The diff's header lines, other than the file names.
    notes: Vec<String>,
    diff: Option<Diff>,
}

/// The card that goes before the prompt with this id, as HTML. It is empty if there is none.
pub async fn card_before(context: &ChatContext, prompt: u64) -> Result<String, Error> {
    let turn = context.session.changes_before(prompt).await?;
    let card = |turn| ChangesCard { context, turn: &turn, is_last: prompt == u64::MAX }.to_string();
    Ok(turn.map(card).unwrap_or_default())
}

/// The HTML below the lead's conversation while the team is idle.
pub async fn ending(context: &ChatContext) -> Result<String, Error> {
    if context.state.busy || !context.is_lead() {
        return Ok(String::new());
    }
    let card = card_before(context, u64::MAX).await?;
    let undone = context.session.redoable().await?;
    let copies = undone.and_then(|_| Some(context.session.undone_files()?.display().to_string()));
    Ok(Ending { card, undone, copies }.to_string())
}

pub async fn file(
    State(planck): State<Backend>,
    Path((id, message)): Path<(String, u64)>,
    Query(FileQuery { path }): Query<FileQuery>,
) -> Result<Page<FileDiff>, ApiError> {
    let text = planck.session(&id).await?.diff(message, path.as_deref()).await?;
    let head = text.lines().take_while(|line| !line.starts_with("@@"));
    let notes = head.filter(|line| !line.starts_with(['-', '+'])).map(str::to_owned);
    let mut notes: Vec<_> = notes.collect();
    let diff = text.contains("\n@@").then(|| Diff::unified(&text));
    if notes.is_empty() && diff.is_none() {
        notes.push("No lines have changed.".to_owned());
    }
    Ok(Page(FileDiff { notes, diff }))
}

impl ChangesCard<'_> {
    fn title(&self) -> String {
        match self.turn.files.len() {
            1 => "1 file changed".to_owned(),
            count => format!("{count} files changed"),
        }
    }

    fn source(&self) -> String {
        format!("/page{}/changes/{}", self.context.path(), self.turn.message_id)
    }

    fn kind(&self, file: &ChangedFile) -> &'static str {
        match file.kind {
            ChangeKind::Added => "New",
            ChangeKind::Deleted => "Deleted",
            ChangeKind::Renamed => "Renamed",
            _ => "",
        }
    }
}
