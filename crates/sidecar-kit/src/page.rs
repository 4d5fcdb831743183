//! Shows a long text a part at a time, as `read` does.

use std::io::{self, BufRead, Read};

use crate::cut::before_word;

/// Kept free for the notes that follow a page.
const NOTE_BYTES: usize = 250;
const LONGEST_CHARACTER: usize = 4;

/// The part of a text that a model asks for.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    start: Position,
    lines: usize,
}

/// A place in a text. Both count from 1, the column in bytes.
#[derive(Clone, Copy, Debug)]
struct Position {
    line: usize,
    column: usize,
}

impl Page {
    /// Takes a tool's `offset` (the first line), `limit` (a number of lines) and `column` (the byte
    /// at which to continue a line that was cut).
    pub fn new(
        offset: Option<usize>,
        limit: Option<usize>,
        column: Option<usize>,
    ) -> Result<Self, String> {
        if limit == Some(0) {
            return Err("`limit` must be at least 1. Leave it out to read all that fits.".into());
        }
        let start =
            Position { line: offset.unwrap_or(1).max(1), column: column.unwrap_or(1).max(1) };
        Ok(Self { start, lines: limit.unwrap_or(usize::MAX) })
    }

    /// Returns this page of `text` within `max_bytes`, ending with the arguments for the next page.
    /// The error says why the text has no such page.
    pub fn of(self, text: &str, max_bytes: usize) -> Result<String, String> {
        self.read(text.as_bytes(), text.len() as u64, "text", max_bytes)
            .map_err(|error| error.to_string())?
    }

    /// As [`of`](Self::of), in constant memory, for a file of `size` bytes.
    pub fn of_file(
        self,
        file: impl BufRead,
        size: u64,
        max_bytes: usize,
    ) -> io::Result<Result<String, String>> {
        self.read(file, size, "file", max_bytes)
    }

    fn read(
        self,
        mut reader: impl BufRead,
        size: u64,
        noun: &str,
        max_bytes: usize,
    ) -> io::Result<Result<String, String>> {
        if let Some(problem) = skip_to(&mut reader, self.start, noun)? {
            return Ok(Err(problem));
        }
        // Reading a little more than a page shows whether the text continues.
        let room = max_bytes.saturating_sub(NOTE_BYTES).max(LONGEST_CHARACTER);
        let mut bytes = Vec::new();
        reader.take((room + LONGEST_CHARACTER) as u64).read_to_end(&mut bytes)?;
        let end = page_end(&bytes, self.lines, room);
        Ok(Ok(render(&bytes[..end], self.start, end < bytes.len(), size, noun)))
    }
}

/// Skips to `start` in constant memory, or says why the text has no such place.
fn skip_to(reader: &mut impl BufRead, start: Position, noun: &str) -> io::Result<Option<String>> {
    let Position { line, column } = start;
    let mut lines = 0;
    while lines + 1 < line && reader.skip_until(b'\n')? > 0 {
        lines += 1;
    }
    if line > 1 && reader.fill_buf()?.is_empty() {
        return Ok(Some(format!("`offset` {line} is past the end: the {noun} has {lines} lines.")));
    }
    let mut to_skip = column - 1;
    while to_skip > 0 {
        let buffer = reader.fill_buf()?;
        let count = buffer.len().min(to_skip);
        let in_line = count > 0 && !buffer[..count].contains(&b'\n');
        reader.consume(count);
        to_skip -= count;
        if !in_line || reader.fill_buf()?.is_empty() {
            return Ok(Some(format!("Line {line} ends before `column` {column}. Leave that out.")));
        }
    }
    Ok(None)
}

/// A page holds whole lines, unless its first line alone is too long.
fn page_end(bytes: &[u8], limit: usize, room: usize) -> usize {
    let wanted = memchr::memchr_iter(b'\n', bytes).nth(limit - 1).map_or(bytes.len(), |at| at + 1);
    let fits = bytes_that_fit(&bytes[..wanted], room);
    if fits == wanted {
        return wanted;
    }
    memchr::memrchr(b'\n', &bytes[..fits]).map_or_else(|| before_word(bytes, fits), |at| at + 1)
}

fn render(bytes: &[u8], start: Position, more: bool, size: u64, noun: &str) -> String {
    let mut page = String::from_utf8_lossy(bytes).into_owned();
    let mut notes = Vec::new();
    if page.as_bytes() != bytes {
        let note = "The file is not UTF-8, so some bytes are shown as \u{FFFD}. Read it again with \
            its `encoding`, such as windows-1252.";
        notes.push(note.to_owned());
    }
    let Position { line, column } = start;
    let next = line + memchr::memchr_iter(b'\n', bytes).count();
    if more && next == line {
        let column = column + bytes.len();
        notes
            .push(format!("Line {line} is cut here. Continue with offset={line} column={column}."));
    } else if more {
        let last = next - 1;
        notes.push(format!(
            "Lines {line}-{last} of a {size}-byte {noun}. Continue with offset={next}."
        ));
    } else if page.is_empty() {
        notes.push(format!("The {noun} is empty."));
    } else if page.trim().is_empty() {
        // Providers refuse a blank result.
        notes.push(format!("Only white space, up to the end of the {noun}."));
    }
    if !notes.is_empty() {
        let apart = if page.is_empty() || page.ends_with('\n') { "" } else { "\n" };
        page += &format!("{apart}[{}]", notes.join(" "));
    }
    page
}

/// How many of `bytes` fit in `max` bytes once decoded, given that invalid ones grow to U+FFFD.
fn bytes_that_fit(bytes: &[u8], max: usize) -> usize {
    let (mut taken, mut room) = (0, max);
    for chunk in bytes.utf8_chunks() {
        let valid = chunk.valid().floor_char_boundary(room);
        taken += valid;
        match (room - valid).checked_sub(char::REPLACEMENT_CHARACTER.len_utf8()) {
            Some(left) if valid == chunk.valid().len() => room = left,
            _ => break,
        }
        taken += chunk.invalid().len();
    }
    taken
}
