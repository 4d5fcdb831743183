//! Slash commands: built-in ones first, then custom ones, then skills.

use std::sync::Arc;

use crate::Recipe;
use crate::library::Shelf;

const BUILT_IN: [(&str, &str); 4] = [
    ("clear", "Start afresh. The transcript is kept."),
    ("compact", "Summarise the conversation so far: /compact [what matters most]"),
    ("model", "Change an agent's model: /model MODEL [AGENT]"),
    ("help", "List the commands."),
];
/// Built in too, but a command or a skill of the same name wins.
const YIELDING: [(&str, &str); 2] = [
    ("undo", "Take back the last prompt, with its changes to files: /undo [force]"),
    ("redo", "Bring back what was undone: /redo [force]"),
];
/// The last is how the original Planck writes the first.
const ALL_ARGUMENTS: [&str; 2] = ["$ARGUMENTS", r#"<%= Enum.join(args, " ") %>"#];

/// Something that can be typed after a `/`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SlashCommand {
    /// Without the `/`.
    pub name: String,
    /// What it does, and how it is used.
    pub description: String,
}

/// What a person's text asks for.
pub(super) enum Intent<'a> {
    Clear,
    Compact(&'a str),
    Model(&'a str),
    Help,
    Undo { redo: bool, force: bool },
    Skill(Arc<Recipe>, String),
    Prompt(String),
}

pub(crate) fn commands(shelf: &Shelf) -> Vec<SlashCommand> {
    let owned = |(name, text): (&str, &str)| (name.to_owned(), text.to_owned());
    let written =
        shelf.commands.by_name.values().chain(shelf.skills.by_name.values()).map(|recipe| {
            let help = recipe.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
            (recipe.name.replace(' ', "-"), format!("{}{help}", recipe.description))
        });
    let mut seen = std::collections::HashSet::new();
    let all = BUILT_IN.map(owned).into_iter().chain(written).chain(YIELDING.map(owned));
    let first_of_name = all.filter(|(name, _)| seen.insert(name.clone()));
    first_of_name.map(|(name, description)| SlashCommand { name, description }).collect()
}

/// `None` for plain text, which includes an unknown command: it may well be a path.
pub(super) fn interpret<'a>(text: &'a str, shelf: &Shelf) -> Option<Intent<'a>> {
    let line = text.trim().strip_prefix('/')?;
    let (name, arguments) =
        line.split_once(char::is_whitespace).map_or((line, ""), |(name, rest)| (name, rest.trim()));
    Some(match (name, shelf.commands.get(name), shelf.skills.get(name)) {
        // With more words it is a sentence, and a cleared context would be a nasty surprise.
        ("clear", ..) if arguments.is_empty() => Intent::Clear,
        ("compact", ..) => Intent::Compact(arguments),
        ("model", ..) => Intent::Model(arguments),
        ("help", ..) => Intent::Help,
        (_, Some(command), _) => Intent::Prompt(expand(&command.body, arguments)),
        (_, None, Some(skill)) if arguments.is_empty() => {
            Intent::Skill(skill.clone(), skill.loaded())
        }
        (_, None, Some(skill)) => Intent::Skill(
            skill.clone(),
            format!("{}\n\n[Use that skill for this]\n{arguments}", skill.loaded()),
        ),
        ("undo" | "redo", None, None) if matches!(arguments, "" | "force") => {
            Intent::Undo { redo: name == "redo", force: !arguments.is_empty() }
        }
        (_, None, None) => return None,
    })
}

/// In one pass, so that a `$1` among the arguments stays as it was typed. It stops growing just
/// past the limit of a prompt.
fn expand(template: &str, arguments: &str) -> String {
    let (words, mut text, mut rest, mut used) = (words(arguments), String::new(), template, false);
    while let Some(at) = rest.find(['$', '<']).filter(|_| text.len() <= super::MAX_PROMPT_BYTES) {
        text += &rest[..at];
        rest = &rest[at..];
        let all = ALL_ARGUMENTS.iter().find(|marker| rest.starts_with(**marker));
        let (value, length) = match (all, rest.as_bytes()) {
            (Some(marker), _) => (arguments, marker.len()),
            // `$100` is a price.
            (None, [b'$', digit @ b'1'..=b'9', after @ ..])
                if !after.first().is_some_and(u8::is_ascii_digit) =>
            {
                (words.get(usize::from(digit - b'1')).copied().unwrap_or_default(), 2)
            }
            _ => (&rest[..1], 1),
        };
        text += value;
        (rest, used) = (&rest[length..], used || length > 1);
    }
    if used || arguments.is_empty() { text + rest } else { format!("{text}{rest}\n\n{arguments}") }
}

/// Split at white space, except inside quotes that start a word.
fn words(mut rest: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = rest.chars().next().filter(|_| words.len() < 9) {
        let quoted = matches!(first, '"' | '\'').then(|| rest[1..].split_once(first)).flatten();
        let (word, after) =
            quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}
