//! Shortens text for people.

const LINE_CHARS: usize = 60;

/// At most `chars` characters, and an ellipsis if there were more.
pub(crate) fn truncate(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or(text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// The start of the first line, short enough to name a session or a prompt.
pub(crate) fn first_line(text: &str) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default().trim_end();
    match line.char_indices().nth(LINE_CHARS) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line.to_owned(),
    }
}
