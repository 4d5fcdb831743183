//! A store that cannot be used is explained, and nothing stands in for it.

use sqlx::{Connection, SqliteConnection};

use super::*;

async fn health(server: &Server) -> Value {
    let checks = server.get("/api/health").await;
    checks.as_array().unwrap().iter().find(|check| check["name"] == "board").unwrap().clone()
}

#[tokio::test]
async fn beads_that_is_down_fails_its_tools_and_recovers() {
    let create = || calls("bd_create", json!({"title": "Task"}));
    let model = ScriptedModel::sequence([create(), says("later"), create(), says("ok")]).await;
    let beads = FakeBeads::start().await;
    let project = Project::new(&model).with_beads(&beads);
    beads.database().is_down = true;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    assert_has(&only(&chat.ask("go").await, "tool_end")["result"], "Beads (BEADS_URL) answers 503");
    assert_eq!(server.send(Method::GET, "/api/board", Value::Null).await.0, 503);
    assert_eq!(health(&server).await["status"], "failed");

    beads.database().is_down = false;
    assert_has(&only(&chat.ask("again").await, "tool_end")["result"], "Created planck-");
    assert_eq!(health(&server).await["status"], "ok");
    assert_eq!(beads.database().issues.len(), 1);
    assert!(!project.workspace().state_dir().join("board.db").exists());
}

#[tokio::test]
async fn a_wrong_address_or_token_is_named() {
    let beads = FakeBeads::start().await;
    let silent = ReservedPort::new();
    for (name, value, problem) in [
        ("BEADS_TOKEN", "dummy-wrong", "Correct BEADS_TOKEN"),
        ("BEADS_URL", "beads:8377", "is no full address"),
        ("BEADS_URL", &silent.url(), "cannot be reached"),
    ] {
        let project = Project::bare().with_beads(&beads).with_env(name, value);
        assert_has(&project.planck(&["board", "add", "Task"]).await.exited(1).stderr, problem);
        assert!(!project.workspace().state_dir().join("board.db").exists());
    }
}

#[tokio::test]
async fn the_address_of_a_project_that_is_not_trusted_is_ignored_with_one_warning() {
    let (project, silent) = (Project::bare(), ReservedPort::new());
    project.write(".planck/.env", format!("BEADS_URL={}", silent.url()));
    let warnings = project.planck(&["board"]).await.ok().stderr;
    assert_eq!(warnings.matches("BEADS_URL").count(), 1, "{warnings}");
}

#[tokio::test]
async fn the_first_stored_format_opens_and_a_newer_one_is_refused() {
    let project = Project::bare();
    let path = project.workspace().state_dir().join("board.db");
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut database =
        SqliteConnection::connect(&format!("{}?mode=rwc", path.display())).await.unwrap();
    sqlx::raw_sql(include_str!("../../stores/board-1.sql")).execute(&mut database).await.unwrap();
    let listed = project.planck(&["board"]).await.ok().stdout;
    assert_eq!(listed, "planck-a1b  P1  in_progress  Kept  [working]  (ann)\n");
    sqlx::raw_sql("PRAGMA user_version = 99").execute(&mut database).await.unwrap();
    assert_has(&project.planck(&["board"]).await.exited(1).stderr, "a newer Planck wrote it");
}
