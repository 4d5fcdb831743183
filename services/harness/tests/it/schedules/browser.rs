//! The settings section, in a browser.

use super::*;
use crate::browser::Browser;
use crate::inbox::receiver::Receiver;
use crate::settings::browser::{submit, visit};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn schedules_are_managed_from_a_phone() {
    let gate = Gate::default();
    let model = ScriptedModel::sequence([says("<b>Two</b> tests fail.").after(&gate)]).await;
    let (project, hook) = (scheduled(&model, json!({})), Receiver::serve(&[404]).await);
    hook.attach(&project, json!({}));
    set_prices(&project);
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.resize(360, 900).await;
    browser.devtools("Emulation.setTimezoneOverride", json!({"timezoneId": "Europe/Paris"})).await;

    visit(&browser, &server, "/settings/schedules").await;
    browser.click("#add").await;
    browser.write("[name=name]", "Leap check").await;
    browser.write("[name=prompt]", "</textarea>Run the tests.").await;
    browser.clear("[name=cron]").await;
    browser.enter("[name=cron]", "daily").await;
    browser.shows(".note", "needs 5 fields").await;
    assert!(browser.errors().await.iter().all(|error| error.contains("400")));
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("schedule-form").await;
    browser.clear("[name=cron]").await;
    browser.write("[name=cron]", "0 9 29 2 *").await;
    submit(&browser, "#save", "Saved.").await;
    browser.shows("main header", "Europe/Paris").await;
    browser.counts("#next time", 3).await;

    submit(&browser, "#run", "Started.").await;
    browser.shows("#runs", "Running").await;
    gate.open();
    browser.shows("#runs", "<b>Two</b> tests fail.").await;
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("schedule").await;
    submit(&browser, "#pause", "Paused.").await;
    browser.click("#edit").await;
    browser.clear("[name=budget_usd]").await;
    browser.write("[name=budget_usd]", "15").await;
    submit(&browser, "#save", "Saved.").await;
    let saved = server.get("/api/schedules/Leap%20check").await;
    assert_eq!((&saved["paused"], &saved["budget_usd"]), (&json!(true), &json!(15.0)));
    assert_eq!(saved["prompt"], "</textarea>Run the tests.");
    browser.click("#runs a").await;
    browser.shows("#messages", "tests fail.").await;

    until(async || server.get("/api/webhook").await["messages"][0]["pending"] == false).await;
    visit(&browser, &server, "/settings/notifications").await;
    browser.shows("#messages", "Not delivered").await;
    visit(&browser, &server, "/settings/schedules").await;
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("schedules").await;
    browser.click("#schedules li + li a").await;
    browser.click("#delete").await;
    submit(&browser, "#confirmed", "Deleted.").await;
    browser.counts("#schedules li", 1).await;
    browser.assert_no_errors("schedules-after").await;
}
