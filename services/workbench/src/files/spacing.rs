//! Keeps the white space inside and between a file's lines, when a model has misremembered it. That
//! space may be data, as in a string, between the columns of a table, or between paragraphs.

use std::collections::{HashMap, HashSet};

/// `new`, with the file's spacing wherever it carries over text of the old lines. `pairs` has the
/// model's and the file's form of each old line that is not blank. `None` if it is not clear which
/// text is carried over.
pub fn respace(pairs: &[(&str, &str)], new: &[&str]) -> Option<Vec<String>> {
    let pairs = Vec::from_iter(pairs.iter().map(|(given, real)| (given.trim(), real.trim())));
    let mut reals = HashMap::new();
    for &(given, real) in &pairs {
        if reals.insert(given, real).is_some_and(|other| other != real) {
            return None;
        }
    }
    let filled = Vec::from_iter(new.iter().map(|line| line.trim()).filter(|it| !it.is_empty()));
    let mut dropped = reals.clone();
    for text in &filled {
        dropped.remove(text);
    }
    // A misremembered line that is not repeated may live on in a changed one.
    let is_in_doubt = dropped.iter().any(|(given, real)| given != real);
    let mut old_in_same_place = pairs.iter().filter(|_| pairs.len() == filled.len());
    let respace_line = |line: &&str| {
        let text = line.trim();
        if text.is_empty() {
            return Some((*line).to_owned());
        }
        let spaced = match (reals.get(text), old_in_same_place.next()) {
            (Some(real), _) => (*real).to_owned(),
            _ if !is_in_doubt || !text.contains(char::is_whitespace) => text.to_owned(),
            (None, Some((given, real))) => changed(given, real, text)?,
            (None, None) => return None,
        };
        Some(line.replacen(text, &spaced, 1))
    };
    new.iter().map(respace_line).collect()
}

/// `new`, whose start and end are spaced like `real` as far as they repeat `given`.
fn changed(given: &str, real: &str, new: &str) -> Option<String> {
    let [given, real, new] = [given, real, new].map(runs);
    if given.len() != real.len() {
        return None;
    }
    let start = given.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let ends = given[start..].iter().rev().zip(new[start..].iter().rev());
    let end = ends.take_while(|(old, new)| old == new).count();
    let (replaced, middle) = (start..given.len() - end, &new[start..new.len() - end]);
    if given[replaced.clone()] != real[replaced.clone()] && middle.len() > 1 {
        return None;
    }
    Some([&real[..start], middle, &real[replaced.end..]].concat().concat())
}

/// The words of `text` and the gaps between them, in order.
fn runs(mut text: &str) -> Vec<&str> {
    let mut runs = Vec::new();
    while let Some(first) = text.chars().next() {
        let end = text.find(|c: char| c.is_whitespace() != first.is_whitespace());
        let (run, rest) = text.split_at(end.unwrap_or(text.len()));
        runs.push(run);
        text = rest;
    }
    runs
}

/// `new`, with the blank lines of `real` after each line that it carries over from `old`, unless it
/// changes those blank lines itself.
pub fn with_blank_lines(old: &str, real: &str, new: &str) -> String {
    let [old, real] = [old, real].map(|text| with_gaps(text.trim()));
    let body = new.trim();
    let lines = with_gaps(body);
    // `None` for a line that `old` has more than once.
    let mut places = HashMap::<Vec<&str>, Option<usize>>::new();
    for (at, (line, _)) in old.iter().enumerate() {
        places.entry(words(line)).and_modify(|place| *place = None).or_insert(Some(at));
    }
    let carried: HashSet<Vec<&str>> = lines.iter().map(|(line, _)| words(line)).collect();
    let breaks = |gap: &str| gap.matches('\n').count();
    let start = new.len() - new.trim_start().len();
    let mut result = new[..start].to_owned();
    for (at, &(line, gap)) in lines.iter().enumerate() {
        let stands_for = |given: Vec<&str>| given == words(line) || !carried.contains(&given);
        let same_place = (lines.len() == old.len() && stands_for(words(old[at].0))).then_some(at);
        let place = places.get(&words(line)).copied().flatten().or(same_place);
        let gaps = place.and_then(|at| Some((old.get(at)?.1, real.get(at)?.1)));
        let kept = gaps.filter(|(given, _)| !gap.is_empty() && breaks(given) == breaks(gap));
        result.extend([line, kept.map_or(gap, |(_, real)| real)]);
    }
    result + &new[start + body.len()..]
}

/// Each line that is not blank, with the line breaks and blank lines that follow it.
fn with_gaps(mut text: &str) -> Vec<(&str, &str)> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let (line, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
        let space = &rest[..rest.len() - rest.trim_start().len()];
        let (gap, rest) = rest.split_at(space.rfind('\n').map_or(0, |at| at + 1));
        lines.push((line, gap));
        text = rest;
    }
    lines
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}
