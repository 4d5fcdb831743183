//! The card of changed files, undo and forks in the page.

use super::*;
use crate::browser::{rendering::page, visit};

const WORK: &str = "$ sed -i s/Hello/Welcome/ src/greeting.rs; mv notes.txt NOTES.md; rm old.cfg; echo '# Usage' > '<b>&.md'";

async fn project_of(model: &ScriptedModel) -> Project {
    let project = Project::new(model);
    project.write("src/greeting.rs", "pub fn greet() {\n    println!(\"Hello\");\n}\n");
    shell(&project, "echo notes > notes.txt; echo old > old.cfg").await;
    project
}

#[tokio::test]
async fn each_card_is_rendered_after_its_turn_with_names_as_text() {
    let model = obedient().await;
    let project = project_of(&model).await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for prompt in [WORK, "A question.", "$ for n in $(seq 10); do echo $n > $n; done"] {
        chat.ask(prompt).await;
    }
    let html = page(&server, &format!("/sessions/{}", chat.id)).await;
    let places = ["4 files changed", "A question.", "10 files changed", "4 more"]
        .map(|it| html.find(it).unwrap());
    assert!(places.is_sorted() && !html.contains("<b>&.md"));
    assert_has(&html, "?path=%3Cb%3E%26.md");
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn the_page_shows_diffs_undoes_warns_redoes_and_forks() {
    let model = obedient().await;
    let project = project_of(&model).await;
    let (before, server) = (picture(&project), project.serve().await);
    let chat = server.chat().await;
    let browser = visit(&server, &chat.id).await;
    browser.say(WORK).await;
    browser.shows("#ending .changes", "4 files changed").await;
    browser.click(".changes .call:last-of-type > summary").await;
    browser.shows(".changes ins", "Welcome").await;
    browser.assert_no_errors("undo-card").await;
    browser.resize(390, 800).await;
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("undo-card-phone").await;

    browser.click(".changes [data-do=undo]").await;
    browser.holds(WORK).await;
    browser.counts(".said, .changes", 0).await;
    assert_eq!(picture(&project), before);
    browser.click("[data-do=redo]").await;
    browser.holds("").await;
    browser.shows("#ending .changes", "4 files changed").await;

    shell(&project, "printf mine | tee src/greeting.rs > old.cfg").await;
    browser.click(".changes [data-do=undo]").await;
    browser.shows("#kept", "it has changed since").await;
    browser.assert_no_errors("undo-warning-phone").await;
    browser.click("#kept-all").await;
    browser.click("#travel-go").await;
    browser.holds(WORK).await;
    assert_eq!(picture(&project), before);
    browser.resize(1280, 800).await;
    browser.clear("#prompt").await;
    browser.say("/redo").await;
    browser.shows(".notice", "Brought back").await;
    browser.counts("#busy", 0).await;
    assert_eq!(project.read("src/greeting.rs"), "mine");

    browser.say("A question.").await;
    browser.rests_after("Re: A question.").await;
    browser.counts("#messages > .changes + .said", 1).await;
    browser.counts("#ending .changes", 0).await;
    browser.assert_no_errors("undo-earlier-card").await;
    browser.click(".changes + .said [data-do=fork]").await;
    browser.shows("#name", "(fork)").await;
    browser.holds("A question.").await;
    browser.counts(".said", 1).await;
    browser.assert_no_errors("fork").await;
}
