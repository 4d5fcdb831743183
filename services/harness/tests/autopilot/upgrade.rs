//! Work that a version with work trees under `.worktrees` has left is carried on.

use super::sandboxes::{one_try, printed};
use super::*;

/// Leaves a work tree as that version did, with one commit and one file that is not committed.
async fn leave_work_tree(yard: &Yard, id: &str) -> String {
    let tree = format!(".worktrees/autopilot-{id}");
    yard.sh(&format!(
        "git branch {BRANCH}; git update-ref refs/planck/footing/autopilot/{id} HEAD
        git worktree add -q --lock -b autopilot/{id} {tree}; echo '*' > .worktrees/.gitignore
        cd {tree}; state=$(git rev-parse --git-dir); echo /supplied | tee $state/planck-ready > $state/planck-unwanted
        echo 1 > committed; git add -A; git -c user.name=t -c user.email=t@t commit -qm half
        echo 2 > loose; touch supplied"
    ))
    .await;
    yard.project.path(&tree).canonicalize().unwrap().display().to_string()
}

#[tokio::test]
async fn a_kept_work_tree_becomes_the_beads_clone() {
    let (model, yard) = one_try("cat sub/file; rm -rf sub/.git").await;
    let id = yard.titled("task").await;
    let tree = leave_work_tree(&yard, &id).await;
    yard.sh(&format!("cd {tree}; git init -q sub; echo nested > sub/file")).await;
    yard.fly().await.ok();
    assert_eq!(printed(&model).trim(), "nested");
    assert_eq!(yard.changed().await, "committed\nloose\nsub/file\n");
    assert_eq!(yard.sh("ls .worktrees").await, "");
    yard.assert_tidy().await;
}

#[tokio::test]
async fn a_crashed_worker_goes_on_in_its_work_tree_and_lands_from_a_clone() {
    let killed = Gate::default();
    let gate = killed.clone();
    let model = ScriptedModel::serve(move |request| match request.results().len() {
        0 => bash("cat loose > later").after(&gate),
        _ if is_through(request) => says("Done."),
        _ => done(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    let (id, server) = (yard.titled("task").await, yard.project.serve().await);
    let chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    model.wait_for("claude", 1).await;
    let session = chat.id.clone();
    server.kill().await;

    let clone = yard.state(&format!("sandboxes/autopilot-{id}/tree")).canonicalize().unwrap();
    yard.sh(&format!(
        "rm -r {}; git branch -D {BRANCH} autopilot/{id}",
        yard.state("sandboxes").display()
    ))
    .await;
    let tree = leave_work_tree(&yard, &id).await;
    let change = format!("SET body = replace(body, '{}', '{tree}')", clone.display());
    yard.project.execute(&format!("UPDATE log {change} WHERE kind != 'events'")).await;
    killed.open();
    yard.project.serve().await.rejoin(&session, Some(0)).await.through("idle").await;
    assert_eq!(yard.sh(&format!("git show {BRANCH}:later")).await, "2\n");
    assert_eq!(yard.changed().await, "committed\nlater\nloose\n");
    yard.assert_tidy().await;
}
