//! Cuts a text into passages.

use planck_sidecar_kit::head;

const MAX_LINES: usize = 40;
/// About the 256 tokens that the embedding model reads.
const MAX_BYTES: usize = 1_100;

pub struct Chunk<'a> {
    /// From 1.
    pub first_line: usize,
    /// It neither starts nor ends with a blank line.
    pub text: &'a str,
}

/// Together the chunks hold all of the text but its blank lines and trailing white space.
pub fn chunks(mut rest: &str) -> impl Iterator<Item = Chunk<'_>> {
    let newlines = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count();
    let mut line = 1;
    std::iter::from_fn(move || {
        let blank = &rest[..rest.len() - rest.trim_start().len()];
        let skipped = blank.rfind('\n').map_or(0, |at| at + 1);
        // Deeper indentation than this is padding, and could fill a passage.
        let skipped = if blank.len() - skipped > MAX_BYTES / 4 { blank.len() } else { skipped };
        if blank.len() == rest.len() {
            return None;
        }
        let first_line = line + newlines(blank);
        let (text, after) = rest[skipped..].split_at(end(&rest[skipped..]));
        (line, rest) = (first_line + newlines(text), after);
        Some(Chunk { first_line, text: text.trim_end() })
    })
}

/// Where the first passage of `text` ends.
fn end(text: &str) -> usize {
    let window = &text[..text.floor_char_boundary(MAX_BYTES)];
    let line_ends = memchr::memchr_iter(b'\n', window.as_bytes()).map(|at| at + 1);
    let line_ends = Vec::from_iter(line_ends.take(MAX_LINES));
    let (last, has_room) = (line_ends.last().copied().unwrap_or(0), line_ends.len() < MAX_LINES);
    if last == text.len() || (has_room && window.len() == text.len()) {
        return text.len();
    }
    if has_room && last < MAX_BYTES / 4 {
        return head(text, end_within_line(window)).len();
    }
    let late = line_ends.into_iter().filter(|at| *at >= last / 2);
    late.max_by_key(|at| split_score(&text[..*at], &text[*at..])).unwrap_or(last)
}

/// Where to split a long line: after a sentence, or else after a word.
fn end_within_line(window: &str) -> usize {
    let after = |(at, sign): (usize, &str)| Some(at + sign.len()).filter(|at| *at > MAX_BYTES / 2);
    let sentence = [". ", "。"].iter().find_map(|end| after(window.rmatch_indices(end).next()?));
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
    sentence.or_else(|| after(window.rmatch_indices(is_gap).next()?)).unwrap_or(window.len())
}

/// Scores a split between two lines; higher is better. The best is after a blank line, before a
/// heading or a barely indented definition.
fn split_score(before: &str, after: &str) -> (bool, usize) {
    let previous = before[..before.len() - 1].rsplit('\n').next().unwrap_or_default();
    let start = after.trim_start_matches([' ', '\t']);
    let depth = match start.chars().next() {
        Some('#') if start.len() == after.len() => 0,
        Some('}' | ')' | ']' | '\r' | '\n') | None => usize::MAX,
        Some(_) => 1 + after.len() - start.len(),
    };
    (previous.trim().is_empty(), usize::MAX - depth)
}
