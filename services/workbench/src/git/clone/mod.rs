//! Serves the operations on a bead's or a check's clone, inside that clone's own sandbox.

mod conflicts;
mod fill;
mod ignored;
mod outbox;
mod setup;
mod submodules;
mod tree;
mod users_commits;
mod work;

use planck_protocol::git::clone::{AnyOperation, GIT_FOLDER, Operation, Request};
use serde_json::{Value, json};

use super::process::Git;
use super::{Result, limited};
use crate::call::Call;
use crate::shell::Shell;
use tree::Tree;

/// Returns the operation's `Result` as JSON.
pub async fn serve(request: Request, call: &Call, shell: &Shell) -> Value {
    let (top, own) = (request.top.as_path(), request.own.as_path());
    let git_dir = own.join(GIT_FOLDER);
    let git = Git::new(shell, call, top.to_owned()).at(top, &git_dir);
    let tree = Tree { git, git_dir, own: own.to_owned() };
    limited(call, request.timeout, perform(&tree, &request.operation)).await
}

async fn perform(tree: &Tree<'_>, operation: &AnyOperation) -> Result<Value> {
    use AnyOperation::*;
    tree.unlock()?;
    Ok(match operation {
        Fill(it) => output(it, fill::fill(tree, it).await?),
        ResetTracked(it) => output(it, setup::reset_tracked(&tree.git).await?),
        FinishSetup(it) => output(it, setup::finish(tree, it.has_work).await?),
        ListIgnored(it) => output(it, ignored::list(tree, it.once).await?),
        SubmitWork(it) => output(it, work::submit(tree, it).await?),
        SetPosition(it) => output(it, work::set_position(tree, it).await?),
        PutAway(it) => output(it, work::put_away(tree, it).await?),
    })
}

/// Has the compiler check that an operation gets the type of result that its sender expects.
fn output<O: Operation>(_operation: &O, output: O::Output) -> Value {
    json!(output)
}
