//! Streaming, through a lost connection, a restart and other tabs.

use super::puppets::{Puppet, Relay, Voice};
use super::*;
use crate::focus::question;

const TOP: &str = "document.querySelector('#scroller').scrollTop";
const AT_END: &str = "(({scrollTop, scrollHeight, clientHeight}) => scrollTop > 0 \
    && scrollHeight - scrollTop - clientHeight < 2)(document.querySelector('#scroller'))";

struct Stage {
    puppet: Puppet,
    project: Project,
    server: Server,
    relay: Relay,
    browser: Browser,
}

/// A page behind a relay, and the reply to its first prompt.
async fn stage() -> (Stage, Voice) {
    let mut puppet = Puppet::start().await;
    let project = Project::new(&ScriptedModel::sequence([]).await);
    puppet.join(&project);
    let server = project.serve().await;
    let relay = Relay::to(&server).await;
    let mut link = server.link.clone();
    link.set_port(Some(relay.port)).unwrap();
    let browser = Browser::open(link.as_str()).await;
    browser.enter("#prompt", "Tell me").await;
    let voice = puppet.asked().await;
    (Stage { puppet, project, server, relay, browser }, voice)
}

async fn assert_same_after_a_reload(browser: &Browser) {
    let html = "document.querySelector('.reply .prose').innerHTML.replaceAll('\\n', '')";
    let before = (browser.eval(html).await, browser.eval("messages.children.length").await);
    browser.reload().await;
    assert_eq!((browser.eval(html).await, browser.eval("messages.children.length").await), before);
}

async fn assert_only_the_network_failed(browser: &Browser) {
    let errors = browser.errors().await;
    assert!(errors.iter().all(|error| error.contains("net::ERR_")), "{errors:?}");
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn a_reconnect_mid_stream_keeps_the_text_a_selection_a_fold_and_the_scroll_position() {
    let (stage, voice) = stage().await;
    let Stage { browser, relay, server, .. } = &stage;
    voice.think("Let me see.");
    voice.say("The **first** words.\n\n");
    (1..=60).for_each(|number| voice.say(&format!("Line {number}.\n\n")));
    browser.shows("#draft", "Line 60.").await;
    browser.wait(AT_END).await;
    browser.reload().await;
    browser.shows("#draft", "Line 60.").await;
    browser.wait(AT_END).await;

    browser.click("#draft summary").await;
    browser.eval("getSelection().selectAllChildren(document.querySelector('#draft strong'))").await;
    browser.eval(&format!("{TOP} = 30")).await;
    voice.say("```rust\nlet half");
    browser.shows("#draft .k", "let").await;
    relay.cut();
    browser.shows("#connection", "Reconnecting").await;
    voice.say(" = \"missed\";\n");
    relay.mend(server);
    browser.shows("#draft .s", "missed").await;
    // Long enough to be sent raw at times.
    for number in 1..=200 {
        voice.say(&format!("call_number({number});\n"));
        if number > 195 {
            browser.shows("#draft code", &format!("call_number({number});")).await;
        }
    }
    let lines = "document.querySelector('#draft code').textContent.trimEnd().split('\\n').length";
    assert_eq!(browser.eval(lines).await, 201);
    voice.say("```\nThe end.");
    voice.finish();
    browser.rests_after("The end.").await;

    assert_eq!(browser.eval("getSelection().toString()").await, "first");
    assert_eq!(browser.eval(TOP).await, 30);
    assert_eq!(browser.eval(&text_of(".thinking[open] .body")).await, "Let me see.");
    assert_eq!(browser.eval(&text_of("#connection")).await, "");
    browser.click("#latest").await;
    browser.wait(AT_END).await;
    assert_same_after_a_reload(browser).await;
    assert_only_the_network_failed(browser).await;
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn a_server_killed_mid_stream_comes_back_with_one_reply() {
    let (Stage { mut puppet, project, server, relay, browser }, voice) = stage().await;
    voice.say("A false start");
    browser.shows("#draft", "A false start").await;
    browser.write("#prompt", "Half a thought").await;
    relay.cut();
    server.kill().await;
    browser.click("#send").await;
    browser.shows("#toast", "cannot be reached").await;

    let server = project.serve().await;
    let voice = puppet.asked().await;
    voice.say("The real answer.");
    relay.mend(&server);
    browser.shows("#draft", "The real answer.").await;
    voice.finish();
    browser.rests_after("The real answer.").await;
    assert_eq!(browser.eval(&text_of("#messages")).await, "Tell meThe real answer.\n");
    browser.holds("Half a thought").await;
    assert_same_after_a_reload(&browser).await;
    assert_only_the_network_failed(&browser).await;
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn seven_tabs_do_not_starve_each_other_and_a_hidden_one_shows_that_a_question_waits() {
    let model = ScriptedModel::sequence([question(), says("Painted.")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let chat = server.chat().await;
    let browser = visit(&server, &chat.id).await;
    // Each tab is opened by the one before, and so can look at it.
    for _ in 1..7 {
        browser.follow_into_new_tab().await;
        browser.wait("document.readyState == 'complete' && opener.document.hidden").await;
    }
    browser.say("Paint it").await;
    browser.shows(".question", "Which colour?").await;
    browser.wait("opener.document.title.startsWith('● Question')").await;
    browser.click(".question [value=red]").await;
    browser.rests_after("Painted.").await;
    browser.wait("!opener.document.title.includes('●')").await;
    browser.assert_no_errors("tabs").await;
}
