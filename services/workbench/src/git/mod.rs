//! Serves autopilot's git operations, which `planck_protocol::git` describes.
//!
//! An operation can be killed between any two steps, or in the middle of one, and is then sent
//! again. So each step looks at what is there, and clears the locks that a killed git left.

mod branch;
mod conflicts;
mod history;
mod process;
mod repository;
mod setup;
mod work;
mod worktree;

use planck_protocol::git::{AnyOperation, GitError, Operation, Request};
use serde_json::{Value, json};

use crate::call::Call;
use crate::scratch::Scratch;
use crate::shell::Shell;
use process::Git;
use repository::Repository;

type Result<T> = std::result::Result<T, GitError>;

/// Returns the operation's `Result` as JSON. An interrupt or the time limit drops the operation,
/// which kills the process that it is waiting for.
pub async fn serve(request: Request, call: &Call, shell: &Shell, scratch: &Scratch) -> Value {
    let Request { repository, timeout, operation } = request;
    let git = Git::new(shell, call, call.root.join(repository.as_path()));
    let result = tokio::select! {
        biased;
        () = call.stop.cancelled() => Err(GitError::Interrupted),
        () = tokio::time::sleep(timeout) => Err(GitError::TimedOut(timeout)),
        result = Box::pin(perform(git, &operation, scratch)) => result,
    };
    json!(result)
}

async fn perform(git: Git<'_>, operation: &AnyOperation, scratch: &Scratch) -> Result<Value> {
    use AnyOperation::*;
    let repository = &match (Repository::open(git).await, operation) {
        (Err(GitError::NotInstalled), PrepareBranch(it)) => {
            return Ok(output(it, planck_protocol::git::Readiness::NoGit));
        }
        (opened, _) => opened?,
    };
    Ok(match operation {
        PrepareBranch(it) => output(it, branch::prepare(repository, it).await?),
        ReadBranch(it) => output(it, branch::read(repository, it).await?),
        MoveBranch(it) => output(it, branch::move_branch(repository, it).await?),
        CompareBranch(it) => output(it, branch::compare(repository, it).await?),
        BuildMerge(it) => output(it, branch::build_merge(repository, it).await?),
        AdvanceHead(it) => output(it, branch::advance_head(repository, it).await?),
        ListLanded(it) => output(it, branch::landed(&repository.git, &it.branch).await?),
        Resolve(it) => output(it, history::snapshot(&repository.git, &it.name).await?),
        ListChanges(it) => output(it, history::list_changes(repository, it).await?),
        ListFiles(it) => output(it, history::list_files(&repository.git, &it.commit).await?),
        ReadFiles(it) => output(it, history::read_files(&repository.git, it).await?),
        Compose(it) => output(it, history::compose(repository, it).await?),
        Replay(it) => output(it, history::replay(repository, it).await?),
        Diff(it) => output(it, repository.diff(it, scratch).await?),
        OpenWorktree(it) => output(it, work::open(repository, it).await?),
        OpenCheckout(it) => output(it, setup::open_checkout(repository, it).await?),
        FinishSetup(it) => output(it, setup::finish(repository, it).await?),
        VerifyHolder(it) => output(it, work::verify_holder(repository, it).await?),
        ListIgnored(it) => output(it, setup::list_ignored(repository, it).await?),
        CommitWork(it) => output(it, work::commit(repository, it).await?),
        MergeWork(it) => output(it, work::merge_integration_and_squash(repository, it).await?),
        MarkLanded(it) => output(it, work::mark_landed(repository, it).await?),
        CloseWorktree(it) => output(it, work::close(repository, it).await?),
        RemoveCheckout(it) => output(it, setup::remove_checkout(repository, it).await?),
    })
}

/// Has the compiler check that an operation gets the type of result that its sender expects.
fn output<O: Operation>(_operation: &O, output: O::Output) -> Value {
    json!(output)
}

/// Turns an error of the file system into one that names the path.
fn failed_on(path: &std::path::Path) -> impl Fn(std::io::Error) -> GitError {
    move |error| GitError::Failed(format!("{}: {error}", path.display()))
}
