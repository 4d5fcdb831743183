//! Signals and kills at the worst moments, outside a bead's checks.

use std::fs::File;

use rustix::process::{Pid, Signal, kill_process_group};

use super::*;

#[tokio::test]
async fn ctrl_c_in_a_merge_leaves_the_checkout_as_it_was() {
    let (_model, yard) = yard_with("touch a z; echo 'z filter=slow' > .gitattributes").await;
    yard.titled("task").await;
    yard.fly().await.ok();
    let slow = format!("echo > {}/filtering; sleep 600", yard.signals());
    yard.sh(&format!("git config filter.slow.smudge '{slow}'")).await;
    let state = || yard.sh("ls -A . .git; git rev-parse HEAD");
    let before = state().await;

    let merge = yard.project.command(&["autopilot", "merge"]).process_group(0).spawn().unwrap();
    yard.project.written("../signals/filtering").await;
    // A terminal signals the whole group.
    kill_process_group(Pid::from_raw(merge.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    Run::from(eventually(merge.wait_with_output()).await.unwrap()).exited(130);
    assert_eq!(state().await, before);

    yard.sh("git config --unset filter.slow.smudge").await;
    yard.project.planck(&["autopilot", "merge"]).await.ok();
    assert_eq!(yard.sh("git status --porcelain; ls a z").await, "a\nz\n");
}

#[tokio::test]
async fn a_try_that_was_counted_before_a_kill_is_not_counted_again() {
    let locked = Gate::default();
    let gate = locked.clone();
    let model = ScriptedModel::serve(move |request| match request.replies() {
        0 => says("I give up.").after(&gate),
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"tries": 2}));
    let (id, server) = (yard.titled("task").await, yard.project.serve().await);
    let chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    model.wait_for("claude", 1).await;
    // The next briefing waits for the bead's lock.
    let lock = File::open(yard.state(&format!("autopilot/locks/{id}"))).unwrap();
    lock.lock().unwrap();
    locked.open();
    until(async || yard.card(&id).await["work"]["attempts"] == 1).await;
    let session = chat.id.clone();
    server.kill().await;
    lock.unlock().unwrap();

    yard.project.serve().await.rejoin(&session, Some(0)).await.through("idle").await;
    let card = yard.card(&id).await;
    assert_eq!((&card["status"], &card["work"]["attempts"]), (&json!("closed"), &json!(1)));
}

#[tokio::test]
async fn a_resumed_worker_keeps_what_it_wrote_in_a_folder_that_the_user_has_removed() {
    let killed = Gate::default();
    let gate = killed.clone();
    let model = ScriptedModel::serve(move |request| match request.results().len() {
        0 => bash("echo results > signals/result"),
        1 => bash("cp signals/result work").after(&gate),
        _ if is_through(request) => says("Done."),
        _ => done(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.sh("mkdir signals; cd signals; touch $(seq 300)").await;
    yard.titled("task").await;
    let server = yard.project.serve().await;
    let chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    model.wait_for("claude", 2).await;
    let session = chat.id.clone();
    server.kill().await;
    yard.sh("rm -r signals").await;
    killed.open();
    yard.project.serve().await.rejoin(&session, Some(0)).await.through("idle").await;
    assert_eq!(yard.sh(&format!("git show {BRANCH}:work")).await, "results\n");
    yard.assert_tidy().await;
}
