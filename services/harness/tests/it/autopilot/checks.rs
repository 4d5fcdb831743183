//! What stands between `bd_done` and a closed bead.

use super::*;
use crate::delegation::ask;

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

    yard.board(json!({"op": "update", "id": loser, "edit": {"check": ""}})).await;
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
        0 => bash("mkdir .planck && echo {} > .planck/config.json"),
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.titled("task").await;
    assert_has(&yard.fly().await.exited(1).stdout, "Only a person may change Planck's own files");
    assert_eq!(yard.landed().await, [""; 0]);
}
