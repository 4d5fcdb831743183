//! Shows a long text a part at a time, as `read` does.

use std::io::{self, BufRead, Read};
use std::path::Path;

use crate::cut::before_word;

/// Kept free for the notes that follow a page.
const NOTE_BYTES: usize = 250;
const LONGEST_CHARACTER: usize = 4;
/// The lines of a larger text are not counted, so that reading a page of it stays quick.
const MAX_COUNTED_BYTES: u64 = 20_000_000;

/// The part of a text that a model asks for.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    start: Position,
    lines: usize,
    is_numbered: bool,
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
        Ok(Self { start, lines: limit.unwrap_or(usize::MAX), is_numbered: false })
    }

    /// Starts each line with its number and a tab, unless the file at `path` is a table, in which
    /// the numbers would read as a column.
    pub fn numbered_for(self, path: &Path) -> Self {
        let is_table = path.extension().is_some_and(|extension| {
            ["csv", "tsv"].iter().any(|table| extension.eq_ignore_ascii_case(table))
        });
        Self { is_numbered: !is_table, ..self }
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
        reader.by_ref().take((room + LONGEST_CHARACTER) as u64).read_to_end(&mut bytes)?;
        let (shown, rest) = bytes.split_at(self.end(&bytes, room));
        let after = match rest {
            [] => After::Nothing,
            _ if size > MAX_COUNTED_BYTES => After::Uncounted { size },
            _ => After::Lines(count_lines(rest.chain(reader))?),
        };
        Ok(Ok(self.render(shown, after, noun)))
    }

    /// What stands before the line at this index of the page.
    fn number(self, index: usize) -> String {
        if self.is_numbered { format!("{}\t", self.start.line + index) } else { String::new() }
    }

    /// A page holds whole lines, unless its first line alone is too long.
    fn end(self, bytes: &[u8], mut room: usize) -> usize {
        let mut end = 0;
        let lines = bytes.split_inclusive(|byte| *byte == b'\n');
        for (index, line) in lines.take(self.lines).enumerate() {
            room = room.saturating_sub(self.number(index).len());
            let Some(left) = room.checked_sub(String::from_utf8_lossy(line).len()) else {
                let cut = || before_word(bytes, bytes_that_fit(line, room.max(LONGEST_CHARACTER)));
                return if index == 0 { cut() } else { end };
            };
            (room, end) = (left, end + line.len());
        }
        end
    }

    fn render(self, bytes: &[u8], after: After, noun: &str) -> String {
        let text = String::from_utf8_lossy(bytes);
        let mut notes = Vec::new();
        if text.as_bytes() != bytes {
            let note = "The file is not UTF-8, so some bytes are shown as \u{FFFD}. Read it again \
                with its `encoding`, such as windows-1252.";
            notes.push(note.to_owned());
        }
        let Position { line, column } = self.start;
        let last = line - 1 + text.split_inclusive('\n').count();
        let (next, column) = (last + 1, column + bytes.len());
        notes.extend(match after {
            After::Nothing if text.is_empty() => Some(format!("The {noun} is empty.")),
            // Providers refuse a blank result.
            After::Nothing if text.trim().is_empty() => {
                Some(format!("Only white space, up to the end of the {noun}."))
            }
            After::Nothing => {
                (self.is_numbered && line > 1).then(|| format!("Lines {line}-{last} of {last}."))
            }
            _ if !text.ends_with('\n') => Some(format!(
                "Line {line} is cut here. Continue with offset={line} column={column}."
            )),
            After::Lines(more) => Some(format!(
                "Lines {line}-{last} of {}. Continue with offset={next}.",
                last + more
            )),
            After::Uncounted { size } => Some(format!(
                "Lines {line}-{last} of a {size}-byte {noun}. Continue with offset={next}."
            )),
        });
        let lines = text.split_inclusive('\n').enumerate();
        let mut page: String = lines.map(|(index, line)| self.number(index) + line).collect();
        if !notes.is_empty() {
            let apart = if page.is_empty() || page.ends_with('\n') { "" } else { "\n" };
            page += &format!("{apart}[{}]", notes.join(" "));
        }
        page
    }
}

/// What follows a page.
enum After {
    Nothing,
    Lines(usize),
    Uncounted { size: u64 },
}

fn count_lines(reader: impl BufRead) -> io::Result<usize> {
    // A file can grow while it is read. Decoding makes it at most three times as large.
    let (mut reader, mut count) = (reader.take(3 * MAX_COUNTED_BYTES), 0);
    while reader.skip_until(b'\n')? > 0 {
        count += 1;
    }
    Ok(count)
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
