//! How hard each agent is asked to think, and who decides.

use reqwest::Method;

use crate::browser::Browser;
use crate::support::*;

const MODEL: &str = "gpt-6.2-sol";

fn reasoning_project(model: &ScriptedModel) -> Project {
    let project = Project::new(model);
    project.configure(|config| {
        config["models"][2]["model"] = json!(MODEL);
        config["default_model"] = json!("gpt");
    });
    project
}

fn last_effort(model: &ScriptedModel) -> Value {
    model.requests().last().unwrap().body["reasoning"]["effort"].clone()
}

#[tokio::test]
async fn a_member_wins_over_the_flag_and_that_over_the_model_and_the_general_setting() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = reasoning_project(&model);
    let effort = async |project: &Project, flags: &[&str]| {
        project.run(&[flags, &["go"]].concat()).await.ok();
        last_effort(&model)
    };
    assert_eq!(effort(&project, &[]).await, "medium");
    project.configure(|config| config["effort"] = json!("low"));
    assert_eq!(effort(&project, &[]).await, "low");
    project.configure(|config| config["models"][2]["effort"] = json!("high"));
    assert_eq!(effort(&project, &[]).await, "high");
    let session = project.run(&["--effort", "low", "go"]).await.ok().session();
    assert_eq!(effort(&project, &["--session", &session]).await, "low");
    assert_eq!(effort(&project, &["--session", &session, "--effort", "medium"]).await, "medium");
    let lead = json!({"type": "orchestrator", "system_prompt": "Lead.", "effort": "high"});
    let project = project.with_team(&[lead]);
    assert_eq!(effort(&project, &["--effort", "low"]).await, "high");

    assert_has(
        &project.run(&["--effort", "huge", "go"]).await.exited(2).stderr,
        "off, low, medium",
    );
    project.configure(|config| config["effort"] = json!("huge"));
    assert_has(&project.run(&["go"]).await.exited(2).stderr, "`off`, `low`, `medium`");
}

#[tokio::test]
async fn a_fallback_and_a_scheduled_run_get_the_effort_that_was_chosen() {
    let model = ScriptedModel::serve(|request| match request.model.as_str() {
        MODEL => says("ok"),
        _ => fails(402, json!({"error": {"message": "spent"}})),
    })
    .await;
    let project = reasoning_project(&model);
    project.configure(|config| config["models"][0]["fallback"] = json!(["gpt"]));
    project.run(&["--model", "claude", "--effort", "high", "go"]).await.ok();
    assert_eq!(last_effort(&model), "high");
    project.planck(&["schedule", "add", "s", "0 0 1 1 *", "go", "--effort", "low"]).await.ok();
    project.planck(&["schedule", "run", "s"]).await.ok();
    assert_eq!(last_effort(&model), "low");
}

#[tokio::test]
async fn the_api_sets_it_for_the_workspace_a_session_and_one_agent() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = reasoning_project(&model);
    let server = project.serve().await;
    let defaults = "/api/defaults/global";
    assert_eq!(server.send(Method::PATCH, defaults, json!({"effort": "huge"})).await.0, 400);
    let saved = server.ok(Method::PATCH, defaults, json!({"effort": "max"})).await;
    assert_eq!(saved["warnings"], json!([]));
    assert_eq!(server.get(defaults).await["effort"], "max");
    assert_eq!(server.chat().await.agent("orchestrator").await["effort"], "max");

    let session = server.ok(Method::POST, "/api/sessions", json!({"effort": "low"})).await;
    let mut chat = server.rejoin(session["id"].as_str().unwrap(), None).await;
    chat.ask("go").await;
    assert_eq!(last_effort(&model), "low");
    let path = "/agents/orchestrator/effort";
    for (body, effort) in [(json!({"effort": "high"}), "high"), (json!({}), "low")] {
        chat.post(path, body).await;
        chat.post("/agents/orchestrator/model", json!({"model": "gpt"})).await;
        chat.ask("again").await;
        assert_eq!(last_effort(&model), effort);
        assert_eq!(chat.agent("orchestrator").await["effort"], effort);
    }
    for body in [json!({"effort": "huge"}), json!({"efort": "low"})] {
        assert!(matches!(server.send(Method::POST, &chat.path(path), body).await.0, 400 | 422));
    }
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn a_choice_outlasts_undo_clear_and_a_fork_and_is_not_spent_on_a_title() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = reasoning_project(&model);
    project.configure(|config| config["titles"] = json!(true));
    let server = project.serve().await;
    let session = server.ok(Method::POST, "/api/sessions", json!({"effort": "max"})).await;
    let mut chat = server.rejoin(session["id"].as_str().unwrap(), None).await;
    chat.ask("go").await;
    let title = || model.requests().into_iter().find(|it| it.system.starts_with("Write a title"));
    until(async || title().is_some()).await;
    assert_eq!(title().unwrap().body["reasoning"]["effort"], "low", "the least that it takes");

    let path = "/agents/orchestrator/effort";
    chat.post(path, json!({"effort": "high"})).await;
    chat.post("/undo", json!({})).await;
    chat.ask("/clear").await;
    let fork = chat.post("/fork", json!({})).await;
    let fork = server.rejoin(fork["id"].as_str().unwrap(), None).await;
    assert_eq!(fork.agent("orchestrator").await["effort"], "high");
    fork.post(path, json!({})).await;
    assert_eq!(fork.agent("orchestrator").await["effort"], "max");
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn the_page_sets_it_for_a_new_session_a_running_one_and_as_the_default() {
    let model = ScriptedModel::sequence([says("First."), says("Second.")]).await;
    let project = reasoning_project(&model);
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.click("[name=effort] [value=low]").await;
    browser.assert_no_errors("effort-start").await;
    browser.enter("#prompt", "Go").await;
    browser.rests_after("First.").await;
    assert_eq!(last_effort(&model), "low");
    browser.click(".agent [name=effort] [value=high]").await;
    browser.counts(".agent [value=high][selected]", 1).await;
    browser.say("Again").await;
    browser.rests_after("Second.").await;
    assert_eq!(last_effort(&model), "high");
    browser.assert_no_errors("effort-session").await;
    browser.go(server.link.join("/settings/models").unwrap().as_str()).await;
    browser.click("[name=effort] [value=off]").await;
    browser.click("#save").await;
    browser.counts("[name=effort] [value=off][selected]", 1).await;
    browser.assert_no_errors("effort-settings").await;
}
