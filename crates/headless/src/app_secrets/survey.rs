//! Follows the files that may hold secrets, and keeps the masks and the covers in step with them.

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
use super::memory::Memory;
use super::search::{Folder, Found, Standing, committed, is_in_ignored_folder};
use crate::config::Sandbox;
use crate::confinement::{top_of, written_path};
use crate::files::GENERATED;
use crate::{Workspace, sha256_hex};

const REMEMBERED_ARGUMENTS: usize = 16;
const MAX_ARGUMENT_BYTES: usize = 64 << 10;

/// How far to look for files.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Depth {
    /// At the top, and where some were found before.
    Known,
    /// Everywhere once after each prompt, and otherwise as `Known`.
    TreeIfDue,
    Tree,
    /// Everywhere, as just before the call that has now ended. So what is new is that call's work.
    TreeAfterCall,
}

pub(super) struct Survey {
    workspace: Workspace,
    found: Found,
    files: BTreeMap<PathBuf, SecretFile>,
    /// The settings of the last update.
    sandbox: Option<Sandbox>,
    /// What agents have lately written or run.
    typed: VecDeque<String>,
    /// A value stays masked after it has left its file.
    pub masks: Arc<Masks>,
    /// For the agent whose call ends next.
    pub refusals: Vec<String>,
}

struct SecretFile {
    /// Of the file and of its cover.
    stamps: [Option<Stamp>; 2],
    text: SecretText,
    cover: Cover,
    treatment: Treatment,
}

#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    Shown,
    /// For a file that `git add` would take, placeholders and all, and for one that a command must
    /// be able to remove: an agent's own, or a build's copy.
    Masked,
    Covered,
}

impl Survey {
    pub fn new(workspace: Workspace) -> Self {
        let (found, files, sandbox, typed, masks, refusals) = Default::default();
        Self { workspace, found, files, sandbox, typed, masks, refusals }
    }

    pub fn covers(&self) -> Covers {
        let covered = self.files.iter().filter(|(_, it)| it.treatment == Treatment::Covered);
        covered.map(|(path, file)| (path.clone(), file.cover.clone())).collect()
    }

    pub fn objection(&self, path: &Path, content: &str) -> Option<String> {
        let file = self.files.get(path).filter(|file| file.treatment != Treatment::Shown)?;
        file.text.merge(content).err()
    }

    pub fn note_typed(&mut self, arguments: &Value) {
        let texts = ["command", "content", "new_string"].map(|name| arguments[name].as_str());
        for text in texts.into_iter().flatten().filter(|text| text.len() <= MAX_ARGUMENT_BYTES) {
            self.typed.truncate(REMEMBERED_ARGUMENTS);
            self.typed.push_front(text.to_owned());
        }
    }

    pub fn is_current(&self, sandbox: &Sandbox) -> bool {
        self.sandbox.as_ref() == Some(sandbox)
            && self.found.folders.iter().all(|(path, folder)| Stamp::of(path) == folder.stamp)
            && self.files.iter().all(|(path, file)| stamps(path, &file.cover) == file.stamps)
    }

    pub fn update(&mut self, depth: Depth, sandbox: &Sandbox) {
        let are_settings_new = self.sandbox.replace(sandbox.clone()).as_ref() != Some(sandbox);
        if are_settings_new {
            self.masks = Arc::default();
        }
        let covered = Memory::load(&self.workspace).covered;
        let known = self.found.files.clone();
        self.find(depth, &covered);
        let is_due = |path: &PathBuf| match self.files.get(path) {
            Some(file) if depth < Depth::Tree && !are_settings_new => {
                stamps(path, &file.cover) != file.stamps
            }
            _ => true,
        };
        let due = Vec::from_iter(self.found.files.clone().into_iter().filter(|it| is_due(&it.0)));
        if due.is_empty() && moved(&covered).is_empty() {
            return;
        }
        let _alone = self.workspace.lock(&self.workspace.state_dir().join("secret-files.lock"));
        let before = Memory::load(&self.workspace);
        let (mut memory, moved) = (before.clone(), moved(&before.covered));
        for (path, format) in due {
            if let Some(inode) = inode(&path).filter(|inode| moved.contains(inode)) {
                memory.covered.insert(path.clone(), inode);
            }
            if depth == Depth::TreeAfterCall
                && (!known.contains_key(&path) || memory.made.contains_key(&path))
            {
                memory.made.extend(Stamp::of(&path).map(|stamp| (path.clone(), stamp)));
            }
            if let Err(error) = self.load(&path, format, sandbox, &mut memory)
                && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
            {
                tracing::warn!("the secrets in {} may not be hidden: {error}", path.display());
            }
        }
        self.uncover_copies(&before, &mut memory);
        let hidden = self.files.values().filter(|file| file.treatment != Treatment::Shown);
        if let Some(masks) = self.masks.with(hidden.map(|file| &file.text)) {
            self.masks = Arc::new(masks);
        }
        memory.covered.retain(|path, _| self.found.files.contains_key(path));
        memory.made.retain(|path, stamp| Stamp::of(path) == Some(*stamp));
        if memory != before
            && let Err(error) = memory.save(&self.workspace)
        {
            tracing::warn!("{error}");
        }
    }

    /// A build may copy a `.env` into its output, and a folder with a mount in it cannot be removed.
    fn uncover_copies(&mut self, before: &Memory, memory: &mut Memory) {
        let new = memory.covered.keys().filter(|path| !before.covered.contains_key(*path));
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
                    && file.text.is_within(&it.text)
            };
            if file.treatment == Treatment::Covered
                && inode(&path).is_some_and(|inode| !moved.contains(&inode))
                && self.files.iter().any(is_original)
                && is_build_output(&path)
                && is_in_ignored_folder(&self.workspace, &path)
            {
                memory.covered.remove(&path);
                self.files.entry(path).and_modify(|file| file.treatment = Treatment::Masked);
            }
        }
    }

    fn find(&mut self, depth: Depth, covered: &BTreeMap<PathBuf, u64>) {
        let (root, top) = (self.workspace.root(), top_of(&self.workspace));
        let top = top.unwrap_or(root);
        let own = self.workspace.layers().map(|folder| folder.canonicalize().unwrap_or(folder));
        for folder in [root, top] {
            let unread = Folder { stamp: None, examples: Vec::new() };
            self.found.folders.entry(folder.to_owned()).or_insert(unread);
        }
        self.found.files.retain(|path, _| is_real(path));
        if depth >= Depth::Tree {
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
        // A link can lead there.
        let is_own =
            |path: &Path| own.iter().any(|it| path.starts_with(it) && !root.starts_with(it));
        self.found.files.retain(|path, _| !is_own(path));
        self.files.retain(|path, _| self.found.files.contains_key(path));
    }

    fn load(
        &mut self,
        path: &Path,
        format: Format,
        sandbox: &Sandbox,
        memory: &mut Memory,
    ) -> io::Result<()> {
        let cover = Cover::of(&self.workspace, path, format);
        // Before the content, so that a change in between is seen the next time.
        let stamps = stamps(path, &cover);
        let bytes = disk::read(path)?;
        let encoding = Encoding::of(&bytes);
        let mut text = self.parse(path, format, encoding.decode(&bytes), memory);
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
            Ok(new) => text = self.parse(path, format, new, memory),
            Err(why) => self.refusals.push(self.refusal(path, &why)),
        }
        let is_remembered = memory.covered.contains_key(path);
        let is_agents = memory.made.get(path).is_some_and(|it| Some(*it) == stamps[0]);
        let treatment = match text.has_secrets() && !self.is_lifted(path, sandbox) {
            false => Treatment::Shown,
            true if is_remembered || format == Format::GitConfig => Treatment::Covered,
            true => match Standing::of(&self.workspace, path) {
                Standing::Tracked => Treatment::Shown,
                Standing::Untracked => Treatment::Masked,
                Standing::Ignored if is_agents => Treatment::Masked,
                Standing::Ignored => Treatment::Covered,
            },
        };
        if is_remembered || treatment == Treatment::Covered && format == Format::Dotenv {
            memory.covered.extend(stamps[0].map(|stamp| (path.to_owned(), stamp.inode)));
        }
        // One that is no longer needed may still be mounted.
        let shown = match treatment == Treatment::Covered || stamps[1].is_some() {
            true => cover.show(&self.workspace, &encoding.encode(&text.with_placeholders())),
            false => Ok(()),
        };
        self.files.insert(path.to_owned(), SecretFile { stamps, text, cover, treatment });
        shown
    }

    /// A value that an agent has typed, or that a committed example beside the file has, is no
    /// secret. Any other example may be a command's copy of the file.
    fn parse(
        &self,
        path: &Path,
        format: Format,
        text: Option<String>,
        memory: &mut Memory,
    ) -> SecretText {
        let mut text = SecretText::new(format, text.unwrap_or_default());
        let folder = path.parent().and_then(|folder| self.found.folders.get(folder));
        let examples = LazyCell::new(|| {
            let paths = folder.iter().flat_map(|folder| &folder.examples);
            let examples = Vec::from_iter(paths.map(|path| committed(&self.workspace, path)));
            String::from_utf8_lossy(&examples.join(&b'\n')).into_owned()
        });
        let earlier = self.files.get(path).map_or("", |file| file.text.text());
        text.reveal(|value| {
            let hash = sha256_hex(value.as_bytes());
            if !earlier.contains(value) && self.typed.iter().any(|text| text.contains(value)) {
                memory.typed.insert(hash.clone());
            }
            memory.typed.contains(&hash) || examples.contains(value)
        });
        text
    }

    /// Where there is no cover, a command can write a mask over the value that it stands for.
    fn repair(&self, path: &Path, now: &SecretText) -> Option<String> {
        self.files.get(path)?.text.repair(now.text())
    }

    /// Only a setting that names the file itself counts, as for other credentials.
    fn is_lifted(&self, path: &Path, sandbox: &Sandbox) -> bool {
        sandbox.readable.iter().chain(&sandbox.writable).any(|entry| {
            let named = written_path(&self.workspace, entry);
            // Agents choose where a link in the workspace leads.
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

/// The inodes of the covered files that have left their places, as when a command moves a folder.
fn moved(covered: &BTreeMap<PathBuf, u64>) -> Vec<u64> {
    let has_left = |(path, was): &(&PathBuf, &u64)| inode(path) != Some(**was) || !is_real(path);
    covered.iter().filter(has_left).map(|(_, was)| *was).collect()
}

fn is_real(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}

/// The real file's text with an agent's edit of its cover, or why that cannot be.
fn merge(real: &SecretText, encoding: Encoding, edit: Edit) -> Result<String, String> {
    if encoding.encode(&real.with_placeholders()) != edit.before {
        return Err("someone else changed the file meanwhile".to_owned());
    }
    let after = edit.after.map_err(|error| error.to_string())?;
    real.merge(&encoding.decode(&after).ok_or("it is not in the file's encoding")?)
}
