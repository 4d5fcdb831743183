//! Removes the secrets of `.env` files and git's configuration from other text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{MASK, SecretText};
use crate::{SHORTEST_SECRET, Scrubber};

/// A value of only letters, up to this length, may be an ordinary word or two.
const LONGEST_WORDS: usize = 15;
const LONGEST_NUMBER: usize = 10;
/// What stands between a name and its value in a file, in `env`'s output, in JSON or in a printed map.
const NAME_VALUE_SEPARATORS: [char; 10] = ['"', '\'', '`', '\\', '=', ':', '>', ',', ' ', '\t'];

/// The secrets of some files. A value that ordinary text could hold too, such as `sunshine` or
/// `1234`, is masked only after its variable's name or in its URL.
#[derive(Default)]
pub struct Masks {
    /// Each value, with its label.
    anywhere: BTreeMap<String, String>,
    /// Values that are masked only after some text, keyed by that text and the value, with their
    /// labels.
    in_context: BTreeMap<(String, String), String>,
    scrubber: std::sync::OnceLock<Scrubber>,
}

impl Masks {
    /// These masks plus the secrets of `files`. `None` if the files add nothing.
    pub fn with<'a>(&self, files: impl IntoIterator<Item = &'a SecretText>) -> Option<Self> {
        let (mut anywhere, mut in_context) = (self.anywhere.clone(), self.in_context.clone());
        for file in files {
            for secret in file.hidden() {
                let (value, label) = (file.value(secret), &secret.label);
                if could_be_ordinary_text(value) {
                    let context = &file.text[secret.location.context..secret.location.value.start];
                    let context = context.trim_end_matches(NAME_VALUE_SEPARATORS);
                    in_context.insert((context.to_owned(), value.to_owned()), label.clone());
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
        // In reverse order, so that a value is replaced before any value that is its prefix.
        for ((context, value), label) in self.in_context.iter().rev() {
            if let Some(masked) = mask_after(&text, context, value, label) {
                text = masked.into();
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
        self.anywhere.values().chain(self.in_context.values()).any(|label| label == name)
    }
}

pub(super) fn could_be_ordinary_text(value: &str) -> bool {
    let is_in_words = |c: char| c.is_alphabetic() || "-_ ".contains(c);
    let has_one_case =
        !value.chars().skip(1).any(char::is_uppercase) || value == value.to_uppercase();
    value.trim().len() < SHORTEST_SECRET
        || value.len() <= LONGEST_WORDS && value.chars().all(is_in_words) && has_one_case
        || value.len() <= LONGEST_NUMBER && value.chars().all(|c| c.is_ascii_digit())
}

/// Masks `value` where it follows `context` and is not the start of a longer word. `None` if there
/// is nothing to mask.
fn mask_after(text: &str, context: &str, value: &str, label: &str) -> Option<String> {
    let is_value_at = |at: &usize| {
        text[*at..].strip_prefix(value).is_some_and(|it| !it.starts_with(char::is_alphanumeric))
    };
    let (mut result, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(context) {
        let after = at + context.len();
        let last = text.len() - text[after..].trim_start_matches(NAME_VALUE_SEPARATORS).len();
        if let Some(start) = (after.max(done)..=last).find(is_value_at) {
            result.extend([&text[done..start], MASK, label, "]"]);
            done = start + value.len();
        }
    }
    (done > 0).then(|| result + &text[done..])
}
