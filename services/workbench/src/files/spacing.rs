//! Keeps the white space inside a file's lines, when a model has misremembered it. That space may be
//! data, as in a string or between the columns of a table.

use std::collections::HashMap;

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
