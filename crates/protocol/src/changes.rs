//! What a call of `write` or `edit` does to each file, in whichever form it came. Guards, undo and
//! the page read this, so that a patch or a list of edits is treated like a single change.

use serde::Deserialize;
use serde_json::Value;

use crate::patch::{Action, Hunk, Mark, Patch, Section};

/// A change to one file.
#[derive(Clone, Debug)]
pub struct FileChange {
    /// As the model named it.
    pub path: String,
    /// What happens to it.
    pub change: Change,
}

/// What happens to a file.
#[derive(Clone, Debug)]
pub enum Change {
    /// It gets this content.
    Content(String),
    /// Parts of it are replaced, in this order.
    Edits(Vec<Edit>),
    /// It is deleted, or moves away. The new path of a file that moves has `Edits`.
    Removal,
}

/// One replacement of text.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// The text to find.
    pub old_string: String,
    /// What takes its place.
    pub new_string: String,
    /// Whether it may occur more than once.
    pub replace_all: Option<bool>,
}

impl Change {
    /// The text that it puts in the file.
    pub fn new_text(&self) -> String {
        match self {
            Self::Content(text) => text.clone(),
            Self::Edits(edits) => Vec::from_iter(edits.iter().map(|it| &*it.new_string)).join("\n"),
            Self::Removal => String::new(),
        }
    }
}

/// The changes that a call asks for. There are none if `tool` is neither `write` nor `edit`, or
/// the arguments name no file.
pub fn of_call(tool: &str, arguments: &Value) -> Vec<FileChange> {
    if !matches!(tool, "write" | "edit") {
        return Vec::new();
    }
    if let Some(patch) = Patch::in_call(arguments) {
        return patch.into_iter().flat_map(|patch| patch.0).flat_map(of_section).collect();
    }
    let Some(path) = arguments["path"].as_str() else { return Vec::new() };
    let edit = |fields: &Value| {
        Some(Edit {
            old_string: fields["old_string"].as_str()?.to_owned(),
            new_string: fields["new_string"].as_str()?.to_owned(),
            replace_all: fields["replace_all"].as_bool(),
        })
    };
    let listed = arguments["edits"].as_array().filter(|edits| !edits.is_empty());
    let change = match (arguments["content"].as_str().filter(|_| tool == "write"), listed) {
        (Some(content), _) => Change::Content(content.to_owned()),
        (None, Some(edits)) => {
            let single = edit(arguments).filter(|single| !single.old_string.is_empty());
            let edits = single.map(Some).into_iter().chain(edits.iter().map(edit));
            // With a malformed edit none applies.
            Change::Edits(edits.collect::<Option<_>>().unwrap_or_default())
        }
        (None, None) => Change::Edits(edit(arguments).into_iter().collect()),
    };
    vec![FileChange { path: path.to_owned(), change }]
}

/// The files and folders that a call of a file or shell tool names: its `path`, its `cwd`, or the
/// files of its patch.
pub fn named_paths(arguments: &Value) -> Vec<String> {
    match Patch::in_call(arguments) {
        Some(Ok(mut patch)) => patch.paths_mut().map(std::mem::take).collect(),
        _ => ["path", "cwd"].iter().filter_map(|it| Some(arguments[it].as_str()?.into())).collect(),
    }
}

fn of_section(Section { path, action }: Section) -> Vec<FileChange> {
    let edit = |hunk: &Hunk| {
        let [old_string, new_string] = [Mark::Added, Mark::Removed]
            .map(|mark| hunk.without(mark).flat_map(|line| [line, "\n"]).collect());
        Edit { old_string, new_string, replace_all: None }
    };
    match action {
        Action::Add(content) => vec![FileChange { path, change: Change::Content(content) }],
        Action::Delete => vec![FileChange { path, change: Change::Removal }],
        Action::Update { move_to, hunks } => {
            let change = Change::Edits(hunks.iter().map(edit).collect());
            match move_to {
                None => vec![FileChange { path, change }],
                Some(new) => vec![
                    FileChange { path, change: Change::Removal },
                    FileChange { path: new, change },
                ],
            }
        }
    }
}
