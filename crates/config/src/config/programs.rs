//! The files of a project that its sidecars and key commands run. Trust covers them, so that neither
//! an agent nor a `git pull` can change what runs outside the workbench.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256};
use serde_json::Value;

use super::key_command;
use super::sidecars::editors;
use super::values::expand;
use super::{Sources, schema};

/// What building or running a sidecar leaves beside its source.
pub const SIDECAR_BUILD_FOLDERS: [&str; 7] =
    [".git", ".venv", "__pycache__", "_build", "deps", "node_modules", "target"];
/// Extensions of data files that a sidecar writes. Changing them must not revoke trust.
const DATA_ENDINGS: [&str; 12] = [
    "csv",
    "db",
    "db-journal",
    "db-shm",
    "db-wal",
    "duckdb",
    "jsonl",
    "log",
    "pid",
    "sqlite",
    "sqlite3",
    "tsv",
];
const MAX_ENTRIES: usize = 2_000;
/// The files are hashed before every prompt, so past this total a file's metadata is hashed
/// instead.
const MAX_HASHED_BYTES: u64 = 8 << 20;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Programs {
    pub has_own_sidecar: bool,
    /// A hash of the files' names and contents; empty if there are none.
    pub digest: String,
    /// The files that are outside `.planck`.
    pub named: Vec<PathBuf>,
    pub notice: Option<String>,
}

impl Programs {
    /// `config` is the text of the project's `config.json`.
    pub fn find(root: &Path, home: &Path, config: &str) -> Self {
        let file = serde_json::from_str::<schema::File>(config).unwrap_or_default();
        let entries = file.sidecars().map(|(_, entry)| entry);
        let (run, mut files) = (root.join(Sources::OWN_SIDECAR), named(root, home, entries));
        files.extend(for_keys(&file, &root.join(".planck"), root, home));
        let named = outside_planck(root, &files);
        let fix = match run.metadata() {
            Err(_) => None,
            Ok(file) if !file.is_file() || !is_executable(&file) => {
                Some("make it executable, with `chmod +x`".to_owned())
            }
            Ok(_) => match under(&run.with_file_name("")) {
                Some(own) => {
                    files.extend(own);
                    return Self {
                        has_own_sidecar: true,
                        digest: digest(&files),
                        named,
                        notice: None,
                    };
                }
                None => Some(format!("its folder has over {MAX_ENTRIES} entries; move some out")),
            },
        };
        let notice = fix.map(|fix| format!("{} is not started: {fix}", run.display()));
        Self { has_own_sidecar: false, digest: digest(&files), named, notice }
    }

    /// The files that these sidecars' `entries` name.
    pub fn named_by<'a>(
        root: &Path,
        home: &Path,
        entries: impl Iterator<Item = &'a Value>,
    ) -> Self {
        let files = named(root, home, entries);
        Self { digest: digest(&files), named: outside_planck(root, &files), ..Self::default() }
    }
}

/// The workspace's files that the key commands in `file`, a configuration of the user's own, name.
/// They need no trust, but agents must not change them either.
pub(super) fn for_users_keys(file: &schema::File, sources: &Sources) -> Vec<PathBuf> {
    let Sources { root, home, global, .. } = sources;
    outside_planck(root, &for_keys(file, &global.json_path.with_file_name(""), root, home))
}

fn for_keys(file: &schema::File, folder: &Path, root: &Path, home: &Path) -> BTreeSet<PathBuf> {
    let commands = file.providers.values().map(|provider| &provider.key_command);
    commands.flat_map(|command| key_command::named_files(command, folder, root, home)).collect()
}

fn outside_planck(root: &Path, files: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let is_outside = |path: &&PathBuf| !path.starts_with(root.join(".planck")) && !is_data(path);
    files.iter().filter(is_outside).cloned().collect()
}

/// The workspace's files that a sidecar's command or arguments name, whole or as one word.
fn named<'a>(
    root: &Path,
    home: &Path,
    entries: impl Iterator<Item = &'a Value>,
) -> BTreeSet<PathBuf> {
    let workspace = |name: &str| (name == "PLANCK_WORKSPACE").then(|| root.display().to_string());
    let in_root = |text: &str| expand(text, workspace).unwrap_or_else(|_| text.to_owned());
    let mut files = BTreeSet::new();
    for entry in entries.map(|entry| editors::normalized(entry, home)) {
        let cwd = root.join(in_root(entry["cwd"].as_str().unwrap_or_default()));
        let args = entry["args"].as_array().into_iter().flatten();
        for text in args.chain([&entry["command"]]).filter_map(Value::as_str) {
            let words = text.split(|c: char| c.is_whitespace() || "=;&|'\"".contains(c));
            let paths = words.chain([text]).map(|word| cwd.join(in_root(word)));
            files.extend(paths.filter(|path| path.starts_with(root) && path.is_file()));
        }
    }
    files
}

/// The files under `folder`; `None` if there are too many.
fn under(folder: &Path) -> Option<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut folders = vec![folder.to_owned()];
    let mut remaining = MAX_ENTRIES;
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            remaining = remaining.checked_sub(1)?;
            let path = entry.path();
            if path.is_file() {
                files.push(path);
            } else if !SIDECAR_BUILD_FOLDERS.iter().any(|name| entry.file_name() == *name) {
                folders.push(path);
            }
        }
    }
    Some(files)
}

fn is_executable(file: &fs::Metadata) -> bool {
    file.permissions().mode() & 0o100 != 0
}

fn is_data(path: &Path) -> bool {
    let ending = path.extension().or(path.file_name());
    DATA_ENDINGS.iter().any(|data| ending == Some(data.as_ref()))
}

fn digest(files: &BTreeSet<PathBuf>) -> String {
    let (mut digest, mut remaining) = (Context::new(&SHA256), MAX_HASHED_BYTES);
    let described = files.iter().filter_map(|path| Some((path, path.metadata().ok()?)));
    let programs: Vec<_> =
        described.filter(|(path, file)| is_executable(file) || !is_data(path)).collect();
    for (path, file) in &programs {
        let mut content = Vec::new();
        let read = remaining.checked_sub(file.len()).and_then(|left| {
            remaining = left;
            File::open(path).ok()?.take(file.len()).read_to_end(&mut content).ok()
        });
        if read.is_none() {
            content = format!("{:?}", (file.ino(), file.ctime(), file.ctime_nsec())).into_bytes();
        }
        for part in [path.as_os_str().as_bytes(), &content] {
            digest.update(&part.len().to_le_bytes());
            digest.update(part);
        }
    }
    if programs.is_empty() { String::new() } else { hex::encode(digest.finish().as_ref()) }
}
