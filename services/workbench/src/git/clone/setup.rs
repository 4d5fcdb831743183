//! Separates the files that a clone was given, and those of the set-up command, from the worker's.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::fs;

use super::ignored;
use super::tree::{StateFile, Tree};
use crate::git::process::{Git, split_paths};
use crate::git::{Result, failed_on};

/// File times advance in steps of up to this.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub async fn reset_tracked(git: &Git<'_>) -> Result<()> {
    // Unstaged first, or the hard reset would delete the files that set-up has staged.
    git.command(&["reset", "--quiet"]).run().await?;
    git.command(&["reset", "--quiet", "--hard"]).run().await
}

pub async fn finish(tree: &Tree<'_>, has_work: bool) -> Result<()> {
    let git = &tree.git;
    let status = git.command(&["status", "--porcelain", "-z", "--no-renames", "-uall"]);
    let status = status.args(["--ignored=matching", "--ignore-submodules=all"]).bytes().await?;
    let patterns = |mark: &[u8]| -> Vec<u8> {
        let entries = status.split(|byte| *byte == 0).filter_map(|it| it.strip_prefix(mark));
        let paths: Vec<PathBuf> = entries.flat_map(|entry| split_paths(entry, 0)).collect();
        paths.iter().flat_map(|path| ignore_pattern(path)).collect()
    };
    let visible =
        if has_work { tree.read(StateFile::SetupPatterns).await? } else { patterns(b"?? ") };
    let hidden = patterns(b"!! ");
    tree.write(StateFile::SetupPatterns, &visible).await?;
    // The ignored ones too, so that the user's files stay out if the worker rewrites `.gitignore`.
    let file = tree.git_dir.join("info/exclude");
    let excludes = [fs::read(&file).await.unwrap_or_default(), visible, hidden].concat();
    fs::write(&file, excludes).await.map_err(failed_on(&file))?;
    tree.write_list(StateFile::IgnoredAfterSetup, &ignored::entries(git).await?).await?;
    tree.write(StateFile::Ready, b"").await?;
    tokio::time::sleep(CLOCK_TICK).await;
    ignored::restore(tree).await
}

/// A line for an ignore file that matches this path.
fn ignore_pattern(path: &Path) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for byte in path.as_os_str().as_bytes() {
        match byte {
            // A pattern cannot hold a line break.
            b'\n' | b'\r' => pattern.extend(b"[[:cntrl:]]"),
            b'[' | b']' | b'*' | b'?' | b'\\' | b' ' => pattern.extend([b'\\', *byte]),
            _ => pattern.push(*byte),
        }
    }
    pattern.push(b'\n');
    pattern
}
