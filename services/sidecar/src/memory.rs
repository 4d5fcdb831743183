//! A short text for each agent, which outlasts its contexts and its sessions.
//!
//! It is a stored format: UTF-8 in `memory/<team>/<agent>.md`, with both names made by [`file_name`].

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use planck_sidecar_kit::{Call, Tool, TurnStart};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::state::private_folder;
use crate::{Settings, blocking, sha256_hex};

const NAME: &str = "update_memory";
const FOLDER: &str = "memory";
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

/// One agent's memory, as a person reads and edits it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Memory {
    /// The team, as its folder is named.
    pub team: String,
    /// The agent, as its file is named.
    pub agent: String,
    /// What the agent has kept.
    pub text: String,
    /// Changes with the text.
    pub version: String,
    path: PathBuf,
}

impl Memory {
    /// The most characters that a memory holds.
    pub const MAX_CHARS: usize = MAX_CHARS;

    /// Every readable memory in a workspace's state folder, sorted by team and agent.
    pub fn all(state_dir: &Path) -> Vec<Self> {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let files = entries(state_dir.join(FOLDER)).flat_map(|team| entries(team.path()));
        let mut paths: Vec<_> = files.map(|file| file.path()).collect();
        paths.retain(|path| path.extension() == Some("md".as_ref()));
        paths.sort();
        paths.into_iter().filter_map(|path| Self::at(path).ok()).collect()
    }

    /// One agent's memory. `team` and `agent` may be names, or the folder and file names made from
    /// them. The text is empty if the agent has kept nothing yet.
    pub fn of(state_dir: &Path, team: &str, agent: &str) -> Result<Self, String> {
        let stored = |name: &str| if is_hashed(name) { name.to_owned() } else { file_name(name) };
        let file = stored(&agent.trim().to_lowercase()) + ".md";
        Self::at(state_dir.join(FOLDER).join(stored(team)).join(file))
    }

    /// Replaces the text. Fails with `ResourceBusy` if it has changed since it was read, and with
    /// `FileTooLarge` if the new text is too long.
    pub fn replace(&self, text: &str) -> io::Result<()> {
        let text = text.trim().replace("\r\n", "\n");
        let length = text.chars().count();
        if length > MAX_CHARS {
            let problem = format!("that is {length} characters, and a memory holds {MAX_CHARS}");
            return Err(io::Error::new(ErrorKind::FileTooLarge, problem));
        }
        let _lock = lock(&self.path)?;
        if read(&self.path).map_err(io::Error::other)? != self.text {
            return Err(ErrorKind::ResourceBusy.into());
        }
        save(&self.path, &text)
    }

    fn at(path: PathBuf) -> Result<Self, String> {
        let name = |part: Option<&OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
        let (team, agent) = (name(path.parent().and_then(Path::file_name)), name(path.file_stem()));
        let text = read(&path)?;
        Ok(Self { team, agent, version: sha256_hex(text.as_bytes())[..16].to_owned(), text, path })
    }
}

pub fn tools(settings: &Settings) -> Vec<Tool> {
    let folder = settings.state_dir.join(FOLDER);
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
    let _lock = lock(path).map_err(failed)?;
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
    save(path, &text).map_err(failed)?;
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

/// Locks the team's folder. Agents with the same name may be writing from several sessions and
/// processes, and so may a person.
fn lock(path: &Path) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    private_folder(folder)?;
    let file = File::open(folder)?;
    file.lock().map(|()| file)
}

fn save(path: &Path, text: &str) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(io::Error::from)
}

/// The agent's name is lowercased, since names in a team are unique regardless of case.
fn path(folder: &Path, call: &Call) -> PathBuf {
    folder.join(file_name(&call.team)).join(file_name(&call.agent.trim().to_lowercase()) + ".md")
}

/// A name that is safe as a file name stays as it is. Any other becomes its safe characters, `_.`
/// and a hash.
fn file_name(name: &str) -> String {
    let is_plain =
        |c: &char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '_');
    let plain: String = name.chars().filter(is_plain).take(MAX_PLAIN_NAME_BYTES).collect();
    match plain == name && !name.is_empty() {
        true => plain,
        false => format!("{plain}_.{}", &sha256_hex(name.as_bytes())[..16]),
    }
}

/// Whether `name` has the hashed form that [`file_name`] gives to unsafe names.
fn is_hashed(name: &str) -> bool {
    name.split_once("_.").is_some_and(|(plain, hash)| {
        (plain.is_empty() || file_name(plain) == plain)
            && hash.len() == 16
            && hash.chars().all(|c| c.is_ascii_hexdigit())
    })
}
