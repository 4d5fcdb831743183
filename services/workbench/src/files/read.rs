//! The `read` tool.

use std::io::{self, BufRead, Read};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{image, open};
use crate::call::{Call, INTERRUPTED, Outcome, Reply};
use crate::{paths, text};

/// Kept free for the notes that follow a page.
const NOTE_BYTES: usize = 250;
const LONGEST_CHARACTER: usize = 4;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    /// Only to continue a cut line
    column: Option<usize>,
}

/// A place in a file. Both count from 1, the column in bytes.
#[derive(Clone, Copy)]
struct Position {
    line: usize,
    column: usize,
}

pub fn run(arguments: Arguments, call: &Call) -> Outcome {
    let given = &arguments.path;
    if arguments.limit == Some(0) {
        return Err("`limit` must be at least 1. Leave it out to read all that fits.".into());
    }
    let failed = |error: io::Error| match call.stop.is_cancelled() {
        true => INTERRUPTED.into(),
        false => paths::failure("read", given, &error),
    };
    let (mut file, metadata) = open::regular(&paths::resolve(call, given)?, given)?;
    let size = metadata.len();
    if let Some(format) = image::Format::of(&file) {
        return image::read(&mut file, format, size, given, call);
    }
    let reader = open::text(file, &call.stop).map_err(failed)?;
    let mut reader = reader.ok_or_else(|| open::binary_failure(given, size))?;
    let start = Position {
        line: arguments.offset.unwrap_or(1).max(1),
        column: arguments.column.unwrap_or(1).max(1),
    };
    if let Some(problem) = advance(&mut reader, start).map_err(failed)? {
        return Err(problem.into());
    }
    // More than a page is read, which tells whether the file goes on.
    let room = call.max_bytes.saturating_sub(NOTE_BYTES).max(LONGEST_CHARACTER);
    let mut bytes = Vec::new();
    reader.take((room + LONGEST_CHARACTER) as u64).read_to_end(&mut bytes).map_err(failed)?;
    let end = page_end(&bytes, arguments.limit.unwrap_or(usize::MAX), room);
    Ok(Reply::Text(render(&bytes[..end], start, end < bytes.len(), size)))
}

/// Skips to `start` in constant memory, or says why the file has no such place.
fn advance(reader: &mut impl BufRead, start: Position) -> io::Result<Option<String>> {
    let Position { line, column } = start;
    let mut lines = 0;
    while lines + 1 < line && reader.skip_until(b'\n')? > 0 {
        lines += 1;
    }
    if line > 1 && reader.fill_buf()?.is_empty() {
        return Ok(Some(format!("`offset` {line} is past the end: the file has {lines} lines.")));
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
    let fits = text::fitting(&bytes[..wanted], room);
    if fits == wanted {
        return wanted;
    }
    memchr::memrchr(b'\n', &bytes[..fits]).map_or(fits, |at| at + 1)
}

fn render(bytes: &[u8], start: Position, more: bool, size: u64) -> String {
    let mut page = String::from_utf8_lossy(bytes).into_owned();
    let mut notes = Vec::new();
    if page.as_bytes() != bytes {
        notes.push("Bytes that are not UTF-8 are shown as \u{FFFD}.".to_owned());
    }
    let Position { line, column } = start;
    let next = line + text::line_breaks(bytes);
    if more && next == line {
        let column = column + bytes.len();
        notes
            .push(format!("Line {line} is cut here. Continue with offset={line} column={column}."));
    } else if more {
        let last = next - 1;
        notes.push(format!(
            "Lines {line}-{last} of a {size}-byte file. Continue with offset={next}."
        ));
    } else if page.is_empty() {
        notes.push("The file is empty.".to_owned());
    } else if page.trim().is_empty() {
        // Providers refuse a blank result.
        notes.push("Only white space, up to the end of the file.".to_owned());
    }
    if !notes.is_empty() {
        text::add_note(&mut page, &notes.join(" "));
    }
    page
}
