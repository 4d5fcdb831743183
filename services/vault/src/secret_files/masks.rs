//! Removes the secrets of such files from other text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{MASK, SecretText};
use crate::{SHORTEST_SECRET, Scrubber};

/// A value of no more letters, and no digit, may be a word or two.
const LONGEST_WORDS: usize = 15;
const LONGEST_NUMBER: usize = 10;

/// The secrets of some files. A value that ordinary text could hold too, such as `sunshine` or
/// `1234`, is masked only after its variable's name or in its URL.
#[derive(Default)]
pub struct Masks {
    /// Each value, with its label.
    anywhere: BTreeMap<String, String>,
    /// Each context with its value, and what replaces the two.
    in_context: BTreeMap<String, String>,
    scrubber: std::sync::OnceLock<Scrubber>,
}

impl Masks {
    /// These, and the secrets of `files`, if any of those is new.
    pub fn with<'a>(&self, files: impl IntoIterator<Item = &'a SecretText>) -> Option<Self> {
        let (mut anywhere, mut in_context) = (self.anywhere.clone(), self.in_context.clone());
        for file in files {
            for secret in file.hidden() {
                let (value, label) = (file.value(secret), &secret.label);
                if is_ordinary(value) {
                    let context = &file.text[secret.place.context..secret.place.value.start];
                    in_context
                        .insert([context, value].concat(), format!("{context}{MASK}{label}]"));
                    continue;
                }
                // As it is written, and as a program reads it.
                for form in [value.to_owned(), value.replace("\\n", "\n").replace("\\\"", "\"")] {
                    anywhere.entry(form).or_insert_with(|| label.clone());
                }
            }
        }
        let has_grown =
            anywhere.len() + in_context.len() > self.anywhere.len() + self.in_context.len();
        has_grown.then(|| Self { anywhere, in_context, ..Self::default() })
    }

    /// `text` with `[secret:NAME]` for each secret.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::from(text);
        // Backwards, so that a value comes before any that is its start.
        for (found, masked) in self.in_context.iter().rev() {
            if text.contains(found) {
                text = replace_whole(&text, found, masked).into();
            }
        }
        let named = self.anywhere.iter().map(|(value, label)| (label.as_str(), value.as_str()));
        match self.scrubber.get_or_init(|| Scrubber::new(named)).mask(&text) {
            Cow::Owned(masked) => masked.into(),
            Cow::Borrowed(_) => text,
        }
    }

    /// Whether [`mask`](Self::mask) can give this name.
    pub fn has(&self, name: &str) -> bool {
        let mask = format!("{MASK}{name}]");
        self.anywhere.values().any(|label| label == name)
            || self.in_context.values().any(|masked| masked.ends_with(&mask))
    }
}

pub(super) fn is_ordinary(value: &str) -> bool {
    let is_of_words = |c: char| c.is_alphabetic() || "-_ ".contains(c);
    let has_one_case =
        !value.chars().skip(1).any(char::is_uppercase) || value == value.to_uppercase();
    value.trim().len() < SHORTEST_SECRET
        || value.len() <= LONGEST_WORDS && value.chars().all(is_of_words) && has_one_case
        || value.len() <= LONGEST_NUMBER && value.chars().all(|c| c.is_ascii_digit())
}

/// Not where the value goes on, and so is another.
fn replace_whole(text: &str, found: &str, masked: &str) -> String {
    let (mut result, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(found) {
        if !text[at + found.len()..].starts_with(char::is_alphanumeric) {
            result.extend([&text[done..at], masked]);
            done = at + found.len();
        }
    }
    result + &text[done..]
}
