//! Nothing in the workspace can steer a checkpoint or an undo.

use super::*;

#[tokio::test]
async fn no_setting_of_the_workspaces_git_runs_code_or_alters_bytes() {
    let model = obedient().await;
    let project = Project::new(&model);
    let marker = project.path("../ran").display().to_string();
    let files = format!(
        "git init -q; printf 'a\\r\\nb\\n$Id$\\n' > mixed.txt
        echo '* text eol=crlf ident filter=trap diff=trap working-tree-encoding=UTF-16' > .gitattributes
        for key in filter.trap.clean filter.trap.smudge diff.trap.textconv core.fsmonitor; do
            git config $key 'touch {marker}'; git config --global $key 'touch {marker}'
        done
        mkdir bin; printf '#!/bin/sh\\ntouch {marker}\\n' > bin/git; chmod +x bin/git"
    );
    shell(&project, &files).await;
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    let project = project.with_env("PATH", &path);
    let (before, server) = (picture(&project), project.serve().await);
    let mut chat = server.chat().await;
    assert_calls_worked(&chat.ask("$ echo new > mixed.txt").await);
    assert_has(&last_diff(&server, &chat.id, "").await, "-a\r\n-b\n-$Id$\n+new\n");
    chat.post("/undo", Value::Null).await;
    assert_eq!(picture(&project), before);
    assert!(!Path::new(&marker).exists());
}

#[tokio::test]
async fn a_link_leads_neither_a_read_nor_a_write_outside() {
    let model = obedient().await;
    let project = Project::new(&model);
    let files = "mkdir ../outside swapped later; echo private > ../outside/file
        echo old > swapped/file; echo old > later/file; echo old > later/other; echo old > plain";
    shell(&project, files).await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let command = "$ rm -r swapped later/*; ln -s ../outside swapped; ln -sf ../outside/file plain
        ln -s ../outside/file .planck-undo.tmp";
    assert_calls_worked(&chat.ask(command).await);
    assert!(!last_diff(&server, &chat.id, "").await.contains("private"));
    shell(&project, "rmdir later; ln -s ../outside later").await;

    let undone = chat.post("/undo", json!({"force": true})).await;
    assert_eq!(paths(&undone["kept"]), ["later/file", "later/other"]);
    assert_eq!(["swapped/file", "plain"].map(|path| project.read(path)), ["old\n"; 2]);
    assert_eq!(shell(&project, "cd ../outside; ls -A; cat file").await, "file\nprivate\n");
}

#[tokio::test]
async fn no_secret_reaches_a_diff_and_plancks_own_folders_are_left_alone() {
    const KEY: &str = "sk-dummy-0123456789abcdef";
    let gate = Gate::default();
    let command = "echo changed >> config.txt; echo B=2 >> .env; cp .env copy.txt
        mkdir .attachments .worktrees; echo x > .attachments/x; echo x > .worktrees/x";
    let model = ScriptedModel::sequence([bash(command), says("Done.").after(&gate)]).await;
    let project = Project::new(&model);
    project.write(".planck/.env", format!("GROQ_API_KEY={KEY}\n"));
    project.write("config.txt", format!("key = {KEY}\n"));
    project.write(".env", "PASSWORD=unknown-to-planck\n");
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("Go.").await;
    model.wait_for("claude", 2).await;
    project.write(".planck/.env", format!("GROQ_API_KEY={KEY}\nNEW=1\n"));
    gate.open();
    chat.through("idle").await;

    let diff = last_diff(&server, &chat.id, "").await;
    assert_has(&diff, " key = [secret:GROQ_API_KEY]\n+changed");
    assert!(!diff.contains(KEY) && !diff.contains("unknown-to-planck"), "{diff}");
    let undone = chat.post("/undo", json!({"force": true})).await;
    assert_eq!(
        (paths(&undone["files"]), &undone["kept"]),
        (vec![".env", "config.txt", "copy.txt"], &json!([]))
    );
    assert_eq!(project.read("config.txt"), format!("key = {KEY}\n"));
    assert!(project.path(".attachments/x").exists() && project.path(".worktrees/x").exists());
}

#[tokio::test]
async fn what_ignored_files_and_git_hold_reaches_no_diff_and_no_store() {
    const VALUE: &str = "dummy-walrus-value";
    let model = obedient().await;
    let project = Project::new(&model);
    let files = format!(
        "echo '*.yml' > .gitignore; echo 'word: {VALUE}' | tee keys.yml > other.yml; echo more >> other.yml
        mkdir inner; cd inner; echo a > a; {FIRST_COMMIT}; git remote add origin https://example.invalid/{VALUE}"
    );
    shell(&project, &files).await;
    let (before, server) = (picture(&project), project.serve().await);
    let mut chat = server.chat().await;
    assert_calls_worked(
        &chat.ask("$ echo x >> keys.yml; cp other.yml copy.txt; rm -rf inner/.git").await,
    );
    let diff = last_diff(&server, &chat.id, "").await;
    assert!(diff.matches("may hold secrets").count() == 3 && !diff.contains(VALUE), "{diff}");
    assert_eq!(chat.post("/undo", Value::Null).await["kept"], json!([]));
    assert_eq!(picture(&project), before);
    assert_has(&project.read("inner/.git/config"), VALUE);
    let state = project.workspace().state_dir().display().to_string();
    assert_eq!(
        shell(&project, &format!("cat '{state}'/planck.db* | grep -ac {VALUE} || true")).await,
        "0\n"
    );
}

#[tokio::test]
async fn a_file_with_a_name_like_that_of_undos_drafts_stays() {
    let model = obedient().await;
    let project = Project::new(&model);
    shell(&project, "echo mine > .planck-undo.tmp; echo old > a").await;
    let before = picture(&project);
    project.run(&["$ echo new > a"]).await.ok();
    project.planck(&["undo"]).await.ok();
    assert_eq!(picture(&project), before);
}

#[tokio::test]
#[ignore = "needs bubblewrap or Landlock"]
async fn an_agent_can_neither_read_nor_change_the_checkpoints() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.write("a", "old");
    let git = checkpoints(&project).join("git").display().to_string();
    let command = format!("$ echo new > a; ! cat {git}/HEAD && ! touch {git}/trap");
    assert_calls_worked(&project.run(&[&command]).await.ok().events());
    assert!(Path::new(&git).join("HEAD").exists() && !Path::new(&git).join("trap").exists());
}

#[tokio::test]
async fn a_file_in_an_ignored_folder_has_no_diff() {
    let edit = json!({"path": "private/a.yml", "old_string": "1", "new_string": "2"});
    let steps = [calls("edit", edit), write("fresh/b.yml", "word: walrus"), says("Done.")];
    let model = ScriptedModel::sequence(steps).await;
    let project = Project::new(&model);
    project.write(".gitignore", "private/\nfresh/\n");
    project.write("private/a.yml", "word: walrus\nport: 1\n");
    let server = project.serve().await;
    let mut chat = server.chat().await;
    assert_calls_worked(&chat.ask("Go.").await);
    let diff = last_diff(&server, &chat.id, "").await;
    assert!(diff.matches("may hold secrets").count() == 2 && !diff.contains("walrus"), "{diff}");
}
