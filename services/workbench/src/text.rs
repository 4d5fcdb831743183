//! Cuts text to size, and adds notes to it.

pub use planck_sidecar_kit::{head, tail};

/// Drops the middle of a text that exceeds `max` bytes.
pub fn clip(text: String, max: usize) -> String {
    const MARK: &str = "\n[cut]\n";
    if text.len() <= max {
        return text;
    }
    match max.checked_sub(MARK.len()) {
        Some(room) => format!("{}{MARK}{}", head(&text, room / 2), tail(&text, room / 2)),
        None => head(&text, max).to_owned(),
    }
}

/// Adds a remark of ours, in brackets on a line of its own.
pub fn add_note(text: &mut String, note: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(["[", note, "]"]);
}

pub fn line_breaks(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
