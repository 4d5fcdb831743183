//! A team at work, and what it asks of a person.

use super::driver::ENTER;
use super::*;
use crate::focus::question;
use crate::vault::Echo;

const TAB: &str = "\u{e004}";
const ESCAPE: &str = "\u{e00c}";

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn a_person_logs_in_and_follows_a_team_turn() {
    let gate = Gate::default();
    let edit = calls("edit", json!({"path": "a.txt", "old_string": "old", "new_string": "new"}));
    let model = ScriptedModel::by_model([
        (
            "lead",
            vec![
                ask("ann", "Renew the file."),
                says("Done:\n\n```sh\ncat a.txt\n```"),
                ask("ann", "More."),
                says("She stopped."),
            ],
        ),
        (
            "ann",
            vec![
                edit.thinking("An edit will do.").usage(1_000, 0, 50),
                says("It is **new**.").usage(3_000, 2_000, 50).pauses(&gate),
            ],
        ),
        ("spare", vec![says("Never finished").stalls()]),
    ])
    .await;
    let project = Project::new(&model).with_team(&[member("lead", &[]), member("ann", &["edit"])]);
    project.write("a.txt", "old\n");
    for id in ["lead", "ann", "spare"] {
        let price = if id == "ann" { 100 } else { 0 };
        let price = json!({"input": price, "output": 0, "cache_read": 0});
        project.add_model(json!({"id": id, "model": id, "provider": "anthropic", "context_window": 30_000, "price": price}));
    }
    project.configure(|config| {
        (config["default_team"], config["budget"]) = (json!("default"), json!({"session_usd": 5}));
    });
    let server = project.serve().await;
    let browser = Browser::open(server.link.join("/login").unwrap().as_str()).await;
    browser.enter("[name=key]", &server.key).await;
    browser.click("#teams [value=crew]").await;
    browser.enter("#prompt", "Renew it").await;
    browser.shows("[data-state=open] .handoff", "Renew the file.").await;
    browser.shows("#activity", "ann Writing").await;
    browser.shows(".agent[data-state=waiting]", "lead").await;
    gate.open();
    browser.rests_after("cat a.txt").await;
    for figure in ["of 30k", "In4.0k", "Out100", "Cached50%", "Cost$0.20"] {
        browser.shows(".agent:nth-child(2)", figure).await;
    }
    browser.shows("#spending", "$0.20 of $5.00").await;
    browser.click(".handoff summary").await;
    browser.shows(".handoff .body strong", "new").await;
    let clipboard = json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]});
    browser.devtools("Browser.grantPermissions", clipboard).await;
    browser.click(".reply .code button").await;
    browser.wait("navigator.clipboard.readText().then((text) => text == 'cat a.txt')").await;

    browser.click(".handoff + a").await;
    browser.click(".thinking summary").await;
    browser.shows(".thinking .body", "An edit will do.").await;
    browser.click(".call summary").await;
    browser.shows(".diff del", "old").await;
    browser.shows(".diff ins", "new").await;
    browser.click(".agent:nth-child(2) [value=spare]").await;
    browser.counts(".agent:nth-child(2) [value=spare][selected]", 1).await;
    browser.click(".aside a").await;
    browser.say("Again").await;
    model.wait_for("spare", 1).await;
    browser.click(".agent:nth-child(2) .interrupt").await;
    browser.rests_after("She stopped.").await;
    browser.shows("[data-state=failed] .handoff", "ann was interrupted").await;
    browser.assert_no_errors("team").await;
    model.assert_sound();
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn questions_and_approvals_are_answered_in_place_and_by_keyboard() {
    let long = format!("echo {} > long.txt", "word ".repeat(300));
    let model = ScriptedModel::by_model([
        ("lead", vec![question(), question(), ask("ann", "Paint."), says("Painted.")]),
        (
            "ann",
            vec![bash(&long), bash("touch denied"), bash("echo 1"), bash("echo 2"), says("ok")],
        ),
    ])
    .await;
    let project =
        Project::new(&model).with_team(&[member("lead", &["ask_user"]), member("ann", &["bash"])]);
    project.configure(|config| config["permissions"] = json!({"bash": "ask"}));
    let server = project.serve().await;
    let browser = visit(&server, &server.chat().await.id).await;
    let tab_to = async |selector: &str| {
        let arrived = format!("document.activeElement.matches({})", json!(selector));
        for _ in 0..80 {
            if browser.eval(&arrived).await == true {
                return;
            }
            browser.press(TAB).await;
        }
        panic!("Tab never reaches {selector}");
    };
    browser.press(&format!("Paint it{ENTER}")).await;
    browser.wait("document.title == '● Question · Paint it · Planck'").await;
    browser.reload().await;
    tab_to(".question [value=blue]").await;
    browser.press(ENTER).await;
    browser.shows(".call q", "blue").await;
    browser.enter(".question .own [name=text]", "mauve").await;

    browser.shows(".approval", "ann wants to run a command").await;
    browser.wait("document.title.startsWith('● Approval needed')").await;
    assert_eq!(browser.eval(&text_of(".approval pre")).await, long);
    let hidden = "[...document.querySelectorAll('.approval *')].filter((node) => \
        node.scrollWidth > node.clientWidth || node.scrollHeight > node.clientHeight + 2).length";
    assert_eq!(browser.eval(hidden).await, 0);
    browser.assert_no_errors("approval").await;
    tab_to(".approval [value=allow]").await;
    browser.press(ENTER).await;
    browser.shows(".approval pre", "touch denied").await;
    browser.enter(".approval input", "Not that one").await;
    browser.shows(".approval pre", "echo 1").await;
    browser.click("[value=allow_session]").await;
    browser.rests_after("Painted.").await;
    assert_eq!(browser.eval("document.title").await, "Paint it · Planck");
    assert_eq!(model.requests_for("lead")[2].results(), ["blue", "mauve"]);
    assert_has(model.requests_for("ann")[2].last_result(), "Not that one");
    assert!(project.path("long.txt").exists() && !project.path("denied").exists());

    tab_to("[popovertarget=menu]").await;
    browser.press(&format!("{ENTER}{TAB}{ENTER}")).await;
    browser.wait("document.activeElement.id == 'new-name'").await;
    browser.press(ESCAPE).await;
    browser.counts("dialog[open]", 0).await;
    let tree = browser.devtools("Accessibility.getFullAXTree", json!({})).await;
    let controls = ["button", "link", "textbox", "searchbox", "combobox", "meter"];
    let is_nameless = |node: &&Value| {
        controls.iter().any(|role| node["role"]["value"] == *role) && node["name"]["value"] == ""
    };
    assert_eq!(tree["nodes"].as_array().unwrap().iter().find(is_nameless), None);
    browser.shows("#announcer", "Painted.").await;
    browser.assert_no_errors("keyboard").await;
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn at_360_px_nothing_scrolls_sideways_and_the_sides_are_drawers() {
    let wide = "W".repeat(300);
    let table = format!("|{0}\n|{1}\n|{0}", "column|".repeat(20), "-|".repeat(20));
    let reply = says(&format!("{wide}\n\n```\n{wide}\n```\n\n{table}"))
        .and_calls("read", json!({"path": wide}))
        .and_calls("ask_user", json!({"question": wide, "options": [wide]}));
    let model = ScriptedModel::sequence([reply]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    let assert_fits = async |scroller: &str| {
        browser.assert_no_sideways_scrolling().await;
        let excess = format!(
            "(node => node.scrollWidth - node.clientWidth)(document.querySelector('{scroller}'))"
        );
        assert_eq!(browser.eval(&excess).await, 0, "{scroller}");
    };
    browser.resize(360, 740).await;
    assert_fits(".start").await;
    browser.enter("#prompt", &wide).await;
    browser.shows(".question", "WWW").await;
    browser.click("[data-state=failed] summary").await;
    browser.shows(".call .body", "Error").await;
    assert_fits("#scroller").await;
    for (drawer, list) in [("sidebar", ".agents"), ("rail", "#sessions")] {
        assert_eq!(browser.eval(&format!("{drawer}.checkVisibility()")).await, false);
        browser.click(&format!("main [popovertarget={drawer}]")).await;
        browser.wait(&format!("{drawer}.checkVisibility()")).await;
        assert_fits(list).await;
        browser.click(&format!("#{drawer} .shut")).await;
    }

    let paper = |colour: &str| {
        format!("getComputedStyle(document.body).backgroundColor == 'rgb({colour})'")
    };
    browser.wait(&paper("255, 255, 255")).await;
    browser.prefer("dark").await;
    browser.wait(&paper("23, 24, 28")).await;
    browser.assert_no_errors("phone").await;
    browser.click("main [popovertarget=rail]").await;
    browser.click("[data-theme-switch]").await;
    browser.reload().await;
    browser.wait(&paper("255, 255, 255")).await;
}

#[tokio::test]
#[ignore = "needs Chromium, chromedriver, bubblewrap and curl"]
async fn a_click_allows_a_refused_host() {
    let wiki = Echo::plain().await;
    let fetch = || bash(&format!("curl -s --noproxy '' http://{}/", wiki.host()));
    let model = ScriptedModel::sequence([fetch(), fetch(), says("Read.")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let browser = visit(&server, &server.chat().await.id).await;
    browser.say("Read the wiki").await;
    browser.shows(".approval", &format!("wants to reach {}", wiki.host())).await;
    browser.click(".approval [value=allow]").await;
    browser.rests_after("Read.").await;
    assert_eq!(wiki.received("host").len(), 1);
    browser.assert_no_errors("host").await;
}
