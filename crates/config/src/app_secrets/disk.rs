//! Reads and writes files with secrets, whatever their encoding.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

pub(super) const MAX_BYTES: usize = 1 << 20;

/// Changes whenever the file changes, or the folder gains or loses an entry.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let status = path.symlink_metadata().ok()?;
        let changed = (status.ctime(), status.ctime_nsec());
        Some(Self { inode: status.ino(), size: status.len(), changed })
    }
}

/// In each encoding, decoding and then encoding gives back the same bytes.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Utf8,
    Utf16 {
        is_big_endian: bool,
    },
    /// A character for each byte, which serves for any encoding that extends ASCII.
    Bytes,
}

impl Encoding {
    pub fn of(bytes: &[u8]) -> Self {
        let declared = match bytes {
            [0xFF, 0xFE, ..] => Self::Utf16 { is_big_endian: false },
            [0xFE, 0xFF, ..] => Self::Utf16 { is_big_endian: true },
            _ => Self::Utf8,
        };
        if declared.decode(bytes).is_some() { declared } else { Self::Bytes }
    }

    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        match self {
            Self::Utf8 => String::from_utf8(bytes.to_vec()).ok(),
            Self::Bytes => Some(bytes.iter().copied().map(char::from).collect()),
            Self::Utf16 { is_big_endian } => {
                let (pairs, []) = bytes.as_chunks() else { return None };
                let unit = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
                String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit))).ok()
            }
        }
    }

    pub fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Bytes => text.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect(),
            Self::Utf16 { is_big_endian } => {
                let pair = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                text.encode_utf16().flat_map(pair).collect()
            }
        }
    }
}

/// Reads a plain file, by a path that has no link in it.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    content(&open(path, false)?)
}

/// Writes `new`, but only if the file still holds `old`.
pub fn replace(path: &Path, old: &[u8], new: &[u8]) -> io::Result<()> {
    let file = open(path, true)?;
    if new.len() > MAX_BYTES {
        return Err(too_large());
    }
    if content(&file)? != old {
        return Err(io::Error::other("someone else has just changed it"));
    }
    overwrite(&file, new)?;
    file.sync_all()
}

/// Writes in place, because replacing the file would detach any mount over it.
pub(super) fn overwrite(file: &File, new: &[u8]) -> io::Result<()> {
    let old_length = file.metadata()?.len();
    let (overlap, growth) = new.split_at(new.len().min(old_length as usize));
    // Grow the file first, so that a full disk fails before any old byte is overwritten.
    if let Err(error) = file.write_all_at(growth, old_length) {
        return file.set_len(old_length).and(Err(error));
    }
    file.write_all_at(overlap, 0)?;
    file.set_len(new.len() as u64)
}

/// `path` must be canonical. Fails if a command has replaced any part of it with a link.
fn open(path: &Path, to_write: bool) -> io::Result<File> {
    let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits() as i32;
    let file = File::options().read(true).write(to_write).custom_flags(flags).open(path)?;
    let opened = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
    match file.metadata()?.is_file() && opened.or_else(|_| path.canonicalize())? == path {
        true => Ok(file),
        false => Err(io::Error::other("it is not a plain file")),
    }
}

pub(super) fn content(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn too_large() -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, "it is over 1 MB")
}
