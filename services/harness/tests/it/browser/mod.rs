//! The page, in headless Chromium.

mod driver;

pub use driver::Browser;

use crate::delegation::{ask, crew};
use crate::focus::question;
use crate::support::*;

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn a_person_logs_in_and_chats_with_a_team() {
    const HOSTILE: &str = "Done <img src=x onerror=alert(1)> <script>alert(2)</script>";
    let gate = Gate::default();
    let model = ScriptedModel::by_model([
        (
            "lead",
            vec![
                ask("ann", "Count the files."),
                says(HOSTILE).pauses(&gate),
                says("Never finished").stalls(),
            ],
        ),
        ("ann", vec![bash("ls | wc -l").thinking("A shell will do."), says("There are none.")]),
    ])
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let browser = Browser::open(server.link.join("/login").unwrap().as_str()).await;
    browser.enter("[name=key]", &server.key).await;
    browser.enter("#prompt", "How many <b>files</b>?").await;
    browser.shows("#live", "Done").await;
    browser.shows("#messages", "There are none.").await;

    browser.enter("#prompt", "Second thoughts").await;
    browser.shows("#queued", "Second thoughts").await;
    browser.click("#queued button").await;
    until(async || browser.eval("document.querySelector('#queued').textContent").await == "").await;
    gate.open();
    browser.shows("#messages", HOSTILE).await;
    let shown = "document.querySelector('main').textContent";
    let before = browser.eval(shown).await;
    assert_eq!(before.as_str().unwrap().matches("Done").count(), 1);
    browser.post("/refresh", json!({})).await;
    browser.shows("#messages", HOSTILE).await;
    assert_eq!(browser.eval(shown).await, before);
    assert_eq!(
        browser.eval("document.querySelectorAll('main :is(img, script, b)').length").await,
        0
    );

    browser.enter("#prompt", "Go on").await;
    browser.shows("#live", "Never").await;
    browser.click("#stop").await;
    browser.shows("#agents", "lead · lead · idle").await;
    browser.assert_no_errors("chat").await;
    model.assert_sound();
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn questions_are_answered_on_the_page() {
    let model = ScriptedModel::sequence([question(), question(), says("Painted.")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.enter("#prompt", "Paint it").await;
    browser.shows("#questions", "Which colour?").await;
    browser.post("/refresh", json!({})).await;
    browser.shows("#questions", "Which colour?").await;
    browser.assert_no_errors("question").await;
    browser.click("#questions button:nth-child(2)").await;
    until(async || {
        browser.eval("document.querySelectorAll('#messages details').length").await == 3
    })
    .await;
    browser.enter("#questions input", "mauve").await;
    browser.shows("#messages", "Painted.").await;
    assert_eq!(model.requests()[2].results(), ["blue", "mauve"]);
}
