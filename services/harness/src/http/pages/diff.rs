//! Changes to a text, as people read them.

use std::time::Duration;

use askama::Template;
use similar::TextDiff;

/// After this, a coarser diff is good enough.
const PATIENCE: Duration = Duration::from_millis(200);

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
        let changes = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
        Self::unified(&changes.unified_diff().to_string())
    }
}
