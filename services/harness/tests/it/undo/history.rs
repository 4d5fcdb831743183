//! Repositories that a turn destroys, and those whose `HEAD` moves.

use super::*;

/// All that git knows, once it has found nothing amiss.
const STATE: &str = "git fsck --no-dangling; git for-each-ref; git log --all --format=%H
    git stash list; git --no-optional-locks status -sb; git diff --cached; git remote -v";
const AS_AGENT: &str = "git -c user.name=B -c user.email=b@example.org";

/// With packed and loose objects, a branch, a stash and a staged change.
async fn make_repository(project: &Project, folder: &str) -> String {
    let script = format!(
        "mkdir -p {folder}; cd {folder}; echo .planck > .gitignore; echo 1 > a; {FIRST_COMMIT}
        git remote add origin https://example.invalid/a; git branch other; git gc -q
        echo 2 > a; git commit -qam second; echo 3 > a; git stash -q; echo 4 > a; git add a; {STATE}"
    );
    shell(project, &script).await
}

#[tokio::test]
async fn a_deleted_repository_comes_back_whole_and_goes_again_with_a_redo() {
    let model = obedient().await;
    let project = Project::new(&model);
    let before = make_repository(&project, ".").await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("$ rm -rf .git").await;
    assert!(!project.path(".git/objects").exists());
    assert_eq!(paths(&server.get(&chat.path("/changes")).await[0]["files"]), [".git/"]);
    for _ in 0..2 {
        let undone = chat.post("/undo", Value::Null).await;
        assert_eq!((paths(&undone["files"]), &undone["kept"]), (vec![".git/"], &json!([])));
        assert_eq!(shell(&project, STATE).await, before);
        assert_eq!(chat.post("/redo", Value::Null).await["kept"], json!([]));
        assert!(!project.path(".git/objects").exists());
    }
}

#[tokio::test]
async fn so_does_one_that_was_made_anew_or_stripped_of_a_branchs_commits() {
    let model = obedient().await;
    let project = Project::new(&model);
    let before = make_repository(&project, "inner").await;
    for havoc in [
        format!("rm -rf .git; git init -q -b fresh; git add -A; {AS_AGENT} commit -qm fresh"),
        "git reset -q --hard other; git reflog expire --expire=now --all; git stash clear; git gc -q --prune=now".to_owned(),
        "cd ..; rm -rf inner".to_owned(),
    ] {
        assert_calls_worked(&project.run(&[&format!("$ cd inner; {havoc}")]).await.ok().events());
        project.planck(&["undo"]).await.ok();
        assert_eq!(shell(&project, &format!("cd inner; {STATE}")).await, before, "{havoc}");
    }
}

#[tokio::test]
async fn a_pack_of_more_than_50_mb_comes_back() {
    let model = obedient().await;
    let project = Project::new(&model);
    make_repository(&project, "inner").await;
    let pack = "inner/.git/objects/pack/large.pack";
    let sum =
        shell(&project, &format!("echo x > {pack}; truncate -s 51M {pack}; cksum {pack}")).await;
    project.run(&["$ rm -rf inner"]).await.ok();
    project.planck(&["undo"]).await.ok();
    assert_eq!(shell(&project, &format!("cksum {pack}")).await, sum);
}

#[tokio::test]
async fn a_repository_that_was_only_packed_is_left_alone() {
    let model = obedient().await;
    let project = Project::new(&model);
    make_repository(&project, "inner").await;
    let command = "$ cd inner; git gc -q; git tag new; echo new > b";
    assert_calls_worked(&project.run(&[command]).await.ok().events());
    let files = "find inner/.git -type f | sort | xargs cksum";
    let packed = shell(&project, files).await;
    project.planck(&["undo"]).await.ok();
    assert_eq!(shell(&project, files).await, packed);
    assert!(!project.path("inner/b").exists());
}

#[tokio::test]
async fn a_repository_that_the_person_has_made_since_is_replaced_only_by_force() {
    let model = obedient().await;
    let project = Project::new(&model);
    let before = make_repository(&project, "inner").await;
    project.run(&["$ rm -rf inner/.git"]).await.ok();
    let mine =
        shell(&project, &format!("cd inner; {FIRST_COMMIT}; git branch -m other; {STATE}")).await;
    assert_has(&project.planck(&["undo"]).await.exited(1).stdout, "inner/.git stays as it is");
    assert_eq!(shell(&project, &format!("cd inner; {STATE}")).await, mine);
    project.planck(&["undo", "--redo"]).await.ok();
    project.planck(&["undo", "--force"]).await.ok();
    assert_eq!(shell(&project, &format!("cd inner; {STATE}")).await, before);
}

#[tokio::test]
async fn what_can_make_git_run_a_command_comes_back_only_by_name() {
    let model = obedient().await;
    let project = Project::new(&model);
    make_repository(&project, "inner").await;
    let active = [
        "commondir",
        "config",
        "hooks/pre-commit",
        "modules/refs/config",
        "modules/refs/hooks/post-checkout",
    ]
    .map(|name| format!("inner/.git/{name}"));
    let plant = "cd inner/.git; git config core.fsmonitor ./trap; mkdir -p hooks modules/refs/hooks
        echo . | tee commondir hooks/pre-commit modules/refs/config > modules/refs/hooks/post-checkout";
    shell(&project, plant).await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("$ rm -rf inner").await;
    let undone = chat.post("/undo", json!({"force": true, "overwrite": ["inner/.git"]})).await;
    assert_eq!(paths(&undone["kept"]), active);
    assert!(active.iter().all(|path| !project.path(path).exists()));
    assert_eq!(shell(&project, "git -C inner log --format=%s").await, "second\nfirst\n");
    chat.post("/redo", Value::Null).await;
    assert_eq!(chat.post("/undo", json!({"overwrite": active})).await["kept"], json!([]));
    assert_has(&project.read("inner/.git/config"), "fsmonitor");
}

#[tokio::test]
async fn where_head_has_moved_the_files_are_kept_unless_forced() {
    let model = obedient().await;
    let project = Project::new(&model);
    let files = format!(
        "echo .planck > .gitignore; echo 1 > a; {FIRST_COMMIT}
        git switch -qc other; echo theirs > b; git add b; git commit -qm other; git switch -q main; git pack-refs --all"
    );
    shell(&project, &files).await;
    for (command, then) in [("$ git switch -q other", ""), ("$ echo 2 > a", "git commit -qam mine")]
    {
        assert_calls_worked(&project.run(&[command]).await.ok().events());
        shell(&project, then).await;
        assert_has(
            &project.planck(&["undo"]).await.exited(1).stdout,
            "stays as it is: HEAD has moved",
        );
        assert_eq!(shell(&project, "git status --short").await, "");
    }
    project.planck(&["undo", "--redo"]).await.ok();
    project.planck(&["undo", "--force"]).await.ok();
    assert_eq!(project.read("a"), "1\n");

    shell(&project, "git commit -qam again").await;
    assert_has(&project.planck(&["undo", "--redo"]).await.exited(1).stdout, "HEAD has moved");
}

#[tokio::test]
async fn the_first_commit_of_a_repository_newer_than_the_checkpoint_moves_head_too() {
    let model = obedient().await;
    for (folder, init) in [(".", "true"), ("app", "true"), ("app", "git init -q")] {
        let project = Project::new(&model);
        let prompt = format!("$ mkdir -p {folder}; cd {folder}; {init}; echo 1 > a");
        assert_calls_worked(&project.run(&[&prompt]).await.ok().events());
        let file = project.path(&format!("{folder}/a"));
        project.planck(&["undo"]).await.ok();
        assert!(!file.exists());
        project.planck(&["undo", "--redo"]).await.ok();
        shell(&project, &format!("cd {folder}; {FIRST_COMMIT}")).await;
        assert_has(&project.planck(&["undo"]).await.exited(1).stdout, "HEAD has moved");
        assert!(file.exists());
    }
}
