//! Keeps the latest output of a background job in a file of bounded size.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::running::Sink;
use crate::scratch::{Pinned, Scratch};
use crate::text;

const MAX_BYTES: usize = 2_000_000;
/// How much a rotation keeps, so that `tail` always has something to show.
const CARRIED_BYTES: usize = 64_000;

pub struct Log {
    pinned: Pinned,
    total: usize,
    /// The file's length, or `None` if a failed write left a gap in it.
    length: Option<usize>,
    /// At least the last `CARRIED_BYTES` bytes.
    recent: Vec<u8>,
}

impl Log {
    pub fn new(scratch: &Scratch) -> io::Result<Self> {
        Ok(Self { pinned: scratch.pin()?, total: 0, length: Some(0), recent: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        self.pinned.path()
    }

    /// Says what the file holds, and where it is.
    pub fn describe(&self) -> String {
        let total = self.total;
        let path = self.path().display();
        match self.length {
            Some(length) if length == total => format!("All {total} bytes of output are in {path}"),
            Some(_) => format!("The latest of {total} bytes of output are in {path}"),
            None => format!("Not all of the {total} bytes of output could be saved in {path}"),
        }
    }

    /// The end of the output, within `max` bytes.
    pub fn tail(&self, max: usize) -> String {
        let recent = String::from_utf8_lossy(&self.recent);
        let tail = text::tail(&recent, max);
        // Half a line can mislead, so cut between lines where that costs little.
        let first_break = tail.find('\n').filter(|at| tail.len() < recent.len() && *at < max / 4);
        tail[first_break.map_or(0, |at| at + 1)..].to_owned()
    }

    /// Rewrites the file in place, so that a reader who has it open follows along.
    fn rotate(&self) -> io::Result<usize> {
        let carried = &self.recent[self.recent.len().saturating_sub(CARRIED_BYTES)..];
        let dropped = self.total - carried.len();
        let mut content = Vec::new();
        if dropped > 0 {
            content
                .extend(format!("[The first {dropped} bytes of output were dropped.]\n").bytes());
        }
        content.extend_from_slice(carried);
        self.pinned.file().write_all_at(&content, 0)?;
        self.pinned.file().set_len(content.len() as u64)?;
        Ok(content.len())
    }
}

impl Sink for Log {
    const YIELDS: bool = true;

    fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        self.recent.extend_from_slice(bytes);
        if self.recent.len() > 2 * CARRIED_BYTES {
            self.recent.drain(..self.recent.len() - CARRIED_BYTES);
        }
        let file = self.pinned.file();
        let room = self.length.filter(|length| length + bytes.len() <= MAX_BYTES);
        let appended = room.filter(|length| file.write_all_at(bytes, *length as u64).is_ok());
        // Rotating also makes room on a full disk.
        self.length = match appended {
            Some(length) => Some(length + bytes.len()),
            None => self.rotate().ok(),
        };
    }
}
