//! What stands between `bd_done` and a closed bead.

use super::*;

#[tokio::test]
async fn a_check_runs_on_the_merged_result() {
    let both = Gate::default();
    let gate = both.clone();
    let model = ScriptedModel::serve(move |request| diligent(request).after(&gate)).await;
    let yard = Yard::in_git(&model).await;
    // Each passes alone.
    let check = "echo junk > left-behind; ! ls a b";
    let ids = [
        yard.add(json!({"title": "a", "check": check})).await,
        yard.add(json!({"title": "b", "check": check})).await,
    ];
    let open = async {
        model.wait_for("claude", 2).await;
        both.open();
    };
    let (run, ()) = tokio::join!(yard.fly(), open);
    assert_has(&run.exited(1).stdout, "needs a person: The check failed on your work, merged");
    let landed = yard.landed().await;
    let (winner, loser) = if landed == ["a"] { (&ids[0], &ids[1]) } else { (&ids[1], &ids[0]) };
    assert_eq!(
        (landed.len(), &yard.card(winner).await["work"]["diff_summary"]),
        (1, &json!("1 file, +1 -0"))
    );
    assert!(!yard.sh(&format!("git ls-tree {BRANCH}")).await.contains("left-behind"));
    let card = yard.card(loser).await;
    assert_eq!((&card["status"], &card["work"]["attempts"]), (&json!("blocked"), &json!(3)));
    assert_has(&yard.project.planck(&["autopilot", "diff", loser]).await.ok().stdout, "+ok");
    yard.assert_tidy().await;

    // The winner's check would still stand in the way.
    yard.edit(winner, json!({"check": ""})).await;
    yard.edit(loser, json!({"check": ""})).await;
    yard.reopen(loser).await;
    yard.fly().await.ok();
    assert_eq!(yard.sh(&format!("git show {BRANCH}:a {BRANCH}:b")).await, "ok\nok\n");
}

#[tokio::test]
async fn without_autopilot_a_check_runs_in_the_workspace() {
    let model = ScriptedModel::serve(|request| match (&*request.model, request.replies()) {
        ("lead", 0) => ask("builder", request.last_user()),
        ("lead", _) => says("Done."),
        (_, 0) => done(request),
        _ => diligent(request),
    })
    .await;
    let team = [member("lead", &[]), member("builder", &["write", "bd_done"])];
    let yard = Yard::new(Project::new(&model).with_team(&team)).await;
    let id = yard.add(json!({"title": "task", "check": "cat task"})).await;
    yard.project.run(&[&format!("Implement {id}: task")]).await.ok();
    let results = model.requests_for("builder").pop().unwrap().results().join("\n");
    assert_has(&results, "is not closed (try 1 of 3). The check failed.\n$ cat task\ncat: task");
    assert_has(&results, "Its check passed.");
    assert_eq!(yard.card(&id).await["status"], "closed");
}

#[tokio::test]
async fn a_check_obeys_the_permissions_of_bash() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::new(Project::new(&model)).await;
    yard.project.configure(|config| config["permissions"]["bash"] = json!("ask"));
    let id = yard.add(json!({"title": "task", "check": "touch checked"})).await;
    let server = yard.project.serve().await;
    let mut chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    for decision in ["deny", "allow"] {
        let approval = chat.through("approval").await.pop().unwrap();
        assert_eq!(approval["args"], json!({"command": "touch checked"}));
        assert!(!yard.project.path("checked").exists());
        let path = format!("/approvals/{}", approval["id"].as_str().unwrap());
        chat.post(&path, json!({"decision": decision})).await;
    }
    chat.through("idle").await;
    assert!(yard.project.path("checked").exists());
    assert_eq!(yard.card(&id).await["status"], "closed");
}

#[tokio::test]
async fn plancks_own_files_never_land() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => bash(
            "mkdir .planck .claude .agents && touch .planck/config.json .claude/a .agents/b .mcp.json",
        ),
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.titled("task").await;
    assert_has(&yard.fly().await.exited(1).stdout, "Only a person may change Planck's own files");
    for path in [".planck/config.json", ".claude/a", ".agents/b", ".mcp.json\n"] {
        assert!(model.requests().iter().any(|it| it.last_result().contains(path)), "{path}");
    }
    assert_eq!(yard.landed().await, [""; 0]);
}

#[tokio::test]
async fn a_worker_gets_a_folders_instructions_and_untracked_skills_which_do_not_land() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => calls("read", json!({"path": "api/AGENTS.md.orig"}))
            .and_calls("read", json!({"path": ".claude/skills/tide/notes.txt"})),
        1 => bash("echo done >work"),
        2 => done(request),
        _ => says("Done."),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.project.write("api/AGENTS.md", "Keep the API stable.");
    yard.project.write(".claude/skills/tide/notes.txt", "High at noon.");
    let id = yard.titled("task").await;
    yard.fly().await.ok();
    let second = &model.requests()[1];
    assert!(second.mentions("Keep the API stable.") && second.mentions("High at noon."));
    assert_eq!(yard.card(&id).await["status"], "closed");
}

#[tokio::test]
async fn a_worker_is_told_of_ignored_files_and_no_check_passes_on_them() {
    for (check, refusal) in
        [("cat signals/part", "(try 1 of 3). The check failed"), ("", "not closed yet")]
    {
        let model = ScriptedModel::serve(|request| match request.replies() {
            0 => writes(request, "signals/part", "ok\n"),
            1 => bash("git add -f signals/part"),
            _ if is_through(request) => says("Done."),
            _ => done(request),
        })
        .await;
        let yard = Yard::in_git(&model).await;
        yard.add(json!({"title": "task", "check": check})).await;
        yard.fly().await.ok();
        assert_has(model.requests()[1].last_result(), refusal);
        assert_has(model.requests()[1].last_result(), "so they do not land:\nsignals/\n");
        assert_eq!(yard.changed().await, "signals/part\n");
    }
}

#[tokio::test]
async fn the_caches_of_a_test_run_hold_no_bead_back() {
    let caches =
        "for it in __pycache__ .pytest_cache; do mkdir $it; echo '*' > $it/.gitignore; done";
    let (model, yard) = yard_with(&format!("{caches}; touch work")).await;
    yard.titled("task").await;
    yard.fly().await.ok();
    assert_eq!((model.requests().len(), &*yard.changed().await), (3, "work\n"));
}

#[tokio::test]
async fn ignored_files_hold_a_bead_with_no_check_back_only_once() {
    let (model, yard) = yard_with("mkdir signals; touch signals/cache work").await;
    yard.settings(json!({"tries": 1}));
    yard.titled("task").await;
    yard.fly().await.ok();
    assert_eq!((model.requests().len(), &*yard.changed().await), (4, "work\n"));
}

#[tokio::test]
async fn each_check_gets_a_new_set_up_and_nothing_that_earlier_checks_have_built() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    // It fails where it has run before.
    yard.settings(json!({"setup": "mkdir deps && echo $PLANCK_BEAD > deps/for", "tries": 1}));
    let check =
        "grep -x $PLANCK_BEAD deps/for && mkdir litter && touch litter/file && mkdir -p signals";
    let first = json!({"title": "first", "check": format!("{check} && touch signals/built")});
    let first = yard.add(first).await;
    let check = format!("{check} && ! ls signals/built && cat first second");
    yard.add(json!({"title": "second", "check": check, "depends_on": [first]})).await;
    yard.fly().await.ok();
    assert_eq!(yard.changed().await, "first\nsecond\n");
    yard.assert_tidy().await;
}

#[tokio::test]
async fn planck_s_own_sidecar_under_sidecars_leaves_a_check_to_the_harness() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let (planck, workspace) = (env!("CARGO_BIN_EXE_planck"), yard.project.path(""));
    let env = json!({"PLANCK_SYSTEM_ROOT": yard.project.path("../system")});
    let server = json!({"command": planck, "args": ["sidecar"], "cwd": workspace, "env": env});
    yard.project.configure(|config| config["sidecars"] = json!({"shared": server}));
    yard.add(json!({"title": "task", "check": "cat task"})).await;
    yard.fly().await.ok();
    assert_has(model.requests().pop().unwrap().last_result(), "Its check passed.");
    assert_eq!(yard.landed().await, ["task"]);
}
