//! Chooses the lines of a passage that show why it was found.

use planck_sidecar_kit::{head, tail};

use crate::index::words::{self, Sought};

const MAX_LINES: usize = 4;
const MAX_LINE_BYTES: usize = 240;
/// What is shown before the first match of a line that is too long.
const LEAD_BYTES: usize = 60;

struct Line<'a> {
    number: usize,
    text: &'a str,
    /// As [`words::matches`] gives them.
    matches: Vec<(usize, usize)>,
}

/// Lines in their order, each with its number from 0: the first ones, if none matches.
pub fn lines(text: &str, sought: &[Sought]) -> Vec<(usize, String)> {
    let line = |(number, text): (usize, _)| {
        let text = str::trim(text);
        (!text.is_empty()).then(|| Line { number, text, matches: words::matches(text, sought) })
    };
    let mut lines = Vec::from_iter(text.lines().enumerate().filter_map(line));
    if lines.iter().any(|line| !line.matches.is_empty()) {
        lines.retain(|line| !line.matches.is_empty());
    }
    let (mut weights, mut chosen) = (Vec::from_iter(sought.iter().map(|it| it.weight)), Vec::new());
    while chosen.len() < MAX_LINES {
        let worth = |at: &usize| {
            let has = |term: &usize| lines[*at].matches.iter().any(|(_, it)| it == term);
            (0..weights.len()).filter(has).map(|term| weights[term]).sum::<f32>()
        };
        let best = (0..lines.len()).rev().max_by(|a, b| worth(a).total_cmp(&worth(b)));
        let Some(line) = best.map(|at| lines.remove(at)) else { break };
        chosen.push((line.number, shortened(&line, &weights)));
        // Terms that are not shown yet come first.
        line.matches.iter().for_each(|(_, term)| weights[*term] = sought[*term].weight / 10.0);
    }
    chosen.sort();
    chosen
}

fn shortened(Line { text, matches, .. }: &Line, weights: &[f32]) -> String {
    let shown_from = |start: &usize| {
        let is_shown = |at: usize| (*start..start + MAX_LINE_BYTES - LEAD_BYTES).contains(&at);
        let has = |term: &usize| matches.iter().any(|(at, it)| it == term && is_shown(*at));
        (0..weights.len()).filter(has).map(|term| weights[term]).sum::<f32>()
    };
    let places = matches.iter().rev().map(|(at, _)| *at);
    let focus = places.max_by(|a, b| shown_from(a).total_cmp(&shown_from(b))).unwrap_or(0);
    let start = focus.saturating_sub(LEAD_BYTES).min(text.len().saturating_sub(MAX_LINE_BYTES));
    // The words that were found stay, even if a longer one holds them.
    let start = focus - tail(&text[..focus], focus.saturating_sub(start)).len();
    let end = focus + head(&text[focus..], MAX_LINE_BYTES - (focus - start)).len();
    let gap = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", gap(start > 0), one_line(&text[start..end]), gap(end < text.len()))
}

/// Without the characters that would let a name or a text pass for a hit of its own.
pub fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ")
}
