//! The places where autopilot works, and the user's own branch.

use reqwest::Method;

use super::*;

#[tokio::test]
async fn without_commits_it_works_in_place_one_bead_at_a_time() {
    for start in ["true", "git init -q"] {
        let model = ScriptedModel::serve(diligent).await;
        let yard = Yard::new(Project::new(&model)).await;
        yard.sh(start).await;
        yard.titled("one").await;
        yard.add(json!({"title": "two", "check": "test -s two"})).await;
        let run = yard.project.run(&["--autopilot"]).await.ok();
        let events = run.events();
        let steps =
            events.iter().filter_map(|event| event["event"].as_str()?.strip_prefix("bead_"));
        assert_eq!(steps.collect::<Vec<_>>(), ["assigned", "released", "assigned", "released"]);
        assert_eq!(run.stdout.contains("no commit yet"), start != "true");
        assert_eq!(yard.sh("cat one two").await, "ok\nok\n");
    }
}

#[tokio::test]
async fn the_users_hooks_signing_and_configuration_are_left_alone() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    yard.sh("git config commit.gpgSign true; git config user.useConfigOnly true; git config merge.ff only
        for hook in pre-commit commit-msg post-checkout pre-merge-commit reference-transaction; do
          printf '#!/bin/sh\\nexit 1' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done").await;
    let stamp = || yard.project.path(".git/config").metadata().unwrap().modified().unwrap();
    let before = stamp();
    yard.titled("one").await;
    yard.titled("two").await;
    assert!(
        !yard.project.run(&["--autopilot"]).await.ok().stdout.contains("workbench was restarted")
    );
    assert_eq!(yard.sh(&format!("git log --format=%an main..{BRANCH}")).await, "Planck\nPlanck\n");
    assert_eq!(stamp(), before);
}

#[tokio::test]
async fn a_workspace_may_be_a_folder_of_the_repository() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        _ if !request.mentions("Plan it.") => diligent(request),
        0 => calls("bd_create", json!({"title": "task", "check": "cat index ../top task"})),
        _ => says("Planned."),
    })
    .await;
    let yard = Yard::new(Project::new(&model)).await;
    yard.sh("mkdir -p 'web app' && echo page > 'web app/index' && echo top > top && git init -q -b main").await;
    yard.commit().await;
    yard.sh("git worktree add -q ../beside").await;
    let planck = async |args: &[&str]| {
        yard.project.planck(&[&["--workspace", "web app"], args].concat()).await.ok()
    };
    planck(&["run", "--autopilot", "Plan it."]).await;
    planck(&["autopilot", "merge"]).await;
    assert_eq!(yard.sh("cat 'web app/task'; git status --porcelain").await, "ok\n");
    assert_eq!(yard.sh("git worktree list").await.lines().count(), 2);
}

#[tokio::test]
async fn a_model_cannot_send_the_requests_that_autopilot_does() {
    let request = json!({
        "repository": {"Unix": b"."},
        "timeout": {"secs": 600, "nanos": 0},
        "operation": {"prepare_branch": {"branch": BRANCH}},
    });
    let model = ScriptedModel::sequence([calls("planck_git", request), says("Done.")]).await;
    let yard = Yard::in_git(&model).await;
    yard.project.run(&["go"]).await.ok();
    assert_has(model.requests()[1].last_result(), "is not one of your tools");
    assert_eq!(yard.sh("git branch").await, "* main\n");
}

#[tokio::test]
async fn a_checked_out_integration_branch_is_not_moved() {
    let model = ScriptedModel::sequence([]).await;
    let yard = Yard::in_git(&model).await;
    yard.sh(&format!("git checkout -q -b {BRANCH}")).await;
    yard.titled("task").await;
    assert_has(&yard.fly().await.exited(2).stderr, "is checked out in");
}

#[tokio::test]
async fn the_users_branch_moves_when_they_say_so_and_only_if_that_is_safe() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let (id, server) = (yard.titled("task").await, yard.project.serve().await);
    yard.fly().await.ok();
    let status = server.get("/api/autopilot").await;
    let fields = ["sessions", "branch", "ahead", "target"].map(|name| &status[name]);
    assert_eq!(json!(fields), json!([[], BRANCH, 1, "main"]));
    assert_has(
        &server.get(&format!("/api/board/{id}/diff")).await["diff"],
        "+++ b/task\n@@ -0,0 +1 @@\n+ok\n",
    );
    let merge = || server.send(Method::POST, "/api/autopilot/merge", Value::Null);
    let state = || yard.sh("git rev-parse HEAD; git status --porcelain; cat task");

    yard.project.write("task", "mine\n");
    for fault in ["would be overwritten", "conflicts with newer commits in task"] {
        let (before, (status, refusal)) = (state().await, merge().await);
        assert_eq!((status, state().await), (409, before));
        assert_has(&refusal["error"], fault);
        yard.project.write("other", fault);
        yard.commit().await;
    }
    yard.sh("git rm -q task").await;
    yard.commit().await;
    yard.project.write("README.md", "not committed\n");
    assert_eq!(
        merge().await,
        (200, json!({"message": format!("Merged 1 commit of {BRANCH} into main.")}))
    );
    assert_eq!(
        yard.sh("cat task README.md; git status --porcelain").await,
        "ok\nnot committed\n M README.md\n"
    );
    assert_has(&yard.project.planck(&["autopilot"]).await.ok().stdout, "main has all of");

    // The next run starts from the user's latest commit.
    yard.add(json!({"title": "next", "check": "cat other"})).await;
    yard.fly().await.ok();
}

#[tokio::test]
async fn where_nothing_confines_git_it_runs_only_with_leave() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    yard.project.write_program("../bin/bwrap", "#!/bin/sh\nexit 1\n");
    let folder = yard.project.path("../bin").canonicalize().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let yard = Yard { project: yard.project.with_env("PATH", &path), ..yard };
    yard.project.configure(|config| {
        (config["sandbox"], config["permissions"]) = (json!("bubblewrap"), json!({}));
    });
    yard.add(json!({"title": "one", "check": "cat one"})).await;
    assert_has(&yard.fly().await.exited(2).stderr, "autopilot runs git without asking");
    assert_eq!((&*yard.sh("git branch").await, model.requests().len()), ("* main\n", 0));

    yard.project.planck(&["run", "--autopilot", "--yes"]).await.ok();
    yard.project.configure(|config| config["permissions"]["bash"] = json!("allow"));
    yard.titled("two").await;
    yard.fly().await.ok();
    yard.project.planck(&["autopilot", "merge"]).await.ok();
    assert_eq!(yard.sh("cat one two").await, "ok\nok\n");
}

#[tokio::test]
async fn a_lock_on_packed_refs_stops_no_run_and_is_removed_only_if_a_killed_run_left_it() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let (lock, of_bead) = (".git/packed-refs.lock", ".git/refs/heads/autopilot/old.lock");
    yard.project.write(lock, "");
    yard.titled("first").await;
    yard.fly().await.ok();
    assert!(yard.project.path(lock).exists());

    yard.sh(&format!("touch -r {lock} {of_bead}")).await;
    yard.titled("second").await;
    yard.fly().await.ok();
    assert!(!yard.project.path(lock).exists());
    assert_eq!(yard.landed().await, ["first", "second"]);
}
