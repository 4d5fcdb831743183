//! Finds the conflicts that a worker has not settled.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tokio::fs;

use super::tree::{StateFile, Tree};
use crate::git::process::{Git, joined, without};
use crate::git::{Result, failed_on};

const MARKER_LENGTH: usize = 7;
/// Selects the files whose diff adds or removes the first or last marker of a conflict.
const MARKER_FILTER: &str = "-G^(<<<<<<<+|>>>>>>>+) ";

/// Returns the files that a failed merge has left in conflict, and records them for later.
pub async fn record(tree: &Tree<'_>, git: &Git<'_>) -> Result<Vec<PathBuf>> {
    let files = unmerged(git).await?;
    if !files.is_empty() {
        let earlier = without(tree.read_list(StateFile::Conflicts).await?, &files);
        tree.write_list(StateFile::Conflicts, &[earlier, files.clone()].concat()).await?;
        let mut unmarked = Vec::new();
        for file in &files {
            unmarked.extend(unmarked_entry(git, file).await?);
        }
        tree.write_list(StateFile::Unmarked, &unmarked).await?;
    }
    Ok(files)
}

/// The files in conflict that have no markers, and that the worker has neither changed nor staged.
/// Committing them would silently undo the other side of the merge.
pub async fn undecided(tree: &Tree<'_>, git: &Git<'_>) -> Result<Vec<PathBuf>> {
    let recorded = tree.read_list(StateFile::Unmarked).await?;
    let mut undecided = Vec::new();
    if !recorded.is_empty() {
        for file in unmerged(git).await? {
            if unmarked_entry(git, &file).await?.is_some_and(|entry| recorded.contains(&entry)) {
                undecided.push(file);
            }
        }
    }
    Ok(undecided)
}

async fn unmerged(git: &Git<'_>) -> Result<Vec<PathBuf>> {
    let list = git.command(&["diff-files", "-z", "--name-only", "--diff-filter=U"]);
    let mut files = list.paths().await?;
    files.dedup();
    Ok(files)
}

/// The file's entry in [`StateFile::Unmarked`], unless it is missing or has markers. Git writes no
/// markers into a link, a binary file, or a file that one side has deleted.
async fn unmarked_entry(git: &Git<'_>, file: &Path) -> Result<Option<PathBuf>> {
    let path = git.folder.join(file);
    let hash = if let Ok(target) = path.read_link() {
        let line = [target.as_os_str().as_bytes(), b"\n"].concat();
        git.command(&["hash-object", "--stdin"]).input(&line)?.text().await?
    } else if path.is_file() && !has_opening_marker(&path).await? {
        git.command(&["hash-object", "--"]).arg(file).text().await?
    } else {
        return Ok(None);
    };

    Ok(Some(joined(&format!("{hash} "), file).into()))
}

async fn has_opening_marker(path: &Path) -> Result<bool> {
    let content = fs::read(path).await.map_err(failed_on(path))?;
    Ok(lines(&content).any(|line| is_marker(line, b'<')))
}

/// The files to which the commits since `base` have added conflict markers.
pub async fn with_markers(tree: &Tree<'_>, git: &Git<'_>, base: &str) -> Result<Vec<PathBuf>> {
    let diff = |options: &[&str]| {
        git.command(&["diff-tree", "-r", "--text"]).args(options).args([base, "HEAD", "--"])
    };
    let conflicted = tree.read_list(StateFile::Conflicts).await?;
    let others = without(diff(&["-z", "--name-only", MARKER_FILTER]).paths().await?, &conflicted);
    let mut marked = Vec::new();
    for (files, had_conflict) in [(conflicted, true), (others, false)] {
        for file in files {
            // One file at a time, since a patch gives unusual names only in quotes.
            let patch = diff(&["-p", "-U0"]).arg(&file).bytes().await?;
            let mut added = lines(&patch).filter_map(|line| line.strip_prefix(b"+"));
            // A line of equals signs may underline a heading, so it counts only after a conflict.
            if added.any(|line| is_outer_marker(line) || had_conflict && is_inner_marker(line)) {
                marked.push(file);
            }
        }
    }
    Ok(marked)
}

fn is_outer_marker(line: &[u8]) -> bool {
    is_marker(line, b'<') || is_marker(line, b'>')
}

fn is_inner_marker(line: &[u8]) -> bool {
    matches!(line, b"=======" | b"=======\r") || line.starts_with(b"||||||| ")
}

/// Whether the line starts with at least seven of `sign`, followed by a space.
fn is_marker(line: &[u8], sign: u8) -> bool {
    let length = line.iter().take_while(|byte| **byte == sign).count();
    length >= MARKER_LENGTH && line.get(length) == Some(&b' ')
}

fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split(|byte| *byte == b'\n')
}
