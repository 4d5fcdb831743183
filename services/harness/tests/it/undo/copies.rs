//! What an undo replaces or removes outlasts the chance to redo it.

use super::*;
use crate::browser::rendering::page;

fn folder_of(undone: &Value) -> &str {
    undone["copies"].as_str().unwrap()
}

/// Each file of the folder, as `path:line`.
async fn contents(project: &Project, folder: &str) -> String {
    shell(project, &format!("cd '{folder}'; grep -r . | LC_ALL=C sort | cat -v")).await
}

#[tokio::test]
async fn an_only_copy_that_passes_for_the_turns_work_is_still_there_after_the_next_prompt() {
    let model = obedient().await;
    let project = Project::new(&model);
    let files = "echo data/ > .gitignore; mkdir data; echo old > log; echo same > same
        echo walrus > data/a; echo seal > data/b; echo otter > data/c; echo moved > old";
    shell(&project, files).await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let command = "$ mkdir new; cp data/a $'new/caf\\xe9'; cat data/b > log; cp data/c c
        rm data/a data/b; mv old renamed; chmod 700 same c; touch empty";
    assert_calls_worked(&chat.ask(command).await);
    assert_calls_worked(&chat.ask("$ rm data/c").await);
    assert_eq!(chat.post("/undo", Value::Null).await["copies"], Value::Null);
    assert_eq!(chat.post("/undo", json!({"dry_run": true})).await["copies"], Value::Null);
    assert!(!project.workspace().state_dir().join("undone").exists());

    let undone = chat.post("/undo", Value::Null).await;
    let folder = Path::new(folder_of(&undone));
    assert!(!project.path("c").exists() && !project.path("new").exists());
    let html = page(&server, &format!("/sessions/{}", chat.id)).await;
    assert_has(&html, &format!("kept for 30 days in <code>{}", folder.parent().unwrap().display()));
    chat.ask("Something else.").await;
    chat.at_rest().await;
    assert_eq!(status(&server, &chat.path("/redo"), Value::Null).await, 400);
    fs::remove_dir_all(checkpoints(&project)).unwrap();
    let expected = "c:otter\nlog:seal\nnew/cafM-i:walrus\n";
    assert_eq!(contents(&project, folder_of(&undone)).await, expected);
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
    assert_eq!((mode(folder), mode(&folder.join("c"))), (0o700, 0o700));
}

#[tokio::test]
async fn a_forced_redo_keeps_what_it_overwrites_and_the_shell_is_told_where() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.write("a", "old");
    project.run(&["$ echo agent > a"]).await.ok();
    for (arguments, lost) in [(&["undo"][..], "agent"), (&["undo", "--redo", "--force"], "mine")] {
        let said = project.planck(arguments).await.ok().stdout;
        let folder = said.split_once("is kept for 30 days in ").unwrap().1.lines().next().unwrap();
        assert_eq!(contents(&project, folder).await, format!("a:{lost}\n"));
        project.write("a", "mine");
    }
}

#[tokio::test]
async fn nothing_is_undone_if_no_copy_can_be_made() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.run(&["$ echo only > a"]).await.ok();
    let in_the_way = project.workspace().state_dir().join("undone");
    fs::write(&in_the_way, "").unwrap();
    assert_has(&project.planck(&["undo"]).await.exited(1).stderr, "cannot be restored");
    assert_eq!(project.read("a"), "only\n");
    fs::remove_file(in_the_way).unwrap();
    assert_has(&project.planck(&["undo"]).await.ok().stdout, "Took back “$ echo only > a”");
}

#[tokio::test]
async fn copies_go_after_30_days_or_with_their_session() {
    let model = obedient().await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let (chat, mut folders) = (server.chat().await, Vec::new());
    for days in [29, 31] {
        chat.prompt("$ echo new > a").await;
        chat.at_rest().await;
        let folder = PathBuf::from(folder_of(&chat.post("/undo", Value::Null).await));
        let made = std::time::SystemTime::now() - std::time::Duration::from_secs(days * 86_400);
        fs::File::open(&folder).unwrap().set_modified(made).unwrap();
        folders.push(folder);
    }
    let purge = chat.path("?purge=true");
    server.kill().await;

    pruned_for_a_week(&project, 1);
    let server = after_housekeeping(&project).await;
    assert!(folders[0].join("a").exists() && !folders[1].exists());
    server.ok(Method::DELETE, &purge, Value::Null).await;
    assert!(!folders[0].parent().unwrap().exists());
}
