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

/// The text of a `.env` file or of git's configuration, and the secrets in it.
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
    location: Location,
    /// Agents can see the value elsewhere anyway, so it is not hidden.
    is_public: bool,
}

#[derive(Clone)]
struct Location {
    value: Range<usize>,
    /// The offset of the text that tells what the value is: its variable's name, or its URL.
    context: usize,
}

impl Format {
    /// The format of the file at `path`, judged by the path alone.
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
        let named = |location| (GIT_TOKEN.to_owned(), location);
        let mut found: Vec<(String, Location)> = match format {
            Format::Dotenv => dotenv::secrets(&text),
            Format::GitConfig => values::in_git_config(&text).into_iter().map(named).collect(),
        };
        found.sort_by_key(|(_, location)| (location.value.start, usize::MAX - location.value.end));
        let mut secrets = Vec::<Secret>::new();
        let mut counts = std::collections::HashMap::<String, usize>::new();
        for (name, location) in found {
            let value = &text[location.value.clone()];
            let overlaps =
                secrets.last().is_some_and(|it| it.location.value.end > location.value.start);
            if overlaps || value.starts_with(PLACEHOLDER) || value.starts_with(MASK) {
                continue;
            }
            let word = name.replace(|c| !is_word_char(c), "_");
            let label = match counts.entry(word.clone()).and_modify(|it| *it += 1).or_insert(1) {
                1 => word,
                count => format!("{word}-{count}"),
            };
            secrets.push(Secret { name, label, location, is_public: false });
        }
        Self { format, text, secrets }
    }

    /// The file's text, with the real values.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether [`with_placeholders`](Self::with_placeholders) differs from the text.
    pub fn has_secrets(&self) -> bool {
        self.hidden().next().is_some()
    }

    /// Whether `other` hides every value that this hides.
    pub fn is_covered_by(&self, other: &Self) -> bool {
        self.hidden().all(|own| other.hidden().any(|it| other.value(it) == self.value(own)))
    }

    /// The values that [`with_placeholders`](Self::with_placeholders) hides.
    pub fn hidden_values(&self) -> impl Iterator<Item = &str> {
        self.hidden().map(|secret| self.value(secret))
    }

    /// Stops hiding each value for which `is_public` returns true. It gets the value, and the text
    /// by which to recognise it: for a short or ordinary value that includes its name, as in
    /// `PIN=1234`. A value that looks like a generated key always stays hidden.
    pub fn reveal(&mut self, mut is_public: impl FnMut(&str, &str) -> bool) {
        let verdicts = Vec::from_iter(self.secrets.iter().map(|secret| {
            let value = self.value(secret);
            !values::has_random_run(value) && is_public(value, self.identifying_text(secret))
        }));
        for (secret, verdict) in self.secrets.iter_mut().zip(verdicts) {
            secret.is_public |= verdict;
        }
    }

    /// What agents are shown.
    pub fn with_placeholders(&self) -> String {
        let (mut shown, mut done) = (String::new(), 0);
        for secret in self.hidden() {
            shown.extend([
                &self.text[done..secret.location.value.start],
                PLACEHOLDER,
                &secret.label,
            ]);
            done = secret.location.value.end;
        }
        shown + &self.text[done..]
    }

    /// Puts the real values back into an agent's edit of
    /// [`with_placeholders`](Self::with_placeholders). Fails, with the reason, if the edit would
    /// lose a value or make one visible.
    pub fn merge(&self, edited: &str) -> Result<String, String> {
        let (text, inserted) =
            self.substitute(edited, |label, _| self.hidden().find(|secret| secret.label == label));
        let merged = Self::new(self.format, text);
        let stays_hidden = |(range, secret): &(Range<usize>, &Secret)| {
            let is_it = |it: &Secret| it.location.value == *range && it.name == secret.name;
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

    /// Takes a later version of this file, and restores each value that was overwritten by a
    /// placeholder or a mask. `None` if there is no such value.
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

    /// Replaces placeholders with real values. `choose` gets a placeholder's label and the text
    /// before it on its line, and picks the secret, if any. Also returns where the values are in
    /// the new text.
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

    /// The text by which to recognise a secret: its value, preceded by its context if the value
    /// alone could be ordinary text.
    fn identifying_text(&self, secret: &Secret) -> &str {
        let Location { value, context } = &secret.location;
        let start =
            if masks::could_be_ordinary_text(self.value(secret)) { *context } else { value.start };
        &self.text[start..value.end]
    }

    fn value(&self, secret: &Secret) -> &str {
        &self.text[secret.location.value.clone()]
    }
}

/// The place and label of each placeholder and each mask, in order.
fn placeholders(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut done = 0;
    text.match_indices(['p', '[']).filter_map(move |(start, _)| {
        let forms = [(PLACEHOLDER, ""), (MASK, "]")];
        let (open, close) = forms.into_iter().find(|(open, _)| text[start..].starts_with(open))?;
        let rest = &text[start + open.len()..];
        let (label, after) = rest.split_at(rest.find(|c| !is_word_char(c)).unwrap_or(rest.len()));
        (start >= done && after.starts_with(close)).then(|| {
            done = start + open.len() + label.len() + close.len();
            (start..done, label)
        })
    })
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}
