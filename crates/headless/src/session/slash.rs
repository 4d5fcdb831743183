//! Slash commands: built-in ones first, then custom ones, then skills.

mod arguments;

use std::sync::Arc;

use planck_config::{ConfigSnapshot, PromptFile};

use self::arguments::{expand, takes_arguments};

const BUILT_IN: [(&str, &str); 4] = [
    ("clear", "Start afresh. The transcript is kept."),
    ("compact", "Summarise the conversation so far: /compact [what matters most]"),
    ("model", "Change an agent's model: /model MODEL [AGENT]"),
    ("help", "List the commands."),
];
/// Built in too, but a command or a skill of the same name wins.
const OVERRIDABLE: [(&str, &str); 2] = [
    ("undo", "Take back the last prompt, with its changes to files: /undo [force]"),
    ("redo", "Bring back what was undone: /redo [force]"),
];

const NOT_RUN: &str =
    "[The commands written as !`...` have not been run. Run those that you need.]";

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
    Skill(Arc<PromptFile>, String),
    Prompt(String),
}

pub(crate) fn commands(snapshot: &ConfigSnapshot) -> Vec<SlashCommand> {
    let owned = |(name, text): (&str, &str)| (name.to_owned(), text.to_owned());
    let written = snapshot
        .commands
        .by_name
        .values()
        .chain(snapshot.skills.by_name.values())
        .filter(|file| file.why_not_typed().is_none())
        .map(|file| {
            let help = file.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
            (file.name.replace(' ', "-"), format!("{}{help}", file.description))
        });
    let mut seen = std::collections::HashSet::new();
    let all = BUILT_IN.map(owned).into_iter().chain(written).chain(OVERRIDABLE.map(owned));
    let first_of_name = all.filter(|(name, _)| seen.insert(name.clone()));
    first_of_name.map(|(name, description)| SlashCommand { name, description }).collect()
}

/// `None` for plain text, which includes an unknown command: it may well be a path.
pub(super) fn interpret<'a>(text: &'a str, snapshot: &ConfigSnapshot) -> Option<Intent<'a>> {
    let line = text.trim().strip_prefix('/')?;
    let (name, arguments) =
        line.split_once(char::is_whitespace).map_or((line, ""), |(name, rest)| (name, rest.trim()));
    let (command, skill) = (snapshot.commands.get(name), snapshot.skills.get(name));
    let refusal = command.or(skill).and_then(|file| file.why_not_typed());
    Some(match (name, command, skill) {
        // With more words it may be a sentence, and clearing the context would be a nasty surprise.
        ("clear", ..) if arguments.is_empty() => Intent::Clear,
        ("compact", ..) => Intent::Compact(arguments),
        ("model", ..) => Intent::Model(arguments),
        ("help", ..) => Intent::Help,
        _ if refusal.is_some() => {
            Intent::Refused(format!("`/{name}` cannot be used: {}", refusal?))
        }
        (_, Some(command), _) => Intent::Prompt(filled_in(command, &command.body, arguments)),
        (_, None, Some(skill)) if arguments.is_empty() => {
            Intent::Skill(skill.clone(), skill.loaded())
        }
        (_, None, Some(skill)) if takes_arguments(&skill.body) => {
            Intent::Skill(skill.clone(), filled_in(skill, &skill.loaded(), arguments))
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

/// `text`, which is from `file`, with the arguments in their places.
fn filled_in(file: &PromptFile, text: &str, arguments: &str) -> String {
    let mut folders = file.path.iter().flat_map(|path| path.iter());
    let may_count_from_zero = !folders.any(|name| name == ".planck");
    let prompt = expand(text, arguments, may_count_from_zero, super::MAX_PROMPT_BYTES);
    // Other tools run such commands first. Here only an agent may, in its sandbox.
    let has_commands = text.split_whitespace().any(|word| word.starts_with("!`"));
    if has_commands { format!("{prompt}\n\n{NOT_RUN}") } else { prompt }
}
