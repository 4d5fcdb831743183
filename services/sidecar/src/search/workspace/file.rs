//! Reads one file, and makes its passages.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};

use super::source;
use crate::index::{Passage, Revision, SearchableBy, Writer, hash};
use crate::search::chunk;

const MAX_TEXT_BYTES: u64 = 2_000_000;
/// As for `read`, a NUL in these makes a file binary.
const SNIFFED_BYTES: usize = 8 << 10;
/// A fingerprint that matches no file, so that the file is read again at the next check.
const NO_FINGERPRINT: u64 = 0;
/// Two writes this close may get the same timestamp. It is a tick of the kernel's clock, with a
/// margin.
const TICK: Duration = Duration::from_millis(20);
/// The same, where the file system keeps no fractions of a second.
const COARSE_TICK: Duration = Duration::from_secs(2);
const MINIFIED_LINE_BYTES: usize = 1_000;

/// A hash of the file's metadata. It changes whenever the content does, since no program can set
/// `ctime`.
pub fn fingerprint(file: &Metadata) -> u64 {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    let times = times.map(i64::to_le_bytes);
    hash(&[times.as_flattened(), &file.len().to_le_bytes(), &file.ino().to_le_bytes()]) | 1
}

/// The file's text. It is empty for a file that should not be searched.
pub fn text(root: &Path, path: &Path) -> (Revision, String) {
    let (revision, content) = read(root, path, MAX_TEXT_BYTES);
    let text = decode(&content.unwrap_or_default());
    let is_binary = text[..text.floor_char_boundary(SNIFFED_BYTES)].contains('\0');
    let is_skipped = is_binary || is_minified(&text) || has_private_key(&text);
    (revision, if is_skipped { String::new() } else { text })
}

/// No content if the file is too large or cannot be read.
pub fn read(root: &Path, path: &Path, max_bytes: u64) -> (Revision, Option<Vec<u8>>) {
    let path = root.join(path);
    let attempt = || {
        let file = open(&path)?;
        // A folder above it may have become a link since the walk.
        if path.canonicalize()? != path {
            return Err(io::Error::from(ErrorKind::NotFound));
        }
        let mut status = file.metadata()?;
        if was_just_changed(&status) && status.ctime_nsec() != 0 {
            std::thread::sleep(TICK);
            status = file.metadata()?;
        }
        let fingerprint =
            if was_just_changed(&status) { NO_FINGERPRINT } else { fingerprint(&status) };
        let revision = Revision { fingerprint, time: status.mtime().try_into().unwrap_or(0) };
        if status.len() > max_bytes {
            return Ok((revision, None));
        }
        let mut content = Vec::with_capacity(status.len() as usize + 1);
        file.take(max_bytes).read_to_end(&mut content)?;
        Ok((revision, Some(content)))
    };
    let before = path.symlink_metadata().ok().filter(|status| !was_just_changed(status));
    attempt().unwrap_or_else(|error: io::Error| {
        // An unreadable file is not retried until its mode or owner changes, which changes the
        // fingerprint.
        let refused = before.filter(|_| error.kind() == ErrorKind::PermissionDenied);
        (
            Revision { fingerprint: refused.as_ref().map_or(NO_FINGERPRINT, fingerprint), time: 0 },
            None,
        )
    })
}

/// Opens only a regular file. It follows no symlink, and does not block on a FIFO.
pub fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags | OFlags::NOCTTY, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(ErrorKind::InvalidInput.into()) }
}

/// UTF-8, or what a BOM says.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Adds the file's passages, and returns how many. A file with none gets an entry that holds only
/// its fingerprint.
pub fn add(writer: &Writer, path: &Path, revision: Revision, text: &str) -> tantivy::Result<u64> {
    let title = path.to_string_lossy().into_owned();
    let mut passage =
        Passage { source: source(path).to_vec(), title, revision, ..Passage::default() };
    let mut count = 0;
    for chunk in chunk::chunks(text) {
        chunk.text.clone_into(&mut passage.text);
        passage.location = chunk.first_line.to_string();
        writer.add(&passage, SearchableBy::Meaning)?;
        count += 1;
    }
    if count == 0 {
        writer.add(&passage, SearchableBy::Source)?;
    }
    Ok(count.max(1))
}

/// Whether the file changed so recently that another write could leave its fingerprint the same.
fn was_just_changed(file: &Metadata) -> bool {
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
