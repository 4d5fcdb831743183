//! Finding, renaming, exporting and deleting sessions, and reading a long one.

use reqwest::Method;

use super::*;

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn sessions_are_searched_renamed_exported_and_deleted() {
    let model = ScriptedModel::sequence([says("Feed the axolotl."), says("Hello.")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut pets = server.chat().await;
    pets.ask("Pets").await;
    for _ in 0..45 {
        server.ok(Method::POST, "/api/sessions", json!({"name": "Filler"})).await;
    }
    let browser = Browser::open(server.link.as_str()).await;
    browser.click("[data-do=older]").await;
    browser.counts("#sessions a", 46).await;
    browser.write("#search", "axolotl").await;
    browser.counts("#sessions a", 1).await;
    browser.shows("#sessions small", "Feed the axolotl").await;
    browser.click("#sessions a").await;
    browser.rests_after("Feed the axolotl.").await;
    assert_eq!(browser.eval("location.href").await, address(&server, &pets.id));
    let export = "fetch(document.querySelector('[download]').href).then((reply) => reply.text())";
    assert_has(&browser.eval(export).await, "Feed the axolotl.");

    browser.click("#rail > a").await;
    browser.counts(".start", 1).await;
    browser.enter("#prompt", "Greet me").await;
    browser.rests_after("Hello.").await;
    browser.click("[popovertarget=menu]").await;
    browser.click("[data-do=open-rename]").await;
    browser.clear("#new-name").await;
    browser.enter("#new-name", "<Greetings>").await;
    browser.shows("#sessions [aria-current]", "<Greetings>").await;
    browser.wait("document.title == '<Greetings> · Planck' && !rename.open").await;
    browser.click("[popovertarget=menu]").await;
    browser.click("[data-do=open-delete]").await;
    browser.click("[data-do=delete]").await;
    browser.counts(".start", 1).await;
    assert_eq!(server.get("/api/sessions").await.as_array().unwrap().len(), 46);
    browser.assert_no_errors("sessions").await;

    browser.go(&address(&server, &pets.id)).await;
    server.ok(Method::DELETE, &pets.path("?purge=true"), Value::Null).await;
    browser.shows("main.centered", &pets.id).await;
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn earlier_messages_appear_above_without_moving_what_is_in_view() {
    let model = ScriptedModel::serve(|request| says(&format!("Re: {}", request.last_user()))).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for number in 1..=40 {
        chat.ask(&format!("Prompt {number}.")).await;
    }
    let browser = visit(&server, &chat.id).await;
    browser.wait("scroller.scrollTop > 0").await;
    browser
        .eval("(scroller.scrollTop = 0, window.first = document.querySelector('.said'), 0)")
        .await;
    let place = "Math.round(first.getBoundingClientRect().top / 2)";
    let before = browser.eval(place).await.as_i64().unwrap();
    browser.click("#earlier").await;
    browser.counts(".said, .reply", 80).await;
    assert!((browser.eval(place).await.as_i64().unwrap() - before).abs() <= 1);
    browser.counts("#earlier", 0).await;
    browser.assert_no_errors("earlier").await;
}
