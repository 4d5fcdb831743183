//! What git needs inside the workbench, and which of its files make it run commands outside.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use planck_config::{
    Workspace, absolute_path, files, find_program, git_common_dir, home_of, work_tree_root,
};
use planck_protocol::git::TREE_PREFIX;
use planck_vault::Format;
use tokio::process::Command;

use crate::layout::{Access, Layout};
use crate::run_folder::RunFolder;

/// The user's settings that the workbench gets. The rest may hold or fetch credentials.
#[rustfmt::skip]
const PASSED_ON: &[&str] = &[
    "user.name", "user.email", "init.defaultbranch", "core.autocrlf", "core.eol", "pull.rebase",
    "pull.ff", "push.default", "merge.conflictstyle", "filter.lfs.clean", "filter.lfs.smudge",
    "filter.lfs.process", "filter.lfs.required",
];
const MAX_NESTED: usize = 200;
const EXCLUDES: &str = "gitignore";

#[derive(Default)]
pub(crate) struct Repository {
    /// The top of the work tree, if that is above the workspace.
    pub top: Option<PathBuf>,
    /// Where git keeps its data.
    pub folders: Vec<PathBuf>,
    /// The folders of objects, those of submodules and of Git LFS included.
    pub objects: Vec<PathBuf>,
    /// Hooks and configuration.
    pub guarded: Vec<PathBuf>,
    /// The main configuration file of the repository, and of each submodule.
    pub configs: Vec<PathBuf>,
    /// Files that would redirect git to other hooks and configuration, and so must never exist.
    pub forbidden: Vec<PathBuf>,
    pub ignore_file: Option<PathBuf>,
    pub settings: Vec<(String, String)>,
}

impl Repository {
    pub async fn of(workspace: &Workspace) -> Self {
        let (root, home) = (workspace.root(), home_of(workspace));
        let mut repository = Self::default();
        let top = work_tree_root(workspace);
        if let Some(top) = top {
            repository.read_layout(top);
            repository.top = Some(top.to_owned()).filter(|top| top != root);
        }
        repository.ignore_file = Some(home.join(".config/git/ignore"));
        let listing = configuration(workspace).await.unwrap_or_default();
        for [scope, origin, setting] in listing.split('\0').collect::<Vec<_>>().as_chunks().0 {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            let from_top = |path: &str| match path.starts_with('~') {
                true => absolute_path(workspace, path),
                false => top.unwrap_or(root).join(path),
            };
            let file = origin.strip_prefix("file:").map(from_top);
            repository.guarded.extend(file.clone());
            match key {
                "core.hookspath" if top.is_some() => repository.guard_hooks(root, from_top(value)),
                // An included file that is empty, or whose condition is false, is not listed as an
                // origin.
                _ if key.starts_with("include")
                    && key.ends_with(".path")
                    && !value.starts_with('~') =>
                {
                    repository.guarded.extend(file.map(|file| file.with_file_name("").join(value)))
                }
                "extensions.worktreeconfig" => repository.guard_worktree_config(),
                "core.excludesfile" if *scope == "global" => {
                    repository.ignore_file = Some(from_top(value))
                }
                _ if *scope == "global" && PASSED_ON.contains(&key) => {
                    repository.settings.push((key.to_owned(), value.to_owned()))
                }
                _ => {}
            }
        }
        let ignored = repository.ignore_file.iter().filter(|file| file.is_file());
        let ignored =
            ignored.map(|file| ("core.excludesfile".to_owned(), file.display().to_string()));
        repository.settings.extend(ignored);
        repository.guarded.sort();
        repository.guarded.dedup();
        repository
    }

    /// Makes the workbench's git ignore the `covered` files, so that their placeholders stay out of
    /// commits even if `.gitignore` changes.
    pub fn exclude(
        &mut self,
        covered: &[PathBuf],
        layout: &Layout,
        folder: &RunFolder,
    ) -> io::Result<()> {
        if covered.is_empty() {
            return Ok(());
        }
        // Git reads only one excludes file, so this one starts with the user's.
        let users = self.ignore_file.as_ref().and_then(|file| file.canonicalize().ok());
        let users = users.filter(|file| layout.access(file) != Access::Hidden);
        let users = users.and_then(|file| files::read_text(&file).ok().flatten());
        let dotenvs = covered.iter().filter(|path| Format::of(path) != Some(Format::GitConfig));
        let lines = users.into_iter().chain(dotenvs.map(|path| pattern(path)));
        folder.write_config(EXCLUDES, &(Vec::from_iter(lines).join("\n") + "\n"))?;
        let file = folder.config_dir().join(EXCLUDES).display().to_string();
        self.settings.push(("core.excludesfile".to_owned(), file));
        Ok(())
    }

    /// Removes the forbidden files, and returns those that existed.
    pub fn remove_forbidden_files(&self) -> Vec<&PathBuf> {
        self.forbidden.iter().filter(|path| fs::remove_file(path).is_ok()).collect()
    }

    fn read_layout(&mut self, top: &Path) {
        let entry = top.join(".git");
        if entry.is_file() {
            self.guarded.push(entry);
        }
        let Some(common) = git_common_dir(top) else { return };
        let (mut folders, mut remaining) = (vec![common.clone()], MAX_NESTED);
        while let Some(folder) = folders.pop().filter(|_| remaining > 0) {
            remaining -= 1;
            // A submodule's name may have slashes.
            if folder != common && !folder.join("HEAD").is_file() {
                folders.extend(subfolders(&folder));
                continue;
            }
            self.guard_hooks(&folder, folder.join("hooks"));
            let objects = ["objects", "lfs/objects"].map(|name| folder.join(name)).into_iter();
            self.objects
                .extend(objects.filter(|it| it.canonicalize().is_ok_and(|real| real == *it)));
            // Only what exists can be made read-only.
            let _ = File::create_new(folder.join("config"));
            self.guarded.push(folder.join("config"));
            self.configs.push(folder.join("config"));
            self.guarded.extend(submodule_entry(&folder).filter(|_| folder != common));
            self.forbidden.push(folder.join("commondir"));
            self.guarded
                .extend(users_worktrees(&folder).map(|worktree| worktree.join("commondir")));
            folders.extend(subfolders(&folder.join("modules")));
        }
        self.folders.push(common);
    }

    /// Creates the hooks folder if it is missing and inside `within`, before an agent can.
    fn guard_hooks(&mut self, within: &Path, hooks: PathBuf) {
        let existing = hooks.ancestors().find_map(|above| above.canonicalize().ok());
        if existing.is_some_and(|real| real.starts_with(within))
            && !hooks.iter().any(|name| name == "..")
        {
            let _ = fs::create_dir_all(&hooks);
        }
        // A hook is often a link to a script in the project.
        let entries =
            fs::read_dir(&hooks).into_iter().flatten().flatten().map(|entry| entry.path());
        let links: Vec<_> = entries.filter(|path| path.is_symlink()).collect();
        self.guarded.extend([hooks].into_iter().chain(links));
    }

    fn guard_worktree_config(&mut self) {
        let Some(common) = self.folders.first().cloned() else { return };
        for folder in users_worktrees(&common).chain([common]) {
            let _ = File::create_new(folder.join("config.worktree"));
            self.guarded.push(folder.join("config.worktree"));
        }
    }
}

/// Matches the file's name in any folder, since an agent can rename a folder or make a repository
/// in it.
fn pattern(path: &Path) -> String {
    // Other folders have a `settings.json` too.
    let is_claudes = path.parent().is_some_and(|folder| folder.ends_with(".claude"));
    let mut escaped = if is_claudes { "**/.claude/" } else { "**/" }.to_owned();
    for c in path.file_name().unwrap_or_default().to_string_lossy().chars() {
        match c {
            '\n' | char::REPLACEMENT_CHARACTER => escaped.push('*'),
            '\\' | '*' | '?' | '[' | ' ' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// The `.git` file by which a submodule's work tree names `folder`.
fn submodule_entry(folder: &Path) -> Option<PathBuf> {
    let config = files::read_text(&folder.join("config")).ok()??;
    let top = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
    folder.join(top).join(".git").canonicalize().ok()
}

/// The linked work trees, except those of an earlier version's autopilot. Agents own those entirely, and a read-only mount
/// would keep autopilot from removing them.
fn users_worktrees(common: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_users = |folder: &PathBuf| {
        !folder.file_name().unwrap_or_default().to_string_lossy().starts_with(TREE_PREFIX)
    };
    subfolders(&common.join("worktrees")).filter(is_users).take(MAX_NESTED)
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_real = !folder.is_symlink();
    entries
        .filter(move |entry| is_real && entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

/// Lists each git setting as its scope, origin, key and value. This runs no program that they name.
async fn configuration(workspace: &Workspace) -> Option<String> {
    let mut git = Command::new(find_program(workspace.root(), "git")?);
    git.args(["config", "--list", "--show-scope", "--show-origin", "--null"]);
    git.env_clear()
        .envs(planck_sidecar_kit::inherited_environment())
        .env("HOME", home_of(workspace));
    git.current_dir(workspace.root()).stdin(Stdio::null()).kill_on_drop(true);
    Some(String::from_utf8_lossy(&git.output().await.ok()?.stdout).into_owned())
}
