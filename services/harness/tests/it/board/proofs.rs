//! How a card shows its proof, and what it needs of a person.

use super::gestures::*;
use super::*;
use crate::browser::Browser;

fn with_work(id: &str, status: &str, work: Value) -> Value {
    let metadata = json!({"planck_check": "make test", "planck_work": work});
    with(bead(id, id, &[]), json!({"status": status, "metadata": metadata}))
}

async fn project() -> Project {
    let run = |outcome, output| json!([{"kind": "bead", "command": "make test", "outcome": outcome, "output": output}]);
    let doubtful = json!({"level": "passed", "notes": ["It passes without the work."],
        "concerns": [{"kind": "tests_changed", "paths": ["tests/<b>.py"]}], "runs": run("passed", "3 passed")});
    let failed = json!({"failed": true, "runs": run("failed", "<i>1 failed")});
    let stuck = json!({"proof": failed, "needs_person": "ann asks: Which?", "question": "Which?", "last_words": "I am lost."});
    let project = Project::bare();
    let beads = [
        with_work("proven", "closed", json!({"proof": {"level": "proven"}})),
        with_work("doubtful", "closed", json!({"proof": doubtful})),
        with_work("stuck", "blocked", stuck),
        with_work("fresh", "open", json!({})),
        with_work("garbled", "open", json!({"proof": {"runs": 5}})),
    ];
    project.import_beads(&beads).await;
    project
}

#[tokio::test]
async fn the_api_and_the_command_line_give_the_proof() {
    let project = project().await;
    let server = project.serve().await;
    assert_eq!(server.card("fresh").await.get("proof"), Some(&Value::Null));
    let proof = &server.card("doubtful").await["proof"];
    assert_eq!(proof["concerns"], json!([{"kind": "tests_changed", "paths": ["tests/<b>.py"]}]));
    let all = server.get("/api/board").await;
    assert!(all.as_array().unwrap().iter().any(|card| card["proof"] == *proof));

    let shown = project.planck(&["board", "show", "doubtful"]).await.ok().stdout;
    for part in
        ["Proof: Passed", "(tests/<b>.py)", "Note: It passes", "  | $ make test\n  | 3 passed"]
    {
        assert_has(&shown, part);
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_kanban_shows_proofs_and_takes_an_answer() {
    let project = project().await;
    let server = project.serve().await;
    let browser = Browser::at_board(&server).await;
    for (id, badge) in [
        ("proven", "proven"),
        ("doubtful", "check passed"),
        ("stuck", "check failed"),
        ("fresh", "check not run"),
        ("garbled", "check not run"),
    ] {
        browser.shows(&format!("{} .badge", card(id)), badge).await;
    }
    browser.shows(&format!("{} .concern", card("doubtful")), "tests/<b>.py").await;
    browser.shows(&format!("{} .quote", card("stuck")), "I am lost.").await;
    browser.assert_no_errors("board-proofs").await;

    browser.click(&format!("{} .title", card("stuck"))).await;
    browser.shows("#facts .run[open] pre", "<i>1 failed").await;
    browser.write("#answer", "The blue one").await;
    browser.assert_no_errors("board-answer").await;
    browser.click("#save").await;
    browser.sees_in("open", "stuck").await;
    assert_eq!(
        server.card("stuck").await["notes"],
        "A worker asked: Which?\nThe answer: The blue one"
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_kanban_keeps_autopilot_on_and_says_when_it_is_paused() {
    let limited =
        fails(429, json!({"error": {"message": "slow down"}})).header("retry-after", "900");
    let model = ScriptedModel::sequence([limited]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let browser = Browser::at_board(&server).await;
    browser.counts("#autopilot:not([hidden])", 1).await;
    browser.click("#pilot").await;
    browser.click("#options[open] #stay").await;
    browser.click("#start").await;
    browser.counts("#pilot[aria-checked=true]:not([aria-busy])", 1).await;
    server.ok(Method::POST, "/api/board", json!({"title": "Late"})).await;
    browser.shows("#paused", "slow down").await;
    browser.assert_no_errors("board-paused").await;
    browser.click("#pilot").await;
    browser.counts("#pilot[aria-checked=false], #paused:empty", 2).await;
}
