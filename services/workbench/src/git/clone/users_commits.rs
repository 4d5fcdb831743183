//! Commits that the user has put on a bead's branch while its clone was kept. The clone's next
//! export would replace them, so they are merged in first.

use planck_protocol::git::Position;

use crate::git::Result;
use crate::git::process::Git;

/// The last commit that Planck knows to have been on the branch in the user's repository.
pub const EXPORTED: &str = "refs/planck/exported";
const USERS: &str = "refs/planck/users";

/// `position` is where the branch is in the user's repository.
pub async fn note(git: &Git<'_>, position: &Position) -> Result<()> {
    let has_work = position.tip != position.footing;
    if has_work && git.resolve(EXPORTED).await.ok().as_ref() != Some(&position.tip) {
        git.command(&["update-ref", USERS, &position.tip]).run().await?;
    }
    Ok(())
}

/// The user's last commit, until the clone has it.
pub async fn unmerged(git: &Git<'_>, own: &str) -> Result<Option<String>> {
    if !git.is_commit(USERS).await? {
        return Ok(None);
    }
    if git.is_ancestor(USERS, own).await? {
        return git.command(&["update-ref", "-d", USERS]).run().await.map(|()| None);
    }
    git.resolve(USERS).await.map(Some)
}
