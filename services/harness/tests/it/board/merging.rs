//! The merge dialog.

use stand_ins::forge::{Dialect, FakeForge, REPOSITORY, TOKEN};

use super::flight::writer;
use super::*;
use crate::browser::Browser;

fn row(id: &str) -> String {
    format!("#merge-dialog li[data-id='{id}']")
}

impl Browser {
    async fn at_merge_dialog(server: &Server) -> Self {
        let browser = Self::at_board(server).await;
        browser.click("#merge").await;
        browser.leave_frame().await;
        browser
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn it_merges_the_ticked_cards_and_explains_the_rest() {
    let model = writer(&Gate::default(), |_| false).await;
    let beads = [
        bead("one", "Parse <b>dates", &[]),
        bead("base", "Add the invoices table", &[]),
        bead("child", "Export invoices as CSV", &["base"]),
        bead("clash", "Say client, not customer", &[]),
    ];
    let project = Project::after_a_night(&model, &beads).await;
    project.write("clash.md", "Mine\n");
    project.commit_all().await;
    let check = "if test -e child.md; then seq 40; echo '<i>1 failed'; false; fi";
    project.configure(|config| config["autopilot"]["check"] = json!(check));
    let server = project.serve().await;
    let browser = Browser::at_merge_dialog(&server).await;
    browser.shows(&row("one"), "Parse <b>dates").await;
    browser.shows(&format!("{} .conflicts code", row("clash")), "clash.md").await;
    browser.shows(".merge", "Merge 3 cards").await;
    browser.counts("#merge-dialog .pr[hidden]", 1).await;
    browser.assert_no_errors("merge").await;

    browser.click(".merge").await;
    browser.shows(".outcome pre", "<i>1 failed").await;
    assert_eq!(browser.errors().await.len(), 1);
    assert!(!project.path("one.md").exists());
    browser.assert_no_errors("merge-failed").await;
    browser.resize(390, 844).await;
    browser.wait("innerWidth == 390").await;
    browser.assert_no_errors("merge-failed-phone").await;

    browser.click(".hand").await;
    browser.shows(&format!("{} .badge", row("clash")), "held back").await;
    assert_eq!(server.card("clash").await["ready"], true);
    browser.click(&format!("{} input", row("base"))).await;
    browser.shows(&format!("{} .why", row("child")), "base").await;
    browser.shows(".merge", "Merge 1 card").await;
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("merge-phone").await;
    browser.click(".merge").await;
    browser.shows(".outcome .ok", "into main").await;
    browser.assert_no_errors("merge-done-phone").await;
    let exists = |name| project.path(name).exists();
    assert_eq!(["one.md", "base.md", "child.md"].map(exists), [true, false, false]);
    assert_eq!(project.read("clash.md"), "Mine\n");

    browser.click("#merge-dialog footer button").await;
    browser.enter_board().await;
    browser.shows(".stage.merged", "merged into main").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn with_a_forge_it_opens_a_pull_request_for_each_ticked_card() {
    let model = writer(&Gate::default(), |_| false).await;
    let forge = FakeForge::start(Dialect::GitHub).await;
    let beads = ["one", "two", "three"].map(|id| bead(id, id, &[]));
    let project = Project::after_a_night(&model, &beads).await.with_env("FORGE_PASS", TOKEN);
    project.configure(|config| {
        config["forge"] = json!({"type": "github", "url": forge.url(), "secret": "FORGE_PASS"})
    });
    let script = format!(
        "git remote add origin {}/{REPOSITORY}.git && git -c \"http.extraHeader=Authorization: \
         Basic $(printf x:{TOKEN} | base64 -w0)\" push -q origin main",
        forge.url()
    );
    Run::from(project.program("sh", &["-ec", &script]).output().await.unwrap()).ok();
    let server = project.serve().await;
    let browser = Browser::at_merge_dialog(&server).await;
    browser.resize(390, 844).await;
    browser.click(&format!("{} input", row("two"))).await;
    browser.shows(".merge", "Merge 2 cards").await;
    browser.assert_no_errors("merge-forge-phone").await;
    browser.click(".pr-each").await;
    browser.counts(".outcome a", 2).await;
    browser.assert_no_errors("merge-forge-done-phone").await;
    assert!(!project.path("one.md").exists());

    browser.click("#merge-dialog footer button").await;
    browser.enter_board().await;
    browser.counts("[data-part=forge]", 2).await;
    browser.counts("[data-id=two] [data-part=forge]", 0).await;
}
