//! The kanban's columns and stages, and the moves that decide about a card's work.

use super::flight::writer;
use super::gestures::*;
use super::*;
use crate::browser::Browser;

impl Browser {
    async fn drag(&self, id: &str, to: &str) {
        self.lift(&format!("{} .title", card(id))).await;
        self.drop_on(&column(to)).await;
    }

    async fn sees_stage(&self, status: &str, id: &str, stage: &str) {
        self.shows(&format!("{} {} .stage", column(status), card(id)), stage).await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn each_card_is_in_its_column_with_its_stage_and_its_address() {
    const SESSION: &str = "00000000000000aa";
    let of = |id, status, metadata| {
        let more =
            json!({"status": status, "assignee": format!("ann@{SESSION}"), "metadata": metadata});
        with(bead(id, id, &[]), more)
    };
    let landed = json!({"commit": "c0ffee"});
    let doubtful = json!({"commit": "c0ffee", "proof": {"level": "proven", "concerns": [{"kind": "reviewer_objects"}]}});
    let request = |url| json!({"number": 7, "url": url, "state": "open"});
    let project = Project::bare();
    project
        .import_beads(&[
            of("a-checked", "in_progress", json!({"planck_work": {"session": SESSION, "is_verifying": true}})),
            of("a-asking", "in_progress", json!({"planck_work": {"session": SESSION}, "planck_approval": "bash"})),
            of("a-stuck", "blocked", json!({"planck_work": {"needs_person": "Which?"}})),
            bead("a-waiting", "Waiting", &["a-stuck"]),
            of("a-landed", "closed", json!({"planck_work": landed, "planck_pull_request": request("https://forge.test/7")})),
            of("a-risky", "closed", json!({"planck_work": doubtful, "planck_pull_request": request("javascript:1")})),
            of("a-merged", "closed", json!({"planck_work": landed, "planck_review": {"merged_into": "<b>main"}})),
        ])
        .await;
    let server = project.serve().await;
    let browser = Browser::at_board(&server).await;
    browser.sees_stage("in_progress", "a-checked", "verifying").await;
    browser.sees_stage("closed", "a-merged", "merged into <b>main").await;
    browser.sees_in("blocked", "a-waiting").await;
    browser.sees_in("needs_you", "a-stuck").await;
    browser
        .shows(&format!("{} {}", column("needs_you"), card("a-asking")), "approval to use bash")
        .await;
    browser
        .counts(&format!("{} {} + {}", column("review"), card("a-risky"), card("a-landed")), 1)
        .await;
    browser.shows(&card("a-risky"), "Pull request #7").await;
    browser.counts("[data-part=forge]", 1).await;
    browser.counts("[data-part=forge][href='https://forge.test/7']", 1).await;
    browser.assert_no_errors("board-stages").await;

    browser.click(&format!("{} [data-part=page]", card("a-waiting"))).await;
    browser.leave_frame().await;
    browser.wait("location.pathname == '/board/a-waiting'").await;
    browser.go(server.link.join("/board#a-landed").unwrap().as_str()).await;
    browser.enter_board().await;
    browser.shows("#editor[open] #heading", "a-landed").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn moves_accept_reject_send_back_and_land() {
    let model = writer(&Gate::default(), |_| false).await;
    let failing = json!({"metadata": {"planck_check": "echo '<i>1 failed'; false"}});
    let beads = [
        bead("good", "Good", &[]),
        bead("bad", "Bad", &[]),
        bead("child", "Child", &["bad"]),
        bead("redo", "Redo", &[]),
        with(bead("fails", "Fails", &[]), failing),
    ];
    let project = Project::after_a_night(&model, &beads).await;
    let server = project.serve().await;
    let browser = Browser::at_board(&server).await;
    browser.counts(&format!("{} .stage.landed", column("review")), 4).await;

    browser.drag("good", "closed").await;
    browser.sees_stage("closed", "good", "accepted").await;
    browser.write(&format!("{} .title", card("bad")), &format!("{SHIFT}{LEFT}")).await;
    browser.click("#confirm[open] #other").await;
    browser.sees_stage("closed", "bad", "rejected").await;
    browser.sees_stage("blocked", "child", "held back").await;
    browser.shows(&card("child"), "Held back: ").await;
    browser.drag("redo", "open").await;
    browser.write("#confirm[open] #remark", "Use <b>words").await;
    browser.click("#no").await;
    browser.drag("redo", "open").await;
    browser.counts("#confirm[open]", 1).await;
    browser.assert_no_errors("board-send-back").await;
    browser.click("#yes").await;
    browser.sees_stage("open", "redo", "kept, not landed").await;
    browser.shows(&card("redo"), "Sent back by person: Use <b>words").await;

    // By key and by the editor too, Done asks about the work.
    browser.write(&format!("{} .title", card("fails")), &format!("{SHIFT}{RIGHT}")).await;
    browser.shows("#confirm[open]", "Land the work of “Fails”?").await;
    browser.assert_no_errors("board-land-or-leave").await;
    browser.click("#yes").await;
    browser.shows("#confirm[open] #output", "<i>1 failed").await;
    assert_eq!(browser.errors().await.len(), 1);
    browser.assert_no_errors("board-not-landed").await;
    browser.click("#no").await;
    browser.sees_stage("needs_you", "fails", "kept").await;

    browser.drag("redo", "closed").await;
    browser.click("#confirm[open] #no").await;
    browser.click(&format!("{} {} .title", column("open"), card("redo"))).await;
    browser.click("#editor[open] #status [value=closed]").await;
    browser.click("#save").await;
    browser.click("#confirm[open] #other").await;
    browser.sees_stage("closed", "redo", "kept, not landed").await;
    // Of the five cards, one needs a person and one waits to be merged.
    browser.leave_frame().await;
    browser.wait("document.querySelector('[data-inbox-count]').textContent == '2'").await;
    browser.enter_board().await;
    browser.assert_no_errors("board-decided").await;
    browser.click("[data-part=land]").await;
    browser.sees_stage("review", "redo", "landed").await;

    project.planck(&["autopilot", "merge"]).await.ok();
    browser.sees_stage("closed", "redo", "merged into main").await;
    let merged =
        beads.map(|it| project.path(&format!("{}.md", it["id"].as_str().unwrap())).exists());
    assert_eq!(merged, [true, false, false, true, false]);
}
