//! Collects a command's output in bounded memory.

use std::io;

use super::running::Sink;
use crate::scratch::{Scratch, Spill};
use crate::text;

/// Left free in truncated output, for a note that the harness may add. Otherwise the harness would
/// truncate it again, and remove the marker.
const ADVICE_BYTES: usize = 400;
const NO_OUTPUT: &str = "The command succeeded with no output.";

pub struct Capture<'a> {
    scratch: &'a Scratch,
    max_bytes: usize,
    total: usize,
    /// The first `max_bytes` bytes.
    head: Vec<u8>,
    /// At least the last `max_bytes` bytes.
    tail: Vec<u8>,
    spill: Option<io::Result<Spill>>,
}

impl<'a> Capture<'a> {
    pub fn new(max_bytes: usize, scratch: &'a Scratch) -> Self {
        Self { scratch, max_bytes, total: 0, head: Vec::new(), tail: Vec::new(), spill: None }
    }

    /// The output followed by `status`, all within the limit.
    pub fn finish(mut self, status: &str) -> String {
        let mut note = String::new();
        if !status.is_empty() {
            text::add_note(&mut note, status);
        }
        let room = self.max_bytes.saturating_sub(note.len() + usize::from(!note.is_empty()));
        let mut output = self.output_within(room);
        if !status.is_empty() {
            text::add_note(&mut output, status);
        } else if output.trim().is_empty() {
            // Providers refuse a blank result.
            let room = self.max_bytes.saturating_sub(NO_OUTPUT.len() + "\n[]".len());
            output.truncate(output.floor_char_boundary(room));
            text::add_note(&mut output, NO_OUTPUT);
        }
        output
    }

    /// The output alone, within the limit.
    pub fn into_output(mut self) -> String {
        self.output_within(self.max_bytes)
    }

    fn output_within(&mut self, room: usize) -> String {
        let output = String::from_utf8_lossy(&self.head).into_owned();
        let is_too_long = self.total > self.head.len() || output.len() > room;
        if is_too_long { self.head_and_tail(&output, room) } else { output }
    }

    /// Opens the spill file on first use, when `head` still holds all the earlier output.
    fn spill(&mut self) -> &mut io::Result<Spill> {
        self.spill.get_or_insert_with(|| {
            let mut spill = self.scratch.create()?;
            spill.append(&self.head)?;
            Ok(spill)
        })
    }

    /// The start and the end of the output, around a marker that says where the rest is.
    fn head_and_tail(&mut self, head: &str, room: usize) -> String {
        let total = self.total;
        let rest = match self.spill() {
            Ok(file) if file.saved() == total => {
                format!("Read it all in {}", file.path().display())
            }
            Ok(file) => {
                format!("Read the first {} bytes in {}", file.saved(), file.path().display())
            }
            Err(error) => format!("It could not be saved: {error}"),
        };
        let marker = format!("Output of {total} bytes cut here. {rest}");
        let half =
            room.saturating_sub(marker.len() + "\n[]\n".len() + ADVICE_BYTES.min(room / 8)) / 2;
        let tail = String::from_utf8_lossy(&self.tail);
        let (head, tail) = (text::head(head, half), text::tail(&tail, half));
        // Half a line can mislead, so cut between lines where that costs little.
        let head_end = head.rfind('\n').filter(|at| *at > half / 2).map_or(head.len(), |at| at + 1);
        let tail_start = tail.find('\n').filter(|at| *at < half / 2).map_or(0, |at| at + 1);
        let mut output = head[..head_end].to_owned();
        text::add_note(&mut output, &marker);
        output.extend(["\n", &tail[tail_start..]]);
        output
    }
}

impl Sink for Capture<'_> {
    fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        if self.total > self.max_bytes
            && let Ok(spill) = self.spill()
        {
            // The marker says how much was saved, which covers a full disk.
            let _ = spill.append(bytes);
        }
        self.head.extend_from_slice(&bytes[..bytes.len().min(self.max_bytes - self.head.len())]);
        self.tail.extend_from_slice(bytes);
        if self.tail.len() > 2 * self.max_bytes {
            self.tail.drain(..self.tail.len() - self.max_bytes);
        }
    }
}
