//! Finds an `old_string` that differs from the file only in white space, or in the line numbers
//! that `read` shows, and turns the edit into an exact one.

use std::ops::Range;

use super::indentation::{Indentation, indent};
use super::spacing::{respace, with_blank_lines};

pub enum Miss {
    Absent,
    Several,
    /// The text is there, but it is not clear how the new text should be spaced.
    Spacing,
    Numbers,
}

/// The exact old text, and the new text for it. All three arguments have LF endings.
pub fn fit(file: &str, old: &str, new: &str) -> Result<(String, String), Miss> {
    let miss = match fit_spacing(file, old, new) {
        Err(Miss::Absent) => Miss::Absent,
        other => return other,
    };
    let old = without_numbers(old).filter(|old| !old.trim().is_empty()).ok_or(miss)?;
    // The model numbers new lines as it pleases, but must number all of them or none.
    let new = match new.split_inclusive('\n').map(split_number).collect::<Option<Vec<_>>>() {
        Some(lines) => lines.into_iter().map(|(_, text)| text).collect(),
        None if new.lines().any(|line| split_number(line).is_some()) => return Err(Miss::Numbers),
        None => new.to_owned(),
    };
    let (old, new) = if file.contains(&old) { (old, new) } else { fit_spacing(file, &old, &new)? };
    // If the match starts inside a line, the number was the first column of a table.
    let before = &file[..file.find(&old).unwrap_or_default()];
    let starts_line = before.rsplit('\n').next().is_some_and(|it| it.trim().is_empty());
    if starts_line || old.starts_with('\n') { Ok((old, new)) } else { Err(Miss::Absent) }
}

/// `text` without its line numbers, if every line has one and they follow each other.
pub fn without_numbers(text: &str) -> Option<String> {
    let lines: Vec<_> = text.split_inclusive('\n').map(split_number).collect::<Option<_>>()?;
    let are_in_order = lines.windows(2).all(|pair| pair[0].0.checked_add(1) == Some(pair[1].0));
    are_in_order.then(|| lines.into_iter().map(|(_, text)| text).collect())
}

fn split_number(line: &str) -> Option<(usize, &str)> {
    let (number, text) = line.split_once(['\t', '→'])?;
    Some((number.trim_start_matches(' ').parse().ok()?, text))
}

fn fit_spacing(file: &str, old: &str, new: &str) -> Result<(String, String), Miss> {
    let words = find(file, old)?;
    // An edit of nothing but white space depends on the very thing that did not match.
    if squeezed(old).map(|it| it.1).eq(squeezed(new).map(|it| it.1)) {
        return Err(Miss::Spacing);
    }
    // Where the model's text goes on to the next line's indentation, that is left as it is.
    let last = old.rsplit_once('\n').map(|(_, last)| last).filter(|last| last.trim().is_empty());
    let [old, new] = [old, new].map(|text| text.strip_suffix(last.unwrap_or_default()));
    let (old, new) = old.zip(new).ok_or(Miss::Spacing)?;
    let Range { mut start, end } = with_margins(file, words.clone(), old).ok_or(Miss::Spacing)?;
    let line_start = file[..words.start].rfind('\n').map_or(0, |at| at + 1);
    let first_indent = &file[line_start..words.start];
    let pairs = Vec::from_iter(filled(old).zip(filled(&file[words.clone()])));
    let later = || pairs.iter().skip(1).copied();
    let is_line_start = first_indent.trim().is_empty();
    let skips_indent = !old.starts_with(char::is_whitespace)
        && Indentation::of(later()).is_some_and(|later| later.is_unchanged());
    let whole_first = &file[line_start..words.start + pairs[0].1.len()];
    let first = (is_line_start && !skips_indent).then_some((pairs[0].0, whole_first));
    if first.is_some() {
        start = start.min(line_start);
    }
    let indentation = Indentation::of(first.into_iter().chain(later())).ok_or(Miss::Spacing)?;
    let mut repeatable = first.into_iter().chain(later());
    let mut lines = Vec::new();
    let new = Vec::from_iter(new.split('\n'));
    let respaced = respace(&pairs, &new).ok_or(Miss::Spacing)?;
    for (at, (line, respaced)) in new.into_iter().zip(respaced).enumerate() {
        // A line that the edit only repeats stays as the file has it.
        let mut ahead = repeatable.clone();
        lines.push(if at == 0 && first.is_none() {
            respaced
        } else if let Some((_, real)) = ahead.by_ref().take(200).find(|pair| pair.0 == line) {
            repeatable = ahead;
            real.to_owned()
        } else {
            indentation.apply(&respaced).ok_or(Miss::Spacing)?
        });
    }
    Ok((file[start..end].to_owned(), with_blank_lines(old, &file[words], &lines.join("\n"))))
}

fn filled(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').filter(|line| !line.trim().is_empty())
}

/// The one place where `old` is, from its first word to its last.
fn find(file: &str, old: &str) -> Result<Range<usize>, Miss> {
    let [haystack, needle] = [file, old].map(|it| String::from_iter(squeezed(it).map(|it| it.1)));
    let (lead, trail) = margins(old);
    // White space around `old` must be there too, or ` x` would match the end of `max`.
    let meets = |margin: &str, next: Option<char>| match next {
        Some(next) if margin.contains('\n') => next == '\n',
        Some(next) => margin.is_empty() || next.is_whitespace(),
        None => true,
    };
    let (mut found, mut from) = (None, 0);
    while let Some(at) = haystack[from..].find(&needle).filter(|_| !needle.is_empty()) {
        let (start, end) = (from + at, from + at + needle.len());
        if meets(lead, haystack[..start].chars().next_back())
            && meets(trail, haystack[end..].chars().next())
            && found.replace(start).is_some()
        {
            return Err(Miss::Several);
        }
        from = haystack.ceil_char_boundary(start + 1);
    }
    let skipped = haystack[..found.ok_or(Miss::Absent)?].chars().count();
    let mut matched = squeezed(file).skip(skipped).take(needle.chars().count()).peekable();
    let start = matched.peek().ok_or(Miss::Absent)?.0;
    Ok(start..matched.last().map_or(start, |(at, last)| at + last.len_utf8()))
}

/// The characters and their offsets, with each inner run of white space as one space or line break.
fn squeezed(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut gap = None;
    let inner = text.char_indices().skip_while(|(_, c)| c.is_whitespace());
    inner.flat_map(move |(at, c)| {
        if c.is_whitespace() {
            gap = Some(if c == '\n' { c } else { gap.unwrap_or(' ') });
            return None.into_iter().chain(None);
        }
        gap.take().map(|gap| (at, gap)).into_iter().chain(Some((at, c)))
    })
}

fn margins(text: &str) -> (&str, &str) {
    (&text[..text.len() - text.trim_start().len()], &text[text.trim_end().len()..])
}

/// `words`, widened by as many line breaks as `old` has around its own.
fn with_margins(file: &str, words: Range<usize>, old: &str) -> Option<Range<usize>> {
    let (lead, trail) = margins(old);
    let (mut before, mut after) = (&file[..words.start], &file[words.end..]);
    for _ in lead.matches('\n') {
        before = before.trim_end_matches([' ', '\t']).strip_suffix('\n')?;
    }
    if !lead.is_empty() && !lead.starts_with('\n') {
        before = before.trim_end_matches([' ', '\t']);
    }
    for _ in trail.matches('\n') {
        after = &after[indent(after).len()..];
        after = after.strip_prefix('\n').or(after.is_empty().then_some(after))?;
    }
    if !trail.is_empty() && !trail.contains('\n') {
        after = &after[indent(after).len()..];
    }
    Some(before.len()..file.len() - after.len())
}
