//! Finds the files of skills, commands and agents under a folder.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A scan must end quickly whatever has been put, or linked, under these folders.
pub(super) const MAX_ENTRIES: usize = 20_000;
const MAX_DEPTH: usize = 6;
const PRUNED: [&str; 6] = [".git", "node_modules", "target", "_build", "__pycache__", ".venv"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Skill,
    Command,
    Agent,
}

/// Where a file's name comes from.
pub(super) enum Naming {
    /// From its `name` field, or else this.
    Default(String),
    /// From its path. Other tools use a command's `name` field as a title.
    Fixed(String),
}

impl Kind {
    pub fn folder_name(self) -> &'static str {
        match self {
            Self::Skill => "skills",
            Self::Command => "commands",
            Self::Agent => "agents",
        }
    }

    /// The file that makes a whole folder under `root` one skill or command.
    fn main_file(self, root: &Path) -> Option<&'static str> {
        match self {
            Self::Skill => Some("SKILL.md"),
            Self::Command if root.ends_with(".planck/commands") => Some("COMMAND.md"),
            _ => None,
        }
    }

    /// The name of a Markdown file that stands alone, at this path below the root.
    fn naming(self, below: &Path) -> Option<Naming> {
        let stem = below.file_stem()?.to_string_lossy();
        let is_markdown = below.extension()?.eq_ignore_ascii_case("md");
        match self {
            _ if !is_markdown || stem.starts_with('.') || stem.eq_ignore_ascii_case("readme") => {
                None
            }
            Self::Skill => None,
            Self::Command => {
                Some(Naming::Fixed(below.with_extension("").to_string_lossy().replace('/', ":")))
            }
            Self::Agent => Some(Naming::Default(stem.into_owned())),
        }
    }
}

/// The files, nearest first, and whether the whole tree was searched.
pub(super) fn find(root: &Path, kind: Kind) -> (Vec<(PathBuf, Naming)>, bool) {
    let (mut found, mut alone, mut remaining) = (Vec::new(), Vec::new(), MAX_ENTRIES);
    let (mut folders, mut seen) = (VecDeque::from([(root.to_owned(), 0)]), HashSet::new());
    while let Some((folder, depth)) = folders.pop_front() {
        if !folder.metadata().is_ok_and(|it| it.is_dir() && seen.insert((it.dev(), it.ino()))) {
            continue;
        }
        let spellings = kind.main_file(root).map(|name| [name.to_owned(), name.to_lowercase()]);
        let mut files = spellings.into_iter().flatten().map(|name| folder.join(name));
        if let Some(file) = files.find(|file| depth > 0 && file.exists()) {
            // Everything else in this folder belongs to the skill, so the search stops here.
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            found.push((file, Naming::Default(name)));
        } else if depth < MAX_DEPTH {
            let mut entries: Vec<_> =
                fs::read_dir(&folder).into_iter().flatten().flatten().take(remaining).collect();
            remaining -= entries.len();
            entries.retain(|entry| !PRUNED.iter().any(|name| entry.file_name() == *name));
            entries.sort_by_key(fs::DirEntry::file_name);
            for entry in entries {
                let path = entry.path();
                match path.strip_prefix(root).ok().and_then(|below| kind.naming(below)) {
                    Some(naming) if !path.is_dir() => alone.push((path, naming)),
                    _ if entry.file_type().is_ok_and(|it| it.is_file()) => {}
                    _ => folders.push_back((path, depth + 1)),
                }
            }
        }
    }
    // Of a folder and a file with one name, the folder is the command.
    found.append(&mut alone);
    (found, remaining > 0)
}
