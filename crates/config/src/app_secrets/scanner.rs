//! Tracks the files that may hold secrets, and keeps the masks and covers up to date with them.

use std::cell::LazyCell;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use planck_vault::{Format, Masks, SecretText};
use serde_json::Value;

use super::Covers;
use super::cover::{Cover, Edit};
use super::disk::{self, Encoding, Stamp};
use super::saved_state::SavedState;
use super::search::{Folder, Found, GitStatus, committed, is_in_ignored_folder};
use crate::config::SandboxSettings;
use crate::files::GENERATED;
use crate::{Workspace, absolute_path, private, sha256_hex, work_tree_root};

const REMEMBERED_ARGUMENTS: usize = 16;
const MAX_ARGUMENT_BYTES: usize = 64 << 10;

/// How far to look for files.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SearchDepth {
    /// In the top folder, and in folders where files were found before.
    Known,
    /// Everywhere once after each prompt, and otherwise as `Known`.
    TreeIfDue,
    Tree,
    /// Everywhere, after a call that was preceded by a full search. Any new file is that call's
    /// work.
    TreeAfterCall,
}

pub(super) struct Scanner {
    workspace: Workspace,
    found: Found,
    files: BTreeMap<PathBuf, SecretFile>,
    /// The settings of the last update.
    sandbox: Option<SandboxSettings>,
    /// The commands and file contents of agents' recent calls.
    typed: VecDeque<String>,
    /// A value stays masked after it has left its file.
    pub masks: Arc<Masks>,
    /// Refused edits, to be reported to the agent whose call ends next.
    pub refusals: Vec<String>,
}

struct SecretFile {
    /// The stamps of the file and of its cover.
    stamps: [Option<Stamp>; 2],
    text: SecretText,
    cover: Cover,
    treatment: Treatment,
}

#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    Visible,
    /// Masked in results, but not covered. This is for a file that `git add` would commit with its
    /// placeholders, or that a command must be able to remove: an agent's own, or a build's copy.
    Masked,
    Covered,
}

impl Scanner {
    pub fn new(workspace: Workspace) -> Self {
        Self {
            workspace,
            found: Found::default(),
            files: BTreeMap::new(),
            sandbox: None,
            typed: VecDeque::new(),
            masks: Arc::default(),
            refusals: Vec::new(),
        }
    }

    pub fn covers(&self) -> Covers {
        let covered = self.files.iter().filter(|(_, it)| it.treatment == Treatment::Covered);
        covered.map(|(path, file)| (path.clone(), file.cover.clone())).collect()
    }

    pub fn why_write_refused(&self, path: &Path, content: &str) -> Option<String> {
        let file = self.files.get(path).filter(|file| file.treatment != Treatment::Visible)?;
        file.text.merge(content).err()
    }

    pub fn record_agent_text(&mut self, arguments: &Value) {
        let texts = ["command", "content", "new_string"].map(|name| arguments[name].as_str());
        for text in texts.into_iter().flatten().filter(|text| text.len() <= MAX_ARGUMENT_BYTES) {
            self.typed.truncate(REMEMBERED_ARGUMENTS);
            self.typed.push_front(text.to_owned());
        }
    }

    pub fn is_current(&self, sandbox: &SandboxSettings) -> bool {
        self.sandbox.as_ref() == Some(sandbox)
            && self.found.folders.iter().all(|(path, folder)| Stamp::of(path) == folder.stamp)
            && self.files.iter().all(|(path, file)| stamps(path, &file.cover) == file.stamps)
    }

    pub fn update(&mut self, depth: SearchDepth, sandbox: &SandboxSettings) {
        let are_settings_new = self.sandbox.replace(sandbox.clone()).as_ref() != Some(sandbox);
        if are_settings_new {
            self.masks = Arc::default();
        }
        let covered = SavedState::load(&self.workspace).covered;
        let known = self.found.files.clone();
        self.find(depth, &covered);
        let is_due = |path: &PathBuf| match self.files.get(path) {
            Some(file) if depth < SearchDepth::Tree && !are_settings_new => {
                stamps(path, &file.cover) != file.stamps
            }
            _ => true,
        };
        let due = Vec::from_iter(self.found.files.clone().into_iter().filter(|it| is_due(&it.0)));
        if due.is_empty() && moved(&covered).is_empty() {
            return;
        }
        let _lock = private::lock(&self.workspace.state_dir().join("secret-files.lock"));
        let before = SavedState::load(&self.workspace);
        let (mut saved_state, moved) = (before.clone(), moved(&before.covered));
        for (path, format) in due {
            if let Some(inode) = inode(&path).filter(|inode| moved.contains(inode)) {
                saved_state.covered.insert(path.clone(), inode);
            }
            if depth == SearchDepth::TreeAfterCall
                && (!known.contains_key(&path) || saved_state.made.contains_key(&path))
            {
                saved_state.made.extend(Stamp::of(&path).map(|stamp| (path.clone(), stamp)));
            }
            if let Err(error) = self.load(&path, format, sandbox, &mut saved_state)
                && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
            {
                tracing::warn!("the secrets in {} may not be hidden: {error}", path.display());
            }
        }
        self.uncover_copies(&before, &mut saved_state);
        let hidden = self.files.iter().filter(|(_, file)| file.treatment != Treatment::Visible);
        if let Some(masks) = self.masks.with(hidden.clone().map(|(_, file)| &file.text)) {
            self.masks = Arc::new(masks);
        }
        saved_state.covered.retain(|path, _| self.found.files.contains_key(path));
        saved_state.made.retain(|path, stamp| Stamp::of(path) == Some(*stamp));
        for (path, file) in hidden {
            if !saved_state.made.contains_key(path) {
                saved_state.keep_hidden(file.text.hidden_values());
            }
        }
        if saved_state != before
            && let Err(error) = saved_state.save(&self.workspace)
        {
            tracing::warn!("{error}");
        }
    }

    /// A build may copy a `.env` into its output, and a folder with a mount in it cannot be removed.
    fn uncover_copies(&mut self, before: &SavedState, saved_state: &mut SavedState) {
        let new = saved_state.covered.keys().filter(|path| !before.covered.contains_key(*path));
        let moved = moved(&before.covered);
        let root = self.workspace.root().to_owned();
        let is_build_output = |path: &Path| {
            let mut parts = path.strip_prefix(&root).into_iter().flatten();
            parts.any(|part| GENERATED.iter().any(|name| part == *name))
        };
        for path in Vec::from_iter(new.cloned()) {
            let Some(file) = self.files.get(&path) else { continue };
            let is_original = |(other, it): (&PathBuf, &SecretFile)| {
                *other != path
                    && it.treatment == Treatment::Covered
                    && file.text.is_covered_by(&it.text)
            };
            if file.treatment == Treatment::Covered
                && inode(&path).is_some_and(|inode| !moved.contains(&inode))
                && self.files.iter().any(is_original)
                && is_build_output(&path)
                && is_in_ignored_folder(&self.workspace, &path)
            {
                saved_state.covered.remove(&path);
                self.files.entry(path).and_modify(|file| file.treatment = Treatment::Masked);
            }
        }
    }

    fn find(&mut self, depth: SearchDepth, covered: &BTreeMap<PathBuf, u64>) {
        let (root, top) = (self.workspace.root(), work_tree_root(&self.workspace));
        let top = top.unwrap_or(root);
        let own = self.workspace.layers().map(|folder| folder.canonicalize().unwrap_or(folder));
        for folder in [root, top] {
            let unread = Folder { stamp: None, examples: Vec::new() };
            self.found.folders.entry(folder.to_owned()).or_insert(unread);
        }
        self.found.files.retain(|path, _| is_real(path));
        if depth >= SearchDepth::Tree {
            self.found.search(top, &own, false);
        }
        let moved = moved(covered);
        if !moved.is_empty() {
            self.found.follow(top, &own, &moved);
        }
        let beside = covered.keys().filter_map(|path| path.parent().map(Path::to_owned));
        let is_stale = |path: &PathBuf| {
            self.found.folders.get(path).is_none_or(|folder| folder.stamp != Stamp::of(path))
        };
        let folders = self.found.folders.keys().cloned().chain(beside).filter(is_stale);
        for folder in Vec::from_iter(folders) {
            self.found.list(&folder, true);
        }
        for path in covered.keys() {
            self.found.add(path, Format::Dotenv);
        }
        // A link may point into Planck's own folders.
        let is_own =
            |path: &Path| own.iter().any(|it| path.starts_with(it) && !root.starts_with(it));
        self.found.files.retain(|path, _| !is_own(path));
        self.files.retain(|path, _| self.found.files.contains_key(path));
    }

    fn load(
        &mut self,
        path: &Path,
        format: Format,
        sandbox: &SandboxSettings,
        saved_state: &mut SavedState,
    ) -> io::Result<()> {
        let cover = Cover::of(&self.workspace, path, format);
        // Stamp before reading, so that the next update notices a change in between.
        let stamps = stamps(path, &cover);
        let bytes = disk::read(path)?;
        let encoding = Encoding::of(&bytes);
        let mut text = self.parse(path, format, encoding.decode(&bytes), saved_state);
        let corrected = match cover.edit() {
            Some(edit) => merge(&text, encoding, edit).map(Some),
            None => Ok(self.repair(path, &text)),
        };
        let saved = corrected.and_then(|new| {
            let Some(new) = new else { return Ok(None) };
            let saved = disk::replace(path, &bytes, &encoding.encode(&new));
            saved.map(|()| Some(new)).map_err(|error| error.to_string())
        });
        match saved {
            Ok(None) => {}
            Ok(new) => text = self.parse(path, format, new, saved_state),
            Err(why) => self.refusals.push(self.refusal(path, &why)),
        }
        let is_remembered = saved_state.covered.contains_key(path);
        let is_agents = saved_state.made.get(path).is_some_and(|it| Some(*it) == stamps[0]);
        let was_hidden = text.hidden_values().any(|value| saved_state.has_hidden(value));
        let treatment = match text.has_secrets() && !self.is_exempt(path, sandbox) {
            false => Treatment::Visible,
            true if is_remembered || format == Format::GitConfig => Treatment::Covered,
            true => match GitStatus::of(&self.workspace, path) {
                GitStatus::Tracked if was_hidden => Treatment::Masked,
                GitStatus::Tracked => Treatment::Visible,
                GitStatus::Untracked => Treatment::Masked,
                GitStatus::Ignored if is_agents => Treatment::Masked,
                GitStatus::Ignored => Treatment::Covered,
            },
        };
        if is_remembered || treatment == Treatment::Covered && format == Format::Dotenv {
            saved_state.covered.extend(stamps[0].map(|stamp| (path.to_owned(), stamp.inode)));
        }
        // Update a cover that is no longer needed too, as it may still be mounted.
        let written = match treatment == Treatment::Covered || stamps[1].is_some() {
            true => cover.write_copy(&encoding.encode(&text.with_placeholders())),
            false => Ok(()),
        };
        self.files.insert(path.to_owned(), SecretFile { stamps, text, cover, treatment });
        written
    }

    /// A value is not treated as a secret if an agent wrote it, or a committed example in the same
    /// folder had it first. An example that gains it later may be a command's copy of the real file.
    fn parse(
        &self,
        path: &Path,
        format: Format,
        text: Option<String>,
        saved_state: &mut SavedState,
    ) -> SecretText {
        let mut text = SecretText::new(format, text.unwrap_or_default());
        let folder = path.parent().and_then(|folder| self.found.folders.get(folder));
        let examples = LazyCell::new(|| {
            let paths = folder.iter().flat_map(|folder| &folder.examples);
            let examples = Vec::from_iter(paths.map(|path| committed(&self.workspace, path)));
            String::from_utf8_lossy(&examples.join(&b'\n')).into_owned()
        });
        let earlier = self.files.get(path).map_or("", |file| file.text.text());
        text.reveal(|value, phrase| {
            let hash = sha256_hex(phrase.as_bytes());
            if !earlier.contains(phrase) && self.typed.iter().any(|text| text.contains(phrase))
                || !saved_state.has_hidden(value) && examples.contains(phrase)
            {
                saved_state.typed.insert(hash.clone());
            }
            saved_state.typed.contains(&hash)
        });
        text
    }

    /// Restores values that a command has overwritten with their masks, as it can without a cover.
    fn repair(&self, path: &Path, now: &SecretText) -> Option<String> {
        self.files.get(path)?.text.repair(now.text())
    }

    /// Whether `readable_paths` or `writable_paths` names this very file. As with other
    /// credentials, naming a folder above it is not enough.
    fn is_exempt(&self, path: &Path, sandbox: &SandboxSettings) -> bool {
        sandbox.readable.iter().chain(&sandbox.writable).any(|entry| {
            let named = absolute_path(&self.workspace, entry);
            // Agents control the links in the workspace, so only links outside it are followed.
            let is_users = !named.starts_with(self.workspace.root());
            named == path || is_users && named.canonicalize().is_ok_and(|real| real == path)
        })
    }

    fn refusal(&self, path: &Path, why: &str) -> String {
        let name = path.strip_prefix(self.workspace.root()).unwrap_or(path).display();
        format!("[The change to {name} was not kept: {why}. Only the user can change a secret.]")
    }
}

fn stamps(path: &Path, cover: &Cover) -> [Option<Stamp>; 2] {
    [path, &cover.copy].map(Stamp::of)
}

fn inode(path: &Path) -> Option<u64> {
    Stamp::of(path).map(|stamp| stamp.inode)
}

/// The inodes of the covered files that have moved, as when a command renames a folder.
fn moved(covered: &BTreeMap<PathBuf, u64>) -> Vec<u64> {
    let has_left = |(path, was): &(&PathBuf, &u64)| inode(path) != Some(**was) || !is_real(path);
    covered.iter().filter(has_left).map(|(_, was)| *was).collect()
}

fn is_real(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}

/// The real file's text with an agent's edit of its cover applied, or why the edit is refused.
fn merge(real: &SecretText, encoding: Encoding, edit: Edit) -> Result<String, String> {
    if encoding.encode(&real.with_placeholders()) != edit.before {
        return Err("someone else changed the file meanwhile".to_owned());
    }
    let after = edit.after.map_err(|error| error.to_string())?;
    real.merge(&encoding.decode(&after).ok_or("it is not in the file's encoding")?)
}
