//! The board over HTTP, and from the command line.

use super::*;

#[tokio::test]
async fn beads_are_made_moved_and_erased_and_outlast_a_crash() {
    let project = Project::bare();
    let server = project.serve().await;
    assert!(!project.workspace().state_dir().join("board.db").exists());
    assert_eq!(server.get("/api/board").await, json!([]));
    let first = server.ok(Method::POST, "/api/board", json!({"title": "First"})).await;
    let a = first["id"].as_str().unwrap();
    assert_eq!(a.strip_prefix("planck-").map(str::len), Some(3));
    let draft = json!({"title": "Second", "priority": 0, "depends_on": [a], "check": "true"});
    let second = server.ok(Method::POST, "/api/board", draft).await;
    let b = second["id"].as_str().unwrap();
    assert_eq!((&second["blocked_by"], &second["check"]), (&json!([a]), &json!("true")));

    for (id, change, status, problem) in [
        (a, json!({"depends_on": [b]}), 409, "cycle"),
        (a, json!({"status": "done"}), 400, "one of open"),
        (a, json!({"titel": "x"}), 400, "unknown field"),
        ("planck-none", json!({}), 404, "no bead"),
    ] {
        let (found, reply) = server.edit_card(id, change).await;
        assert_eq!(found, status);
        assert_has(&reply["error"], problem);
    }
    assert_eq!(server.send(Method::POST, "/api/board", json!({})).await.0, 400);
    server.edit_card(a, json!({"status": "closed"})).await;
    server.kill().await;

    let server = project.serve().await;
    let row = |bead: &Value| {
        json!(["id", "title", "status", "priority", "assignee"].map(|it| bead.get(it).unwrap()))
    };
    let rows: Vec<_> = server.get("/api/board").await.as_array().unwrap().iter().map(row).collect();
    assert_eq!(
        rows,
        [json!([b, "Second", "open", 0, null]), json!([a, "First", "closed", 2, null])]
    );
    assert_eq!(server.card(b).await["ready"], true);
    server.edit_card(a, json!({"status": "open"})).await;
    assert_eq!(server.card(b).await["ready"], false);
    server.ok(Method::DELETE, &format!("/api/board/{a}"), Value::Null).await;
    assert_eq!(server.card(b).await["ready"], true);
    for path in ["/api/board", "/api/board/export", "/board"] {
        assert_eq!(server.anonymous(Method::GET, path).send().await.unwrap().status(), 401);
    }
}

#[tokio::test]
async fn the_command_line_adds_and_lists_from_many_processes_at_once() {
    let project = Project::bare();
    let add = async |title| project.planck(&["board", "add", title]).await.ok().stdout;
    let ids = futures::future::join_all(["a", "b", "c", "d"].map(add)).await;
    let a = ids[0].trim();
    let last = project.planck(&["board", "add", "Last", "--priority", "0", "--after", a]).await;
    let listed = project.planck(&["board"]).await.ok().stdout;
    let first = format!("{}  P0  open         Last  (waits for {a})", last.stdout.trim());
    assert_eq!((listed.lines().next(), listed.lines().count()), (Some(&*first), 5));
    assert_eq!(project.planck(&["board", "list", "--ready"]).await.ok().stdout.lines().count(), 4);
    assert_has(&project.planck(&["board", "add", ""]).await.exited(2).stderr, "1 to 255");
    assert_has(
        &project.planck(&["board", "import", "none"]).await.exited(2).stderr,
        "cannot read none",
    );
}

#[tokio::test]
async fn a_board_too_large_for_one_message_is_read_whole() {
    let project = Project::bare();
    let server = project.serve().await;
    let long = json!({"description": "x".repeat(60_000)});
    let beads: Vec<_> =
        (0..120).map(|n| with(bead(&format!("big-{n}"), "Big", &[]), long.clone())).collect();
    let import = async |body: String| {
        server.request(Method::POST, "/api/board/import").body(body).send().await.unwrap().status()
    };
    assert_eq!(import(jsonl(&beads).repeat(8)).await, 413);
    assert_eq!(import(jsonl(&beads)).await, 200);
    let exported = server.request(Method::GET, "/api/board/export").send().await.unwrap();
    let ids = exported
        .text()
        .await
        .unwrap()
        .lines()
        .map(|it| it[..16].to_owned())
        .collect::<std::collections::HashSet<_>>();
    assert_eq!(ids.len(), 120);
}

#[tokio::test]
async fn a_custom_status_is_shown_and_outlasts_an_edit() {
    let project = Project::bare();
    project.import_beads(&[with(bead("p-a", "Task", &[]), json!({"status": "in_review"}))]).await;
    let (_, card) = project.serve().await.edit_card("p-a", json!({"priority": 0})).await;
    assert_eq!((&card["status"], &card["ready"]), (&json!("in_review"), &json!(false)));
    assert_eq!(project.planck(&["board"]).await.ok().stdout, "p-a  P0  in_review    Task\n");
    assert_eq!(project.exported_beads().await[0]["status"], "in_review");
}
