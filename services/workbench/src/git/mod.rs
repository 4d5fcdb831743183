//! Serves the harness's git operations, which `planck_protocol::git` describes.
//!
//! An operation can be killed between any two steps, or in the middle of one, and is then sent
//! again. So each step looks at what is there, and clears the locks that a killed git left.

mod advance;
mod branch;
mod clone;
mod diff;
mod history;
mod import;
mod process;
mod refs;
mod repository;
mod status;
mod survey;
mod transfer;

use std::path::Path;
use std::time::Duration;

use planck_protocol::git::{AnyOperation, GitError, Operation, Request};
use serde_json::{Value, json};

use crate::call::Call;
use crate::scratch::Scratch;
use crate::shell::Shell;
use process::Git;
use repository::Repository;

pub use clone::serve as serve_clone;

type Result<T> = std::result::Result<T, GitError>;

/// Folders that package managers and compilers fill, and that can be made again.
const GENERATED_FOLDERS: &[&str] =
    &["node_modules", "site-packages", "target", "_build", ".venv", ".tox", ".nox", ".next"];
/// Generated folders that merely running the tests leaves behind. They are never part of the work.
const CACHES: &[&str] =
    &["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".gradle", ".turbo", ".cache"];

/// Returns the operation's `Result` as JSON.
pub async fn serve(request: Request, call: &Call, shell: &Shell, scratch: &Scratch) -> Value {
    let Request { repository, timeout, operation } = request;
    let git = Git::new(shell, call, call.root.join(repository.as_path()));
    limited(call, timeout, perform(git, &operation, scratch)).await
}

/// An interrupt or the time limit drops the operation, which kills the process that it waits for.
async fn limited(
    call: &Call,
    timeout: Duration,
    operation: impl Future<Output = Result<Value>>,
) -> Value {
    let result = tokio::select! {
        biased;
        () = call.stop.cancelled() => Err(GitError::Interrupted),
        () = tokio::time::sleep(timeout) => Err(GitError::TimedOut(timeout)),
        result = Box::pin(operation) => result,
    };
    json!(result)
}

async fn perform(git: Git<'_>, operation: &AnyOperation, scratch: &Scratch) -> Result<Value> {
    use AnyOperation::*;
    if let ReadStatus(it) = operation {
        return Ok(output(it, status::read(&git, it).await?));
    }
    let repository = &match (Repository::open(git).await, operation) {
        (Err(GitError::NotInstalled), PrepareBranch(it)) => {
            return Ok(output(it, planck_protocol::git::Readiness::NoGit));
        }
        (opened, _) => opened?,
    };
    advance::recover(repository);
    Ok(match operation {
        PrepareBranch(it) => output(it, branch::prepare(repository, it).await?),
        ReadBranch(it) => output(it, branch::read(repository, it).await?),
        MoveBranch(it) => output(it, branch::move_branch(repository, it).await?),
        ReadStatus(_) => unreachable!("it needs no open repository, and was answered above"),
        CompareBranch(it) => output(it, branch::compare(repository, it).await?),
        SetStart(it) => output(it, branch::set_start(repository, it).await?),
        FindChange(it) => output(it, history::find_change(repository, it).await?),
        BuildMerge(it) => output(it, branch::build_merge(repository, it).await?),
        AdvanceHead(it) => output(it, advance::advance_head(repository, it).await?),
        ListLanded(it) => output(it, branch::landed(&repository.git, &it.branch).await?),
        Resolve(it) => output(it, history::snapshot(&repository.git, &it.name).await?),
        ListChanges(it) => output(it, history::list_changes(repository, it).await?),
        ListFiles(it) => output(it, history::list_files(&repository.git, &it.commit).await?),
        ReadFiles(it) => output(it, history::read_files(&repository.git, it).await?),
        Compose(it) => output(it, history::compose(repository, it).await?),
        Replay(it) => output(it, history::replay(repository, it).await?),
        Diff(it) => output(it, repository.diff(it, scratch).await?),
        DiffFiles(it) => output(it, diff::files(&repository.git, it).await?),
        Survey(it) => output(it, survey::survey(repository, it).await?),
        FindCommit(it) => output(it, transfer::find_commit(repository, it).await?),
        WritePack(it) => output(it, transfer::write(repository, it)?),
        ImportPack(it) => output(it, transfer::import(repository, it).await?),
        ExportPack(it) => output(it, transfer::export(repository, it).await?),
        ReadPack(it) => output(it, transfer::read(repository, it)?),
        OpenBranch(it) => output(it, refs::open(repository, it).await?),
        ImportWork(it) => output(it, import::import(repository, it).await?),
        KeepWork(it) => output(it, import::keep(repository, it).await?),
        KeepChange(it) => output(it, refs::keep_change(repository, it).await?),
        MarkLanded(it) => output(it, refs::mark_landed(repository, it).await?),
        CloseBranch(it) => output(it, refs::close(repository, &it.bead).await?),
        RemoveWorktree(it) => output(it, import::remove_worktree(repository, &it.name).await?),
    })
}

/// Has the compiler check that an operation gets the type of result that its sender expects.
fn output<O: Operation>(_operation: &O, output: O::Output) -> Value {
    json!(output)
}

/// Turns an error of the file system into one that names the path.
fn failed_on(path: &Path) -> impl Fn(std::io::Error) -> GitError {
    move |error| GitError::Failed(format!("{}: {error}", path.display()))
}

fn is_generated(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| GENERATED_FOLDERS.iter().any(|it| name == *it))
        || is_cache(folder)
        || folder.join("pyvenv.cfg").is_file()
}

fn is_cache(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| CACHES.iter().any(|it| name == *it))
}
