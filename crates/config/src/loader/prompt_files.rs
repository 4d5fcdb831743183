//! Skills and commands: folders with a `SKILL.md` or a `COMMAND.md`.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::front_matter::Document;
use crate::{files, sha256_hex};

/// A scan must end quickly whatever has been put, or linked, under these folders.
const MAX_ENTRIES: usize = 20_000;
const MAX_DEPTH: usize = 6;
const PRUNED: [&str; 6] = [".git", "node_modules", "target", "_build", "__pycache__", ".venv"];
pub const MAX_NAME_CHARS: usize = 64;
pub const MAX_DESCRIPTION_CHARS: usize = 1_024;

/// A skill, or a custom slash command.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PromptFile {
    /// The name by which it is loaded or typed.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// How a command is used.
    pub help: Option<String>,
    /// Whether every agent's prompt lists the skill.
    pub always_present: bool,
    /// Who wrote the skill, if it says.
    pub creator: Option<String>,
    /// Its file; none for one that is built in.
    pub path: Option<PathBuf>,
    #[doc(hidden)]
    pub body: String,
    /// No agent can load it.
    #[doc(hidden)]
    pub hidden: bool,
    /// No person can type it as a command.
    only_for_agents: bool,
    /// Why the file cannot be used at all.
    refusal: Option<String>,
    pub(crate) modified: SystemTime,
    /// Changes with its text.
    pub(crate) version: String,
}

impl PromptFile {
    pub(super) fn parse(folder_name: &str, text: &str) -> Result<Self, String> {
        let document = Document::parse(text)?;
        let name = document.text("name").unwrap_or_else(|| folder_name.to_owned());
        if name.chars().count() > MAX_NAME_CHARS {
            return Err(format!("shorten `name` to {MAX_NAME_CHARS} characters"));
        }
        let first_line =
            || Some(document.body.lines().next()?.trim_start_matches(['#', ' ']).to_owned());
        let description = document
            .text("description")
            .or_else(first_line)
            .ok_or("it is empty; add a `description` and a body")?;
        // Not an error, because the loader would then keep an earlier version without the
        // restriction.
        let refusal = document.unapplied_restriction();
        Ok(Self {
            name,
            description: description.chars().take(MAX_DESCRIPTION_CHARS).collect(),
            help: document.text("help").or_else(|| document.text("argument-hint")),
            always_present: document.flag("always_present") == Some(true),
            creator: document.text("creator"),
            path: None,
            hidden: document.flag("disable-model-invocation") == Some(true) || refusal.is_some(),
            only_for_agents: document.flag("user-invocable") == Some(false),
            refusal,
            modified: SystemTime::UNIX_EPOCH,
            version: sha256_hex(text.as_bytes())[..8].to_owned(),
            body: document.body,
        })
    }

    /// Why a person cannot type it as a command.
    #[doc(hidden)]
    pub fn why_not_typed(&self) -> Option<&str> {
        self.refusal.as_deref().or(self.only_for_agents.then_some("it has `user-invocable: false`"))
    }
}

/// What one scan found.
#[derive(Default)]
pub struct PromptFiles {
    pub by_name: BTreeMap<String, Arc<PromptFile>>,
    /// Files that were skipped, and files whose last good version is in use.
    pub skipped: Vec<String>,
    pub broken_edits: Vec<String>,
    /// Lets the next scan read only what has changed.
    by_path: HashMap<PathBuf, (Stamp, Arc<PromptFile>)>,
}

/// The inode, size and change time of a file.
type Stamp = (u64, u64, i64, i64);

impl PromptFiles {
    /// Loads each `file_name` under `roots`. For the same name, a later root overrides an earlier
    /// one, and any file overrides `bundled`.
    pub(super) fn scan(
        roots: [PathBuf; 2],
        file_name: &str,
        bundled: &[Arc<PromptFile>],
        previous: &Self,
    ) -> Self {
        let mut found = Self::default();
        found.by_name.extend(bundled.iter().map(|file| (file.name.clone(), file.clone())));
        for (root, is_project) in roots.into_iter().zip([false, true]) {
            let project = root.ancestors().nth(2).filter(|_| is_project);
            let (paths, complete) = find(&root, file_name);
            if !complete {
                found.skipped.push(format!(
                    "{}: only the first {MAX_ENTRIES} entries were searched; move the rest out",
                    root.display()
                ));
            }
            let mut names = HashSet::new();
            for path in paths {
                let Some(file) = found.load(&path, project, previous) else { continue };
                found.skipped.extend(
                    file.refusal.iter().map(|problem| {
                        format!("{}: {problem} (it cannot be used)", path.display())
                    }),
                );
                if names.insert(file.name.clone()) {
                    found.by_name.insert(file.name.clone(), file);
                } else {
                    found.skipped.push(format!(
                        "{}: the name `{}` is taken; give it another",
                        path.display(),
                        file.name
                    ));
                }
            }
        }
        found
    }

    fn load(
        &mut self,
        path: &Path,
        project: Option<&Path>,
        previous: &Self,
    ) -> Option<Arc<PromptFile>> {
        let file = path.metadata().ok()?;
        let stamp = (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        let read = || {
            let folder =
                path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
            let text = project
                .map_or_else(|| files::read_text(path), |top| files::read_for_models(path, top));
            let parsed = PromptFile::parse(&folder, &text?.unwrap_or_default());
            let parsed = parsed.map_err(|problem| format!("{}:1: {problem}", path.display()))?;
            Ok::<_, String>(PromptFile {
                path: Some(path.to_owned()),
                modified: file.modified().unwrap_or(parsed.modified),
                ..parsed
            })
        };
        let entry = match previous.by_path.get(path) {
            Some(known) if known.0 == stamp => known.clone(),
            known => match (read(), known) {
                (Ok(file), _) => (stamp, Arc::new(file)),
                (Err(problem), Some(last_good)) => {
                    self.broken_edits.push(super::kept_last_good(problem.into()).message);
                    last_good.clone()
                }
                (Err(problem), None) => {
                    self.skipped.push(format!("{problem} (it is left out)"));
                    return None;
                }
            },
        };
        self.by_path.insert(path.to_owned(), entry.clone());
        Some(entry.1)
    }

    /// Finds a file by its exact name, else by its name in any case with `-` for spaces, or its
    /// folder.
    pub fn get(&self, wanted: &str) -> Option<&Arc<PromptFile>> {
        let word = |name: &str| name.trim().to_lowercase().replace(' ', "-");
        let in_folder = |file: &PromptFile| {
            file.path
                .as_deref()
                .and_then(Path::parent)
                .is_some_and(|f| f.file_name() == Some(wanted.as_ref()))
        };
        self.by_name.get(wanted).or_else(|| {
            self.by_name.values().find(|r| word(&r.name) == word(wanted) || in_folder(r))
        })
    }
}

/// The files, nearest first, and whether the whole tree was searched.
fn find(root: &Path, file_name: &str) -> (Vec<PathBuf>, bool) {
    let (mut found, mut remaining) = (Vec::new(), MAX_ENTRIES);
    let (mut folders, mut seen) = (VecDeque::from([(root.to_owned(), 0)]), HashSet::new());
    while let Some((folder, depth)) = folders.pop_front() {
        if !folder.metadata().is_ok_and(|it| it.is_dir() && seen.insert((it.dev(), it.ino()))) {
            continue;
        }
        let mut spellings = [file_name.to_owned(), file_name.to_lowercase()]
            .into_iter()
            .map(|name| folder.join(name));
        if let Some(file) = spellings.find(|file| depth > 0 && file.exists()) {
            // Everything else in this folder belongs to the skill, so the search stops here.
            found.push(file);
        } else if depth < MAX_DEPTH {
            let mut entries: Vec<_> =
                fs::read_dir(&folder).into_iter().flatten().flatten().take(remaining).collect();
            remaining -= entries.len();
            entries.retain(|e| {
                e.file_type().is_ok_and(|kind| !kind.is_file())
                    && !PRUNED.iter().any(|name| e.file_name() == *name)
            });
            entries.sort_by_key(fs::DirEntry::file_name);
            folders.extend(entries.iter().map(|entry| (entry.path(), depth + 1)));
        }
    }
    (found, remaining > 0)
}
