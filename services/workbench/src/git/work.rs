//! A bead's work: opening its work tree, committing it, merging it and putting it away.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ignore::WalkBuilder;
use planck_protocol::git::{
    BeadWorktree, Change, CloseWorktree, CommitWork, FilePath, GitError, MarkLanded, MergeWork,
    Obstacle, OpenWorktree, Opened, Prepared, VerifyHolder,
};

use super::process::{Git, join_paths, joined, split_paths};
use super::repository::{Repository, branch_ref};
use super::worktree::{StateFile, Worktree, without};
use super::{Result, conflicts, failed_on};

/// The most entries that an [`Obstacle`] lists.
const MAX_LISTED: usize = 200;
const MAX_LISTED_PER_SUBMODULE: usize = 5;

/// The refs that belong to a bead.
struct Refs {
    own: String,
    integration: String,
    /// `refs/planck/footing/<branch>`, the commit that the bead's work stands on: the state of the
    /// integration branch that it last merged or started from. It tells the bead's own commits from
    /// the rest, even after the integration branch is rewound.
    last_merged: String,
}

impl Refs {
    fn of(bead: &BeadWorktree) -> Self {
        Self {
            own: branch_ref(&bead.branch),
            integration: branch_ref(&bead.integration),
            last_merged: format!("refs/planck/footing/{}", bead.branch),
        }
    }

    /// The commit at which the bead's own work begins. There is none if the integration branch has
    /// been deleted, or shares no history with the bead's.
    async fn fork_point(&self, git: &Git<'_>) -> Result<Option<String>> {
        let last_merged = git.is_commit(&self.last_merged).await?.then_some(&self.last_merged);
        let merge_base = git.command(&["merge-base", &self.own, &self.integration]);
        merge_base.args(last_merged).optional_text().await
    }

    /// Whether the bead's branch has commits that have not landed.
    async fn has_work(&self, git: &Git<'_>) -> Result<bool> {
        Ok(git.is_commit(&self.own).await?
            && self.fork_point(git).await? != Some(git.resolve(&self.own).await?))
    }
}

pub async fn open(repository: &Repository<'_>, request: &OpenWorktree) -> Result<Opened> {
    let bead = &request.worktree;
    let tree = Worktree::named(repository, &bead.name)?;
    let refs = Refs::of(bead);
    repository.refuse_if_checked_out(&bead.integration).await?;
    let needs_setup = !tree.is_ready();
    let mut has_earlier_work = true;
    if needs_setup {
        tree.remove().await?;
        has_earlier_work = refs.has_work(&repository.git).await?;
        if !has_earlier_work {
            repository.refuse_if_checked_out(&bead.branch).await?;
            repository.set_ref(&refs.own, &refs.integration).await?;
            repository.set_ref(&refs.last_merged, &refs.own).await?;
        }
        repository.unlock_ref(&refs.own)?;
        tree.create(&[&bead.branch]).await?;
    }
    tree.write(StateFile::Holder, bead.holder.as_bytes()).await?;
    Ok(Opened { root: tree.project_folder().await?, needs_setup, has_earlier_work })
}

pub async fn verify_holder(repository: &Repository<'_>, request: &VerifyHolder) -> Result<()> {
    Worktree::held(repository, &request.worktree).await.map(drop)
}

pub async fn commit(repository: &Repository<'_>, request: &CommitWork) -> Result<Prepared<String>> {
    let bead = &request.worktree;
    let tree = Worktree::held(repository, bead).await?;
    let refs = Refs::of(bead);
    let git = tree.enter()?;
    let stashed = stash_entries(&git, &bead.branch).await?;
    match uncommittable(&tree, &git, bead).await? {
        Some(obstacle @ Obstacle::OffBranch(_)) => return Ok(Prepared::Blocked(obstacle)),
        _ if !stashed.is_empty() => return Ok(Prepared::Blocked(Obstacle::Stashed(stashed))),
        Some(obstacle) => return Ok(Prepared::Blocked(obstacle)),
        None => {}
    }
    commit_all(&tree, &git, &refs, &request.message).await?;
    let unrelated = || format!("{} has no commit in common with {}", bead.branch, bead.integration);
    let base = refs.fork_point(&git).await?.ok_or_else(|| GitError::Failed(unrelated()))?;
    let marked = conflicts::with_markers(&tree, &git, &base).await?;
    if !marked.is_empty() {
        return Ok(Prepared::Blocked(Obstacle::Markers(listed(marked))));
    }
    Ok(Prepared::Ready(git.resolve("HEAD").await?))
}

/// What would be lost if the work tree were committed and removed now.
async fn uncommittable(
    tree: &Worktree<'_>,
    git: &Git<'_>,
    bead: &BeadWorktree,
) -> Result<Option<Obstacle>> {
    let own = &branch_ref(&bead.branch);
    if git.is_commit(own).await? && !git.is_ancestor(own, "HEAD").await? {
        return Ok(Some(Obstacle::OffBranch(bead.branch.clone())));
    }
    let nested = nested_work(tree, git).await?;
    if !nested.is_empty() {
        return Ok(Some(Obstacle::Nested(listed(nested))));
    }
    let undecided = conflicts::undecided(tree, git).await?;
    Ok((!undecided.is_empty()).then(|| Obstacle::Undecided(listed(undecided))))
}

/// All work trees share one stash. Its entries say `WIP on <branch>: ` or `On <branch>: `.
async fn stash_entries(git: &Git<'_>, branch: &str) -> Result<Vec<String>> {
    let stash = git.command(&["stash", "list"]).text().await?;
    let mention = format!("n {branch}: ");
    let entries = stash.lines().filter(|entry| entry.contains(&mention));
    Ok(entries.take(MAX_LISTED).map(str::to_owned).collect())
}

/// The repositories inside the work tree, and the files in submodules written since set-up.
async fn nested_work(tree: &Worktree<'_>, git: &Git<'_>) -> Result<Vec<PathBuf>> {
    let untracked = git.command(&["ls-files", "-z", "--others", "--exclude-standard"]);
    // Without `--directory`, the only folders that git lists are repositories.
    let mut found = untracked.paths().await?;
    found.retain(|path| path.as_os_str().as_bytes().ends_with(b"/"));
    found = found.iter().map(|folder| folder.components().collect()).collect();

    // Each entry is `<mode> <hash> <stage>\t<path>`.
    let index = git.command(&["ls-files", "-z", "--stage"]).bytes().await?;
    let submodules = index.split(|byte| *byte == 0).filter(|entry| entry.starts_with(b"160000 "));
    let names = submodules.filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1));
    let submodules: Vec<_> = names.flat_map(|name| split_paths(name, 0)).collect();
    let ready = tree.path(StateFile::Ready);
    let top = tree.folder.clone();
    let since = ready.metadata().and_then(|file| file.modified()).map_err(failed_on(&ready))?;
    let search = tokio::task::spawn_blocking(move || {
        Vec::from_iter(submodules.iter().flat_map(|folder| written_since(&top, folder, since)))
    });
    found.extend(search.await.map_err(|crash| GitError::Failed(crash.to_string()))?);
    Ok(found)
}

/// The first few files in `folder` that are newer than `since`. All paths are relative to `top`.
fn written_since(top: &Path, folder: &Path, since: SystemTime) -> Vec<PathBuf> {
    let start = top.join(folder);
    if start.is_symlink() {
        return Vec::new();
    }
    let mut walker = WalkBuilder::new(start);
    walker.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
    let written = walker.build().flatten().filter(|entry| {
        let is_newer = |file: &std::fs::Metadata| file.modified().is_ok_and(|time| time > since);
        entry.metadata().is_ok_and(|file| file.is_file() && is_newer(&file))
    });
    let relative = written.filter_map(|entry| Some(entry.path().strip_prefix(top).ok()?.into()));
    relative.take(MAX_LISTED_PER_SUBMODULE).collect()
}

/// Commits everything in the work tree to the bead's branch, whichever branch the worker is on.
async fn commit_all(tree: &Worktree<'_>, git: &Git<'_>, refs: &Refs, message: &str) -> Result<()> {
    let current = git.command(&["symbolic-ref", "--quiet", "HEAD"]).optional_text().await?;
    if current.as_ref() != Some(&refs.own) {
        tree.repository.set_ref(&refs.own, &git.resolve("HEAD").await?).await?;
        git.command(&["symbolic-ref", "HEAD", &refs.own]).run().await?;
    }
    tree.repository.unlock_ref(&refs.own)?;
    git.command(&["add", "--all"]).run().await?;
    unstage_setup_files(tree, git, &refs.integration).await?;
    let is_merging = tree.git_dir.join("MERGE_HEAD").is_file();
    let is_unchanged = git.command(&["diff-index", "--cached", "--quiet", "HEAD", "--"]);
    if is_merging || !is_unchanged.succeeds().await? {
        let commit = git.command(&["commit", "--quiet", "--no-verify", "--allow-empty"]);
        commit.args(["--cleanup=whitespace", "--message", message]).run().await?;
    }
    Ok(())
}

/// Unstages the files that set-up created, which the worker may have staged. A file that has since
/// landed on the integration branch stays.
async fn unstage_setup_files(tree: &Worktree<'_>, git: &Git<'_>, integration: &str) -> Result<()> {
    if tree.read(StateFile::SetupPatterns).await?.is_empty() {
        return Ok(());
    }
    let patterns = joined("--exclude-from=", tree.path(StateFile::SetupPatterns));
    let staged = git.command(&["ls-files", "-z", "--cached", "--ignored"]).arg(patterns);
    let mut unwanted = staged.paths().await?;
    if !unwanted.is_empty() && git.is_commit(integration).await? {
        let landed = git.command(&["ls-tree", "-r", "-z", "--name-only", integration]);
        unwanted = without(unwanted, &landed.paths().await?);
    }
    let unstage = git.command(&["update-index", "-z", "--force-remove", "--stdin"]);
    unstage.input(&join_paths(&unwanted))?.run().await
}

/// Merges `onto` into the bead's branch, then squashes it to one commit on `onto`. Does not move
/// the integration branch.
pub async fn merge_integration_and_squash(
    repository: &Repository<'_>,
    request: &MergeWork,
) -> Result<Prepared<Change>> {
    let MergeWork { worktree: bead, onto, message } = request;
    let tree = Worktree::held(repository, bead).await?;
    let refs = Refs::of(bead);
    let git = tree.enter()?;
    let incoming = commit_to_merge(&git, &refs, onto, &bead.integration).await?;
    repository.set_ref(&refs.last_merged, &incoming).await?;
    let merge = git.command(&["merge", "--quiet", "--ff", "--no-edit", &refs.last_merged]);
    if let Err(error) = merge.run().await {
        let files = conflicts::record(&tree, &git).await?;
        if files.is_empty() {
            return Err(error);
        }
        return Ok(Prepared::Blocked(Obstacle::Conflict(listed(files))));
    }
    let changed = git.command(&["diff-tree", "-r", "-z", "--name-only", onto, "HEAD", "--"]);
    let guarded = changed.arg(repository.planck_folder()).paths().await?;
    if !guarded.is_empty() {
        return Ok(Prepared::Blocked(Obstacle::Guarded(listed(guarded))));
    }
    let mut squashed = onto.clone();
    if !git.command(&["diff-tree", "--quiet", "-r", onto, "HEAD"]).succeeds().await? {
        squashed = git.commit_tree("HEAD^{tree}", &[onto], message).await?;
    }
    repository.set_ref(&refs.own, &squashed).await?;
    repository.set_ref(&refs.last_merged, onto).await?;
    repository.describe(onto.clone(), squashed).await.map(Prepared::Ready)
}

/// Usually `onto` itself. If the integration branch was rewound since the bead last merged it, this
/// is a commit that reverts the dropped commits. Otherwise the bead would bring them back.
async fn commit_to_merge(git: &Git<'_>, refs: &Refs, onto: &str, branch: &str) -> Result<String> {
    let last = &refs.last_merged;
    if !git.is_commit(last).await? || git.is_ancestor(last, onto).await? {
        return Ok(onto.to_owned());
    }
    git.commit_tree(&format!("{onto}^{{tree}}"), &[onto, last], &format!("Follow {branch}")).await
}

pub async fn mark_landed(repository: &Repository<'_>, request: &MarkLanded) -> Result<()> {
    repository.set_ref(&Refs::of(&request.worktree).last_merged, &request.commit).await
}

pub async fn close(repository: &Repository<'_>, request: &CloseWorktree) -> Result<Option<Change>> {
    let bead = &request.worktree;
    let tree = Worktree::named(repository, &bead.name)?;
    let refs = Refs::of(bead);
    if tree.has(StateFile::Holder) && tree.read(StateFile::Holder).await? != bead.holder.as_bytes()
    {
        return Ok(None);
    }
    if tree.is_ready() {
        let git = tree.enter()?;
        if uncommittable(&tree, &git, bead).await?.is_none() {
            commit_all(&tree, &git, &refs, &request.message).await?;
            tree.remove().await?;
        }
    } else {
        tree.remove().await?;
    }
    let git = &repository.git;
    if refs.has_work(git).await? {
        let Some(base) = refs.fork_point(git).await? else { return Ok(None) };
        return repository.describe(base, git.resolve(&refs.own).await?).await.map(Some);
    }
    if !tree.folder.is_dir() && repository.checkout_of(&bead.branch).await?.is_none() {
        repository.delete_ref(&refs.own).await?;
        repository.delete_ref(&refs.last_merged).await?;
    }
    Ok(None)
}

fn listed(paths: Vec<PathBuf>) -> Vec<FilePath> {
    paths.into_iter().take(MAX_LISTED).map(FilePath::from).collect()
}
