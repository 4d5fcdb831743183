//! The lines of one file's diff: numbered, coloured, and with nothing in them hidden.

use askama::Template;
use planck_headless::unstable::FileDiff;

use crate::http::pages::format::is_invisible;
use crate::http::pages::highlight::{Token, lines_of_file};

/// Rows are grouped in runs of this many, so that a browser lays out only the runs in view.
const RUN_ROWS: usize = 50;

#[derive(Template)]
#[template(path = "card/lines.html")]
pub struct Lines {
    rows: Vec<Row>,
    /// The address of the lines that follow, and the words on the button that fetches them.
    more: Option<(String, &'static str)>,
    /// Whether any line has a character that had to be spelled out.
    pub has_invisible: bool,
}

/// The numbers of the next line in the old file and in the new one.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub old: u32,
    pub new: u32,
}

struct Row {
    kind: Kind,
    at: Position,
    /// Each with its class, which is empty for plain text.
    pieces: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Added,
    Removed,
    Kept,
    /// A hunk's heading, or a remark such as that the file has no last line break.
    Note,
}

impl Lines {
    /// `at` is where the previous lines of the file ended.
    pub fn of(diff: &FileDiff, mut at: Position, source: &str) -> Self {
        // Not `lines`, which would drop a carriage return.
        let lines: Vec<_> = diff.hunks.split_terminator('\n').collect();
        let mut rows = Vec::new();
        for hunk in lines.chunk_by(|_, next| !next.starts_with("@@")) {
            at = start_of_hunk(hunk[0]).unwrap_or(at);
            rows.extend(rows_of_hunk(&diff.path, hunk, &mut at));
        }
        let more = diff.resume_at.map(|resume_at| {
            let label = match (resume_at, diff.counts) {
                (0, None) => "Show it as text",
                (0, _) => "Show its changes",
                _ => "Show more of its changes",
            };
            let Position { old, new } = at;
            (format!("{source}&resume_at={resume_at}&old_line={old}&new_line={new}"), label)
        });
        let mut pieces = rows.iter().flat_map(|row| &row.pieces);
        let has_invisible = pieces.any(|(class, _)| *class == "invisible");
        Self { rows, more, has_invisible }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.more.is_none()
    }

    fn runs(&self) -> impl Iterator<Item = &[Row]> {
        self.rows.chunks(RUN_ROWS)
    }
}

/// From a heading such as `@@ -3,7 +3,8 @@`.
fn start_of_hunk(heading: &str) -> Option<Position> {
    let mut ranges = heading.strip_prefix("@@ ")?.split(' ');
    let mut start = || ranges.next()?.get(1..)?.split(',').next()?.parse().ok();
    Some(Position { old: start()?, new: start()? })
}

/// Colours the old and the new text apart, as a comment that one of them opens is not the other's.
fn rows_of_hunk(path: &str, hunk: &[&str], at: &mut Position) -> Vec<Row> {
    let lines: Vec<_> = hunk.iter().map(|line| split_mark(line)).collect();
    let side = |changed: Kind| -> String {
        let own = lines.iter().filter(|(kind, _)| *kind == changed || *kind == Kind::Kept);
        own.flat_map(|(_, text)| [*text, "\n"]).collect()
    };
    let (old_text, new_text) = (side(Kind::Removed), side(Kind::Added));
    let [mut old, mut new] = [&old_text, &new_text].map(|it| lines_of_file(path, it).into_iter());
    let mut rows = Vec::new();
    for &(kind, text) in &lines {
        let tokens = match kind {
            Kind::Added => new.next(),
            Kind::Removed => old.next(),
            Kind::Kept => old.next().and(new.next()),
            Kind::Note => None,
        };
        let pieces = spell_out(tokens.unwrap_or_else(|| vec![("", text)]));
        rows.push(Row { kind, at: *at, pieces });
        at.old = at.old.saturating_add(matches!(kind, Kind::Removed | Kind::Kept).into());
        at.new = at.new.saturating_add(matches!(kind, Kind::Added | Kind::Kept).into());
    }
    rows
}

fn split_mark(line: &str) -> (Kind, &str) {
    match line.as_bytes().first() {
        Some(b'+') => (Kind::Added, &line[1..]),
        Some(b'-') => (Kind::Removed, &line[1..]),
        Some(b' ') => (Kind::Kept, &line[1..]),
        // With `diff.suppressBlankEmpty`, git gives an empty line no mark.
        None => (Kind::Kept, line),
        _ => (Kind::Note, line.trim_start_matches(['\\', ' '])),
    }
}

/// Replaces each character that a reader could miss with its name.
fn spell_out(mut tokens: Vec<Token<'_>>) -> Vec<(&'static str, String)> {
    tokens.retain(|(_, text)| !text.is_empty());
    // Every line of a file from Windows ends in a carriage return, so that one gets a quiet mark.
    let mut line_end = None;
    if let Some((_, last)) = tokens.last_mut()
        && let Some(rest) = last.strip_suffix('\r')
    {
        (*last, line_end) = (rest, Some(("return", "CR".to_owned())));
    }
    let mut pieces = Vec::new();
    for (class, mut text) in tokens {
        while let Some((at, letter)) = text.char_indices().find(|(_, it)| is_easily_missed(*it)) {
            pieces.extend((at > 0).then(|| (class, text[..at].to_owned())));
            pieces.push(("invisible", format!("U+{:04X}", u32::from(letter))));
            text = &text[at + letter.len_utf8()..];
        }
        pieces.push((class, text.to_owned()));
    }
    pieces.extend(line_end);
    pieces
}

/// In code, that also means a space that is not the usual one, and a variation selector.
fn is_easily_missed(letter: char) -> bool {
    let is_blank = || {
        letter.is_whitespace()
            || matches!(
                letter,
                '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{2800}'
                    | '\u{fe00}'..='\u{fe0f}' | '\u{fff9}'..='\u{fffc}' | '\u{1d173}'..='\u{1d17a}'
            )
    };
    !matches!(letter, ' '..='~' | '\t') && (is_invisible(letter) || is_blank())
}
