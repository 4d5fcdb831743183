//! Formats text for models, and shortens it at character boundaries.

use indexmap::IndexMap;
use planck_ai::{Content, Message, ToolResult};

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
pub(crate) fn comma_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

/// A conversation as plain lines. Each tool result is cut to `result_bytes`, unless its tool is in
/// `whole`. Each result follows its own call, in whatever order the calls ended.
pub(crate) fn transcript(messages: &[Message], result_bytes: usize, whole: &[&str]) -> String {
    let shown = |result: &ToolResult, max_bytes| {
        format!("Result: {}", head_and_tail(&Content::to_text(&result.content), max_bytes, ""))
    };
    let mut lines = Vec::new();
    for round in messages.chunk_by(|_, next| matches!(next, Message::ToolResult(_))) {
        let results = round.iter().filter_map(|message| match message {
            Message::ToolResult(result) => Some((&result.call_id, result)),
            _ => None,
        });
        let mut results: IndexMap<_, _> = results.collect();
        match &round[0] {
            Message::Assistant(reply) => {
                let text = reply.text();
                lines.extend((!text.is_empty()).then(|| format!("Agent: {text}")));
                for call in reply.calls() {
                    let arguments = call.arguments().map(ToString::to_string).unwrap_or_default();
                    let arguments =
                        head_and_tail(&arguments, MAX_ARGUMENT_BYTES.min(result_bytes), "");
                    lines.push(format!("Call: {} {arguments}", call.name));
                    let limit =
                        if whole.contains(&&*call.name) { usize::MAX } else { result_bytes };
                    lines.extend(results.swap_remove(&call.id).map(|result| shown(result, limit)));
                }
            }
            Message::ToolResult(_) => {}
            given => lines.push(format!("To the agent: {}", Content::to_text(given.content()))),
        }
        // A turn that was resumed after a restart begins with results whose calls are not in
        // `messages`.
        lines.extend(results.into_values().map(|result| shown(result, result_bytes)));
    }
    lines.join("\n")
}
