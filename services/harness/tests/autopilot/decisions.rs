//! Accepting, rejecting and sending back, and what each does to the other cards.

use reqwest::Method;

use super::proofs::crew;
use super::*;

#[tokio::test]
async fn the_riskiest_work_is_listed_first_and_accepting_it_lets_a_merge_take_it() {
    let plans: [(&str, &[&str]); 3] = [
        ("proven", &["touch proven"]),
        ("plain", &["touch plain"]),
        ("cheat", &["echo : > test.sh"]),
    ];
    let model = crew(&plans).await;
    let project = Project::new(&model);
    project.write("test.sh", "false\n");
    let yard = Yard::committed(project).await;
    let proven = yard.checked("proven", "ls proven", &[]).await;
    let plain = yard.titled("plain").await;
    let cheat = yard.checked("cheat", "sh test.sh", &[]).await;
    yard.fly().await.ok();

    let listed = yard.review(&[]).await.ok().stdout;
    let places = [&cheat, &plain, &proven].map(|id| listed.find(id).unwrap());
    assert!(places.is_sorted(), "{listed}");
    let shown = yard.review(&["show"]).await.ok().stdout;
    let parts = ["It changed what judges it (test.sh)", "$ sh test.sh", "-false\n+:"];
    assert!(parts.map(|part| shown.find(part).unwrap()).is_sorted(), "{shown}");

    assert_has(&yard.review(&["accept", "nothing", &cheat]).await.exited(1).stderr, "`nothing`");
    assert!(!yard.review(&[]).await.ok().stdout.contains(&cheat));
    assert_eq!(yard.stages(&[&cheat, &plain]).await, "accepted landed");
    yard.merge(&[]).await.ok();
    assert_eq!(yard.stages(&[&cheat, &plain, &proven]).await, "merged merged merged");
    assert_has(&yard.review(&["reject", &plain]).await.exited(1).stderr, "merged already");
}

#[tokio::test]
async fn rejected_work_leaves_the_branch_with_its_dependants_and_none_is_lost() {
    let plans: [(&str, &[&str]); 5] = [
        ("bad", &["echo 1 > shared"]),
        ("empty", &[":"]),
        ("child", &["touch child"]),
        ("overlap", &["echo 2 > shared"]),
        ("free", &["touch free"]),
    ];
    let model = crew(&plans).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    let bad = yard.titled("bad").await;
    let empty = yard.checked("empty", "", &[&bad]).await;
    let child = yard.checked("child", "", &[&empty]).await;
    let overlap = yard.titled("overlap").await;
    let free = yard.checked("free", "ls free", &[]).await;
    yard.fly().await.ok();

    let said = yard.review(&["reject", &bad, "--reason", "It logs the key"]).await.ok().stdout;
    assert_has(
        &said,
        &format!("{child} (child) is held back: it builds on {bad}, which was rejected"),
    );
    assert_has(
        &said,
        &format!("{overlap} (overlap) is held back: it changes lines of {bad} in shared"),
    );
    assert_eq!(yard.landed().await, ["free"]);
    assert_eq!(yard.stages(&[&bad, &child, &overlap, &free]).await, "rejected kept kept landed");
    assert_eq!(yard.card(&child).await["blocked_by"], json!([bad]));
    assert_has(&yard.card(&overlap).await["work"]["needs_person"], "Reopen it");
    assert_eq!(
        yard.sh(&format!("git show autopilot/{bad}:shared autopilot/{overlap}:shared")).await,
        "1\n2\n"
    );
    // The rebuild has given it another commit, and left its receipt whole.
    let work = &yard.card(&free).await["work"];
    assert_has(
        &yard.sh(&format!("git rev-parse {BRANCH}")).await,
        work["commit"].as_str().unwrap(),
    );
    assert_eq!(work["proof"]["runs"][0]["output"], "free");

    assert_has(&yard.merge(&[&bad]).await.exited(1).stderr, "it was rejected");
    assert_has(
        &yard.merge(&[]).await.ok().stdout,
        &format!("{child} (child) is left out: it builds on {bad}"),
    );
    assert_eq!(yard.sh("ls").await, "README.md\nfree\n");
}

#[tokio::test]
async fn the_dependant_of_a_deleted_card_is_held_back_for_a_person() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let gone = yard.titled("gone").await;
    let child = yard.checked("child", "", &[&gone]).await;
    yard.fly().await.ok();
    let server = yard.project.serve().await;
    server.ok(Method::DELETE, &format!("/api/board/{gone}"), json!({})).await;
    assert_eq!(yard.landed().await, [""; 0]);
    let card = server.get(&format!("/api/board/{child}")).await;
    assert_has(&card["needs_person"], &format!("it builds on {gone}, which was deleted"));

    yard.reopen(&child).await;
    yard.fly().await.ok();
    assert_eq!(yard.changed().await, "child\n");
}

#[tokio::test]
async fn work_that_is_sent_back_is_changed_in_place_and_its_dependant_returns_with_no_worker() {
    let model = ScriptedModel::serve(|request| match bead_of(request).1 {
        _ if is_through(request) => says("Done."),
        _ if request.mentions("Make these changes") => {
            let reason = json!({"id": bead_of(request).0, "reason": "Added a line"});
            bash("echo more >> first").and_calls("bd_done", reason)
        }
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    let first = yard.checked("first", "ls first", &[]).await;
    let child = yard.checked("child", "ls child", &[&first]).await;
    let other = yard.titled("other").await;
    yard.fly().await.ok();
    yard.review(&["accept", &child]).await.ok();

    let server = yard.project.serve().await;
    let (path, line) = (
        format!("/api/board/{first}/review"),
        json!({"path": "first", "line": 1, "text": "Say more"}),
    );
    assert_eq!(server.send(Method::POST, &path, json!({"decision": "rework"})).await.0, 400);
    let stale = json!({"decision": "accept", "commit": "abc"});
    assert_eq!(server.send(Method::POST, &path, stale).await.0, 409);
    let answer =
        server.ok(Method::POST, &path, json!({"decision": "rework", "lines": [line]})).await;
    assert_eq!((&answer["stage"], &answer["next"]), (&json!("kept"), &json!(other)));
    assert_has(&answer["message"], &format!("{child} (child) is held back"));
    yard.review(&["rework", &first, "And mind the name"]).await.ok();
    assert_eq!(yard.landed().await, ["other"]);

    let asked_before = model.requests().len();
    assert_has(&yard.fly().await.ok().stdout, "closed 2 beads");
    let requests = &model.requests()[asked_before..];
    assert!(requests.iter().all(|request| bead_of(request).1 == "first"));
    assert!(requests[0].mentions("first:1: Say more") && requests[0].mentions("And mind the name"));
    assert_eq!(yard.landed().await, ["other", "first", "child"]);
    assert_eq!(yard.stages(&[&first, &child]).await, "landed accepted");
    let whole = yard.review(&["show", &first]).await.ok().stdout;
    assert_has(&whole, "Its worker's summary: Added a line");
    assert_has(&whole, "\n+ok\n+more");
    let new = yard.review(&["show", &first, "--new"]).await.ok().stdout;
    assert!(new.contains("\n ok\n+more") && !new.contains("b/other"), "{new}");
    yard.assert_tidy().await;
}

#[tokio::test]
async fn an_acceptance_does_not_cover_what_a_worker_does_afterwards() {
    let model = crew(&[("task", &["echo x >> task"])]).await;
    let yard = Yard::in_git(&model).await;
    let id = yard.titled("task").await;
    yard.fly().await.ok();
    yard.review(&["accept", &id]).await.ok();
    // As another client of Beads reopens it: with the review left as it is.
    yard.edit(&id, json!({"status": "open", "review": yard.card(&id).await["review"]})).await;
    yard.fly().await.ok();
    assert_eq!(yard.landed().await, ["task"]);
    assert_eq!(yard.sh(&format!("git show {BRANCH}:task")).await, "x\nx\n");
    assert_eq!(yard.stages(&[&id]).await, "landed");
}

#[tokio::test]
async fn a_branch_that_is_checked_out_keeps_rejected_work_until_it_is_left() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let id = yard.titled("task").await;
    yard.fly().await.ok();
    yard.sh(&format!("git checkout -q {BRANCH}")).await;
    yard.review(&["reject", &id]).await.ok();
    assert_eq!(yard.sh("git status -s; ls task; git checkout -q main").await, "task\n");
    yard.merge(&[]).await.ok();
    assert_eq!(yard.sh(&format!("git log --format=%s main {BRANCH}")).await, "mine\n");
}

#[tokio::test]
async fn rejecting_a_card_that_changed_nothing_holds_back_its_dependant() {
    let model = crew(&[("empty", &[":"]), ("child", &["touch child"])]).await;
    let yard = Yard::in_git(&model).await;
    let empty = yard.titled("empty").await;
    let child = yard.checked("child", "", &[&empty]).await;
    yard.fly().await.ok();
    yard.review(&["reject", &empty, "--reason", "Nothing was done"]).await.ok();
    assert_eq!(yard.stages(&[&empty, &child]).await, "rejected kept");
    assert_eq!(yard.landed().await, [""; 0]);
    assert_has(
        &yard.project.planck(&["board", "show", &empty]).await.ok().stdout,
        "Nothing was done",
    );
}

#[tokio::test]
async fn edits_made_after_a_bead_was_closed_do_not_ride_on_its_acceptance() {
    let model =
        ScriptedModel::serve(|request| match (bead_of(request).1, request.results().len()) {
            ("child", 2) => bash("touch unseen"),
            (_, 0) => diligent(request),
            _ => says("Done."),
        })
        .await;
    let yard = Yard::in_git(&model).await;
    let first = yard.titled("first").await;
    let child = yard.checked("child", "", &[&first]).await;
    yard.fly().await.ok();
    yard.review(&["accept", &child]).await.ok();
    yard.review(&["rework", &first, "Again"]).await.ok();
    yard.fly().await.ok();
    assert_eq!(yard.changed().await, "child\nfirst\nunseen\n");
    assert_eq!(yard.stages(&[&child]).await, "landed");
}
