//! What the inbox lists.

use super::*;
use crate::browser::rendering::page;

#[tokio::test]
async fn it_lists_each_kind_of_wait_until_that_is_answered() {
    let (_model, project) = repository().await;
    let proven = add(&project, &["proven", "--check", "test -f proven"]).await;
    let unchecked = add(&project, &["unchecked"]).await;
    let (unclear, risky) = (add(&project, &["unclear"]).await, add(&project, &["risky"]).await);
    let server = project.serve().await;
    server.chat().await.ask("Propose").await;
    let chat = server.chat().await;
    chat.prompt("Ask").await;
    let session = switch_on(&server, json!({})).await;

    let kinds = ["approval", "question", "blocked_card", "review", "review", "proposal"];
    let items = inbox_of(&server, &kinds).await;
    let beads: Vec<_> = items.iter().map(|item| &item["bead"]).collect();
    assert_eq!(json!(beads), json!([risky, null, unclear, unchecked, proven, null]));
    assert_has(&items[0]["text"], &format!("wants to use `glob` for {risky} (risky)"));
    assert_eq!((&items[0]["session"], &items[1]["session"]), (&json!(session), &json!(chat.id)));
    assert_has(&items[2]["text"], "Keep the <b>old</b> flag");
    assert_eq!(items[4]["url"], format!("/board/{proven}"));
    assert_eq!(page(&server, "/page/inbox/count").await, "6");
    let html = page(&server, "/page/inbox").await;
    assert!(html.contains("private-*") && !html.contains("<b>old") && !html.contains("<i>hi"));

    let id = |index: usize| items[index]["id"].as_str().unwrap();
    let approval = format!("/api/sessions/{session}/approvals/{}", id(0));
    server.ok(Method::POST, &approval, json!({"decision": "allow"})).await;
    chat.post("/answer", json!({"id": id(1), "text": "main"})).await;
    server.ok(Method::DELETE, &format!("/api/proposals/{}", id(5)), Value::Null).await;
    inbox_of(&server, &["blocked_card", "review", "review", "review"]).await;
}

#[tokio::test]
async fn a_run_with_no_server_leaves_a_report_that_follows_its_cards() {
    let (_model, project) = repository().await;
    let one = add(&project, &["one", "--check", "test -f one"]).await;
    let unclear = add(&project, &["unclear"]).await;
    let session = project.run(&["--autopilot"]).await.exited(1).session();
    let server = project.serve().await;
    let report = server.get("/api/inbox/reports").await[0].clone();
    let fields = ["session", "reason", "cost", "complete"].map(|name| &report[name]);
    assert_eq!(json!(fields), json!([session, "nothing more is ready", 3.0, false]));
    assert!(report["name"].as_str().unwrap().starts_with("Autopilot "), "{report}");
    let (stuck, landed) = (&report["cards"][0], &report["cards"][1]);
    assert_eq!((&stuck["id"], &stuck["needs_person"]), (&json!(unclear), &json!(true)));
    assert_eq!((&landed["id"], &landed["stage"]), (&json!(one), &json!("landed")));
    assert_has(&landed["proof"], "Proven");

    let path = format!("/api/inbox/reports/{}", report["id"]);
    server.ok(Method::DELETE, &path, Value::Null).await;
    assert_eq!(server.get("/api/inbox/reports").await, json!([]));
    assert_eq!(stopped(&server).await["session"], session);
    server.ok(Method::DELETE, &format!("/api/sessions/{session}?purge=true"), Value::Null).await;
    assert_eq!(stopped(&server).await, Value::Null);
    assert_eq!(server.send(Method::DELETE, &path, Value::Null).await.0, 404);
}

#[tokio::test]
async fn accepted_work_waits_until_it_is_merged_even_by_hand() {
    let (_model, project) = repository().await;
    let one = add(&project, &["one"]).await;
    project.run(&["--autopilot"]).await.ok();
    project.planck(&["review", "accept", &one]).await.ok();
    let server = project.serve().await;
    assert_eq!(inbox_of(&server, &["merge"]).await[0]["bead"], one);
    let merge = project.program("git", &["merge", "planck/integration"]).output().await;
    Run::from(merge.unwrap()).ok();
    inbox_of(&server, &[]).await;
    assert_eq!(server.get("/api/inbox/reports").await[0]["cards"][0]["stage"], "merged");
}

#[tokio::test]
async fn with_no_git_and_a_board_that_is_down_it_still_lists_a_question() {
    let (model, port) = (ScriptedModel::serve(worker).await, ReservedPort::new());
    let project = Project::new(&model).with_env("BEADS_URL", &port.url());
    let server = project.serve().await;
    server.chat().await.prompt("Ask").await;
    let items = inbox_of(&server, &["question", "problem"]).await;
    assert_has(&items[1]["text"], "The board cannot be read");
    assert_has(&page(&server, "/").await, "id=\"composer\"");
}

/// The logs of the old sessions cannot be decoded, so reading any of them would fail.
#[tokio::test]
async fn it_reads_no_old_session() {
    let model = ScriptedModel::serve(worker).await;
    let project = Project::new(&model);
    project.run(&["--autopilot"]).await.ok();
    project
        .execute(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) \
            INSERT INTO sessions (id, team, created_at) SELECT 'old' || i, 'default', 0 FROM n; \
            INSERT INTO log (session, at, kind, body) SELECT key, 0, kinds.name, 'damaged' \
            FROM sessions, (SELECT 'team' AS name UNION SELECT 'events') AS kinds WHERE id LIKE 'old%'",
        )
        .await;
    let server = project.serve().await;
    assert_eq!(server.get("/api/inbox").await, json!([]));
    assert_eq!(server.get("/api/inbox/reports").await[0]["complete"], true);
}

#[tokio::test]
async fn a_session_that_cannot_be_read_hides_no_other_and_breaks_no_switch() {
    let (_model, project) = repository().await;
    project.run(&["--autopilot"]).await.ok();
    let server = project.serve().await;
    project
        .execute(
            "INSERT INTO sessions (id, team, created_at, unfinished) VALUES ('bad', 'default', 0, 1); \
            INSERT INTO log (session, at, kind, body) SELECT key, 0, 'team', 'damaged' \
            FROM sessions WHERE id = 'bad'; UPDATE log SET body = 'damaged' WHERE kind = 'report'",
        )
        .await;
    server.chat().await.prompt("Ask").await;
    let items = inbox_of(&server, &["question", "problem"]).await;
    assert_has(&items[1]["text"], "Session bad cannot be read");
    assert_has(&page(&server, "/page/inbox").await, "Session bad cannot be read");
    switch_on(&server, json!({"stay_on": true})).await;
    server.ok(Method::POST, "/api/autopilot", json!({"enabled": false})).await;
    assert_eq!(stopped(&server).await["reason"], "it was switched off");
}
