//! A restriction in a configuration or a team is applied, refused or pointed out, never passed over.

use crate::sidecars::notices;
use crate::support::*;

const REFUSED: &str = "looks like a restriction";

#[tokio::test]
async fn a_configuration_with_a_restriction_that_cannot_be_applied_does_not_load() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let restricting = [
        json!({"permisions": {"bash": "deny"}}),
        json!({"disallowedTools": ["Bash"]}),
        json!({"allowed_tools": "read, grep"}),
        json!({"allow_network": false}),
        json!({"hooks": {"PreToolUse": [{"command": "./gate.sh"}]}}),
        json!({"providers": {"other": {"type": "openai", "enabled": false}}}),
    ];
    for config in restricting {
        project.write(".planck/config.json", config.to_string());
        let run = project.run(&["go"]).await;
        assert_ne!(run.code, Some(0), "{config}");
        assert_has(&run.stderr, REFUSED);
    }
    assert!(model.requests().is_empty());
    let harmless =
        json!({"hooks": {}, "_deny": "a note", "skills_dirs": ["a"], "disableTelemetry": true});
    project.write(".planck/config.json", harmless.to_string());
    assert_has(&project.run(&["go"]).await.ok().stderr, "`skills_dirs` is not a setting");
}

#[tokio::test]
async fn an_open_session_does_not_go_on_without_a_restriction_that_was_added() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model).with_team(&[member("lead", &["bash"])]);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("first").await;
    let mut gated = member("lead", &["bash"]);
    gated["tool_start_hook"] = json!("Sidecar.Gate");
    let edits = [
        (".planck/teams/crew/TEAM.json", json!({"members": [gated]})),
        (".planck/config.json", json!({"disabledTools": ["bash"]})),
    ];
    project.write(".planck/config.json", "{}");
    for (file, restricted) in edits {
        let (before, requests) = (project.read(file), model.requests().len());
        project.write(file, restricted.to_string());
        assert_has(&only(&chat.ask("go").await, "error")["reason"], REFUSED);
        assert_has(&project.run(&["go"]).await.stderr, REFUSED);
        assert_eq!(model.requests().len(), requests);
        project.write(file, before);
        assert_eq!(only(&chat.ask("again").await, "turn_end")["text"], "ok");
    }
}

#[tokio::test]
async fn a_name_that_is_no_tools_earns_a_notice() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let members = [member("lead", &["read"]), member("builder", &["bsh", "web_fetch", "todo"])];
    let project = Project::new(&model).with_team(&members);
    project.configure(|config| {
        config["permissions"] =
            json!({"shell": "deny", "Bash": "allow", "bd_*": "ask", "spawn_agent": "deny"});
    });
    let events = project.run(&["go"]).await.ok().events();
    for said in [notices(&events), project.planck(&["doctor"]).await.stdout] {
        assert_has(&said, "names `shell`, which matches no tool");
        assert_has(&said, "gives builder `bsh`, and there is no such tool");
        assert_eq!(said.matches("no tool").count() + said.matches("no such tool").count(), 2);
    }
}
