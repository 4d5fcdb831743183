//! Reads commits and makes new ones, without any checkout.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use planck_protocol::board::KEPT_BRANCH_PREFIX;
use planck_protocol::git::{
    Changes, Compose, FileChange, FilePath, FindChange, GitError, ListChanges, Presence, ReadFiles,
    Replay, Replayed, Snapshot,
};

use super::process::{Git, joined, split_paths};
use super::repository::Repository;
use super::{Result, failed_on};

const MAX_FILE_BYTES: usize = 1_000_000;
const MAX_FILES_LISTED: usize = 60_000;
const MAX_CONFLICTS_LISTED: usize = 20;

pub async fn snapshot(git: &Git<'_>, name: &str) -> Result<Snapshot> {
    let commit = git.resolve(&format!("{name}^{{commit}}")).await?;
    Ok(Snapshot { tree: git.resolve(&format!("{commit}^{{tree}}")).await?, commit })
}

/// One line of `git diff-tree --raw`.
struct Difference {
    /// `<mode> <hash>` in the newer commit. The mode is 0 if that lacks the file.
    entry: String,
    change: FileChange,
    path: FilePath,
}

async fn differences(git: &Git<'_>, base: &str, commit: &str) -> Result<Vec<Difference>> {
    let options = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none"];
    let raw = git.command(&options).args(["--end-of-options", base, commit]).bytes().await?;
    let fields: Vec<_> = raw.split(|byte| *byte == 0).collect();
    let parse = |pair: &[&[u8]]| {
        let words: Vec<_> = str::from_utf8(pair[0]).ok()?.split(' ').collect();
        let [_, mode, _, hash, status] = words[..] else { return None };
        let change = match status {
            "A" => FileChange::Added,
            "D" => FileChange::Deleted,
            _ => FileChange::Modified,
        };
        let path = OsStr::from_bytes(pair[1]).into();
        Some(Difference { entry: format!("{mode} {hash}"), change, path })
    };
    let unreadable = || GitError::Failed("git's list of changes could not be read".to_owned());
    fields.chunks_exact(2).map(|pair| parse(pair).ok_or_else(unreadable)).collect()
}

pub async fn list_changes(repository: &Repository<'_>, request: &ListChanges) -> Result<Changes> {
    let found = differences(&repository.git, &request.base, &request.commit).await?;
    let files = found.into_iter().map(|it| (it.path, it.change)).collect();
    Ok(Changes { prefix: repository.prefix.clone().into(), files })
}

pub async fn list_files(git: &Git<'_>, commit: &str) -> Result<Vec<String>> {
    let list = git.command(&["ls-tree", "-r", "-z", "--full-tree", "--name-only", commit]);
    let mut paths = list.paths().await?;
    paths.sort_by_cached_key(|path| path.components().count());
    let names = paths.into_iter().filter_map(|path| path.into_os_string().into_string().ok());
    Ok(names.take(MAX_FILES_LISTED).collect())
}

pub async fn read_files(git: &Git<'_>, request: &ReadFiles) -> Result<Vec<Option<String>>> {
    let name = |path: &FilePath| joined(&format!("{}:", request.commit), path.as_path());
    // A name with a line break would be taken for two. No file has an empty name.
    let line = |path| match name(path).as_bytes() {
        name if name.contains(&b'\n') => b"\n".to_vec(),
        name => [name, b"\n"].concat(),
    };
    let names: Vec<u8> = request.paths.iter().flat_map(line).collect();
    let list =
        git.command(&["cat-file", "--batch-check=%(objecttype) %(objectsize) %(objectname)"]);
    let mut texts = Vec::new();
    for line in String::from_utf8_lossy(&list.input(&names)?.bytes().await?).lines() {
        texts.push(match line.split(' ').collect::<Vec<_>>()[..] {
            ["blob", size, hash] if size.parse().is_ok_and(|n: usize| n <= MAX_FILE_BYTES) => {
                String::from_utf8(git.command(&["cat-file", "blob", hash]).bytes().await?).ok()
            }
            _ => None,
        });
    }
    Ok(texts)
}

pub async fn compose(repository: &Repository<'_>, request: &Compose) -> Result<Snapshot> {
    let Compose { onto, from, take, write } = request;
    let scratch = tempfile::tempdir().map_err(failed_on(&std::env::temp_dir()))?;
    let mut git = repository.git.clone();
    git.folder = repository.top();
    git.variables.push(("GIT_INDEX_FILE", scratch.path().join("index").into()));

    let wanted: HashSet<_> = take.iter().map(FilePath::as_path).collect();
    let mut taken = differences(&git, onto, from).await?;
    taken.retain(|it| wanted.contains(it.path.as_path()));
    let mut entries: Vec<_> = taken.into_iter().map(|it| (it.entry, it.path)).collect();
    for (path, text) in write {
        let store = git.command(&["hash-object", "-w", "--stdin"]).input(text.as_bytes())?;
        entries.push((format!("100644 {}", store.text().await?), path.clone()));
    }
    let line = |(entry, path): &(String, FilePath)| {
        [entry.as_bytes(), b"\t", path.as_path().as_os_str().as_bytes(), b"\0"].concat()
    };
    let lines: Vec<u8> = entries.iter().flat_map(line).collect();
    git.command(&["read-tree", "--no-sparse-checkout", onto]).run().await?;
    git.command(&["update-index", "-z", "--index-info"]).input(&lines)?.run().await?;
    let tree = git.command(&["write-tree"]).text().await?;
    Ok(Snapshot { commit: git.commit_tree(&tree, &[onto], "Trial").await?, tree })
}

pub async fn replay(repository: &Repository<'_>, request: &Replay) -> Result<Replayed> {
    let (git, Replay { base, commit, onto, message }) = (&repository.git, request);
    let trees = [base, commit, onto].map(|commit| format!("{commit}^{{tree}}"));
    let trees = git.command(&["rev-parse"]).args(trees).text().await?;
    let [base_tree, own_tree, onto_tree] = trees.lines().collect::<Vec<_>>()[..] else {
        return Err(GitError::Failed(format!("git named these trees: {trees}")));
    };
    let mut tree = own_tree.to_owned();
    if onto_tree != base_tree {
        // With `base` as its parent, this stands in for `onto`, and the merge starts from `base`.
        let other = git.commit_tree(onto_tree, &[base], "Trial").await?;
        // Git names the files from the folder that it runs in.
        let git = git.in_folder(repository.top());
        let merge = git.command(&["merge-tree", "--write-tree", "-z", "--name-only"]);
        let mut output = Vec::new();
        let merged = merge.args(["--no-messages", &other, commit]).stream(&mut output).await;
        let mut fields = split_paths(&output, 0).into_iter();
        match (merged, fields.next()) {
            (Ok(()), Some(merged)) => tree = merged.to_string_lossy().into_owned(),
            _ => {
                let files = fields.take(MAX_CONFLICTS_LISTED).map(FilePath::from);
                return Ok(Replayed::Conflict(files.collect()));
            }
        }
    }
    let replayed = match tree == onto_tree {
        true => onto.clone(),
        false => git.commit_tree(&tree, &[onto], message).await?,
    };
    Ok(Replayed::Clean { change: repository.describe(onto.clone(), replayed).await?, tree })
}

pub async fn find_change(repository: &Repository<'_>, request: &FindChange) -> Result<Presence> {
    let (git, FindChange { branch, base, commit, trailer }) = (&repository.git, request.clone());
    if !git.is_commit(&base).await? || !git.is_commit(&commit).await? {
        return Ok(Presence::Elsewhere);
    }
    if git.is_ancestor(&commit, "HEAD").await? {
        return Ok(Presence::Present);
    }
    let log = git.command(&["rev-list", "--format=%B", "--fixed-strings", "--grep", &trailer]);
    let log = log.arg(format!("{base}..HEAD")).text().await?;
    if log.lines().any(|line| line.trim() == trailer) {
        return Ok(Presence::Present);
    }
    let holders = git.command(&["for-each-ref", "--format=%(refname:lstrip=2)", "--contains"]);
    let holders = holders.args([&commit, "refs/heads"]).text().await?;
    let is_elsewhere =
        holders.lines().any(|it| it != branch && !it.starts_with(KEPT_BRANCH_PREFIX));
    let (onto, message) = (git.resolve("HEAD").await?, "Trial".to_owned());
    Ok(match replay(repository, &Replay { base, commit, onto, message }).await? {
        Replayed::Clean { change, .. } if change.base == change.commit => Presence::Present,
        _ if is_elsewhere => Presence::Elsewhere,
        Replayed::Clean { .. } => Presence::Absent,
        Replayed::Conflict(_) => Presence::Conflicts,
    })
}
