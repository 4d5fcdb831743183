//! A card's diff: the list of its files, and each file's lines. Those that the first page has no
//! room for are fetched on demand.

use askama::Template;
use axum::extract::{Path, Query, State};
use planck_headless::Error;
use planck_headless::unstable::{Backend, Bead, DiffPart, FileDiff};
use serde::Deserialize;

use super::lines::{Lines, Position};
use super::{log, segment, visible};
use crate::http::error::ApiError;
use crate::http::pages::Page;

const EXECUTABLE: u32 = 0o100_755;
const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

#[derive(Template)]
#[template(path = "card/changes.html")]
pub struct Changes {
    files: Vec<File>,
    /// Why git could not give the diff.
    pub failure: Option<String>,
    was_sent_back: bool,
    is_since_review: bool,
    done: usize,
}

struct File {
    diff: FileDiff,
    lines: Lines,
}

#[derive(Deserialize)]
pub struct LinesQuery {
    /// The commit whose diff the page shows.
    commit: String,
    new: bool,
    file: usize,
    resume_at: usize,
    old_line: u32,
    new_line: u32,
}

impl Changes {
    /// None if git has no work of the card.
    pub async fn read(planck: &Backend, card: &Bead, wants_new: bool, done: usize) -> Option<Self> {
        card.work.commit.as_ref()?;
        let was_sent_back = card.review.sent_back.is_some();
        let is_since_review = wants_new && was_sent_back;
        let (diffs, failure) = match planck.card_diff(card, is_since_review, None).await {
            Ok(diffs) => (diffs, None),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        let file = |(index, diff): (usize, FileDiff)| File {
            lines: Lines::of(&diff, Position::default(), &source(card, is_since_review, index)),
            diff,
        };
        let files = diffs.into_iter().enumerate().map(file).collect();
        Some(Self { files, failure, was_sent_back, is_since_review, done })
    }

    pub fn anchor(&self, path: &str) -> Option<String> {
        let is_it = |File { diff, .. }: &File| {
            diff.path == path || diff.renamed_from.as_deref() == Some(path)
        };
        self.files.iter().position(is_it).map(|index| format!("#file-{index}"))
    }

    /// Lines added, and lines removed.
    fn totals(&self) -> (usize, usize) {
        let counts = self.files.iter().filter_map(|file| file.diff.counts);
        counts.fold((0, 0), |sums, (added, removed)| (sums.0 + added, sums.1 + removed))
    }
}

impl File {
    /// What has happened to it, beyond changes to its lines.
    fn remarks(&self) -> Vec<&'static str> {
        let FileDiff { old_mode, new_mode, .. } = self.diff;
        let remarks = [
            (old_mode == 0, "new"),
            (new_mode == 0, "deleted"),
            (self.diff.renamed_from.is_some(), "renamed"),
            (new_mode == LINK, "symbolic link"),
            (old_mode == LINK && new_mode != LINK, "was a symbolic link"),
            (old_mode == SUBMODULE || new_mode == SUBMODULE, "submodule"),
            (new_mode == EXECUTABLE && old_mode != EXECUTABLE, "now executable"),
            (
                old_mode == EXECUTABLE && ![0, EXECUTABLE].contains(&new_mode),
                "no longer executable",
            ),
        ];
        remarks.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
    }
}

pub async fn more_lines(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Query(query): Query<LinesQuery>,
) -> Result<Page<Lines>, ApiError> {
    let card = planck.board().get(&id).await?;
    if card.work.commit != Some(query.commit) {
        return Err(Error::InUse("The work has changed. Reload the page.".to_owned()).into());
    }
    let part = DiffPart { file: query.file, resume_at: query.resume_at };
    let diff = planck.card_diff(&card, query.new, Some(part)).await?.pop();
    let diff = diff.ok_or_else(|| Error::NotFound("the diff has no such file".to_owned()))?;
    let start = Position { old: query.old_line, new: query.new_line };
    Ok(Page(Lines::of(&diff, start, &source(&card, query.new, query.file))))
}

/// The address of a file's lines, less the place at which to go on.
fn source(card: &Bead, is_since_review: bool, file: usize) -> String {
    let (id, commit) =
        (segment(&card.id), segment(card.work.commit.as_deref().unwrap_or_default()));
    format!("/page/board/{id}/lines?commit={commit}&new={is_since_review}&file={file}")
}
