//! Shows the part of a file that is most like a text that was not found in it.

use std::collections::{BTreeMap, HashMap};

use crate::text;

const SHOWN_LINES: usize = 30;
const SHOWN_LINE_BYTES: usize = 300;
const COMPARED_WORDS: usize = 2_000;
/// A word in more lines than this says little about where the text is.
const COMMON: usize = 200;

/// A sentence and the numbered lines, or advice to read the file if nothing in it is alike.
pub fn show(file: &str, wanted: &str) -> String {
    let length = wanted.lines().count();
    let is_short = file.lines().nth(SHOWN_LINES).is_none() && !file.is_empty();
    let (lead, start, count) = match best_start(file, wanted) {
        Some(start) => ("The nearest text is", start.saturating_sub(2), length + 4),
        None if is_short => ("The file has", 0, SHOWN_LINES),
        None => return "Nothing in the file is like it. Read the file again.".to_owned(),
    };
    let lines = file.lines().enumerate().skip(start).take(count.min(SHOWN_LINES));
    let lines = lines.map(|(at, line)| {
        let shown = text::head(line, SHOWN_LINE_BYTES);
        format!("\n{}\t{shown}{}", at + 1, if shown.len() < line.len() { "[cut]" } else { "" })
    });
    format!("{lead}:{}", String::from_iter(lines))
}

/// Each word votes for the starts that would put it on a line of the file that has it. A rare word
/// counts for more.
fn best_start(file: &str, wanted: &str) -> Option<usize> {
    let wanted = Vec::from_iter(words(wanted).take(COMPARED_WORDS));
    let mut places: HashMap<_, _> = wanted.iter().map(|(_, word)| (*word, Vec::new())).collect();
    for (line, word) in words(file) {
        if let Some(lines) = places.get_mut(word).filter(|it| it.len() <= COMMON) {
            lines.extend((lines.last() != Some(&line)).then_some(line));
        }
    }
    let mut votes = BTreeMap::new();
    for (offset, word) in wanted {
        let lines = &places[word];
        for line in lines {
            *votes.entry(line.saturating_sub(offset)).or_insert(0) += COMMON / lines.len();
        }
    }
    votes.into_iter().rev().max_by_key(|(_, votes)| *votes).map(|(start, _)| start)
}

/// Each word, with the index of its line.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.lines().enumerate().flat_map(|(at, line)| {
        let words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.filter(|word| !word.is_empty()).map(move |word| (at, word))
    })
}
