//! Ignored databases, which have several files and which running programs write to.

use super::*;

#[tokio::test]
async fn a_database_and_its_journals_are_kept_or_restored_together() {
    let model = obedient().await;
    for (before, turn, since) in [
        ("", "echo agent > a.db", "echo mine > a.db-wal"),
        ("echo old > a.db-wal", "echo agent > a.db", "echo mine > a.db-wal"),
        ("echo old > a.db-wal", "echo agent > a.db-wal", "echo mine > a.db"),
        ("", "echo agent | tee a.db > a.db-journal", "echo mine > a.db"),
    ] {
        let project = Project::new(&model);
        shell(&project, &format!("echo '*.db*' > .gitignore; echo old > a.db; {before}")).await;
        let old = picture(&project);
        project.run(&[&format!("$ {turn}")]).await.ok();
        shell(&project, since).await;
        let mine = picture(&project);
        assert_has(&project.planck(&["undo"]).await.exited(1).stdout, "the same database");
        assert_eq!(picture(&project), mine, "{turn}");
        project.planck(&["undo", "--redo"]).await.ok();
        project.planck(&["undo", "--overwrite", "a.db"]).await.ok();
        assert_eq!(picture(&project), old, "{turn}");
    }
}

#[tokio::test]
async fn a_journal_that_nobody_changed_is_not_listed_and_is_no_obstacle() {
    let model = obedient().await;
    let project = Project::new(&model);
    shell(&project, "echo '*.db*' > .gitignore; echo old | tee a.db > a.db-wal").await;
    let (before, server) = (picture(&project), project.serve().await);
    let mut chat = server.chat().await;
    chat.ask("$ echo wiped > a.db").await;
    assert_eq!(paths(&server.get(&chat.path("/changes")).await[0]["files"]), ["a.db"]);
    assert_eq!(chat.post("/undo", Value::Null).await["kept"], json!([]));
    assert_eq!(picture(&project), before);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_ignored_file_that_a_program_has_open_is_kept_unless_forced() {
    let model = obedient().await;
    let project = Project::new(&model);
    shell(&project, "echo '*.db' > .gitignore; echo old | tee a.db b.db > code").await;
    let _held = ["a.db", "code"].map(|path| fs::File::open(project.path(path)).unwrap());
    project.run(&["$ echo new | tee a.db b.db > code"]).await.ok();
    let said = project.planck(&["undo"]).await.exited(1).stdout;
    assert_has(&said, "a.db stays as it is: a running program has it open");
    assert_eq!(["a.db", "b.db", "code"].map(|it| project.read(it)), ["new\n", "old\n", "old\n"]);
    project.planck(&["undo", "--redo"]).await.ok();
    project.planck(&["undo", "--force"]).await.ok();
    assert_eq!(project.read("a.db"), "old\n");
}
