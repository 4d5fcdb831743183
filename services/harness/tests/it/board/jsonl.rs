//! A board moves in and out as Beads' JSONL.

use super::*;

/// With fields that Planck has no use for, and edges that point forward in the file.
fn foreign_board() -> Vec<Value> {
    let whole = |id, title, after: &[&str], more| {
        let usual = json!({"status": "open", "priority": 2, "issue_type": "task",
            "created_at": "2025-03-01T10:00:00+01:00", "updated_at": "2025-03-02T10:00:00Z"});
        with(with(bead(id, title, after), usual), more)
    };
    let edge = |id, target, kind| json!([{"issue_id": id, "depends_on_id": target, "type": kind}]);
    let comment = json!({"id": "c1", "issue_id": "shop-a", "author": "zoë", "text": "Why?"});
    vec![
        whole(
            "shop-a",
            "Crème brûlée",
            &["shop-c"],
            json!({
                "issue_type": "epic", "labels": ["menu"], "design": "Round", "comments": [comment],
                "metadata": {"theirs": [1, null], "planck_check": "true"}, "spec_id": "s-1", "novel": {"x": 1.5},
            }),
        ),
        whole(
            "shop-a.1",
            "Child",
            &[],
            json!({"dependencies": edge("shop-a.1", "shop-a", "parent-child")}),
        ),
        whole(
            "shop-b",
            "Finished",
            &[],
            json!({
                "status": "closed", "closed_at": "2025-03-02T10:00:00Z", "close_reason": "Shipped",
                "assignee": "zoe@example.org", "dependencies": edge("shop-b", "shop-d", "related"),
            }),
        ),
        whole("shop-c", "Base", &["shop-b"], json!({"priority": 0, "created_by": "zoë"})),
        whole(
            "shop-d",
            "Later",
            &[],
            json!({
                "defer_until": "2999-01-01T00:00:00Z", "dependencies": edge("shop-d", "shop-b", "related"),
            }),
        ),
    ]
}

#[tokio::test]
async fn sqlite_gives_back_exactly_what_it_was_given() {
    let project = Project::bare();
    let memory = json!({"_type": "memory", "key": "k", "value": "v"});
    let file = format!("\u{feff}{}\n{memory}", jsonl(&foreign_board())).replace('\n', "\r\n");
    project.write("issues.jsonl", file);
    let imported = project.planck(&["board", "import", "issues.jsonl"]).await.ok().stdout;
    assert_eq!(imported, "5 created, 0 updated, 0 unchanged, 1 skipped\n");
    assert_eq!(project.planck(&["board", "export"]).await.ok().stdout, jsonl(&foreign_board()));
    the_newer_version_wins(&project).await;
}

#[tokio::test]
async fn a_board_moves_to_beads_and_back() {
    let beads = FakeBeads::start().await;
    let (stack, home) = (Project::bare().with_beads(&beads), Project::bare());
    stack.import_beads(&foreign_board()).await;
    let comments = json!([{"id": "c2", "author": "bo", "text": "Made in Beads"}]);
    beads.database().issues.get_mut("shop-c").unwrap()["comments"] = comments.clone();
    home.import_beads(&stack.exported_beads().await).await;
    let mut back = home.exported_beads().await;
    assert_eq!((back.len(), &back[3]["comments"]), (5, &comments));
    for (given, back) in foreign_board().iter().zip(&mut back) {
        for edge in back["dependencies"].as_array_mut().unwrap() {
            edge.as_object_mut().unwrap().shift_remove("created_at");
        }
        for (name, value) in given.as_object().unwrap().iter().filter(|it| it.0 != "updated_at") {
            assert_eq!(&back[name], value, "{name} of {}", given["id"]);
        }
    }
    the_newer_version_wins(&stack).await;
}

#[tokio::test]
async fn an_import_that_beads_cuts_short_leaves_no_bead_ready_by_mistake() {
    let beads = FakeBeads::start().await;
    let project = Project::bare().with_beads(&beads);
    project.import_beads(&[bead("p-a", "First", &[]), bead("p-b", "Second", &[])]).await;
    let newer =
        with(bead("p-b", "Second", &["p-a"]), json!({"updated_at": "2999-01-01T00:00:00Z"}));
    project.write("more.jsonl", jsonl(&[newer, bead("p-c", &"long".repeat(200), &["p-b"])]));
    let refused = project.planck(&["board", "import", "more.jsonl"]).await.exited(2).stderr;
    assert_has(&refused, "That was at p-c, after 1 beads");
    let ready = project.planck(&["board", "list", "--ready"]).await.ok().stdout;
    assert!(ready.contains("First") && !ready.contains("Second"), "{ready}");
}

async fn the_newer_version_wins(project: &Project) {
    let ready = async || project.planck(&["board", "list", "--ready"]).await.ok().stdout;
    assert_eq!(ready().await.replace("  (1 comment)", ""), "shop-c  P0  open         Base\n");
    let mut board = foreign_board();
    let newer = json!({"updated_at": "2999-01-01T00:00:00Z", "dependencies": [], "design": null});
    board[0] = with(board[0].clone(), newer);
    board[3]["title"] = json!("Stale");
    assert_eq!(
        project.import_beads(&board).await,
        "0 created, 1 updated, 4 unchanged, 0 skipped\n"
    );
    let ready = ready().await;
    assert!(ready.contains("Base") && ready.contains("Child"), "{ready}");
    assert_eq!(project.exported_beads().await[0]["design"], Value::Null);
}

#[tokio::test]
async fn what_beads_would_refuse_or_misread_is_mended_on_the_way_in() {
    let project = Project::bare();
    let sloppy =
        json!({"closed_at": "2025-03-02T10:00:00Z", "dependencies": [{"depends_on_id": "p-2"}]});
    project.import_beads(&[with(bead("p-1", "Reopened", &[]), sloppy)]).await;
    let exported = &project.exported_beads().await[0];
    assert_eq!(
        (exported.get("closed_at"), &exported["dependencies"][0]["type"]),
        (None, &json!("blocks"))
    );
}

#[tokio::test]
async fn a_bad_file_is_refused_whole() {
    let project = Project::bare();
    let deepest = json!({"metadata": nested(99)});
    project.import_beads(&[with(bead("p-old", "Old", &["p-new"]), deepest)]).await;
    let wrong = |more| with(bead("p-2", "Two", &[]), more).to_string();
    for (line, problem) in [
        ("{\"id\": \"p-2\"".to_owned(), "line 2 is no JSON object"),
        (wrong(json!({"id": "../x"})), "line 2 needs an `id`"),
        (wrong(json!({"id": "p-1"})), "line 2 repeats the id p-1"),
        (wrong(json!({"title": null})), "line 2 needs a `title`"),
        (wrong(json!({"priority": "high"})), "line 2 needs a `priority`"),
        (wrong(json!({"created_at": "Monday"})), "its `created_at`"),
        (wrong(json!({"dependencies": ["p-1"]})), "`depends_on_id`"),
        (wrong(json!({"metadata": nested(100)})), "line 2 is nested over 100 levels deep"),
        (bead("p-new", "New", &["p-old"]).to_string(), "p-new waits for p-old waits for p-new"),
    ] {
        project.write("bad.jsonl", format!("{}\n{line}\n", bead("p-1", "One", &[])));
        assert_has(
            &project.planck(&["board", "import", "bad.jsonl"]).await.exited(2).stderr,
            problem,
        );
    }
    assert_eq!(project.exported_beads().await.len(), 1);
}

#[tokio::test]
async fn a_board_larger_than_one_mcp_message_moves_whole() {
    let (first, second) = (Project::bare(), Project::bare());
    let long = json!({"description": "A \"quoted\" line.\n".repeat(2_800)});
    let beads = (0..500).map(|n| with(bead(&format!("p-{n}"), "Long", &[]), long.clone()));
    first.import_beads(&Vec::from_iter(beads)).await;
    let exported = first.planck(&["board", "export"]).await.ok().stdout;
    assert!(exported.len() > 25 << 20);

    let server = second.serve().await;
    let import = server.request(reqwest::Method::POST, "/api/board/import").body(exported.clone());
    assert_eq!(import.send().await.unwrap().status(), 200);
    assert!(second.planck(&["board", "export"]).await.ok().stdout == exported);
}
