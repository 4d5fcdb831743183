//! When bubblewrap is missing, or does not work.

use super::*;

/// With a `bwrap` in `folder`, first on the path, that is installed and cannot make namespaces.
fn break_bubblewrap(mut stage: Stage, folder: &str) -> Stage {
    let program = "#!/bin/sh\ntouch \"$0.ran\"\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n";
    stage.project.write_program(&format!("{folder}/bwrap"), program);
    let path = format!(
        "{}:{}",
        stage.project.path(folder).canonicalize().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    stage.project = stage.project.with_env("PATH", &path);
    stage
}

#[tokio::test]
async fn with_no_confinement_bash_asks_and_can_be_allowed_for_the_session() {
    let stage = break_bubblewrap(Stage::new("bubblewrap").await, "../bin");
    let [refused, outside] = stage.play([sh("touch ran"), read("/etc/passwd")]).await;
    assert_has(&refused, "--yes");
    assert_has(&outside, "`readable_paths`");
    assert!(!stage.project.path("ran").exists());
    assert_has(
        &stage.project.planck(&["doctor"]).await.exited(1).stdout,
        "none, so `bash` asks for approval",
    );

    let server = stage.project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt(&json!([sh("touch first"), sh("touch second")]).to_string()).await;
    let approval = chat.through("approval").await.pop().unwrap();
    assert_has(&approval["reason"], "No permissions to create new namespace");
    chat.post(
        &format!("/approvals/{}", approval["id"].as_str().unwrap()),
        json!({"decision": "allow_session"}),
    )
    .await;
    assert!(named(&chat.through("idle").await, "approval").is_empty());
    assert!(stage.project.path("first").exists() && stage.project.path("second").exists());
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn landlock_takes_over_and_a_project_s_keys_earn_a_warning() {
    let stage = break_bubblewrap(Stage::new("auto").await, "../bin");
    stage.project.write("../home/notes", "private");
    stage.project.write(".planck/.env", "GROQ_API_KEY=dummy");
    let run = stage
        .project
        .run(&[&json!([sh(&format!("cat {}", stage.home("notes")))]).to_string()])
        .await
        .ok();
    assert_has(&results::<1>(&run.events())[0], "Permission denied");
    assert_has(&run.stderr, "commands can read the keys in");
    let report = stage.project.planck(&["doctor"]).await.stdout;
    for line in [
        "as bubblewrap does not work here",
        "ok       secrets:",
        "warning  git:",
        "warning  network:",
        "warning  project keys:",
    ] {
        assert_has(&report, line);
    }
}

#[tokio::test]
async fn a_bwrap_in_the_workspace_is_never_run() {
    let stage = break_bubblewrap(Stage::new("auto").await, ".venv/bin");
    assert_eq!(stage.shell(["echo ran"]).await[0].trim(), "ran");
    assert!(!stage.project.path(".venv/bin/bwrap.ran").exists());
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_mechanism_that_has_worked_is_not_given_up_for_a_weaker_one() {
    let stage = break_bubblewrap(Stage::new("auto").await, "../bin");
    let real = "#!/bin/sh\n[ -e \"$0.broken\" ] && { echo out of namespaces >&2; exit 1; }\nPATH=${PATH#*:} exec bwrap \"$@\"\n";
    stage.project.write_program("../bin/bwrap", real);
    let server = stage.project.serve().await;
    play_on(&server, [sh("true")]).await;
    stage.project.write("../bin/bwrap.broken", "");
    let [_, after] = play_on(&server, [sh("kill -9 $PPID"), sh("touch .planck/free")]).await;
    assert_has(&after, "out of namespaces");
    assert!(!stage.project.path(".planck/free").exists());
}
