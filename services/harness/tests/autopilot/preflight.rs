//! What a person is told before the night begins.

use super::*;

const PREFLIGHT: [&str; 2] = ["autopilot", "preflight"];

#[tokio::test]
async fn preflight_lists_missing_broken_and_green_checks_and_asks_no_model() {
    let model = ScriptedModel::serve(diligent).await;
    let project = Project::new(&model);
    project.write("package.json", "\u{feff}{\"scripts\": {\"test\": \"jest\"}}\r\n");
    let yard = Yard::committed(project).await;
    yard.checked("good", "touch litter; ./good", &[]).await;
    let (missing, green) = (yard.titled("missing").await, yard.checked("green", "true", &[]).await);
    let said = yard.project.planck(&PREFLIGHT).await.ok().stdout;
    assert_has(&said, &format!("no check, so no proof, for {missing} (missing)"));
    assert_has(&said, &format!("the check of {green} (green) passes already"));
    assert_has(&said, "\"check\": \"npm test\"");
    assert_has(&said, "as a check should: 1 check.");

    let typo = yard.checked("typo", "pytset -q", &[]).await;
    let quote = yard.checked("quote", "echo 'open", &[]).await;
    yard.settings(json!({"check": "echo 2 failed; false"}));
    let said = yard.project.planck(&PREFLIGHT).await.exited(1).stderr;
    assert_has(&said, &format!("the check of {typo} (typo) looks broken"));
    assert_has(&said, &format!("the check of {quote} (quote) looks broken"));
    assert_has(&said, "the project's check fails already");
    assert_eq!((model.requests().len(), &*yard.sh("git status -s").await), (0, ""));
}

#[tokio::test]
async fn preflight_tries_the_set_up_and_runs_nothing_that_needs_approval() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    yard.checked("task", &format!("touch {}/ran", yard.signals()), &[]).await;
    yard.settings(json!({"setup": "echo no mirror; false"}));
    assert_has(&yard.project.planck(&PREFLIGHT).await.exited(1).stderr, "no mirror");
    yard.settings(json!({}));
    yard.project.configure(|config| config["permissions"]["bash"] = json!("ask"));
    assert_has(
        &yard.project.planck(&PREFLIGHT).await.exited(1).stderr,
        "bash will wait for a person's approval",
    );
    assert!(!yard.project.path("../signals/ran").exists());
}

#[tokio::test]
async fn the_switch_runs_the_preflight() {
    let model = ScriptedModel::serve(|_| says("Thinking").stalls()).await;
    let yard = Yard::in_git(&model).await;
    let id = yard.checked("task", "pytset -q", &[]).await;
    let server = yard.project.serve().await;
    let mut chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    let notice = chat.through("notice").await.pop().unwrap();
    assert_has(&notice["text"], &format!("the check of {id} (task) looks broken"));
}
