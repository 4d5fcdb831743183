//! The instructions of the folders inside the workspace, which an agent gets when it works there.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;

use super::reader::{Instructions, Reader, has_instructions};
use crate::{Workspace, files, work_tree_root};

/// What is in these was written by others or for other uses, whether or not git ignores them.
#[rustfmt::skip]
const NOT_THE_PROJECTS: [&str; 12] = [
    ".agents", ".attachments", ".claude", ".git", ".planck", ".venv", ".worktrees", "__pycache__",
    "node_modules", "site-packages", "vendor", "venv",
];
const MAX_SURVEYED_FOLDERS: usize = 10_000;

/// One text for each folder with instructions that holds one of `paths`, outermost first. The
/// paths are absolute, and need not exist.
pub fn of_folders(workspace: &Workspace, paths: &[PathBuf]) -> Vec<String> {
    let root = workspace.root();
    let real =
        paths.iter().filter_map(|path| path.ancestors().find_map(|it| it.canonicalize().ok()));
    let mut folders = BTreeSet::new();
    for path in real.filter(|path| path.starts_with(root)) {
        folders.extend(path.ancestors().take_while(|it| *it != root).map(Path::to_owned));
    }
    folders.retain(|folder| has_instructions(folder) && !is_ignored(workspace, folder));
    let short = |path: &Path| path.strip_prefix(root).unwrap_or(path).display().to_string();
    let texts = folders.iter().filter_map(|folder| {
        let mut reader = Reader::new(workspace);
        reader.add_folder(folder);
        let files = super::warn_of_problems(reader.read).into_iter().map(|(path, text)| {
            format!("Instructions from {}, for work in {}/:\n{text}", short(&path), short(folder))
        });
        files.reduce(|all, more| format!("{all}\n\n{more}"))
    });
    texts.collect()
}

/// The instructions of every folder inside the workspace.
pub fn of_all_folders(workspace: &Workspace) -> Instructions {
    let mut all = Instructions::default();
    let mut folders = VecDeque::from([workspace.root().to_owned()]);
    for _ in 0..MAX_SURVEYED_FOLDERS {
        let Some(folder) = folders.pop_front() else { break };
        if folder != workspace.root() && has_instructions(&folder) {
            if is_ignored(workspace, &folder) {
                let folder = folder.display();
                all.passed_over.push(format!("the instructions in {folder}: git ignores it"));
                continue;
            }
            let mut reader = Reader::new(workspace);
            reader.add_folder(&folder);
            all.files.append(&mut reader.read.files);
            all.problems.append(&mut reader.read.problems);
            all.passed_over.append(&mut reader.read.passed_over);
        }
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten().filter(|entry| {
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !NOT_THE_PROJECTS.iter().any(|name| entry.file_name() == *name)
        });
        folders.extend(BTreeSet::from_iter(entries.map(|entry| entry.path())));
    }
    all
}

/// Reads git's rules itself, since git would obey settings that an agent can write.
fn is_ignored(workspace: &Workspace, folder: &Path) -> bool {
    let inner = folder.strip_prefix(workspace.root()).unwrap_or(folder);
    if inner.iter().any(|part| NOT_THE_PROJECTS.iter().any(|name| part == *name)) {
        return true;
    }
    let top = work_tree_root(workspace).unwrap_or(workspace.root());
    let above = folder.ancestors().skip(1).take_while(|above| above.starts_with(top));
    let lists = above.map(|above| (above, above.join(".gitignore")));
    // The nearest list that has a rule for the folder decides.
    let verdict = lists.chain([(top, top.join(".git/info/exclude"))]).find_map(|(base, list)| {
        let mut rules = GitignoreBuilder::new(base);
        for line in files::read_text(&list).ok()??.lines() {
            // Git skips a bad pattern too.
            let _ = rules.add_line(None, line);
        }
        let rules = rules.build().ok()?;
        let rule = rules.matched_path_or_any_parents(folder, true);
        (!rule.is_none()).then(|| rule.is_ignore())
    });
    verdict == Some(true)
}
