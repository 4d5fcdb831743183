//! The message box.

use base64::prelude::*;

use super::driver::ENTER;
use super::*;

const DOWN: &str = "\u{e015}";

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn messages_are_queued_cancelled_stopped_edited_and_tried_again() {
    let gate = Gate::default();
    let refusal = json!({"error": {"type": "authentication_error", "message": "invalid key"}});
    let model = ScriptedModel::sequence([
        says("First answer.").pauses(&gate),
        says("Never finished").stalls(),
        fails(401, refusal),
        says("Better answer."),
    ])
    .await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let browser = visit(&server, &server.chat().await.id).await;
    browser.say("Begin").await;
    browser.shows("#draft", "First").await;
    browser.say("Second thoughts").await;
    browser.say("Go on").await;
    browser.counts(".queued", 2).await;
    browser.click(".queued button").await;
    browser.counts(".queued", 1).await;
    gate.open();
    browser.shows("#draft", "Never").await;
    browser.click("#stop").await;
    browser.shows("#activity", "Stopped.").await;
    browser.counts(".said", 2).await;
    assert_eq!(model.requests()[1].last_user(), "Go on");

    browser.write("#prompt", "Kept aside").await;
    browser.click(".reply + .said [data-do=edit]").await;
    browser.holds("Go on").await;
    browser.reload().await;
    browser.holds("Go on").await;
    browser.write("#prompt", ", briefly").await;
    // The second press must not send the draft that comes back.
    browser
        .eval("[1, 2].map(() => document.getElementById('composer').requestSubmit()).length")
        .await;
    browser.holds("Kept aside").await;
    browser.shows(".failure", "check its API key").await;
    browser.click(".failure button").await;
    browser.rests_after("Better answer.").await;
    let shown = browser.eval(&text_of("#messages")).await;
    assert_has(&shown, "BeginFirst answer.\nGo on, briefly");
    let last = model.requests().pop().unwrap();
    assert!(!shown.to_string().contains("Never") && !last.mentions("Never"));
    assert!(!last.mentions("Second thoughts"));
    browser.assert_no_errors("composing").await;
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn commands_and_files_are_completed_and_files_are_picked_or_pasted() {
    let model = ScriptedModel::sequence([says("Seen."), says("Seen again.")]).await;
    let project = Project::new(&model);
    project.write("src/résumé.md", "words");
    project.write("../dot.png", BASE64_STANDARD.decode(PIXEL).unwrap());
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.write("#prompt", "See @sum").await;
    browser.wait(&format!("{} == 'src/résumé.md'", text_of("#completions"))).await;
    browser.click("#completions li").await;
    browser.holds("See @src/résumé.md ").await;
    let picture = project.path("../dot.png").canonicalize().unwrap();
    browser.write("#picker", picture.to_str().unwrap()).await;
    browser.wait("document.querySelector('#attachments img').naturalWidth == 1").await;
    browser.click("#send").await;
    browser.rests_after("Seen.").await;
    browser.shows(".said .files", "dot.png").await;
    browser.holds("").await;
    assert!(model.requests()[0].items.contains(&Item::Image { media_type: "image/png".into() }));

    let paste = "{ const clipboardData = new DataTransfer(); \
        for (const name of ['notes.txt', 'wrong.txt']) clipboardData.items.add(new File(['hi'], name)); \
        dispatchEvent(new ClipboardEvent('paste', { clipboardData })) }";
    browser.eval(&format!("(() => {paste})()")).await;
    browser.counts("#attachments [aria-busy=false]", 2).await;
    browser.reload().await;
    browser.click("[aria-label='Remove wrong.txt']").await;
    browser.click("#send").await;
    browser.rests_after("Seen again.").await;
    let request = model.requests().pop().unwrap();
    assert!(request.mentions("notes.txt") && !request.mentions("wrong.txt"));

    browser.counts("#attachments li", 0).await;
    browser.write("#prompt", "/").await;
    browser.shows("#completions [aria-selected=true]", "/clear").await;
    browser.press(&format!("{DOWN}{DOWN}{DOWN}{ENTER}")).await;
    browser.holds("/help ").await;
    browser.press(ENTER).await;
    browser.shows(".notice", "/compact: Summarise").await;
    browser.assert_no_errors("attachments").await;
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn files_attached_before_the_first_message_outlast_a_reload() {
    let model = ScriptedModel::sequence([says("Seen.")]).await;
    let project = Project::new(&model);
    project.write("../dot.png", BASE64_STANDARD.decode(PIXEL).unwrap());
    project.write("../wrong.txt", "words");
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    for name in ["../dot.png", "../wrong.txt"] {
        browser
            .write("#picker", project.path(name).canonicalize().unwrap().to_str().unwrap())
            .await;
    }
    browser.counts("#attachments [aria-busy=false]", 2).await;
    browser.reload().await;
    browser.click("[aria-label='Remove wrong.txt']").await;
    browser.click("#send").await;
    browser.rests_after("Seen.").await;
    let request = &model.requests()[0];
    assert!(request.items.contains(&Item::Image { media_type: "image/png".into() }));
    assert!(request.mentions("dot.png") && !request.mentions("wrong.txt"));

    let count = "indexedDB.open('planck').onsuccess = ({ target }) => target.result \
        .transaction('files').objectStore('files').count().onsuccess = \
        ({ target }) => arguments[0](target.result)";
    assert_eq!(browser.post("/execute/async", json!({"script": count, "args": []})).await, 0);
    browser.assert_no_errors("first-attachments").await;
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn a_message_whose_acknowledgement_was_lost_is_not_doubled() {
    let model = ScriptedModel::serve(|_| says("Heard.")).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let chat = server.chat().await;
    let browser = visit(&server, &chat.id).await;
    let lose_reply = "(real => window.fetch = async (url, init) => { const reply = await real(url, init); \
        if (String(url).endsWith('/prompt')) throw new TypeError('lost'); return reply; })(fetch) && 1";
    browser.eval(lose_reply).await;
    browser.enter("#prompt", "Once").await;
    browser.rests_after("Heard.").await;
    browser.reload().await;
    browser.holds("Once").await;
    browser.enter("#prompt", "").await;
    browser.holds("").await;
    assert_eq!(chat.transcript().await, ["user: Once", "assistant: Heard."]);
}
