//! Reads the files that people write, and says where one is wrong.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use planck_vault::is_dotenv;
use rustix::fs::OFlags;
use serde::de::DeserializeOwned;

/// Common names of folders with generated output.
#[rustfmt::skip]
pub const GENERATED: &[&str] = &[
    ".gradle", ".next", ".nuxt", ".svelte-kit", ".tox", ".turbo", "_build", "bin", "build",
    "coverage", "dist", "log", "logs", "obj", "out", "target", "tmp", "vendor", "venv",
];
/// Files of these names are written for agents, wherever they are. `CLAUDE.local.md` is not among
/// them, as it holds a person's private notes on one project.
const FOR_AGENTS: [&str; 4] = ["AGENTS.md", "CLAUDE.md", "SKILL.md", "COMMAND.md"];
/// Apart from Markdown, these may hold keys.
const SETTINGS: [&str; 4] = [".planck", ".claude", ".git", ".mcp.json"];
const MAX_BYTES: u64 = 1 << 20;

/// The file's text, without a BOM and with LF line ends; `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>, String> {
    read_checked(path, |_| Ok(()))
}

/// As [`read_text`], for a file under `project` that is sent to a model. An agent or a cloned
/// repository can make it a link, so a target outside the project must be a file for agents too.
pub(crate) fn read_for_models(path: &Path, project: &Path) -> Result<Option<String>, String> {
    read_if(path, |real| {
        let name = real.file_name().unwrap_or_default();
        let is_settings = real.iter().any(|part| SETTINGS.iter().any(|it| part == *it))
            && real.extension() != Some("md".as_ref());
        FOR_AGENTS.iter().any(|it| name.eq_ignore_ascii_case(it))
            || real.starts_with(project) && !is_settings && !is_dotenv(name)
    })
}

/// As [`read_text`], if `may_read` says so of the file's path without links.
pub(crate) fn read_if(
    path: &Path,
    may_read: impl Fn(&Path) -> bool,
) -> Result<Option<String>, String> {
    read_checked(path, |file| {
        // Check the open file and not the path, as the link may have changed since.
        let opened = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        match may_read(&opened.or_else(|_| path.canonicalize())?) {
            true => Ok(()),
            false if path.canonicalize()? == path => {
                Err(io::Error::other("it is outside the project; copy it there"))
            }
            false => Err(io::Error::other(
                "it is a link to a file that agents may not read; copy that here",
            )),
        }
    })
}

fn read_checked(
    path: &Path,
    check: impl Fn(&File) -> io::Result<()>,
) -> Result<Option<String>, String> {
    let read = || {
        let metadata = path.metadata()?;
        // A cloned repository can link a name to a device or a pipe that never ends.
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err(io::Error::other("it must be a plain file of at most 1 MB"));
        }
        let file =
            File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
        check(&file)?;
        io::read_to_string(file.take(MAX_BYTES))
    };
    match read() {
        Ok(text) => Ok(Some(normalize_text(&text))),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(None),
            ErrorKind::InvalidData => {
                Err(format!("{}: this is not UTF-8; save it as UTF-8", path.display()))
            }
            _ => Err(format!("{}: {error}", path.display())),
        },
    }
}

/// Removes any BOM, and converts line ends to LF.
pub fn normalize_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Fails if `path` has a link below `root`, by which a cloned project could redirect a write.
pub(crate) fn refuse_links(root: &Path, path: &Path) -> Result<(), String> {
    match path.ancestors().take_while(|part| *part != root).find(|part| part.is_symlink()) {
        Some(link) => Err(format!("{} is a link", link.display())),
        None => Ok(()),
    }
}

/// Parses `text`. An error reads `path:line:column: field: what is wrong; the fix`.
pub fn parse_json<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, String> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let (field, error) = match serde_path_to_error::deserialize(&mut reader) {
        Ok(value) => match reader.end() {
            Ok(()) => return Ok(value),
            Err(error) => (String::new(), error),
        },
        Err(error) => (error.path().to_string(), error.into_inner()),
    };
    let (line, column) = (error.line(), error.column());
    let message = error.to_string();
    let message = message.trim_end_matches(&format!(" at line {line} column {column}"));
    let what = match field.as_str() {
        _ if !error.is_data() => format!("{message}; {}", syntax_fix(text, &error)),
        "." => message.to_owned(),
        field => format!("`{field}`: {message}"),
    };
    Err(format!("{}:{line}:{column}: {what}", path.display()))
}

fn syntax_fix(text: &str, error: &serde_json::Error) -> &'static str {
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let (start, rest) = line.split_at(line.floor_char_boundary(error.column().saturating_sub(1)));
    let before = text.lines().take(error.line().saturating_sub(1)).chain([start]);
    let previous = before.filter_map(|line| line.trim_end().chars().next_back()).last();
    match rest.chars().next() {
        _ if text.trim().is_empty() => "the file is empty",
        _ if error.is_eof() => "close every brace, bracket and quote",
        Some('/' | '#') => "JSON has no comments, so remove this one",
        Some('\'' | '\u{201c}' | '\u{201d}') => "use straight double quotes",
        Some('\u{a0}') => "replace the no-break space with a plain one",
        Some('}' | ']') if previous == Some(',') => "remove the comma before this",
        Some('`') => "remove the Markdown fence around the JSON",
        _ if matches!(previous, None | Some(':' | '[')) => {
            "write a value that this setting takes, with text in double quotes"
        }
        _ => "check the commas and quotes just before this",
    }
}

/// `path:line` of the first `"word"` in `text`, for an error that is found after parsing.
pub fn locate(path: &Path, text: &str, word: &str) -> String {
    let quoted = format!("\"{word}\"");
    let line = text.lines().position(|line| line.contains(&quoted)).unwrap_or(0);
    format!("{}:{}", path.display(), line + 1)
}
