//! The card of a prompt's changed files. It stands before the next prompt, or at the very end.

use askama::Template;
use axum::extract::{Path, Query, State};
use planck_headless::{ChangeKind, ChangedFile, Error, Planck, TurnChanges};

use super::diff::Diff;
use super::scene::Scene;
use super::{Page, words};
use crate::http::error::ApiError;
use crate::http::undo::WhichFile;

/// The rest are folded, up to `MAX_FILES` in all.
const SHOWN_FILES: usize = 6;
const MAX_FILES: usize = 200;

#[derive(Template)]
#[template(path = "chat/changes.html")]
struct Card<'a> {
    scene: &'a Scene,
    turn: &'a TurnChanges,
    is_last: bool,
}

#[derive(Template)]
#[template(path = "chat/ending.html")]
struct Ending {
    card: String,
    /// The prompt that a redo would bring back.
    undone: Option<u64>,
    /// Where the files are that undos have replaced or removed.
    copies: Option<String>,
}

#[derive(Template)]
#[template(path = "chat/file.html")]
pub struct FileDiff {
    /// What the diff says besides its lines.
    notes: Vec<String>,
    diff: Option<Diff>,
}

/// The card that goes before the prompt with this id, as HTML. It is empty if there is none.
pub async fn card_before(scene: &Scene, prompt: u64) -> Result<String, Error> {
    let turn = scene.session.changes_before(prompt).await?;
    let card = |turn| Card { scene, turn: &turn, is_last: prompt == u64::MAX }.to_string();
    Ok(turn.map(card).unwrap_or_default())
}

/// What follows the lead's conversation while the team rests, as HTML.
pub async fn ending(scene: &Scene) -> Result<String, Error> {
    if scene.state.busy || !scene.is_of_lead() {
        return Ok(String::new());
    }
    let (card, undone) = (card_before(scene, u64::MAX).await?, scene.session.redoable().await?);
    let copies = undone.and_then(|_| Some(scene.session.undone_files()?.display().to_string()));
    Ok(Ending { card, undone, copies }.to_string())
}

pub async fn file(
    State(planck): State<Planck>,
    Path((id, message)): Path<(String, u64)>,
    Query(WhichFile { path }): Query<WhichFile>,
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

impl Card<'_> {
    fn title(&self) -> String {
        match self.turn.files.len() {
            1 => "1 file changed".to_owned(),
            count => format!("{count} files changed"),
        }
    }

    fn source(&self) -> String {
        format!("/page{}/changes/{}", self.scene.path(), self.turn.message_id)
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
