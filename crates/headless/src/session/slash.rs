//! Slash commands: built-in ones first, then custom ones, then skills.

mod arguments;

use std::sync::Arc;

use self::arguments::expand;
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
    Refused(String),
    Undo { redo: bool, force: bool },
    Skill(Arc<Recipe>, String),
    Prompt(String),
}

pub(crate) fn commands(shelf: &Shelf) -> Vec<SlashCommand> {
    let owned = |(name, text): (&str, &str)| (name.to_owned(), text.to_owned());
    let written = shelf
        .commands
        .by_name
        .values()
        .chain(shelf.skills.by_name.values())
        .filter(|recipe| recipe.why_not_typed().is_none())
        .map(|recipe| {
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
    let (command, skill) = (shelf.commands.get(name), shelf.skills.get(name));
    let refusal = command.or(skill).and_then(|recipe| recipe.why_not_typed());
    Some(match (name, command, skill) {
        // With more words it is a sentence, and a cleared context would be a nasty surprise.
        ("clear", ..) if arguments.is_empty() => Intent::Clear,
        ("compact", ..) => Intent::Compact(arguments),
        ("model", ..) => Intent::Model(arguments),
        ("help", ..) => Intent::Help,
        _ if refusal.is_some() => {
            Intent::Refused(format!("`/{name}` cannot be used: {}", refusal?))
        }
        (_, Some(command), _) => {
            Intent::Prompt(expand(&command.body, arguments, super::MAX_PROMPT_BYTES))
        }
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
