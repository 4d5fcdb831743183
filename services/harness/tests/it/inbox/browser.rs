//! The home page and the notifications' settings, in a browser.

use super::*;
use crate::browser::Browser;
use crate::settings::browser::{submit, visit};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn each_item_is_answered_in_place_and_typed_text_outlives_updates() {
    let (model, project) = repository().await;
    add(&project, &["proven", "--check", "test -f proven"]).await;
    add(&project, &["<img src=x> in a title"]).await;
    add(&project, &["unclear"]).await;
    project.run(&["--autopilot"]).await.exited(1);
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.shows("#to-review li", "<img src=x> in a title").await;
    browser.shows(".report", "Stopped: nothing more is ready").await;
    browser.shows("[data-inbox-count]", "3").await;
    browser.assert_no_errors("inbox-morning").await;
    browser.resize(390, 1500).await;
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("inbox-morning-phone").await;
    browser.write("#prompt", "Half a prompt").await;
    browser.write(".blocked input", "Deprec").await;

    server.chat().await.ask("Propose").await;
    let mut chat = server.chat().await;
    chat.prompt("Ask").await;
    add(&project, &["risky"]).await;
    switch_on(&server, json!({"stay_on": true, "budget_usd": 20, "deadline": "8h"})).await;
    browser.shows(".approval", "For risky").await;
    browser.shows(".question", "Which branch?").await;
    browser.wait("document.activeElement.value == 'Deprec'").await;
    browser.click(".proposal summary").await;
    browser.shows(".proposal", "Say <i>hi</i>").await;
    browser.resize(390, 2000).await;
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("inbox-full-phone").await;

    browser.reload().await;
    browser.wait("document.getElementById('prompt').value == 'Half a prompt'").await;
    browser.enter(".blocked input", "ate it").await;
    browser.counts(".blocked", 0).await;
    browser.click(".question [value=next]").await;
    chat.through("idle").await;
    browser.counts(".question", 0).await;
    browser.click(".approval [value=allow]:enabled").await;
    browser.counts("#to-review li", 4).await;
    assert!(model.requests().iter().any(|request| request.mentions("The answer: Deprecate it")));
    browser.click(".proposal summary").await;
    submit(&browser, ".proposal .primary", "Accepted.").await;
    assert_has(&project.read(".planck/commands/hi/COMMAND.md"), "Greets.");
    browser.counts(".proposal", 0).await;
    browser.click(".report:last-child summary").await;
    browser.click(".report:last-child form button").await;
    browser.counts(".report", 1).await;
    browser.assert_no_errors("inbox-after").await;

    visit(&browser, &server, &format!("/sessions/{}", chat.id)).await;
    browser.wait("document.querySelector('[data-inbox-count]').textContent == '4'").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn notifications_are_set_up_and_tried_from_a_phone() {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[]).await);
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.shows("#inbox", "Nothing waits for you").await;
    browser.assert_no_errors("inbox-empty").await;
    browser.resize(390, 800).await;
    browser.click("#inbox-header a").await;
    browser.write("[name=url]", &hook.url).await;
    submit(&browser, "#save-webhook", "Saved.").await;
    submit(&browser, "#test-webhook", "took the message").await;
    assert_has(&hook.request(0).await.1, "Planck can reach this webhook");
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("notifications").await;
    browser.click("#remove-webhook").await;
    submit(&browser, "#confirmed", "Removed.").await;
    browser.counts("#test-webhook", 0).await;
}
