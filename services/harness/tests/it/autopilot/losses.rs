//! Nothing is lost, and nothing lands that was not meant to.

use super::*;

/// Each worker runs this command, and then closes its bead for as long as it takes.
async fn yard_with(work: &'static str) -> (ScriptedModel, Yard) {
    let model = ScriptedModel::serve(move |request| match request.results().len() {
        0 => bash(work),
        _ if is_through(request) => says("Done."),
        _ => done(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    (model, yard)
}

#[tokio::test]
async fn a_commit_that_the_user_has_dropped_does_not_come_back() {
    let (_model, yard) = yard_with("echo ok > work").await;
    for lands_first in [false, true] {
        yard.project.write("password", "oops");
        yard.commit().await;
        if lands_first {
            yard.titled("early").await;
        }
        yard.fly().await.ok();
        yard.sh("git reset -q --hard HEAD~1").await;
        yard.titled("late").await;
        yard.fly().await.ok();
        let merged = yard.project.planck(&["autopilot", "merge"]).await;
        assert_eq!(merged.stderr.contains("git cherry-pick"), lands_first, "{merged:?}");
        assert!(
            !yard.project.path("password").exists()
                && yard.project.path("work").exists() != lands_first
        );
        if !lands_first {
            yard.sh("rm work").await;
            yard.commit().await;
        }
    }
}

#[tokio::test]
async fn a_repository_in_the_work_tree_is_kept_for_a_person() {
    let (model, yard) = yard_with("git init -q sub && echo work > sub/file").await;
    let id = yard.titled("nested").await;
    yard.fly().await.exited(1);
    assert_has(model.requests()[2].last_result(), "cannot land, as in:\nsub");
    assert_eq!(yard.project.read(&format!(".worktrees/autopilot-{id}/sub/file")), "work\n");
    assert_eq!(yard.card(&id).await["status"], "blocked");
}

#[tokio::test]
async fn a_binary_conflict_is_not_settled_by_trying_again() {
    // Another bead lands its version while this one is at work.
    let work = "printf 'theirs\\0' > image; git add image; git -c user.name=t -c user.email=t@example.org commit -qm theirs
        git update-ref refs/heads/planck/integration HEAD; git reset -q --hard HEAD~1; printf 'ours\\0' > image";
    let (model, yard) = yard_with(work).await;
    yard.titled("binary").await;
    yard.fly().await.exited(1);
    assert_has(model.requests()[3].last_result(), "no markers to show it:\nimage");
    assert_eq!(yard.sh(&format!("git show {BRANCH}:image")).await, "theirs\0");
}

#[tokio::test]
async fn what_a_failed_check_leaves_does_not_land() {
    let (_model, yard) = yard_with("echo ok > work").await;
    let check = "touch report; test -e $PLANCK_WORKSPACE/signals/failed || { touch $PLANCK_WORKSPACE/signals/failed; false; }";
    yard.add(json!({"title": "checked", "check": check})).await;
    yard.fly().await.ok();
    assert_eq!(yard.sh(&format!("git diff --name-only main {BRANCH}")).await, "work\n");
}

#[tokio::test]
async fn a_bead_s_branch_that_the_user_has_checked_out_stays() {
    let (_model, yard) = yard_with("true").await;
    let id = yard.titled("taken").await;
    yard.sh(&format!("git switch -qc autopilot/{id}")).await;
    yard.fly().await;
    assert_eq!(yard.sh("git log --format=%s").await, "mine\n");
}
