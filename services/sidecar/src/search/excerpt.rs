//! Chooses the lines of a passage that show why it was found.

use planck_sidecar_kit::{head, tail};

use crate::index::words::{self, QueryTerm};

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

/// The best lines in their original order, each with its number from 0. If none matches, the first
/// lines.
pub fn lines(text: &str, query_terms: &[QueryTerm]) -> Vec<(usize, String)> {
    let line = |(number, text): (usize, _)| {
        let text = str::trim(text);
        (!text.is_empty()).then(|| Line {
            number,
            text,
            matches: words::matches(text, query_terms),
        })
    };
    let mut lines = Vec::from_iter(text.lines().enumerate().filter_map(line));
    if lines.iter().any(|line| !line.matches.is_empty()) {
        lines.retain(|line| !line.matches.is_empty());
    }
    let (mut weights, mut chosen) =
        (Vec::from_iter(query_terms.iter().map(|it| it.weight)), Vec::new());
    while chosen.len() < MAX_LINES {
        let relevance = |at: &usize| {
            let has = |term: &usize| lines[*at].matches.iter().any(|(_, it)| it == term);
            (0..weights.len()).filter(has).map(|term| weights[term]).sum::<f32>()
        };
        let best = (0..lines.len()).rev().max_by(|a, b| relevance(a).total_cmp(&relevance(b)));
        let Some(line) = best.map(|at| lines.remove(at)) else { break };
        chosen.push((line.number, shortened(&line, &weights)));
        // Terms that are not shown yet come first.
        line.matches.iter().for_each(|(_, term)| weights[*term] = query_terms[*term].weight / 10.0);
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
    // Cut on each side of the match separately, so that the match is shown even inside a longer
    // word.
    let start = focus - tail(&text[..focus], focus.saturating_sub(start)).len();
    let end = focus + head(&text[focus..], MAX_LINE_BYTES - (focus - start)).len();
    let gap = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", gap(start > 0), one_line(&text[start..end]), gap(end < text.len()))
}

/// Replaces line breaks and control characters, with which a name or a text could fake a search
/// hit.
pub fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ")
}
