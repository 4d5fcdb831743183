//! A short text for each agent, which outlasts its contexts and its sessions.
//!
//! It is a stored format: UTF-8 in `memory/<team>/<agent>.md`, with both names made by [`file_name`].

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use planck_sidecar_kit::{Call, Tool, TurnStart};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::state::private_folder;
use crate::{Settings, blocking, sha256_hex};

const NAME: &str = "update_memory";
const MAX_CHARS: usize = 2_200;
const MAX_PLAIN_NAME_BYTES: usize = 64;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Update {
    /// Leave out to read it
    content: Option<String>,
    action: Option<Action>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Append,
    Overwrite,
}

pub fn tools(settings: &Settings) -> Vec<Tool> {
    let folder = settings.state_dir.join("memory");
    let shown_from = folder.clone();
    let update = Tool::new(
        NAME,
        "Keep facts that you will need in later sessions (2,200 characters in all). Appends by default.",
        move |arguments, call| {
            let path = path(&folder, &call);
            blocking(move || update(&path, arguments))
        },
    );
    let show = Tool::prompt_hook("memory", move |TurnStart { tools, .. }, call| {
        let path = path(&shown_from, &call);
        async move {
            if !tools.iter().any(|tool| tool == NAME) {
                return Ok(String::new());
            }
            let text = blocking(move || read(&path)).await;
            text.map(|text| if text.is_empty() { text } else { format!("Your memory:\n{text}") })
        }
    });
    vec![update.ordered(), show.automatic(true)]
}

fn update(path: &Path, Update { content, action }: Update) -> Result<String, String> {
    let failed =
        |error: io::Error| format!("The memory cannot be saved, and is unchanged: {error}.");
    let overwrites = action == Some(Action::Overwrite);
    // Some models send an empty text for an argument that they mean to leave out.
    let Some(content) = content.filter(|content| overwrites || !content.trim().is_empty()) else {
        let text = read(path)?;
        return Ok(if text.is_empty() { "Your memory is empty.".to_owned() } else { text });
    };
    let folder = path.parent().unwrap_or(path);
    private_folder(folder).map_err(failed)?;
    // Agents of one name may be at work in several sessions and processes.
    let alone = File::open(folder).map_err(failed)?;
    alone.lock().map_err(failed)?;
    let current = read(path).or_else(|problem| overwrites.then(String::new).ok_or(problem))?;
    let content = content.trim();
    let text = match overwrites || current.is_empty() {
        true => content.to_owned(),
        false => format!("{current}\n{content}"),
    };
    let length = text.chars().count();
    if length > MAX_CHARS {
        return Err(format!(
            "Not saved: that would make {length} characters, and the limit is {MAX_CHARS}. Choose \
             what to keep, and send all of it with action `overwrite`. Your memory is still:\n{current}"
        ));
    }
    save(path, folder, &text).map_err(failed)?;
    Ok(format!("Saved. Your memory has {length} of {MAX_CHARS} characters."))
}

fn read(path: &Path) -> Result<String, String> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n")),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(format!(
            "The memory in {} cannot be read: {error}. Mend it, or overwrite it.",
            path.display()
        )),
    }
}

fn save(path: &Path, folder: &Path, text: &str) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(io::Error::from)
}

/// Names in a team are unique whatever their case.
fn path(folder: &Path, call: &Call) -> PathBuf {
    folder.join(file_name(&call.team)).join(file_name(&call.agent.trim().to_lowercase()) + ".md")
}

/// A plain name as it is. Any other gives its plain characters, a dot and a hash.
fn file_name(name: &str) -> String {
    let is_plain =
        |c: &char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '_');
    let plain: String = name.chars().filter(is_plain).take(MAX_PLAIN_NAME_BYTES).collect();
    match plain == name && !name.is_empty() {
        true => plain,
        false => format!("{plain}_.{}", &sha256_hex(name.as_bytes())[..16]),
    }
}
