//! A project's state follows its folder, and no other folder gets it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::settings::set_secret;
use crate::support::*;

/// A project with a session, a bead, a schedule, a secret and a rule. Gives the session's id.
async fn lived_in(model: &ScriptedModel) -> (Project, String) {
    let project = Project::new(model);
    project.write("README.md", "A shop\n");
    sh(&project, "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm a")
        .await;
    let session = project.run(&["first prompt"]).await.ok().session();
    project.planck(&["board", "add", "Kept bead"]).await.ok();
    project.planck(&["schedule", "add", "kept-schedule", "@yearly", "Report."]).await.ok();
    set_secret(&project, &["KEPT_SECRET"], "dummy-kept-value").await.ok();
    project.planck(&["credential", "add", "api.example.invalid", "KEPT_SECRET"]).await.ok();
    (project, session)
}

async fn sh(project: &Project, script: &str) {
    Run::from(eventually(project.program("sh", &["-ec", script]).output()).await.unwrap()).ok();
}

async fn planck_in(project: &Project, folder: impl AsRef<Path>, args: &[&str]) -> Run {
    let mut command = project.command(args);
    eventually(command.current_dir(project.home().join("..").join(folder)).output())
        .await
        .unwrap()
        .into()
}

/// Asserts that the folder has all that [`lived_in`] made, or none of it.
async fn assert_state(project: &Project, folder: impl AsRef<Path>, session: &str, has: bool) {
    let folder = folder.as_ref();
    for (args, mark) in [
        (&["board", "list"][..], "Kept bead"),
        (&["schedule"], "kept-schedule"),
        (&["secret", "list"], "KEPT_SECRET"),
        (&["credential", "list"], "api.example.invalid"),
    ] {
        let run = planck_in(project, folder, args).await.ok();
        assert_eq!(run.stdout.contains(mark), has, "{folder:?}, {args:?}: {run:?}");
    }
    let run = planck_in(project, folder, &["run", "--session", session, "go on"]).await;
    assert_eq!(run.code == Some(0), has, "{folder:?}: {run:?}");
}

fn rename(project: &Project, from: &str, to: &str) {
    let beside = |name| project.home().join("..").join(name);
    fs::rename(beside(from), beside(to)).unwrap();
}

#[tokio::test]
async fn a_moved_project_keeps_everything_and_its_agents_hear_of_the_move_once() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let (project, session) = lived_in(&model).await;
    rename(&project, "work", "café shop");
    assert_state(&project, "café shop", &session, true).await;
    let request = model.requests().pop().unwrap();
    assert!(request.mentions("first prompt") && request.mentions("/café shop"));

    planck_in(&project, "café shop", &["run", "--session", &session, "again"]).await.ok();
    let told = |request: Request| format!("{:?}", request.items).matches("has moved").count();
    assert_eq!(told(model.requests().pop().unwrap()), 1);
    planck_in(&project, "café shop", &["run", "a new session"]).await.ok();
    assert_eq!(told(model.requests().pop().unwrap()), 0);

    rename(&project, "café shop", "work");
    assert_state(&project, "work", &session, true).await;
}

#[tokio::test]
async fn another_project_at_the_old_path_inherits_nothing_whichever_is_opened_first() {
    for order in [["work", "archive"], ["archive", "work"]] {
        let model = ScriptedModel::serve(|_| says("ok")).await;
        let (project, session) = lived_in(&model).await;
        rename(&project, "work", "archive");
        project.write("other.txt", "another project");
        for folder in order {
            assert_state(&project, folder, &session, folder == "archive").await;
        }
        project.planck(&["board", "add", "Its own bead"]).await.ok();
        assert_has(&project.planck(&["board", "list"]).await.ok().stdout, "Its own bead");
        assert!(!planck_in(&project, "archive", &["board", "list"]).await.stdout.contains("own"));
    }
}

#[tokio::test]
async fn a_copy_or_a_clone_gets_nothing_even_once_the_original_is_gone() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let (project, session) = lived_in(&model).await;
    sh(&project, "cp -a . ../copy; cp -a . ../later; git clone -q . ../clone").await;
    for folder in ["copy", "clone", "work"] {
        assert_state(&project, folder, &session, folder == "work").await;
    }
    fs::remove_dir_all(project.path("")).unwrap();
    assert_state(&project, "later", &session, false).await;
}

#[tokio::test]
async fn a_fresh_clone_in_the_same_place_is_told_how_to_adopt_and_loses_nothing_by_it() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let (project, session) = lived_in(&model).await;
    sh(&project, "cd ..; git clone -q work clone; rm -rf work; mv clone work").await;
    assert_has(&project.planck(&["board", "add", "Made since"]).await.ok().stderr, "planck adopt");
    assert_state(&project, "work", &session, false).await;

    assert_has(&project.planck(&["adopt", "../elsewhere"]).await.stderr, "no other project");
    project.planck(&["adopt"]).await.ok();
    project.planck(&["adopt", "--if-needed"]).await.ok();
    assert_state(&project, "work", &session, true).await;
    project.planck(&["adopt"]).await.ok();
    assert_has(&project.planck(&["board", "list"]).await.ok().stdout, "Made since");
}

/// A state folder of schema 6 is named after a path, and has no entry beside it.
fn forget_identity(project: &Project) {
    fs::remove_file(project.workspace().state_dir().with_extension("json")).unwrap();
}

#[tokio::test]
async fn state_that_is_known_only_by_its_path_is_taken_over_and_then_follows() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let (project, session) = lived_in(&model).await;
    forget_identity(&project);
    assert_state(&project, "work", &session, true).await;
    rename(&project, "work", "moved");
    assert_state(&project, "moved", &session, true).await;
}

#[tokio::test]
async fn state_that_an_earlier_move_left_behind_can_be_adopted() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let (project, session) = lived_in(&model).await;
    forget_identity(&project);
    rename(&project, "work", "moved");
    assert_state(&project, "moved", &session, false).await;
    planck_in(&project, "moved", &["adopt", "../work"]).await.ok();
    assert_state(&project, "moved", &session, true).await;
}

#[tokio::test]
#[ignore = "needs root, to mount another disk with extended attributes"]
async fn a_project_that_is_moved_to_another_disk_keeps_everything() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let (project, _) = lived_in(&model).await;
    let device = project.path("").metadata().unwrap().dev();
    let script = "cd ..; truncate -s 16M image; mkfs.ext4 -q image; mkdir disk; \
        mount -o loop image disk; mv work disk; cd disk/work; stat -c %d .; \"$0\" secret list";
    let arguments = ["--mount", "sh", "-ec", script, env!("CARGO_BIN_EXE_planck")];
    let output = eventually(project.program("unshare", &arguments).output()).await;
    let said = Run::from(output.unwrap()).ok().stdout;
    assert_ne!(said.lines().next().unwrap(), device.to_string());
    assert_has(&said, "KEPT_SECRET");
}

#[tokio::test]
#[ignore = "needs root, to mount another disk with extended attributes"]
async fn a_backup_on_another_disk_does_not_keep_the_state_from_the_renamed_original() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let (project, _) = lived_in(&model).await;
    let script = "cd ..; truncate -s 16M image; mkfs.ext4 -q image; mkdir disk; \
        mount -o loop image disk; cp -a work disk; mv work renamed; \
        for folder in disk/work renamed disk/work; do \
            \"$0\" --workspace $folder secret list | grep -c KEPT_SECRET || true; done";
    let arguments = ["--mount", "sh", "-ec", script, env!("CARGO_BIN_EXE_planck")];
    let output = eventually(project.program("unshare", &arguments).output()).await;
    assert!(Run::from(output.unwrap()).ok().stdout.ends_with("1\n0\n"));
}
