//! Formats text and numbers for display.

use std::borrow::Borrow;

use askama::Template;
use planck_headless::ai::Effort;
use planck_headless::unstable::SIGN_IN_PAGE_NAME;

const LINE_CHARS: usize = 200;

/// One of Planck's own messages, whose only markup is backticks around names.
#[derive(Template)]
#[template(path = "chat/inline_code.html")]
struct InlineCode<'a>(&'a str);

/// Escapes `text` as HTML, and turns its backticks into `<code>`.
pub fn inline_code(text: &str) -> String {
    InlineCode(text).to_string()
}

/// As [`inline_code`], with a link where the notice names the page for signing in.
pub fn notice(text: &str) -> String {
    let link = format!(r#"<a href="/settings/mcp">{}</a>"#, inline_code(SIGN_IN_PAGE_NAME));
    text.split(SIGN_IN_PAGE_NAME).map(inline_code).collect::<Vec<_>>().join(&link)
}

/// The start of `text` with an ellipsis, or `None` if it has at most `chars` characters.
pub fn truncate(text: &str, chars: usize) -> Option<String> {
    text.char_indices().nth(chars).map(|(end, _)| format!("{}…", text[..end].trim_end()))
}

pub fn one_line(text: &str) -> String {
    let start = truncate(text, LINE_CHARS);
    start.as_deref().unwrap_or(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The start of a Markdown text on one line, without the most common markup.
pub fn markdown_preview(text: &str) -> String {
    one_line(text).trim_start_matches(['#', ' ']).replace("**", "").replace('`', "")
}

pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.01 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

/// `unpriced` means that some usage has no known price, so `amount` is only a lower bound.
pub fn cost(amount: f64, unpriced: bool) -> String {
    match unpriced {
        true if amount > 0.0 => dollars(amount) + "+",
        true => "No price".to_owned(),
        false => dollars(amount),
    }
}

/// `cost`, marked if it rests on an estimate.
pub fn mark_estimated(cost: String, is_estimated: bool) -> String {
    if is_estimated { format!("about {cost}") } else { cost }
}

pub fn tokens(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..9_950 => format!("{:.1}k", count as f64 / 1e3),
        9_950..999_500 => format!("{:.0}k", count as f64 / 1e3),
        999_500..999_950_000 => format!("{:.1}M", count as f64 / 1e6),
        _ => format!("{:.1}B", count as f64 / 1e9),
    }
}

pub fn percent(part: u64, whole: u64) -> u64 {
    (part.saturating_mul(100) / whole.max(1)).min(100)
}

/// Whether it is invisible, or reorders its neighbours. Line breaks and tabs do not count.
pub fn is_invisible(letter: char) -> bool {
    let hides = matches!(
        letter,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}'
            | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{3164}' | '\u{feff}' | '\u{ffa0}' | '\u{e0000}'..='\u{e01ef}'
    );
    hides || (letter.is_control() && !matches!(letter, '\n' | '\t'))
}

/// Escapes the characters that are [invisible](is_invisible).
pub fn escape_invisible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_invisible(letter) {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// The `<option>` of each effort, with `chosen` selected.
pub fn effort_options(chosen: impl Borrow<Option<Effort>>) -> String {
    let option = |effort: Effort| {
        let selected = if *chosen.borrow() == Some(effort) { " selected" } else { "" };
        format!("<option value=\"{effort}\"{selected}>{effort}</option>")
    };
    Effort::ALL.map(option).concat()
}
