//! When checkpoints are taken, what they survive, and when they go.

use super::*;

/// The first git that reads is for the copies. The second starts once the messages have gone.
const KILLS_MIDWAY: &str = r#"case "$*" in *--batch=*)
    [ -e "$(dirname "$0")/armed" ] && ! mkdir copied && rmdir copied && kill -9 $PPID;; esac"#;

/// Puts a script before git, and outside the workspace.
async fn with_git_behind(project: Project, script: &str) -> Project {
    let git = shell(&project, "command -v git").await;
    project.write("../bin/git", format!("#!/bin/sh\n{script}\nexec {} \"$@\"\n", git.trim()));
    let folder = shell(&project, "chmod +x ../bin/git; cd ../bin; pwd").await;
    project.with_env("PATH", &format!("{}:{}", folder.trim(), std::env::var("PATH").unwrap()))
}

#[tokio::test]
async fn a_prompt_that_only_reads_takes_no_checkpoint_and_an_unchanged_tree_needs_no_git() {
    let model = obedient().await;
    let broken =
        "[ -e \"$(dirname \"$0\")/broken\" ] && [ -n \"$GIT_DIR\" ] && echo broken >&2 && exit 1";
    let project = with_git_behind(Project::new(&model), broken).await;
    project.write("a", "text");
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("Hello.").await;
    assert_calls_worked(&chat.ask(r#"["read", {"path": "a"}]"#).await);
    assert!(!checkpoints(&project).exists());

    chat.ask("$ true").await;
    project.write("../bin/broken", "");
    assert_eq!(named(&chat.ask("$ touch a").await, "notice"), [&Value::Null; 0]);
    let events = chat.ask("$ echo changed > a").await;
    assert_has(&only(&events, "notice")["text"], "cannot be undone: git failed: broken");
}

#[tokio::test]
async fn without_git_the_turn_goes_on_and_only_its_messages_are_undone() {
    let model = ScriptedModel::sequence([write("a", "new"), says("Done.")]).await;
    let project = Project::new(&model).with_env("PATH", "/nonexistent");
    let events = project.run(&["Go."]).await.ok().events();
    assert_has(&only(&events, "notice")["text"], "cannot be undone: git is not installed");
    assert_has(
        &project.planck(&["undo"]).await.exited(1).stdout,
        "Files stay as they are: git is not",
    );
    assert_eq!(project.read("a"), "new");
}

#[tokio::test]
async fn a_turn_that_was_killed_is_undone_without_going_on() {
    let steps = [bash("echo new > a; rm b"), says("Never.").after(&Gate::default())];
    let model = ScriptedModel::sequence(steps).await;
    let project = Project::new(&model);
    shell(&project, "echo old > a; echo old > b").await;
    let server = project.serve().await;
    server.chat().await.prompt("Go.").await;
    model.wait_for("claude", 2).await;
    server.kill().await;
    let_the_clock_tick(&project).await;
    project.write("mine", "made after the crash");

    project.planck(&["undo"]).await.ok();
    assert_eq!(
        ["a", "b", "mine"].map(|path| project.read(path)),
        ["old\n", "old\n", "made after the crash"]
    );
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn a_turn_that_is_resumed_after_a_kill_in_mid_command_is_undone_whole() {
    let steps = [bash("echo 1 > a; echo 1 > b; sleep 600"), write("a", "2"), says("Done.")];
    let model = ScriptedModel::sequence(steps).await;
    let project = Project::new(&model);
    project.write("a", "old");
    let (before, server) = (picture(&project), project.serve().await);
    let chat = server.chat().await;
    chat.prompt("Go.").await;
    let id = chat.id.clone();
    project.written("b").await;
    // A call is taken to have lasted until shortly after its process last showed that it lived.
    let journal = checkpoints(&project).join(format!("{id}.calls"));
    let pulses = || fs::read_to_string(&journal).unwrap().matches("alive").count();
    let so_far = pulses();
    until(async || pulses() > so_far).await;
    server.kill().await;

    let server = project.serve().await;
    let mut chat = server.rejoin(&id, Some(0)).await;
    chat.through("idle").await;
    assert_eq!(project.read("a"), "2");
    assert_eq!(chat.post("/undo", Value::Null).await["kept"], json!([]));
    assert_eq!(picture(&project), before);
}

#[tokio::test]
async fn an_undo_or_a_redo_that_is_killed_between_its_halves_is_finished_at_the_next_start() {
    let model = obedient().await;
    let project = with_git_behind(Project::new(&model), KILLS_MIDWAY).await;
    shell(&project, "echo old > a; echo old > swap").await;
    let before = picture(&project);
    let id = project
        .run(&["$ echo new > a; rm swap; mkdir swap; echo new > swap/b"])
        .await
        .ok()
        .session();
    let after = picture(&project);

    for (arguments, expected, messages) in
        [(&["undo"][..], before, 0), (&["undo", "--redo"], after, 4)]
    {
        project.write("../bin/armed", "");
        assert_eq!(project.planck(arguments).await.code, None);
        assert!(!project.path("swap").exists());
        fs::remove_file(project.path("../bin/armed")).unwrap();
        let server = project.serve().await;
        let mut chat = server.rejoin(&id, Some(0)).await;
        chat.through(if messages == 0 { "rewound" } else { "redone" }).await;
        assert_eq!((picture(&project), chat.transcript().await.len()), (expected, messages));
        server.kill().await;
    }
}

#[tokio::test]
async fn repeating_an_interrupted_undo_or_redo_only_finishes_it_and_names_what_stays() {
    let model = obedient().await;
    let project = with_git_behind(Project::new(&model), KILLS_MIDWAY).await;
    project.write("a", "old\n");
    let id = project.run(&["$ echo good > good"]).await.ok().session();
    project.run(&["$ echo other > other"]).await.ok();
    project.run(&["--session", &id, "$ echo bad > a; echo bad > b"]).await.ok();
    project.write("b", "mine");
    let interrupt = async |arguments| {
        project.write("../bin/armed", "");
        assert_eq!(project.planck(arguments).await.code, None);
        fs::remove_file(project.path("../bin/armed")).unwrap();
    };

    interrupt(&["undo"][..]).await;
    assert_has(&project.planck(&["undo", "--dry-run"]).await.ok().stdout, "restore a");
    assert_eq!(project.read("a"), "bad\n");
    let said = project.planck(&["undo"]).await.exited(1).stdout;
    assert!(
        said.starts_with("Finished taking back") && said.contains("b stays as it is"),
        "{said}"
    );
    assert_eq!(["a", "good", "other"].map(|it| project.read(it)), ["old\n", "good\n", "other\n"]);
    interrupt(&["undo", "--redo"][..]).await;
    assert_has(&project.planck(&["undo", "--redo"]).await.ok().stdout, "Finished bringing back");
    assert_eq!((&*project.read("a"), picture(&project).len()), ("bad\n", 4));
}

#[tokio::test]
async fn an_undo_that_a_server_has_finished_is_only_reported_unless_a_prompt_has_come() {
    let model = obedient().await;
    let project = with_git_behind(Project::new(&model), KILLS_MIDWAY).await;
    project.write("a", "old\n");
    let id = project.run(&["$ echo good > good"]).await.ok().session();
    let interrupt_and_serve = async || {
        project.run(&["--session", &id, "$ echo bad > a"]).await.ok();
        project.write("../bin/armed", "");
        assert_eq!(project.planck(&["undo"]).await.code, None);
        fs::remove_file(project.path("../bin/armed")).unwrap();
        let server = project.serve().await;
        let unfinished = "SELECT count(*) FROM undos WHERE stage = 'undoing'";
        until(async || project.number(unfinished).await == Some(0)).await;
        server.kill().await;
    };
    let undo = async || project.planck(&["undo"]).await.ok().stdout;

    for session in [&["--session", &id][..], &[]] {
        interrupt_and_serve().await;
        project.run(&[session, &["$ echo next > next"]].concat()).await.ok();
        assert_has(&undo().await, "Took back “$ echo next");
    }
    interrupt_and_serve().await;
    assert_has(&undo().await, "Finished taking back");
    assert_eq!(["a", "good"].map(|path| project.read(path)), ["old\n", "good\n"]);
    assert_has(&undo().await, "Took back “$ echo good");
}

#[tokio::test]
async fn a_redo_that_a_server_has_finished_is_only_reported() {
    let model = obedient().await;
    let project = with_git_behind(Project::new(&model), KILLS_MIDWAY).await;
    project.write("a", "old\n");
    let id = project.run(&["$ echo first > a"]).await.ok().session();
    project.run(&["--session", &id, "$ echo second > a"]).await.ok();
    let undo = async || project.planck(&["undo"]).await.ok().stdout;
    let redo = async || project.planck(&["undo", "--redo"]).await.ok().stdout;
    let interrupt_and_serve = async || {
        project.write("../bin/armed", "");
        assert_eq!(project.planck(&["undo", "--redo"]).await.code, None);
        fs::remove_file(project.path("../bin/armed")).unwrap();
        let server = project.serve().await;
        let unfinished = "SELECT count(*) FROM undos WHERE stage = 'redoing'";
        until(async || project.number(unfinished).await == Some(0)).await;
        server.kill().await;
    };
    undo().await;
    undo().await;

    interrupt_and_serve().await;
    assert_has(&redo().await, "Finished bringing back");
    assert_eq!(project.read("a"), "first\n");
    // An undo in between leaves nothing to report.
    interrupt_and_serve().await;
    assert_has(&undo().await, "Took back “$ echo second");
    assert_has(&redo().await, "Brought back “$ echo second");
    assert_eq!(project.read("a"), "second\n");
}

#[tokio::test]
async fn a_file_that_cannot_be_written_is_named_and_the_undo_fails() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.write("large", "a".repeat(3 << 20));
    project.run(&["$ rm large"]).await.ok();
    assert_has(
        &with_little_room(&project, &["undo"]).await.exited(1).stdout,
        "large stays as it is",
    );
    assert_eq!(picture(&project).len(), 0);
}

#[tokio::test]
async fn a_checkpoint_that_fails_frees_its_space_and_says_so_before_the_first_change() {
    let model = obedient().await;
    let project = Project::new(&model);
    // The first file is stored before the pack fails.
    shell(
        &project,
        "head -c 900000 /dev/urandom > a; mkdir .git; head -c 3000000 /dev/urandom > .git/pack",
    )
    .await;
    let events = with_little_room(&project, &["run", "--json", "$ true"]).await.ok().events();
    assert_has(&only(&events, "notice")["text"], "cannot be undone");
    let place = |name| events.iter().position(|event| event == only(&events, name));
    assert!(place("notice") < place("tool_end"));
    let large = format!("find '{}' -type f -size +8k", checkpoints(&project).display());
    assert_eq!(shell(&project, &large).await, "");
}

#[tokio::test]
async fn one_start_with_the_clock_far_ahead_expires_nothing() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.write("a", "walrus");
    project.run(&["$ echo new > b"]).await.ok();
    let said = project.planck(&["undo"]).await.ok().stdout;
    let copies = said.split_once("30 days in ").unwrap().1.lines().next().unwrap();
    project.run(&["$ rm a"]).await.ok();
    // To a clock that has jumped, all that was stored seems so much older.
    project.execute("UPDATE checkpoints SET at = at - 40 * 86400 * 1000000000").await;
    let made = std::time::SystemTime::now() - std::time::Duration::from_secs(40 * 86_400);
    fs::File::open(copies).unwrap().set_modified(made).unwrap();
    pruned_for_a_week(&project, 40);
    after_housekeeping(&project).await.kill().await;
    project.planck(&["undo"]).await.ok();
    assert_eq!(project.read("a"), "walrus");
    assert!(Path::new(copies).join("b").exists());
}

#[tokio::test]
async fn erasing_a_session_erases_its_copies_and_no_others() {
    let model = obedient().await;
    let project = Project::new(&model);
    shell(&project, "echo walrus > a; echo seal > b").await;
    let server = project.serve().await;
    let (mut erased, mut other) = (server.chat().await, server.chat().await);
    other.ask("$ echo otter > b").await;
    erased.ask("$ echo narwhal > a").await;
    fs::remove_file(project.path("a")).unwrap();
    let stored = stored_text(&project).await;
    assert!(["walrus", "narwhal"].iter().all(|it| stored.contains(it)));
    server.ok(Method::DELETE, &erased.path("?purge=true"), Value::Null).await;
    let stored = stored_text(&project).await;
    assert!(!stored.contains("walrus") && !stored.contains("narwhal"), "{stored}");
    other.post("/undo", Value::Null).await;
    assert_eq!(project.read("b"), "seal\n");
}

#[tokio::test]
async fn pruning_drops_old_checkpoints_and_undo_then_says_so() {
    let model = obedient().await;
    let project = Project::new(&model);
    shell(&project, "echo walrus > a; echo seal > b").await;
    let old = project.run(&["$ echo new > a"]).await.ok().session();
    project.execute("UPDATE checkpoints SET at = at - 31 * 86400 * 1000000000").await;
    pruned_for_a_week(&project, 1);
    project.run(&["$ echo new > b"]).await.ok();
    let erased = project.run(&["$ echo new > c"]).await.ok().session();
    let server = project.serve().await;
    server.ok(Method::DELETE, &format!("/api/sessions/{erased}?purge=true"), Value::Null).await;
    assert!(!stored_text(&project).await.contains("walrus"));
    project.planck(&["undo"]).await.ok();
    assert_has(&project.planck(&["undo", "--session", &old]).await.exited(1).stdout, "has expired");
    assert_eq!(["a", "b"].map(|path| project.read(path)), ["new\n", "seal\n"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_start_on_sqlite_prunes_nothing_that_postgres_needs() {
    let (cluster, model) = (crate::postgres::Cluster::start().await, obedient().await);
    let project = Project::new(&model);
    project.write("a", "walrus");
    project.configure(|config| config["database_url"] = json!(cluster.url()));
    project.run(&["$ echo new > a"]).await.ok();
    project.configure(|config| drop(config.as_object_mut().unwrap().remove("database_url")));
    after_housekeeping(&project).await.kill().await;
    project.configure(|config| config["database_url"] = json!(cluster.url()));
    project.planck(&["undo"]).await.ok();
    assert_eq!(project.read("a"), "walrus");
}

#[tokio::test]
async fn without_the_copies_no_file_is_touched() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.write("a", "only copy");
    project.run(&["$ mv a b"]).await.ok();
    fs::remove_dir_all(checkpoints(&project)).unwrap();
    assert_has(&project.planck(&["undo"]).await.exited(1).stdout, "not in this state folder");
    assert_eq!(project.read("b"), "only copy");
}
