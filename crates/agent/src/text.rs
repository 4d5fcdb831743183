//! Text for models, cut to a size and never inside a character.

use planck_ai::{Content, Message};

const MAX_ARGUMENT_BYTES: usize = 600;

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

/// A conversation as plain lines, with at most `result_bytes` of each result but those of the
/// tools in `whole`.
pub(crate) fn transcript(messages: &[Message], result_bytes: usize, whole: &[&str]) -> String {
    let (mut lines, mut uncut) = (Vec::new(), Vec::new());
    for message in messages {
        let given = Content::to_text(message.content());
        match message {
            Message::Assistant(reply) => {
                uncut = reply.calls().filter(|call| whole.contains(&&*call.name)).collect();
                lines.extend(
                    Some(reply.text())
                        .filter(|text| !text.is_empty())
                        .map(|text| format!("Agent: {text}")),
                );
                lines.extend(reply.calls().map(|call| {
                    let arguments = call.arguments().map(ToString::to_string).unwrap_or_default();
                    format!(
                        "Call: {} {}",
                        call.name,
                        head_and_tail(&arguments, MAX_ARGUMENT_BYTES.min(result_bytes), "")
                    )
                }));
            }
            Message::ToolResult(result) if uncut.iter().any(|call| call.id == result.call_id) => {
                lines.push(format!("Result: {given}"))
            }
            Message::ToolResult(_) => {
                lines.push(format!("Result: {}", head_and_tail(&given, result_bytes, "")))
            }
            _ => lines.push(format!("To the agent: {given}")),
        }
    }
    lines.join("\n")
}
