//! The secrets in an application's `.env` files and in git's configuration: where they are, and the
//! same text with placeholders in their place.

mod dotenv;
mod masks;
mod names;
#[cfg(test)]
mod tests;
mod values;

use std::ops::Range;
use std::path::Path;

pub use masks::Masks;
pub use names::{is_dotenv, is_dotenv_example};

/// The start of each placeholder. It has no character that a shell or a URL would need quoted.
pub const PLACEHOLDER: &str = "planck-placeholder-for-";
/// The start of what stands for a secret in a tool's result.
const MASK: &str = "[secret:";
/// The name of every secret in git's files.
const GIT_TOKEN: &str = "GIT_TOKEN";

/// A kind of file that may hold secrets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// Lines of `NAME=value`.
    Dotenv,
    /// Git's configuration.
    GitConfig,
}

/// The text of such a file, and its secrets.
#[derive(Clone)]
pub struct SecretText {
    format: Format,
    text: String,
    secrets: Vec<Secret>,
}

#[derive(Clone)]
struct Secret {
    /// The variable that holds it.
    name: String,
    /// The name, with a number if the file has that name more than once.
    label: String,
    place: Place,
    /// It is known to agents anyway, and so is shown as it is.
    is_public: bool,
}

#[derive(Clone)]
struct Place {
    value: Range<usize>,
    /// Where the text starts that tells what the value is: its variable's name, or its URL.
    context: usize,
}

impl Format {
    /// By the file's path alone.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?;
        let is_config = name == "config" || name == "config.worktree";
        match is_config && path.iter().any(|part| part == ".git") {
            true => Some(Self::GitConfig),
            false => is_dotenv(name).then_some(Self::Dotenv),
        }
    }
}

impl SecretText {
    /// Finds the secrets. Lines that make no sense are no error.
    pub fn new(format: Format, text: String) -> Self {
        let named = |place| (GIT_TOKEN.to_owned(), place);
        let mut found: Vec<(String, Place)> = match format {
            Format::Dotenv => dotenv::secrets(&text),
            Format::GitConfig => values::in_git_config(&text).into_iter().map(named).collect(),
        };
        found.sort_by_key(|(_, place)| (place.value.start, usize::MAX - place.value.end));
        let mut secrets = Vec::<Secret>::new();
        let mut counts = std::collections::HashMap::<String, usize>::new();
        for (name, place) in found {
            let value = &text[place.value.clone()];
            let overlaps = secrets.last().is_some_and(|it| it.place.value.end > place.value.start);
            if overlaps || value.starts_with(PLACEHOLDER) || value.starts_with(MASK) {
                continue;
            }
            let word = name.replace(|c| !is_of_a_word(c), "_");
            let label = match counts.entry(word.clone()).and_modify(|it| *it += 1).or_insert(1) {
                1 => word,
                count => format!("{word}-{count}"),
            };
            secrets.push(Secret { name, label, place, is_public: false });
        }
        Self { format, text, secrets }
    }

    /// With the real values.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether [`with_placeholders`](Self::with_placeholders) differs from the text.
    pub fn has_secrets(&self) -> bool {
        self.hidden().next().is_some()
    }

    /// Whether `other` hides every value that this hides.
    pub fn is_within(&self, other: &Self) -> bool {
        self.hidden().all(|own| other.hidden().any(|it| other.value(it) == self.value(own)))
    }

    /// Stops hiding each value that `is_public`, which gets a short or plain one with its name, as
    /// in `PIN=1234`. A key that looks generated stays hidden wherever else it has been.
    pub fn reveal(&mut self, mut is_public: impl FnMut(&str) -> bool) {
        let verdicts = Vec::from_iter(self.secrets.iter().map(|secret| {
            !values::has_random_run(self.value(secret)) && is_public(self.telltale(secret))
        }));
        for (secret, verdict) in self.secrets.iter_mut().zip(verdicts) {
            secret.is_public |= verdict;
        }
    }

    /// What agents are shown.
    pub fn with_placeholders(&self) -> String {
        let (mut shown, mut done) = (String::new(), 0);
        for secret in self.hidden() {
            shown.extend([&self.text[done..secret.place.value.start], PLACEHOLDER, &secret.label]);
            done = secret.place.value.end;
        }
        shown + &self.text[done..]
    }

    /// An agent's version of [`with_placeholders`](Self::with_placeholders), with the real values
    /// put back. It is an error, which says why, if a value would be lost or would come into view.
    pub fn merge(&self, edited: &str) -> Result<String, String> {
        let (text, inserted) =
            self.substitute(edited, |label, _| self.hidden().find(|secret| secret.label == label));
        let merged = Self::new(self.format, text);
        let stays_hidden = |(range, secret): &(Range<usize>, &Secret)| {
            let is_it = |it: &Secret| it.place.value == *range && it.name == secret.name;
            merged.secrets.iter().any(is_it)
        };
        if let Some((_, moved)) = inserted.iter().find(|it| !stays_hidden(it)) {
            return Err(format!("the placeholder of {} is not in its own place", moved.name));
        }
        let is_kept = |secret: &&Secret| {
            merged.secrets.iter().any(|it| merged.value(it) == self.value(secret))
        };
        if let Some(lost) = self.hidden().find(|secret| !is_kept(secret)) {
            return Err(format!("it would lose the real value of {}", lost.name));
        }
        let is_new = |at: &Range<usize>| !self.text.contains(&merged.text[at.clone()]);
        let unknown = placeholders(&merged.text).find(|(at, _)| is_new(at));
        let unknown = unknown.map(|(_, label)| format!("this file has no secret {label}"));
        unknown.map_or(Ok(merged.text), Err)
    }

    /// A later version of this file, with each value that was overwritten by a placeholder or a
    /// mask put back. `None` if there is no such value.
    pub fn repair(&self, later: &str) -> Option<String> {
        let later_secrets = Self::new(self.format, later.to_owned());
        let is_lost = |secret: &&Secret| {
            let mut others = later_secrets.secrets.iter();
            !others
                .any(|it| it.name == secret.name && later_secrets.value(it) == self.value(secret))
        };
        let (text, inserted) = self.substitute(later, |label, line| {
            let is_here =
                |secret: &&Secret| self.format != Format::Dotenv || line.contains(&secret.name);
            // A value that two variables share is masked with the name of either.
            let lost = self.hidden().filter(is_lost).filter(is_here);
            lost.min_by_key(|secret| (secret.label != label, usize::MAX - secret.name.len()))
        });
        (!inserted.is_empty()).then_some(text)
    }

    /// Replaces each placeholder for which `choose`, given its label and its line so far, finds a
    /// secret. Also gives the places of the values in the new text.
    fn substitute<'a>(
        &'a self,
        text: &str,
        choose: impl Fn(&str, &str) -> Option<&'a Secret>,
    ) -> (String, Vec<(Range<usize>, &'a Secret)>) {
        let (mut result, mut inserted, mut done) = (String::new(), Vec::new(), 0);
        for (at, label) in placeholders(text) {
            let line = text[..at.start].rsplit('\n').next().unwrap_or_default();
            let Some(secret) = choose(label, line) else { continue };
            result += &text[done..at.start];
            inserted.push((result.len()..result.len() + self.value(secret).len(), secret));
            result += self.value(secret);
            done = at.end;
        }
        (result + &text[done..], inserted)
    }

    fn hidden(&self) -> impl Iterator<Item = &Secret> {
        self.secrets.iter().filter(|secret| !secret.is_public)
    }

    /// The value, after its context if ordinary text could hold it too.
    fn telltale(&self, secret: &Secret) -> &str {
        let Place { value, context } = &secret.place;
        let start = if masks::is_ordinary(self.value(secret)) { *context } else { value.start };
        &self.text[start..value.end]
    }

    fn value(&self, secret: &Secret) -> &str {
        &self.text[secret.place.value.clone()]
    }
}

/// The place and label of each placeholder and each mask, in order.
fn placeholders(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut done = 0;
    text.match_indices(['p', '[']).filter_map(move |(start, _)| {
        let forms = [(PLACEHOLDER, ""), (MASK, "]")];
        let (open, close) = forms.into_iter().find(|(open, _)| text[start..].starts_with(open))?;
        let rest = &text[start + open.len()..];
        let (label, after) = rest.split_at(rest.find(|c| !is_of_a_word(c)).unwrap_or(rest.len()));
        (start >= done && after.starts_with(close)).then(|| {
            done = start + open.len() + label.len() + close.len();
            (start..done, label)
        })
    })
}

fn is_of_a_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}
