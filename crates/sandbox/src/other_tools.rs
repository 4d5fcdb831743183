//! Guards `.claude`, `.agents` and `.mcp.json` as `.planck` is guarded, and opens the user's skills.
//!
//! Those that exist are mounted read-only. Those that do not are closed to the file tools, but
//! Planck does not make them just to have something to mount. One that appears is left alone, since
//! the user or their git may have made it, and is not loaded until a person has trusted it.

use std::fs;
use std::path::{Path, PathBuf};

use planck_config::{SandboxSettings, Workspace, absolute_path};
use planck_protocol::guarded::{OF_OTHER_TOOLS, OTHER_FOLDERS};

use crate::layout::{Access, Layout};
use crate::mirror;
use crate::sandbox::{Mechanism, Sandbox};

const LOADED_FOLDERS: [&str; 3] = ["skills", "commands", "agents"];

impl Layout {
    pub fn guard_other_tools(&mut self, workspace: &Workspace, settings: &SandboxSettings) {
        let root = workspace.root();
        for path in &settings.other_tools_secrets {
            self.guard_target(path, Access::Hidden);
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

    /// Agents' git must ignore these files, or `git add -A` would fail on what is mounted over them.
    pub fn hidden_files_of_other_tools(&self, settings: &SandboxSettings) -> Vec<PathBuf> {
        let files = settings.other_tools_secrets.iter().cloned();
        files.filter(|path| self.paths.get(path) == Some(&Access::Hidden)).collect()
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
