//! Cuts text to a size, never inside a character.

/// `text` in at most `max_bytes`: its head and tail around a marker that ends with `note`.
pub(crate) fn head_and_tail(text: &str, max_bytes: usize, note: &str) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let marker = |cut: usize| format!("\n[... {cut} bytes cut{note} ...]\n");
    let room = max_bytes.saturating_sub(marker(text.len()).len());
    let head = text.floor_char_boundary(room / 2);
    let tail = text.ceil_char_boundary(text.len() - room / 2);
    format!("{}{}{}", &text[..head], marker(tail - head), &text[tail..])
}

/// `a, b, c`, or `none`.
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
