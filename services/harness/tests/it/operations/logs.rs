//! `PLANCK_LOG_FORMAT=json`.

use super::*;

#[tokio::test]
async fn every_line_is_an_object_and_none_holds_a_prompt_or_a_key() {
    let refusal = fails(401, json!({"error": {"message": "dummy-provider-key is\nwrong"}}));
    let replies = [bash("echo private-output"), says("private-answer"), refusal];
    let model = ScriptedModel::sequence(replies).await;
    let project = Project::new(&model)
        .with_env("PLANCK_LOG", "planck=debug")
        .with_env("ANTHROPIC_API_KEY", "dummy-provider-key");
    project.configure(|config| config["providers"]["anthropic"]["has_api_key"] = json!(true));
    let Logged { server, mut log } = serve_logged(&project, &[]).await;
    let mut chat = server.chat().await;
    chat.ask("private-prompt").await;
    chat.ask("private-again").await;
    let id = chat.id.clone();
    let failure = log.through("turn failed").await;
    assert_eq!((&failure["level"], &failure["session"]), (&json!("WARN"), &json!(id)));
    terminate(&server);
    while log.next().await.is_some() {}
    let run = Run::from(server.child.wait_with_output().await.unwrap()).ok();
    assert_eq!(run.stdout, "");
    assert!(log.seen.iter().all(|line| line["timestamp"].is_string()));
    assert!(log.seen.iter().any(|line| line["tool"] == "bash"));
    let all = json!(log.seen).to_string();
    assert!(!all.contains("private-") && !all.contains("dummy-"), "{all}");
}

#[tokio::test]
async fn a_failure_to_start_is_one_object_too() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (arguments, filter, why) in [
        (&["serve", "--port", &port][..], "off", "cannot listen"),
        (&["serve", "--grace", "soon"], "", "--grace"),
        (&["serve"], "planck=loud", "PLANCK_LOG"),
    ] {
        let project = Project::bare().with_env("PLANCK_LOG_FORMAT", "json");
        let run = project.with_env("PLANCK_LOG", filter).planck(arguments).await.exited(2);
        let line: Value = serde_json::from_str(&run.stderr).unwrap();
        assert_eq!((&line["level"], run.stderr.lines().count()), (&json!("ERROR"), 1));
        assert_has(&line["message"], why);
    }
    let run = Project::bare().with_env("PLANCK_LOG_FORMAT", "xml").planck(&["serve"]).await;
    assert_has(&run.exited(2).stderr, "`text` or `json`");
}
