//! Set-up and settings, in a browser.

use super::{global_config, reflected, unconfigured};
use crate::browser::Browser;
use crate::support::*;

pub async fn visit(browser: &Browser, server: &Server, path: &str) {
    browser.go(server.link.join(path).unwrap().as_str()).await;
}

/// Clicks, and waits until the page says that it is done, which it does once it is up to date.
pub async fn submit(browser: &Browser, button: &str, done: &str) {
    browser.eval("document.getElementById('toast').replaceChildren()").await;
    browser.click(button).await;
    browser.shows("#toast", done).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn set_up_leads_from_no_model_to_a_chat() {
    let model = ScriptedModel::serve(|request| {
        match request.headers["authorization"] == "Bearer dummy-right" {
            true => says("Hello there."),
            false => fails(401, json!({"error": {"message": "Incorrect API key provided"}})),
        }
    })
    .await;
    model.route("/v1/models", json!({"data": [{"id": "an-embedder"}, {"id": "qwen3"}]}));
    let project = unconfigured();
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.shows("h1", "Choose a model").await;
    browser.click("[value=anthropic]").await;
    browser.write("#key", "dummy-for-another").await;
    browser.click("#own-server").await;
    browser.wait("document.getElementById('key').value == ''").await;

    browser.clear("#address").await;
    browser.write("#address", &model.url()).await;
    browser.enter("#key", "dummy-wrong").await;
    browser.click("#finish").await;
    browser.shows("#trouble", "Copy it again").await;
    let errors = browser.errors().await;
    assert!(errors.iter().all(|error| error.contains("422")), "{errors:?}");

    browser.clear("#key").await;
    browser.enter("#key", "dummy-right").await;
    browser.click("#finish").await;
    browser.enter("#prompt", "Hi").await;
    browser.shows("#messages", "Hello there.").await;
    assert_eq!(global_config(&project)["default_model"], "qwen3");
    browser.assert_no_errors("set-up").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn settings_are_changed_from_a_phone() {
    let (_model, project) = reflected().await;
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.resize(360, 740).await;

    visit(&browser, &server, "/settings").await;
    browser.click("[name=utility_model] [value=chat]").await;
    browser.clear("[name='budget.daily_usd']").await;
    browser.write("[name='budget.daily_usd']", "2.5").await;
    submit(&browser, "#save", "Saved.").await;
    let config = global_config(&project);
    assert_eq!(
        (&config["utility_model"], &config["budget"]),
        (&json!("chat"), &json!({"daily_usd": 2.5}))
    );
    browser.click("[aria-label='Remove gpt']").await;
    submit(&browser, "#confirmed", "Removed.").await;
    browser.counts("#models li", 3).await;

    visit(&browser, &server, "/settings/secrets").await;
    browser.write("[name=host]", "api.example.test").await;
    browser.write("[name=name]", "TOKEN").await;
    browser.write("[name=value]", "dummy-token").await;
    submit(&browser, "#save-secret", "Saved.").await;
    browser.wait("document.querySelector('[name=value]').value == ''").await;
    browser.enter("[name=secret]", "TOKEN").await;
    browser.shows("#rules", "Bearer $TOKEN").await;
    browser.assert_no_sideways_scrolling().await;

    visit(&browser, &server, "/settings/skills/release?view=history").await;
    browser.shows("ins", "Push it.").await;
    submit(&browser, "#revert-1", "Reverted.").await;
    submit(&browser, "#pin-release", "Pinned.").await;
    assert_has(
        &project.read(".planck/skills/release/SKILL.md"),
        "always_present: true\n---\nTag it.",
    );

    visit(&browser, &server, "/settings/teams/dev-team").await;
    browser.enter("#alias", "mine").await;
    browser.shows("#editor", ".planck/teams/mine/TEAM.json").await;
    browser.assert_no_sideways_scrolling().await;

    visit(&browser, &server, "/settings/memory").await;
    browser.click("#memories a").await;
    browser.write("#text", "</textarea><b>Tabs").await;
    submit(&browser, "#save", "Saved.").await;
    browser.wait("document.getElementById('text').value == '</textarea><b>Tabs'").await;
    browser.assert_no_errors("settings").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_refused_edit_stays_in_the_editor() {
    let project = unconfigured();
    project.write(".planck/skills/release/SKILL.md", "First.");
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    visit(&browser, &server, "/settings/skills/release?view=edit").await;
    browser.write("#text", " Mine.").await;
    project.write(".planck/skills/release/SKILL.md", "Theirs.");
    browser.click("#save").await;
    browser.shows(".note", "has changed since it was read").await;
    assert_has(&browser.eval("document.getElementById('text').value").await, "Mine.");
    assert_eq!(project.read(".planck/skills/release/SKILL.md"), "Theirs.");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn proposals_are_decided_from_their_diffs_and_health_is_shown() {
    let skill = |name: &str| json!({"path": format!(".planck/skills/{name}/SKILL.md"), "content": format!("<b>{name}</b>")});
    let proposes = calls("write", skill("good")).and_calls("write", skill("poor"));
    let model = ScriptedModel::sequence([proposes, says("Proposed.")]).await;
    let project = Project::new(&model);
    project.run(&["Propose."]).await.ok();
    project.configure(|config| config["mistyped"] = json!(true));
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;

    visit(&browser, &server, "/settings/proposals").await;
    browser.shows("ins", "<b>good</b>").await;
    submit(&browser, "[aria-label*=good] [data-send^=POST] button", "Accepted.").await;
    submit(&browser, "[data-send^=DELETE] button", "Rejected.").await;
    browser.shows("main", "Nothing is waiting").await;
    assert_has(&project.read(".planck/skills/good/SKILL.md"), "<b>good</b>");
    assert!(!project.path(".planck/skills/poor").exists());

    visit(&browser, &server, "/settings/health").await;
    browser.shows("[aria-label=Configuration]", "`mistyped` is not a setting").await;
    browser.counts("[aria-label=Confinement], [aria-label=Batteries]", 2).await;
    browser.assert_no_errors("health").await;
}
