//! Replaces text in a file's bytes. LF and CRLF match each other, the new text takes the endings of
//! the lines that it replaces, and every byte outside a match is kept.

use std::borrow::Cow;

use memchr::{memchr, memmem, memrchr};

use crate::call::Failure;
use crate::text;

pub const MAX_BYTES: usize = 100_000_000;
const LISTED_MATCHES: usize = 5;

pub struct Replaced {
    pub content: Vec<u8>,
    pub count: usize,
    pub first_line: usize,
}

/// `None` if `old` is not in the file.
pub fn replace(file: &[u8], old: &str, new: &str, all: bool) -> Result<Option<Replaced>, Failure> {
    let (old, new) = (old.as_bytes(), new.as_bytes());
    // Strings that differ only in their endings ask for a change of endings: take those literally.
    let literal = with_lf(old) == with_lf(new);
    let (haystack, needle) =
        if literal { (file.into(), old.into()) } else { (with_lf(file), with_lf(old)) };
    let Some(first) = memmem::find(&haystack, &needle) else { return Ok(None) };
    // From the next byte on, because matches that overlap are just as ambiguous.
    if !all && memmem::find(&haystack[first + 1..], &needle).is_some() {
        return Err(ambiguous(&haystack, &needle));
    }
    let mut content = Vec::with_capacity(file.len());
    let mut endings = Endings::new(file, new);
    let (mut count, mut copied, mut searched) = (0, 0, 0);
    for at in memmem::find_iter(&haystack, &needle) {
        let step = |from, by| if literal { from + by } else { skip(file, from, by) };
        let start = step(copied, at - searched);
        let end = step(start, needle.len());
        content.extend_from_slice(&file[copied..start]);
        if literal {
            content.extend_from_slice(new);
        } else {
            push_with_endings(&mut content, new, &file[start..end], endings.at(start));
        }
        if content.len() + (file.len() - end) > MAX_BYTES {
            return Err("The edit would take it over 100 MB. Replace less.".into());
        }
        (count, copied, searched) = (count + 1, end, at + needle.len());
    }
    content.extend_from_slice(&file[copied..]);
    if content == file {
        return Err("The edit gives the same bytes. Read the file again.".into());
    }
    Ok(Some(Replaced { content, count, first_line: line_at(&haystack, first) }))
}

/// `new` as the whole text of a file that held `old`, with the endings of the lines that it
/// replaces. Text that has a CRLF of its own is taken as meant, unless `old` has no other ending.
pub fn with_endings_of(old: &str, new: &str) -> String {
    let crlf_count = old.matches("\r\n").count();
    let is_mixed = crlf_count < old.matches('\n').count();
    if crlf_count == 0 || is_mixed && new.contains("\r\n") {
        return new.to_owned();
    }
    let mut content = Vec::with_capacity(new.len() + crlf_count);
    let (old, new) = (old.as_bytes(), new.as_bytes());
    push_with_endings(&mut content, new, old, Endings::new(old, new).last);
    String::from_utf8_lossy(&content).into_owned()
}

fn with_lf(bytes: &[u8]) -> Cow<'_, [u8]> {
    let mut plain = Vec::new();
    let mut copied = 0;
    for at in memmem::find_iter(bytes, b"\r\n") {
        plain.extend_from_slice(&bytes[copied..at]);
        copied = at + 1;
    }
    if copied == 0 {
        return bytes.into();
    }
    plain.extend_from_slice(&bytes[copied..]);
    plain.into()
}

/// The offset in `file` that lies `count` bytes after `from`, when a CRLF counts as one.
fn skip(file: &[u8], from: usize, count: usize) -> usize {
    (0..count).fold(from, |at, _| at + if file[at..].starts_with(b"\r\n") { 2 } else { 1 })
}

/// Finds the line ending at each of an ascending series of offsets, in one pass over the file.
struct Endings<'a> {
    file: &'a [u8],
    next_break: Option<usize>,
    /// For a last line with no ending of its own.
    last: &'static [u8],
}

impl<'a> Endings<'a> {
    fn new(file: &'a [u8], new: &[u8]) -> Self {
        let last_in = |bytes| memrchr(b'\n', bytes).map(|at| ending_of(&bytes[..=at]));
        let last = last_in(file).or_else(|| last_in(new)).unwrap_or(b"\n");
        Self { file, next_break: memchr(b'\n', file), last }
    }

    fn at(&mut self, offset: usize) -> &'static [u8] {
        if self.next_break.is_some_and(|at| at < offset) {
            self.next_break = memchr(b'\n', &self.file[offset..]).map(|at| offset + at);
        }
        self.next_break.map_or(self.last, |at| ending_of(&self.file[..=at]))
    }
}

fn ending_of(line: &[u8]) -> &'static [u8] {
    match line {
        [.., b'\r', b'\n'] => b"\r\n",
        [.., b'\n'] => b"\n",
        _ => b"",
    }
}

/// Each line's text and ending.
pub fn lines(bytes: &[u8]) -> Vec<(&[u8], &[u8])> {
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    lines.map(|line| line.split_at(line.len() - ending_of(line).len())).collect()
}

/// In a file of mixed endings, a line that the edit repeats keeps its own.
fn push_with_endings(content: &mut Vec<u8>, new: &[u8], matched: &[u8], usual: &[u8]) {
    /// How far ahead a repeated line is looked for, which keeps a large edit linear.
    const LOOKAHEAD: usize = 200;
    let old = lines(matched);
    let mut next = 0;
    for (line, ending) in lines(new) {
        content.extend_from_slice(line);
        let repeated = old[next..].iter().take(LOOKAHEAD).position(|(text, _)| *text == line);
        next += repeated.unwrap_or(0);
        if !ending.is_empty() {
            let replaced = old.get(next).or(old.last()).map(|(_, ending)| *ending);
            content
                .extend_from_slice(replaced.filter(|ending| !ending.is_empty()).unwrap_or(usual));
        }
        next += usize::from(repeated.is_some());
    }
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    text::line_breaks(&bytes[..offset]) + 1
}

fn ambiguous(haystack: &[u8], needle: &[u8]) -> Failure {
    let count = memmem::find_iter(haystack, needle).count().max(2);
    let matches = memmem::find_iter(haystack, needle).take(LISTED_MATCHES);
    let mut lines: Vec<_> = matches.map(|at| line_at(haystack, at).to_string()).collect();
    lines.dedup();
    let lines = lines.join(", ");
    let more = if count > LISTED_MATCHES { ", ..." } else { "" };
    format!(
        "`old_string` occurs {count} times (line {lines}{more}). \
         Include more of the text around it, or set `replace_all`."
    )
    .into()
}
