//! What background jobs change after their turn.

use super::*;

/// A prompt that starts a job, which waits for `.git/go` and then runs `script`.
fn job(script: &str) -> String {
    let command = format!("until [ -e .git/go ]; do sleep 0.01; done; {script}");
    json!(["bash", {"command": command, "background": true}]).to_string()
}

#[tokio::test]
async fn what_a_job_writes_after_its_turn_is_undone_and_what_the_person_writes_after_it_is_not() {
    let model = obedient().await;
    let project = Project::new(&model);
    shell(&project, "echo old > a; echo old > b").await;
    let (before, server) = (picture(&project), project.serve().await);
    let mut chat = server.chat().await;
    chat.ask(&job("echo late > a; rm b; echo late > c")).await;
    // A look at what an undo would do does not end the watch, in any process.
    project.planck(&["undo", "--dry-run"]).await.ok();
    chat.post("/undo", json!({"dry_run": true})).await;
    let_the_clock_tick(&project).await;
    project.write(".git/go", "");
    chat.through("idle").await;
    assert_eq!(paths(&server.get(&chat.path("/changes")).await[0]["files"]), ["a", "b", "c"]);
    project.write("mine", "mine");

    assert_eq!(chat.post("/undo", Value::Null).await["kept"], json!([]));
    fs::remove_file(project.path("mine")).unwrap();
    assert_eq!(picture(&project), before);
}

#[tokio::test]
async fn beside_a_job_that_goes_on_undo_asks_and_stops_only_the_jobs_of_its_own_prompts() {
    let model = obedient().await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask(&job("echo late > late; while :; do echo >> .git/alive; sleep 0.01; done")).await;
    chat.ask("$ echo second > second").await;
    let undone = chat.post("/undo", Value::Null).await;
    assert_eq!((paths(&undone["files"]), &undone["kept"]), (vec!["second"], &json!([])));
    let_the_clock_tick(&project).await;
    project.write(".git/go", "");
    project.written(".git/alive").await;
    project.write("mine", "mine");

    let plan = chat.post("/undo", json!({"dry_run": true, "force": true})).await;
    assert_eq!(paths(&plan["kept"]), ["late", "mine"]);
    assert_has(&plan["kept"][0]["reason"], "while a background job ran");
    let undone = chat.post("/undo", json!({"overwrite": ["late"]})).await;
    assert_eq!((paths(&undone["files"]), paths(&undone["kept"])), (vec!["late"], vec!["mine"]));
    fs::remove_file(project.path(".git/alive")).unwrap();
    let_the_clock_tick(&project).await;
    assert!(!project.path(".git/alive").exists());
}

#[tokio::test]
async fn a_run_that_ends_its_jobs_leaves_no_checkpoint_open() {
    let model = obedient().await;
    let project = Project::new(&model);
    let id = project.run(&[&job("true")]).await.ok().session();
    assert!(checkpoints(&project).exists());
    assert!(!checkpoints(&project).join(format!("{id}.calls")).exists());
}

#[tokio::test]
async fn what_a_finished_job_did_not_name_is_kept_unless_forced() {
    let model = obedient().await;
    let project = Project::new(&model);
    shell(&project, "mkdir web; echo old | tee edited deleted > web/page").await;
    let (before, server) = (picture(&project), project.serve().await);
    let mut chat = server.chat().await;
    chat.ask(&job("mkdir -p made/deep; seq 2 | split -l1 - made/deep/; cd web")).await;
    let_the_clock_tick(&project).await;
    shell(&project, "echo mine | tee edited new > web/page; rm deleted").await;
    let mine = picture(&project);
    project.write(".git/go", "");
    chat.through("idle").await;
    assert!(project.path("made/deep/aa").exists());

    let undone = chat.post("/undo", Value::Null).await;
    assert_eq!(paths(&undone["kept"]), ["deleted", "edited", "new", "web/page"]);
    assert_eq!(picture(&project), mine);
    chat.post("/redo", Value::Null).await;
    assert_eq!(chat.post("/undo", json!({"force": true})).await["kept"], json!([]));
    assert_eq!(picture(&project), before);
}
