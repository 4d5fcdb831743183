//! Moves the branch that the user has checked out, with its index and its files, all or nothing.
//!
//! `git merge` writes over the files one by one, and a kill or a failure leaves them half changed.
//! So git checks the changed files out into an empty folder, with a copy of the index. That is the
//! slow part, and the one that needs room and runs filters. Renames then put the result in place.

mod journal;
mod transaction;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use planck_protocol::git::{AdvanceHead, FilePath, GitError, MERGE_FOLDER};
use rustix::fs::{Access, access};

use super::Result;
use super::process::{Git, Process};
use super::repository::{Repository, branch_ref};
use journal::{ChangedFile, Journal};
use transaction::Transaction;

pub use transaction::recover;

const MAX_UNWRITABLE_LISTED: usize = 5;
/// Git makes these while the user is in the middle of something that a merge would disturb.
const UNFINISHED: [(&str, &str); 2] =
    [("MERGE_HEAD", "merge"), ("CHERRY_PICK_HEAD", "cherry-pick")];

pub async fn advance_head(repository: &Repository<'_>, request: &AdvanceHead) -> Result<()> {
    let AdvanceHead { from, to, .. } = request;
    let transaction = Transaction::begin(repository).await?;
    let mut git = repository.git.at(&repository.top(), &repository.git_dir);
    git.variables.push(("GIT_INDEX_FILE", transaction.new_index().into()));
    let head = git.command(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]).text();
    let filters =
        git.command(&["config", "--null", "--get-regexp", r"^filter\..*\.(smudge|process)$"]);
    let (head, changed, filters) =
        tokio::try_join!(head, changed_files(&git, request), filters.optional_text())?;
    let branch = match head.split_once('\n') {
        Some((_, "HEAD")) | None => return Err(GitError::DetachedHead),
        Some((_, name)) if name != branch_ref(&request.target) => return Err(GitError::HeadMoved),
        Some((commit, _)) if commit == to => return Ok(()),
        Some((commit, _)) if commit != from => return Err(GitError::HeadMoved),
        Some((_, branch)) => branch,
    };
    refuse_if_unsafe(repository, request, &changed)?;

    // Before git looks at the files, so that an edit from now on is noticed when they are swapped.
    let mut journal = Journal::new(repository, request, branch, &changed);
    let refresh = ["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"];
    git.command(&refresh).run().await?;
    let trial = git.command(&["read-tree", "--dry-run", "-m", "-u", from, to]).run().await;
    trial.map_err(|why| {
        GitError::Failed(format!(
            "uncommitted work would be overwritten; commit or stash it. {why}"
        ))
    })?;

    let mut aside = git.at(&journal.make_staging()?, &repository.git_dir);
    aside.variables.push(("PLANCK_CHECKOUT", git.folder.clone().into()));
    let check_out =
        with_filters(aside.command(&["-c", "checkout.workers=0"]), &filters.unwrap_or_default());
    check_out.args(["read-tree", "-m", "-u", from, to]).run().await?;
    journal.add_new_files(&changed);
    transaction.commit(&journal)
}

/// The files that differ between the two commits, except those that the index has as they are to
/// be. Git leaves such a file alone, whatever is in it.
async fn changed_files(git: &Git<'_>, request: &AdvanceHead) -> Result<Vec<ChangedFile>> {
    let AdvanceHead { from, to, .. } = request;
    let list = ["-z", "--ignore-submodules=none", "--end-of-options"];
    let in_commits = git.command(&["diff-tree", "-r", "--name-status"]).args(list).args([from, to]);
    let in_index = git.command(&["diff-index", "--cached", "--name-only"]).args(list);
    let (in_commits, in_index) =
        tokio::try_join!(in_commits.bytes(), in_index.args([to, "--"]).paths())?;
    let in_index = HashSet::<_>::from_iter(in_index);
    let fields = Vec::from_iter(in_commits.split(|byte| *byte == 0));
    let files = fields.as_chunks().0.iter().map(|[status, path]| ChangedFile {
        path: OsStr::from_bytes(path).into(),
        is_added: *status == b"A",
        is_deleted: *status == b"D",
    });
    Ok(files.filter(|file| in_index.contains(&file.path)).collect())
}

fn refuse_if_unsafe(
    repository: &Repository<'_>,
    request: &AdvanceHead,
    changed: &[ChangedFile],
) -> Result<()> {
    if let Some((_, what)) = UNFINISHED.iter().find(|it| repository.git_dir.join(it.0).exists()) {
        return Err(GitError::Failed(format!(
            "you are in the middle of a {what}; finish it first"
        )));
    }
    let top = repository.top();
    let staging = repository.prefix.join(MERGE_FOLDER);
    let unwritable = changed.iter().map(|file| &file.path).filter(|path| {
        repository.is_guarded(path) || path.starts_with(&staging) || !can_replace(&top.join(path))
    });
    match Vec::from_iter(unwritable.take(MAX_UNWRITABLE_LISTED).map(FilePath::from)) {
        files if files.is_empty() => Ok(()),
        files => Err(GitError::Unwritable { branch: request.branch.clone(), files }),
    }
}

fn can_replace(file: &Path) -> bool {
    let is_writable = |path: &Path| access(path, Access::WRITE_OK).is_ok();
    let folder = file.ancestors().skip(1).find(|folder| folder.is_dir());
    folder.is_some_and(is_writable) && (!file.is_file() || is_writable(file))
}

/// Has each filter run at the top of the user's checkout, as usual, since it may be a script there.
fn with_filters<'a>(git: Process<'a>, settings: &str) -> Process<'a> {
    let filters = settings.split('\0').filter_map(|setting| setting.split_once('\n'));
    filters.filter(|(_, command)| !command.is_empty()).fold(git, |git, (key, command)| {
        git.arg("-c").arg(format!("{key}=cd \"$PLANCK_CHECKOUT\" || exit; {command}"))
    })
}
