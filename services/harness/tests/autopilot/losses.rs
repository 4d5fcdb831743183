//! Nothing is lost, and nothing lands that was not meant to.

use super::*;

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
        yard.merge(&[]).await.ok();
        assert!(!yard.project.path("password").exists() && yard.project.path("work").exists());
        yard.sh("rm work").await;
        yard.commit().await;
    }
}

#[tokio::test]
async fn nor_does_one_that_the_integration_branch_was_reset_to() {
    let (_model, yard) = yard_with("echo ok > work").await;
    yard.titled("rejected").await;
    yard.fly().await.ok();
    yard.project.write("password", "oops");
    yard.commit().await;
    yard.sh("git branch -f planck/integration HEAD").await;
    yard.titled("again").await;
    yard.fly().await.ok();
    yard.sh("git reset -q --hard HEAD~1").await;
    yard.merge(&[]).await.ok();
    assert!(!yard.project.path("password").exists() && yard.project.path("work").exists());
}

#[tokio::test]
async fn a_branch_that_the_user_made_only_gains_what_lands() {
    let (_model, yard) = yard_with("echo ok > work").await;
    yard.project.configure(|config| config["autopilot"]["branch"] = json!("develop"));
    yard.sh("git branch develop; echo unready > feature").await;
    yard.commit().await;
    yard.titled("task").await;
    yard.fly().await.ok();
    assert_eq!(yard.sh("git ls-tree --name-only develop feature work").await, "work\n");
}

#[tokio::test]
async fn a_repository_in_the_clone_is_kept_for_a_person() {
    let (model, yard) = yard_with("git init -q sub && echo work > sub/file").await;
    let id = yard.titled("nested").await;
    yard.fly().await.exited(1);
    assert_has(model.requests()[2].last_result(), "cannot land, as in:\nsub");
    let kept = yard.state(&format!("sandboxes/autopilot-{id}/tree/sub"));
    assert_eq!(std::fs::read_to_string(kept.join("file")).unwrap(), "work\n");
    assert_eq!(yard.card(&id).await["status"], "blocked");

    std::fs::write(kept.join("more"), "kept").unwrap();
    yard.reopen(&id).await;
    yard.fly().await.exited(1);
    assert_eq!(std::fs::read_to_string(kept.join("more")).unwrap(), "kept");
    assert!(model.requests().last().unwrap().mentions("unfinished try"));
}

#[tokio::test]
async fn the_users_commit_on_the_branch_of_a_kept_clone_lands_with_the_work() {
    let work = "git stash pop || { touch work; git add work; git stash -q; git commit -qm a --allow-empty; }";
    let (_model, yard) = yard_with(work).await;
    yard.settings(json!({"tries": 1}));
    let id = yard.titled("task").await;
    yard.fly().await.exited(1);
    yard.sh(&format!("git switch -q autopilot/{id}; touch mine")).await;
    yard.commit().await;
    yard.sh("git switch -q main").await;
    yard.reopen(&id).await;
    yard.fly().await.ok();
    assert_eq!(yard.changed().await, "mine\nwork\n");
}

#[tokio::test]
async fn no_kind_of_conflict_is_settled_by_trying_again() {
    for (write, refusal) in [
        (r"printf '%s\0' $1 > image", "no markers to show it:\nimage"),
        ("ln -s $1 image", "no markers to show it:\nimage"),
        ("echo $1 > image; echo 'image -diff' > .gitattributes", "markers are left in:\nimage"),
    ] {
        let put = format!("put() {{ {write}; }}");
        let (model, yard) =
            yard_with(&format!("{put}; git ls-files | grep image || put ours")).await;
        yard.settings(json!({"tries": 1}));
        let id = yard.add(json!({"title": "conflicting", "check": "false"})).await;
        yard.fly().await.exited(1);
        yard.sh(&format!("{put}; put theirs")).await;
        yard.commit().await;
        yard.settings(json!({}));
        yard.edit(&id, json!({"status": "open", "check": ""})).await;
        yard.fly().await.exited(1);
        assert_has(model.requests().last().unwrap().last_result(), refusal);
        assert_eq!(yard.changed().await, "");
    }
}

#[tokio::test]
async fn what_a_failed_check_leaves_does_not_land() {
    let (_model, yard) = yard_with("echo ok > work").await;
    let check = format!("touch report; cd {}; test -e failed || ! touch failed", yard.signals());
    yard.add(json!({"title": "checked", "check": check})).await;
    yard.fly().await.ok();
    assert_eq!(yard.changed().await, "work\n");
}

#[tokio::test]
async fn a_bead_s_branch_that_the_user_has_checked_out_stays() {
    let (_model, yard) = yard_with("true").await;
    let id = yard.titled("taken").await;
    yard.sh(&format!("git switch -qc autopilot/{id}")).await;
    yard.fly().await;
    assert_eq!(yard.sh("git log --format=%s").await, "mine\n");
}

#[tokio::test]
async fn kept_work_does_not_bring_back_a_commit_that_the_user_has_dropped() {
    let (_model, yard) = yard_with("echo ok > work").await;
    yard.settings(json!({"tries": 1}));
    yard.project.write("password", "oops");
    yard.commit().await;
    let id = yard.add(json!({"title": "kept", "check": "false"})).await;
    yard.fly().await.exited(1);
    yard.sh("git reset -q --hard HEAD~1").await;
    yard.edit(&id, json!({"status": "open", "check": ""})).await;
    yard.fly().await.ok();
    assert_eq!(yard.changed().await, "work\n");
    assert_eq!(yard.sh("git for-each-ref refs/planck/footing").await, "");
}

#[tokio::test]
async fn work_that_the_worker_has_put_aside_is_not_taken_for_none() {
    for (aside, refusal) in [
        ("git commit -qm work; git checkout -q HEAD~1", "lacks commits of your branch"),
        ("git stash -q", "in git's stash"),
    ] {
        let (model, yard) = yard_with(&format!("echo ok > work; git add work; {aside}")).await;
        yard.settings(json!({"tries": 1}));
        let id = yard.titled("aside").await;
        yard.fly().await.exited(1);
        assert_has(model.requests()[2].last_result(), refusal);
        let git_dir = yard.state(&format!("sandboxes/autopilot-{id}/home/.bead/git"));
        let found = format!("git -C {} rev-list --no-walk --all", git_dir.display());
        let found = format!("export GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects; {found}");
        assert_eq!(yard.sh(&found).await.lines().count(), 2);
        assert_eq!(yard.sh("git stash list").await, "");
    }
}

#[tokio::test]
async fn the_integration_branch_follows_the_user_only_once_they_have_its_work() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    yard.titled("one").await;
    yard.titled("two").await;
    yard.fly().await.ok();
    for step in [format!("git checkout -q --detach {BRANCH}"), "git checkout -q main".to_owned()] {
        yard.sh(&step).await;
        assert!(!yard.fly().await.ok().stderr.contains("not merged"));
        assert_eq!(yard.changed().await, "one\ntwo\n");
    }
    yard.project.write("later", "mine");
    yard.commit().await;
    assert_has(&yard.fly().await.ok().stderr, "does not follow your latest commit");
    yard.sh(&format!("git checkout -q {BRANCH} -- one two")).await;
    yard.commit().await;
    assert!(!yard.fly().await.ok().stderr.contains("not merged"));
    assert_eq!((yard.changed().await, yard.landed().await), (String::new(), vec![]));
}

#[tokio::test]
async fn nothing_of_set_up_lands_even_if_the_worker_stages_it() {
    let (_model, yard) = yard_with("echo ok > work; git add -A").await;
    yard.settings(json!({"setup": r#"echo dummy > .env; touch 'a"b'; echo local >> README.md"#}));
    yard.titled("task").await;
    yard.fly().await.ok();
    assert_eq!(yard.changed().await, "work\n");
}

#[tokio::test]
async fn work_that_breaks_set_up_neither_lands_nor_stops_later_runs() {
    let (_model, yard) = yard_with("touch broken").await;
    yard.settings(json!({"setup": "! ls broken", "tries": 1}));
    let id = yard.add(json!({"title": "task", "check": "true"})).await;
    for reason in ["Before it, the command in `autopilot.setup` failed", "On the work that is kept"]
    {
        yard.reopen(&id).await;
        assert_has(&yard.fly().await.exited(1).stdout, "nothing more is ready");
        assert_has(&yard.card(&id).await["work"]["needs_person"], reason);
    }
    assert_eq!(yard.changed().await, "");
}

#[tokio::test]
async fn work_lands_although_another_client_has_wiped_the_cards_metadata() {
    let wiped = Gate::default();
    let gate = wiped.clone();
    let model = ScriptedModel::serve(move |request| diligent(request).after(&gate)).await;
    let yard = Yard::in_git(&model).await;
    let id = yard.titled("task").await;
    let wipe = async {
        model.wait_for("claude", 1).await;
        yard.edit(&id, json!({"work": {}})).await;
        wiped.open();
    };
    tokio::join!(yard.fly(), wipe).0.ok();
    assert_eq!(yard.landed().await, ["task"]);
}

#[tokio::test]
async fn a_card_that_is_edited_during_its_check_does_not_land_on_the_old_terms() {
    let wait = "echo >checking; until [ -e edited ]; do sleep 0.05; done";
    for is_blocked in [false, true] {
        let (_model, yard) = yard_with("echo ok > work").await;
        let check = format!("cd {}; {wait}", yard.signals());
        yard.settings(json!({"tries": 1}));
        let other = yard.titled("other").await;
        yard.edit(&other, json!({"status": "deferred"})).await;
        let id = yard.add(json!({"title": "task", "check": check})).await;
        let edit =
            if is_blocked { json!({"depends_on": [other]}) } else { json!({"check": "false"}) };
        let meddle = async {
            yard.project.written("../signals/checking").await;
            yard.edit(&id, edit).await;
            yard.project.write("../signals/edited", "");
        };
        tokio::join!(yard.fly(), meddle).0.exited(if is_blocked { 0 } else { 1 });
        assert_eq!(yard.changed().await, "");
        assert_eq!(yard.card(&id).await["status"], if is_blocked { "open" } else { "blocked" });
    }
}

#[tokio::test]
async fn a_bead_that_comes_to_wait_for_another_is_taken_up_again_after_it() {
    let edited = Gate::default();
    let gate = edited.clone();
    let model = ScriptedModel::serve(move |request| match request.last_result() {
        result if result.contains("is blocked by") => says("It has to wait."),
        _ => diligent(request).after(&gate),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    let id = yard.titled("task").await;
    let meddle = async {
        model.wait_for("claude", 1).await;
        yard.edit(&id, json!({"depends_on": [yard.titled("first").await]})).await;
        edited.open();
    };
    tokio::join!(yard.fly(), meddle).0.ok();
    assert_eq!(yard.landed().await, ["first", "task"]);
    assert_eq!(yard.card(&id).await["work"]["attempts"], 0);
    assert_has(model.requests().last().unwrap().last_user(), "unfinished try");
}

#[tokio::test]
async fn kept_work_lands_after_the_project_has_moved() {
    let (_model, yard) = yard_with("[ -e work ] && echo more >> work || echo kept > work").await;
    yard.settings(json!({"tries": 1}));
    let id = yard.add(json!({"title": "kept", "check": "false"})).await;
    yard.fly().await.exited(1);
    yard.edit(&id, json!({"status": "open", "check": ""})).await;
    std::fs::rename(yard.project.path(""), yard.project.home().join("moved")).unwrap();
    yard.project.write("other.txt", "another project");
    yard.project.planck(&["run", "--workspace", "../home/moved", "--autopilot"]).await.ok();
    assert_eq!(yard.sh(&format!("git -C ~/moved show {BRANCH}:work")).await, "kept\nmore\n");
}
