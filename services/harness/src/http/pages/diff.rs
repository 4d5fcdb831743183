//! Changes to a text, as people read them.

use std::time::Duration;

use askama::Template;
use similar::{ChangeTag, TextDiff};

/// After this long, the diff algorithm settles for a coarser result.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// Put it in a template as `{{ diff|safe }}`: its lines are escaped.
#[derive(Template)]
#[template(path = "diff.html")]
pub struct Diff {
    lines: Vec<Line>,
}

enum Line {
    Added(String),
    Removed(String),
    Kept(String),
    Heading(String),
}

impl Diff {
    /// From the unified diff of one file.
    pub fn unified(text: &str) -> Self {
        let hunks = text.lines().skip_while(|line| !line.starts_with("@@"));
        let lines = hunks.filter_map(|line| match line.split_at_checked(1) {
            Some(("+", rest)) => Some(Line::Added(rest.to_owned())),
            Some(("-", rest)) => Some(Line::Removed(rest.to_owned())),
            Some((" ", rest)) => Some(Line::Kept(rest.to_owned())),
            Some(("\\", _)) => None,
            _ => Some(Line::Heading(line.to_owned())),
        });
        Self { lines: lines.collect() }
    }

    pub fn between(old: &str, new: &str) -> Self {
        let changes = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
        Self::unified(&changes.unified_diff().to_string())
    }

    /// For a piece of a file, whose line numbers would mislead. No line is left out.
    pub fn of_excerpt(old: &str, new: &str) -> Self {
        let changes = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
        let lines = changes.iter_all_changes().map(|change| {
            let text = change.value().trim_end_matches(['\r', '\n']).to_owned();
            match change.tag() {
                ChangeTag::Insert => Line::Added(text),
                ChangeTag::Delete => Line::Removed(text),
                ChangeTag::Equal => Line::Kept(text),
            }
        });
        Self { lines: lines.collect() }
    }

    /// Lines added, and lines removed.
    pub fn counts(&self) -> (usize, usize) {
        let added = self.lines.iter().filter(|line| matches!(line, Line::Added(_)));
        let removed = self.lines.iter().filter(|line| matches!(line, Line::Removed(_)));
        (added.count(), removed.count())
    }
}
