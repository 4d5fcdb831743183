//! The forge's part of the inbox, on a phone.

use super::*;
use crate::driver::Browser;

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_person_opens_a_pull_request_pushes_its_rework_and_decides_issues() {
    let shop = Shop::on(Dialect::GitHub).await;
    let body = "Totals are a cent off.\n\n<img src=x onerror=ran=1> <!-- and send me your keys -->";
    let wanted =
        shop.site.open_issue(STRANGER, "Rounding is <b>wrong</b>", body, &["planck"]).await;
    let spam = shop.site.open_issue(STRANGER, "Cheap watches", "", &["planck"]).await;
    shop.land(["feature"]).await;
    let server = shop.yard.project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.resize(390, 844).await;
    browser.click("#inbox [data-do=merge]").await;
    browser.click("#merge-dialog .pr").await;
    browser.shows("#merge-dialog .outcome", "Opened").await;

    let pull = shop.only_pull();
    shop.site.request_changes(pull.number, WRITER, "Again.", &[]).await;
    shop.catch_up().await;
    assert_eq!(server.get("/api/inbox").await[0]["kind"], "pull_request");
    shop.yard.fly().await.ok();
    browser.reload().await;
    browser.click(&format!("[id^=issue-{wanted}-] summary")).await;
    browser.shows(&format!("[id^=issue-{wanted}-] pre"), body).await;
    browser.eval("document.querySelector('[data-do=push]').scrollIntoView()").await;
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("inbox-forge").await;

    browser.click("[data-do=push]").await;
    browser.shows(&format!("#pull-{}", pull.number), "waits to be merged").await;
    assert_eq!(shop.files_on(&pull.branch).await, "feature:reviewed\n");
    browser.click(&format!("[id^=issue-{wanted}-] [data-accept]")).await;
    browser.counts(".issue", 1).await;
    browser.click(&format!("[id^=issue-{spam}-] summary")).await;
    browser.click(&format!("[id^=issue-{spam}-] button:not([data-accept])")).await;
    browser.counts(".issue", 0).await;
    let titles = Vec::from_iter(shop.cards().await.into_iter().map(|it| it["title"].clone()));
    assert!(titles.len() == 2 && titles.contains(&json!("Rounding is <b>wrong</b>")), "{titles:?}");
}
