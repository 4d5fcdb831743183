//! Guards `.claude`, `.agents` and `.mcp.json` as `.planck` is guarded, and opens the user's skills.
//!
//! Those that exist are mounted read-only. Those that do not are closed to the file tools, but
//! Planck does not make them just to have something to mount. If a command makes one, it is either
//! [set aside](MissingFiles), or not loaded until a person has trusted it.

use std::fs;
use std::path::{Path, PathBuf};

use planck_config::{Workspace, absolute_path, random_hex};
use planck_protocol::guarded::{MCP_FILE, OF_OTHER_TOOLS, OTHER_FOLDERS};
use serde_json::Value;

use crate::layout::{Access, Layout};
use crate::mirror;
use crate::sandbox::{Mechanism, Sandbox};

const LOADED_FOLDERS: [&str; 3] = ["skills", "commands", "agents"];

impl Layout {
    pub fn guard_other_tools(&mut self, workspace: &Workspace) {
        let root = workspace.root();
        if workspace.has_secret_mcp_file() {
            self.guard_target(&root.join(MCP_FILE), Access::Hidden);
        }
        OF_OTHER_TOOLS.iter().for_each(|name| self.guard_target(&root.join(name), Access::Read));
        // What the links in these folders point to is loaded too. The user's own folders count,
        // since they may be links into a repository of dotfiles that is the workspace.
        let folders = OTHER_FOLDERS.map(|name| root.join(name));
        let folders = folders.into_iter().chain(workspace.personal_folders());
        for loaded in folders.flat_map(|folder| LOADED_FOLDERS.map(|name| folder.join(name))) {
            if loaded.canonicalize().is_ok_and(|real| real.starts_with(root)) {
                let paths = mirror::links(&loaded).into_iter().chain([loaded]);
                paths.filter(|it| it.exists()).for_each(|it| self.guard_target(&it, Access::Read));
            }
        }
    }

    /// Agents' git must ignore this file, or `git add -A` would fail on what is mounted over it.
    pub fn hidden_mcp_file(&self, workspace: &Workspace) -> Option<PathBuf> {
        let real = workspace.root().join(MCP_FILE).canonicalize().ok()?;
        (self.paths.get(&real) == Some(&Access::Hidden)).then_some(real)
    }

    /// Opens only `skills`, as the folders around it hold keys and histories.
    pub fn open_personal_skills(&mut self, workspace: &Workspace) {
        for skills in workspace.personal_folders().map(|folder| folder.join("skills")) {
            let entries = fs::read_dir(&skills).into_iter().flatten().flatten();
            let mut paths = vec![skills.clone()];
            paths.extend(entries.map(|entry| entry.path()));
            for path in &paths {
                // A skill is often a link to the place where it is developed.
                if (*path == skills || path.is_symlink())
                    && let Some(real) = self.resolve(path)
                {
                    self.paths.entry(real).or_insert(Access::Read);
                }
                // These skills were set up for other tools, which have no proxy to hold their keys.
                let keys = path.join(".env").canonicalize().ok();
                let keys = keys.filter(|_| !skills.starts_with(workspace.global_dir()));
                if let Some(keys) = keys.filter(|keys| self.access(keys) == Access::Read) {
                    self.paths.entry(keys).or_insert(Access::Hidden);
                }
            }
            self.home_links.push(skills);
        }
    }
}

impl Sandbox {
    /// Whether an agent's write to this absolute path is only proposed. It is not in a `.claude` or
    /// `.agents` that the user has opened with `writable_paths`.
    pub fn takes_proposal(&self, target: &Path) -> bool {
        let workspace = self.workspace();
        let opens = |path: PathBuf| {
            let is_others = |name: &&str| path.starts_with(workspace.root().join(name));
            target.starts_with(&path) && OTHER_FOLDERS.iter().any(is_others)
        };
        self.mechanism != Mechanism::Off
            && workspace.takes_proposal(target)
            && !self.settings.writable.iter().any(|entry| opens(absolute_path(workspace, entry)))
    }
}

/// The guarded files that a command names, and that did not exist before it.
///
/// One that appears without being named stays, since the user or `git checkout` may have made it.
pub(crate) struct MissingFiles(Vec<PathBuf>);

impl MissingFiles {
    pub fn named_in(sandbox: &Sandbox, arguments: &Value) -> Self {
        // What a worker makes in its clone cannot land.
        let is_guarded = sandbox.mechanism != Mechanism::Off && sandbox.view.is_none();
        let command = arguments["command"].as_str().filter(|_| is_guarded).unwrap_or_default();
        let named = OF_OTHER_TOOLS.iter().filter(|name| command.contains(**name));
        let paths = named.map(|name| sandbox.workspace().root().join(name));
        Self(paths.filter(|path| path.symlink_metadata().is_err()).collect())
    }

    /// Renames those that exist now, so that no tool reads them and nothing is lost. Gives a note
    /// for each.
    pub fn set_aside_new(self) -> impl Iterator<Item = String> {
        self.0.into_iter().filter_map(|path| set_aside(&path))
    }
}

fn set_aside(path: &Path) -> Option<String> {
    let name = path.file_name()?.display();
    let aside = format!("refused-{}{name}", random_hex::<3>());
    fs::rename(path, path.with_file_name(&aside)).ok()?;
    Some(format!(
        "[Only the user may make {name}, so it was renamed to {aside}. Remove that, or tell the \
         user. To propose a skill, command or agent, use `write`.]"
    ))
}
