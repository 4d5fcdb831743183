//! Finds the values in a `.env` file, as the many programs that read such files would.

use std::ops::Range;

use super::{Location, is_word_char, values};

/// The name of a secret that no variable holds, as in a comment.
const UNNAMED: &str = "SECRET";
/// An editor's swap file has a NUL after each line.
const LINE_ENDS: [char; 3] = ['\n', '\r', '\0'];

struct Assignment<'a> {
    name: &'a str,
    start: usize,
    /// Without quotes.
    value: Range<usize>,
}

/// Each secret, with the name of its variable. Lines that are commented out are searched too.
pub(super) fn secrets(text: &str) -> Vec<(String, Location)> {
    let (mut found, mut start) = (Vec::new(), 0);
    while start < text.len() {
        if let Some(Assignment { name, start: context, value }) = assignment(text, start) {
            start = value.end;
            let locations = values::in_variable(text, name, Location { value, context });
            found.extend(locations.into_iter().map(|location| (name.to_owned(), location)));
        }
        let end = line_end(text, start);
        let locations = values::in_free_text(text, start..end);
        found.extend(locations.into_iter().map(|location| (UNNAMED.to_owned(), location)));
        start = end + 1;
    }
    found
}

fn line_end(text: &str, from: usize) -> usize {
    text[from..].find(LINE_ENDS).map_or(text.len(), |length| from + length)
}

fn assignment(text: &str, line_start: usize) -> Option<Assignment<'_>> {
    let end = line_end(text, line_start);
    let line = &text[line_start..end];
    let rest = line.trim_start_matches(|c: char| c.is_whitespace() || c == '#' || c == '\u{feff}');
    let is_comment = line[..line.len() - rest.len()].contains('#');
    let exported = rest.strip_prefix("export").filter(|it| it.starts_with(char::is_whitespace));
    let rest = exported.map_or(rest, str::trim_start);
    let (name, after) = rest.split_at(rest.find(|c| !is_word_char(c) && c != '.')?);
    // Ruby and Node also take `NAME: value`, which in a comment is a sentence.
    let after = (after.trim_start().strip_prefix('='))
        .or_else(|| after.strip_prefix(": ").filter(|_| !is_comment))?;
    let value = value(text, end - after.trim_start().len(), is_comment);
    (!name.is_empty()).then(|| Assignment { name, start: end - rest.len(), value })
}

fn value(text: &str, start: usize, is_comment: bool) -> Range<usize> {
    let (rest, line) = (&text[start..], &text[start..line_end(text, start)]);
    if let Some(quote) = line.chars().next().filter(|first| "\"'`".contains(*first)) {
        // A quote that is never closed must not swallow the lines after it.
        let inside = if is_comment && !line.contains("-----BEGIN") { line } else { rest };
        return match closing_quote(&inside[1..], quote) {
            Some(length) => start + 1..start + 1 + length,
            None => start + 1..start + line.len(),
        };
    }
    if line.starts_with("-----BEGIN")
        && let Some(last_line) = rest.find("-----END")
    {
        return start..line_end(text, start + last_line);
    }
    let is_comment_start = |at: &usize| text[..start + at].ends_with(char::is_whitespace);
    let comment = line.match_indices('#').map(|(at, _)| at).find(is_comment_start);
    start..start + line[..comment.unwrap_or(line.len())].trim_end().len()
}

/// Finds the first quote that ends its line. Only a comment or a `;` may follow it.
fn closing_quote(text: &str, quote: char) -> Option<usize> {
    let mut quotes = text.match_indices(quote).map(|(at, _)| at);
    let ends_its_line = |at: usize| {
        let after = text[at + 1..line_end(text, at)].trim_start();
        after.is_empty() || after.starts_with(['#', ';'])
    };
    let is_escaped =
        |at: usize| quote == '"' && (at - text[..at].trim_end_matches('\\').len()) % 2 == 1;
    let opens_another = |at: usize| at > line_end(text, 0) && text[..at].ends_with('=');
    let last = quotes.find(|at| !is_escaped(*at) && (ends_its_line(*at) || opens_another(*at)))?;
    ends_its_line(last).then_some(last)
}
