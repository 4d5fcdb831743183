//! Reads a `.netrc`.

use std::collections::BTreeMap;

/// The fields of each entry. That for `default` has no `machine`.
pub(super) fn entries(text: &str) -> Vec<BTreeMap<String, String>> {
    let mut words = text.lines().filter(|it| !it.trim_start().starts_with('#')).flat_map(words_of);
    let mut entries = Vec::new();
    while let Some(word) = words.next() {
        if word == "machine" || word == "default" {
            entries.push(BTreeMap::new());
        }
        if ["machine", "login", "password", "account"].contains(&word.as_str())
            && let Some((entry, value)) = entries.last_mut().zip(words.next())
        {
            entry.insert(word, value);
        }
    }
    entries
}

/// A word in quotes may have spaces, and backslashes that escape.
fn words_of(line: &str) -> Vec<String> {
    let (mut words, mut rest) = (Vec::new(), line.chars());
    while let Some(first) = rest.find(|c| !c.is_whitespace()) {
        let mut word = String::new();
        if first == '"' {
            while let Some(c) = rest.next().filter(|c| *c != '"') {
                word.extend(if c == '\\' { rest.next() } else { Some(c) });
            }
        } else {
            word.push(first);
            word.extend(rest.by_ref().take_while(|c| !c.is_whitespace()));
        }
        words.push(word);
    }
    words
}
