//! Applies the hunks of a patch to one file. Lines that a hunk keeps stay byte for byte.

use std::borrow::Cow;

use planck_protocol::patch::{Hunk, Mark};

use super::indentation::Indentation;
use super::nearest;
use super::replace::{Replaced, lines};
use super::spacing::respace;
use crate::call::Failure;

const BOM: &[u8] = "\u{FEFF}".as_bytes();

/// Where a hunk goes.
struct Place {
    start: usize,
    end: usize,
    /// The end of the next place that would fit as well.
    rival_end: Option<usize>,
}

pub fn apply(file: &[u8], hunks: &[Hunk]) -> Result<Replaced, Failure> {
    let body = file.strip_prefix(BOM).unwrap_or(file);
    let stored = lines(body);
    let texts = Vec::from_iter(stored.iter().map(|(text, _)| String::from_utf8_lossy(text)));
    let failure = |at: usize, why: &str| {
        let old = Vec::from_iter(hunks[at].without(Mark::Added)).join("\n");
        format!("Hunk {} {why}. {}", at + 1, nearest::show(&texts.join("\n"), &old))
    };
    let mut places: Vec<Place> = Vec::new();
    for (at, hunk) in hunks.iter().enumerate() {
        let from = places.last().map_or(0, |place| place.end);
        // An earlier function's hunk must not land on like lines of a later function.
        let is_passed = |anchor: &String| !texts[from..].iter().any(|it| it.contains(&**anchor));
        let goes_back = at > 0
            && hunk.anchors != hunks[at - 1].anchors
            && hunk.anchors.last().is_some_and(is_passed);
        let is_behind = |place: Place| {
            place.start < from && !places.iter().any(|taken| taken.start == place.start)
        };
        if goes_back && locate(&texts, hunk, 0).is_ok_and(is_behind) {
            let why = "also fits above the hunk before it. Give the hunks in the file's order, \
                       with more lines around them";
            return Err(failure(at, why).into());
        }
        places.push(locate(&texts, hunk, from).map_err(|why| failure(at, &why))?);
    }
    let usual = stored.iter().rev().map(|line| line.1).find(|it| !it.is_empty()).unwrap_or(b"\n");
    let (mut result, mut next) = (Vec::<(Cow<[u8]>, &[u8])>::new(), 0);
    let copy = |at: usize| (Cow::from(stored[at].0), stored[at].1);
    for (at, (hunk, place)) in hunks.iter().zip(&places).enumerate() {
        // Hunks are in order, so a second place counts only if it comes before the next hunk.
        let limit = places.get(at + 1).map_or(stored.len(), |next| next.start);
        if place.rival_end.is_some_and(|end| end <= limit) {
            let why = "fits in several places. Add more lines around it, or an `@@` line that \
                       names its function";
            return Err(failure(at, why).into());
        }
        let added = added_lines(hunk, &texts[place.start..place.end]).ok_or_else(|| {
            failure(at, "is spaced unlike the file, so its new lines cannot be placed")
        })?;
        let mut added = added.into_iter();
        result.extend((next..place.start).map(copy));
        next = place.start;
        for (mark, _) in &hunk.lines {
            if *mark == Mark::Added {
                let ending = stored.get(next.saturating_sub(1)).map_or(usual, |line| line.1);
                result.extend(added.next().map(|text| (Cow::from(text.into_bytes()), ending)));
            } else {
                result.extend((*mark == Mark::Kept).then(|| copy(next)));
                next += 1;
            }
        }
    }
    result.extend((next..stored.len()).map(copy));
    let mut content = file[..file.len() - body.len()].to_vec();
    let ends_open = stored.last().is_some_and(|(_, ending)| ending.is_empty());
    for (at, (text, ending)) in result.iter().enumerate() {
        content.extend_from_slice(text);
        if !ends_open || at + 1 < result.len() {
            content.extend_from_slice(if ending.is_empty() { usual } else { ending });
        }
    }
    let first_line = places.first().map_or(1, |place| place.start + 1);
    Ok(Replaced { content, count: hunks.len(), first_line })
}

/// The lines that a hunk adds, indented and spaced like the `real` lines that it has matched.
fn added_lines(hunk: &Hunk, real: &[Cow<str>]) -> Option<Vec<String>> {
    let old = hunk.lines.iter().filter(|(mark, _)| *mark != Mark::Added).zip(real);
    let (mut pairs, mut removed) = (Vec::<(&str, &str)>::new(), Vec::<(&str, &str)>::new());
    for ((mark, given), real) in old {
        let pair = (given.as_str(), &**real);
        pairs.push(pair);
        removed.extend((*mark == Mark::Removed && !given.trim().is_empty()).then_some(pair));
    }
    let indentation = Indentation::of(pairs.into_iter());
    let added = hunk.lines.iter().filter(|(mark, _)| *mark == Mark::Added);
    let added = Vec::from_iter(added.map(|(_, text)| text.as_str()));
    respace(&removed, &added)?.iter().map(|line| indentation.as_ref()?.apply(line)).collect()
}

/// Finds the hunk at or after the line `from`: exactly if it can, or else apart from white space.
fn locate(file: &[Cow<str>], hunk: &Hunk, from: usize) -> Result<Place, String> {
    let old = Vec::from_iter(hunk.without(Mark::Added));
    if old.is_empty() {
        let at_end = Place { start: file.len(), end: file.len(), rival_end: None };
        let why = "has no old lines to show where it goes. Add the lines around it";
        return (hunk.anchors.is_empty() || hunk.is_at_end).then_some(at_end).ok_or(why.into());
    }
    let mut first = from;
    for anchor in &hunk.anchors {
        // Models repeat the anchor of a function for each hunk in it, so it may lie behind.
        let find = |is_anchor: &dyn Fn(&str) -> bool| {
            (first..file.len()).chain(0..first).find(|at| is_anchor(&file[*at]))
        };
        let found =
            find(&|line| is_alike(line, anchor)).or_else(|| find(&|it| it.contains(anchor)));
        first = found.ok_or_else(|| format!("follows `{anchor:.100}`, which was not found"))?;
    }
    let last = file.len().saturating_sub(old.len());
    let first = first.max(from).max(if hunk.is_at_end { last } else { 0 });
    let tests: [fn(&str, &str) -> bool; 3] =
        [|a, b| a == b, |a, b| a.trim_end() == b.trim_end(), is_alike];
    for is_same in tests {
        let windows = file.windows(old.len()).enumerate().skip(first);
        let fitting = windows.filter(|(_, it)| it.iter().zip(&old).all(|(a, b)| is_same(a, b)));
        let mut starts = fitting.map(|(start, _)| start);
        if let Some(start) = starts.next() {
            // After an anchor, the format says that the first place is meant.
            let rival = hunk.anchors.is_empty().then(|| starts.next()).flatten();
            let end = |start| start + old.len();
            return Ok(Place { start, end: end(start), rival_end: rival.map(end) });
        }
    }
    Err(if from > 0 { "was not found after the hunk before it" } else { "was not found" }.into())
}

fn is_alike(one: &str, other: &str) -> bool {
    one.split_whitespace().eq(other.split_whitespace())
}
