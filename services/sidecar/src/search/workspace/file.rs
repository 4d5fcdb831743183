//! Reads one file, and makes its passages.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};

use super::source;
use crate::index::{Mark, Passage, Reach, Writer, hash};
use crate::search::cut;

const MAX_TEXT_BYTES: u64 = 2_000_000;
/// As for `read`, a NUL in these makes a file binary.
const SNIFFED_BYTES: usize = 8 << 10;
/// The stamp of a file that must be read again at the next check. No file has it.
const UNSETTLED: u64 = 0;
/// Two writes this close may get the same time: a tick of the kernel's clock, with a margin.
const TICK: Duration = Duration::from_millis(20);
/// The same, where the file system keeps no fractions of a second.
const COARSE_TICK: Duration = Duration::from_secs(2);
const MINIFIED_LINE_BYTES: usize = 1_000;

/// Changes whenever the content does: no program can set the time of the last change of status.
pub fn stamp(file: &Metadata) -> u64 {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    let times = times.map(i64::to_le_bytes);
    hash(&[times.as_flattened(), &file.len().to_le_bytes(), &file.ino().to_le_bytes()]) | 1
}

/// Empty for a file that is not to be searched.
pub fn text(root: &Path, path: &Path) -> (Mark, String) {
    let (mark, content) = read(root, path, MAX_TEXT_BYTES);
    let text = decode(&content.unwrap_or_default());
    let is_binary = text[..text.floor_char_boundary(SNIFFED_BYTES)].contains('\0');
    let is_skipped = is_binary || is_minified(&text) || has_private_key(&text);
    (mark, if is_skipped { String::new() } else { text })
}

/// No content if the file is too large or cannot be read.
pub fn read(root: &Path, path: &Path, max_bytes: u64) -> (Mark, Option<Vec<u8>>) {
    let path = root.join(path);
    let attempt = || {
        let file = open(&path)?;
        // A folder above it may have become a link since the walk.
        if path.canonicalize()? != path {
            return Err(io::Error::from(ErrorKind::NotFound));
        }
        let mut status = file.metadata()?;
        if is_fresh(&status) && status.ctime_nsec() != 0 {
            std::thread::sleep(TICK);
            status = file.metadata()?;
        }
        let stamp = if is_fresh(&status) { UNSETTLED } else { stamp(&status) };
        let mark = Mark { stamp, time: status.mtime().try_into().unwrap_or(0) };
        if status.len() > max_bytes {
            return Ok((mark, None));
        }
        let mut content = Vec::with_capacity(status.len() as usize + 1);
        file.take(max_bytes).read_to_end(&mut content)?;
        Ok((mark, Some(content)))
    };
    let before = path.symlink_metadata().ok().filter(|status| !is_fresh(status));
    attempt().unwrap_or_else(|error: io::Error| {
        // A change of its mode or owner will change the stamp.
        let refused = before.filter(|_| error.kind() == ErrorKind::PermissionDenied);
        (Mark { stamp: refused.as_ref().map_or(UNSETTLED, stamp), time: 0 }, None)
    })
}

/// Only a regular file: it follows no link, and does not wait on a FIFO.
pub fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags | OFlags::NOCTTY, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(ErrorKind::InvalidInput.into()) }
}

/// UTF-8, or what a BOM says.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Gives the number of entries added. A file with no passages gets one that holds only its stamp.
pub fn add(writer: &Writer, path: &Path, mark: Mark, text: &str) -> tantivy::Result<u64> {
    let title = path.to_string_lossy().into_owned();
    let mut passage = Passage { source: source(path).to_vec(), title, mark, ..Passage::default() };
    let mut count = 0;
    for piece in cut::pieces(text) {
        piece.text.clone_into(&mut passage.text);
        passage.place = piece.first_line.to_string();
        writer.add(&passage, Reach::Meaning)?;
        count += 1;
    }
    if count == 0 {
        writer.add(&passage, Reach::Source)?;
    }
    Ok(count.max(1))
}

/// Whether another write could still leave the stamp as it is.
fn is_fresh(file: &Metadata) -> bool {
    let changed = Duration::new(file.ctime().try_into().unwrap_or(0), file.ctime_nsec() as u32);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.abs_diff(changed) < if file.ctime_nsec() == 0 { COARSE_TICK } else { TICK }
}

/// Mostly long lines of ASCII with few spaces, unlike paragraphs of prose in any script.
fn is_minified(text: &str) -> bool {
    let is_dense = |line: &&str| {
        line.len() > MINIFIED_LINE_BYTES
            && line.bytes().filter(|byte| *byte == b' ' || !byte.is_ascii()).count() * 14
                < line.len()
    };
    text.lines().filter(is_dense).map(str::len).sum::<usize>() * 10 > text.len() * 9
}

/// A PEM or PGP header with a key after it, as lines or in a JSON string.
fn has_private_key(text: &str) -> bool {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    memchr::memmem::find_iter(text.as_bytes(), "PRIVATE KEY").any(|at| {
        let after = &text.as_bytes()[at..text.len().min(at + 300)];
        let is_header = [&b"PRIVATE KEY-----"[..], b"PRIVATE KEY BLOCK-----"];
        is_header.iter().any(|header| after.starts_with(header))
            && after.split(|byte| !is_base64(byte)).any(|run| run.len() >= 40)
    })
}
