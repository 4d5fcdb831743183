//! Undo leaves alone what the user and other sessions have done.

use super::*;

#[tokio::test]
async fn a_file_that_has_changed_since_is_kept_unless_forced_and_even_then_not_lost() {
    let model = obedient().await;
    let project = Project::new(&model);
    shell(&project, "echo old > a; echo old > b; echo precious > source").await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("$ echo agent > a; echo agent > b; mkdir new; echo agent > new/c; mv source moved")
        .await;
    shell(&project, "echo mine > a; echo mine > new/mine; echo another > source").await;
    let mine = picture(&project);

    let plan = chat.post("/undo", json!({"dry_run": true})).await;
    assert_eq!((picture(&project), chat.transcript().await.len()), (mine.clone(), 4));
    let mut undone = chat.post("/undo", Value::Null).await;
    assert!(undone["copies"].take().is_string());
    assert_eq!(undone, plan);
    assert_eq!(paths(&undone["kept"]), ["a", "source", "moved"]);
    assert_eq!(undone["kept"][0]["reason"], "it has changed since");
    let contents = ["a", "b", "new/mine", "moved"].map(|path| project.read(path));
    assert_eq!(contents, ["mine\n", "old\n", "mine\n", "precious\n"]);
    assert!(!project.path("new/c").exists());

    chat.post("/redo", Value::Null).await;
    assert_eq!(chat.post("/undo", json!({"force": true})).await["kept"], json!([]));
    assert_eq!(["a", "source"].map(|path| project.read(path)), ["old\n", "precious\n"]);
    chat.post("/redo", Value::Null).await;
    assert_eq!(picture(&project), mine);

    chat.post("/undo", Value::Null).await;
    project.write("b", "mine now");
    assert_eq!(paths(&chat.post("/redo", Value::Null).await["kept"]), ["b"]);
    assert_eq!(project.read("b"), "mine now");
}

#[tokio::test]
async fn what_the_user_changes_during_the_turn_stays() {
    let gate = Gate::default();
    let steps = [
        bash("echo agent > own"),
        write("overwritten", "agent"),
        write("shared", "agent").after(&gate),
        says("Done."),
    ];
    let model = ScriptedModel::sequence(steps).await;
    let project = Project::new(&model);
    shell(&project, "for name in own edited shared overwritten; do echo old > $name; done").await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("Go.").await;
    model.wait_for("claude", 3).await;
    let_the_clock_tick(&project).await;
    shell(&project, "for name in edited made shared overwritten; do echo mine > $name; done").await;
    let_the_clock_tick(&project).await;
    gate.open();
    chat.through("idle").await;

    let turns = server.get(&chat.path("/changes")).await;
    assert_eq!(paths(&turns[0]["files"]), ["overwritten", "own", "shared"]);
    let undone = chat.post("/undo", Value::Null).await;
    assert_eq!(paths(&undone["files"]), ["own"]);
    assert_eq!(paths(&undone["kept"]), ["edited", "made", "overwritten", "shared"]);
    chat.post("/redo", Value::Null).await;
    let forced = chat.post("/undo", json!({"force": true, "overwrite": ["made"]})).await;
    assert_eq!(paths(&forced["kept"]), ["edited"]);
    assert_eq!(["edited", "shared"].map(|path| project.read(path)), ["mine\n", "old\n"]);
    assert!(!project.path("made").exists());
}

#[tokio::test]
async fn what_changes_while_two_sessions_are_at_work_is_kept_by_both_until_it_is_asked_for() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.write("doomed", "old");
    let server = project.serve().await;
    let mut slow = server.chat().await;
    slow.prompt("$ echo slow > slow; until [ -e .git/go ]; do sleep 0.01; done").await;
    project.written("slow").await;
    let_the_clock_tick(&project).await;
    let quick = project.run(&["$ echo quick > quick; rm doomed"]).await.ok().session();
    project.write(".git/go", "");
    slow.through("idle").await;

    let undone = slow.post("/undo", json!({"force": true})).await;
    assert_eq!(
        (paths(&undone["files"]), paths(&undone["kept"])),
        (vec!["slow"], vec!["doomed", "quick"])
    );
    let said = project.planck(&["undo", "--session", &quick]).await.exited(1).stdout;
    assert_has(&said, "quick stays as it is: another session");
    assert_eq!(project.read("quick"), "quick\n");
    project.planck(&["undo", "--redo"]).await.ok();
    project.planck(&["undo", "--overwrite", "quick", "--overwrite", "doomed"]).await.ok();
    assert_eq!((picture(&project).len(), &*project.read("doomed")), (1, "old"));
}

#[tokio::test]
async fn a_file_that_another_session_changed_earlier_in_the_turn_is_kept() {
    let gate = Gate::default();
    let own =
        vec![bash("true"), bash("echo own | tee -a shared > new").after(&gate), says("Done.")];
    let other = vec![bash("echo other >> shared"), says("Done.")];
    let model = ScriptedModel::by_model([("claude", own), ("m", other)]).await;
    let project = Project::new(&model);
    project.add_model(json!({"id": "m", "model": "m", "provider": "anthropic"}));
    project.write("shared", "old\n");
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("Go.").await;
    model.wait_for("claude", 2).await;
    project.run(&["--model", "m", "Go."]).await.ok();
    let_the_clock_tick(&project).await;
    gate.open();
    chat.through("idle").await;
    assert_has(&paths(&chat.post("/undo", Value::Null).await["kept"]).join(" "), "shared");
    assert_eq!(project.read("shared"), "old\nother\nown\n");
}

#[tokio::test]
#[ignore = "needs util-linux's `script`, for a terminal"]
async fn at_a_terminal_undo_asks_before_it_changes_anything() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    let model = obedient().await;
    let command = format!("{} undo", env!("CARGO_BIN_EXE_planck"));
    for (answer, code, left) in [("\n", 1, 2), ("n\n", 1, 1), ("y\n", 0, 0)] {
        let project = Project::new(&model);
        project.run(&["$ echo agent | tee a > b"]).await.ok();
        project.write("b", "mine");
        let mut script = project.program("script", &["-qec", &command, "/dev/null"]);
        let mut child = script.stdin(std::process::Stdio::piped()).spawn().unwrap();
        let mut screen = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut next = async || eventually(screen.next_line()).await.unwrap().unwrap();
        assert_has(&next().await, "b: it has changed since");
        assert_has(&next().await, "Restore these too?");
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(answer.as_bytes()).await.unwrap();
        assert_eq!(eventually(child.wait()).await.unwrap().code(), Some(code));
        assert_eq!(picture(&project).len(), left);
    }
}

#[tokio::test]
async fn a_background_command_counts_for_the_rest_of_its_turn() {
    let (gate, job) =
        (Gate::default(), "until [ -e .git/go ]; do sleep 0.01; done; echo x > late; sleep 600");
    let start = calls("bash", json!({"command": job, "background": true}));
    let model = ScriptedModel::sequence([start, says("Done.").after(&gate)]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("Go.").await;
    model.wait_for("claude", 2).await;
    let_the_clock_tick(&project).await;
    project.write(".git/go", "");
    project.written("late").await;
    gate.open();
    chat.through("idle").await;
    assert_eq!(paths(&chat.post("/undo", Value::Null).await["files"]), ["late"]);
}

#[tokio::test]
async fn it_also_counts_after_a_prompt_has_joined_the_turn() {
    let job = "until [ -e .git/go ]; do sleep 0.01; done; echo x > late; sleep 600";
    let (joined, written) = (Gate::default(), Gate::default());
    let model = ScriptedModel::sequence([
        calls("bash", json!({"command": job, "background": true})),
        calls("list_team", json!({})).after(&joined),
        write("early", "x"),
        says("Done.").after(&written),
    ])
    .await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("first").await;
    model.wait_for("claude", 2).await;
    chat.prompt("second").await;
    joined.open();
    model.wait_for("claude", 4).await;
    let_the_clock_tick(&project).await;
    project.write(".git/go", "");
    project.written("late").await;
    written.open();
    chat.through("idle").await;
    let undone = chat.post("/undo", Value::Null).await;
    assert_eq!(
        (&undone["text"], paths(&undone["files"])),
        (&json!("second"), vec!["early", "late"])
    );
}

#[tokio::test]
async fn a_name_that_may_be_another_spelling_of_the_restored_one_is_not_removed() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.write("readme", "precious");
    project.run(&["$ mv readme README"]).await.ok();
    // A file system that ignores case now shows both names.
    project.write("readme", "precious");
    assert_has(
        &project.planck(&["undo", "--force"]).await.exited(1).stdout,
        "differs only in case",
    );
    assert_eq!(project.read("README"), "precious");
}
