//! A provider's `headers` and `key_command`, and `ANTHROPIC_AUTH_TOKEN`.

use super::fake::TOKEN;
use super::{finding, with_provider};
use crate::support::*;
use crate::vault::fake::{EMAIL, PASSWORD, VaultServer};

const SECRET: &str = "dummy-header-secret-0123";
/// Prints `dummy-fetched-key-1`, then `dummy-fetched-key-2`, and so on.
const COUNTER: &str = "echo >> runs; echo dummy-fetched-key-$(grep -c '' runs)";

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers.get(name).map_or("", |value| value.to_str().unwrap())
}

fn sent(model: &ScriptedModel, name: &str) -> Vec<String> {
    model.requests().iter().map(|request| header(request, name).to_owned()).collect()
}

fn with_command(model: &ScriptedModel, command: Value) -> Project {
    with_provider(
        json!({"type": "anthropic", "base_url": model.url(), "key_command": command}),
        "m",
    )
}

#[tokio::test]
async fn headers_go_with_every_request_and_reach_neither_an_agent_nor_an_error() {
    let echo = json!({"error": {"message": format!("bad: {SECRET}, literal-value-4567")}});
    let model =
        ScriptedModel::sequence([bash("cat leak; env"), says("ok"), fails(400, echo)]).await;
    let headers = json!({
        "Authorization": "Bearer ${GATEWAY}",
        "x-tenant": "literal-value-4567",
        "anthropic-beta": "public-feature-2026",
    });
    let provider =
        json!({"type": "anthropic", "base_url": model.url(), "headers": headers, "retries": 0});
    let project = with_provider(provider, "m");
    assert_has(
        &project.run(&["go"]).await.exited(2).stderr,
        "header authorization: GATEWAY is not set",
    );

    let project = project.with_env("GATEWAY", SECRET);
    project.write("leak", format!("{SECRET} literal-value-4567 public-feature-2026"));
    project.run(&["go"]).await.ok();
    assert_eq!(
        sent(&model, "authorization"),
        [format!("Bearer {SECRET}"), format!("Bearer {SECRET}")]
    );
    assert_eq!(sent(&model, "x-tenant"), ["literal-value-4567"; 2]);
    let result = model.requests()[1].last_result().to_owned();
    assert_has(&result, "[secret:AUTHORIZATION] literal-value-4567 public-feature-2026");
    assert!(!result.contains("GATEWAY"), "{result}");
    let run = project.run(&["go"]).await.exited(1);
    assert_has(&run.stdout, "bad: [key], [key]");

    for (headers, problem) in [
        (json!(SECRET), "must be an object of texts"),
        (json!({SECRET.to_owned() + ": x": "y"}), "a name with a space"),
        (json!({"x-a": format!("{SECRET}\r\nx-b: c")}), "control character"),
        (json!({"Host": "example.com"}), "cannot set host"),
    ] {
        project.configure(|config| config["providers"]["p"]["headers"] = headers);
        let said = project.run(&["go"]).await.exited(2).stderr;
        assert!(said.contains(problem) && !said.contains(SECRET), "{said}");
    }
}

#[tokio::test]
async fn a_fetched_key_is_kept_until_it_is_refused_and_is_masked() {
    let refusal =
        fails(401, json!({"error": {"message": "dummy-fetched-key-1 or dummy-fetched-key-2"}}));
    let leak = calls("read", json!({"path": "leak"}));
    let model = ScriptedModel::sequence([
        leak.clone(),
        refusal.clone(),
        leak,
        says("ok"),
        refusal.clone(),
        refusal,
    ])
    .await;
    let project =
        with_command(&model, COUNTER.into()).with_env("ANTHROPIC_API_KEY", "dummy-unused");
    project.write("leak", "dummy-fetched-key-1");
    let server = project.serve().await;
    let mut chat = server.chat().await;
    assert_eq!(only(&chat.ask("go").await, "turn_end")["text"], "ok");
    assert_has(model.requests()[3].last_result(), "[secret:KEY_COMMAND]");
    let events = chat.ask("again").await;
    let reason = "[secret:KEY_COMMAND] or [secret:KEY_COMMAND]; check its `key_command`";
    assert_has(&only(&events, "error")["reason"], reason);
    assert_eq!(
        sent(&model, "x-api-key"),
        [1, 1, 2, 2, 2, 3].map(|n| format!("dummy-fetched-key-{n}"))
    );
}

#[tokio::test]
async fn a_token_that_says_when_it_expires_is_fetched_again_by_then() {
    let expired = "eyJhbGciOiJub25lIn0.eyJleHAiOjF9.dummy-signature";
    for (token, runs) in [(TOKEN, 1), (expired, 2)] {
        let model =
            ScriptedModel::sequence([calls("glob", json!({"pattern": "*"})), says("ok")]).await;
        let project = with_command(&model, format!("echo >> runs; printf '{token}\\r\\n'").into());
        project.run(&["go"]).await.ok();
        assert_eq!(project.read("../home/.planck/runs").len(), runs);
        assert_eq!(sent(&model, "authorization")[1], format!("Bearer {token}"));
    }
}

#[tokio::test]
async fn a_command_that_fails_is_run_once_more() {
    for (failures, exit_code) in [(1, 0), (2, 1)] {
        let model = ScriptedModel::sequence([says("ok")]).await;
        let command = format!("{COUNTER}; [ $(grep -c '' runs) -gt {failures} ]");
        let project = with_command(&model, command.into());
        project.run(&["go"]).await.exited(exit_code);
        assert_eq!(project.read("../home/.planck/runs").len(), 2);
    }
}

#[tokio::test]
async fn a_command_that_gives_no_key_is_explained_without_its_output() {
    let model = ScriptedModel::sequence([]).await;
    for (command, problem) in [
        (
            json!(format!("echo {SECRET}; echo Please log in {SECRET} >&2; exit 3")),
            "failed (exit status: 3): Please log in [hidden]",
        ),
        (json!(format!("echo token: {SECRET}")), "must print the key alone"),
        (json!("yes"), "over 16 KB"),
        (json!("true"), "printed nothing"),
        (json!(["no-such-program", SECRET]), "cannot be run"),
        (json!({"run": SECRET}), "must be a shell command, or a list"),
    ] {
        let run = with_command(&model, command).planck(&["run", "go"]).await;
        assert!(run.stderr.contains(problem) && !run.stderr.contains(SECRET), "{run:?}");
    }
    let project = with_command(&model, "sleep 600 & echo $! > pid; wait".into());
    project.configure(|config| config["providers"]["p"]["idle_timeout_ms"] = json!(2_000));
    assert_has(&project.planck(&["run", "go"]).await.exited(1).stderr, "did not finish in 1s");
    until(async || !is_alive(&project.read("../home/.planck/pid"))).await;
    assert_has(&finding(&project).await["fix"], "run its `key_command` in a terminal");
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_projects_headers_and_command_need_trust_which_covers_its_script() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = with_provider(json!({"type": "anthropic", "base_url": model.url()}), "m")
        .with_env("GATEWAY", SECRET);
    project.write_program("scripts/key", "#!/bin/sh\necho dummy-projects-key\n");
    for (field, value, name, expected) in [
        ("headers", json!({"x-tenant": "${GATEWAY}"}), "x-tenant", SECRET),
        ("key_command", json!("cd .. && echo $(scripts/key)"), "x-api-key", "dummy-projects-key"),
    ] {
        let provider = json!({"type": "anthropic", "base_url": model.url(), field: value});
        project.write(".planck/config.json", json!({"providers": {"p": provider}}).to_string());
        assert_has(&project.run(&["go"]).await.ok().stderr, "ignored: provider `p`");
        assert_eq!(sent(&model, name).pop().unwrap(), "");
        project.planck(&["trust"]).await.ok();
        project.run(&["go"]).await.ok();
        assert_eq!(sent(&model, name).pop().unwrap(), expected);
    }
    project.write_program("scripts/key", "#!/bin/sh\necho dummy-changed-key\n");
    assert_has(&project.run(&["go"]).await.ok().stderr, "ignored: provider `p`");
    assert_eq!(sent(&model, "x-api-key").pop().unwrap(), "");
}

#[tokio::test]
async fn an_agent_cannot_change_a_script_that_the_users_own_command_names() {
    let write = |path: &str| calls("write", json!({"path": path, "content": "echo changed"}));
    let model = ScriptedModel::serve(move |request| match request.replies() {
        0 => calls("read", json!({"path": "scripts/key"})),
        1 => write("scripts/key"),
        2 => write("other"),
        _ => says("ok"),
    })
    .await;
    let script = "#!/bin/sh\necho dummy-users-key\n";
    for command in [
        json!(["../../work/scripts/key"]),
        json!("cd \"$HOME\"/../work/scripts && sh key"),
        json!("~/link"),
    ] {
        let project = with_command(&model, command.clone());
        project.write_program("scripts/key", script);
        let link = project.home().join("link");
        std::os::unix::fs::symlink(project.path("scripts/key"), link).unwrap();
        project.run(&["go"]).await.ok();
        assert_eq!(project.read("scripts/key"), script, "{command}");
        assert_eq!(project.read("other"), "echo changed", "{command}");
    }
}

#[tokio::test]
async fn anthropics_auth_token_is_a_bearer_token_and_gives_way_to_a_key() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::bare()
        .with_env("ANTHROPIC_BASE_URL", &model.url())
        .with_env("ANTHROPIC_AUTH_TOKEN", SECRET);
    project.run(&["go"]).await.ok();
    project.with_env("ANTHROPIC_API_KEY", "dummy-key").run(&["go"]).await.ok();
    assert_eq!(sent(&model, "authorization"), [format!("Bearer {SECRET}"), String::new()]);
    assert_eq!(sent(&model, "x-api-key"), ["", "dummy-key"]);
    assert_eq!(model.requests()[0].model, "claude-sonnet-5-6");
}

#[tokio::test]
async fn anthropics_auth_token_does_not_displace_another_providers_key() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::bare()
        .with_env("ANTHROPIC_BASE_URL", &model.url())
        .with_env("ANTHROPIC_AUTH_TOKEN", SECRET)
        .with_env("OPENAI_BASE_URL", &model.url())
        .with_env("OPENAI_API_KEY", "dummy-key");
    project.run(&["go"]).await.ok();
    assert_eq!(sent(&model, "authorization"), ["Bearer dummy-key"]);
}

#[tokio::test]
async fn with_agent_vault_a_token_goes_through_it_and_a_fetched_key_does_not() {
    let (model, vault) = (ScriptedModel::serve(|_| says("ok")).await, VaultServer::start().await);
    let base_url = model.url().replace("127.0.0.1", "api.localhost");
    let project = with_provider(json!({"type": "anthropic", "base_url": base_url}), "m")
        .with_env("AGENT_VAULT_URL", &vault.url)
        .with_env("AGENT_VAULT_EMAIL", EMAIL)
        .with_env("AGENT_VAULT_PASSWORD", PASSWORD)
        .with_env("ANTHROPIC_AUTH_TOKEN", SECRET);
    project.run(&["go"]).await.ok();
    assert_eq!(sent(&model, "authorization"), [format!("Bearer {SECRET}")]);
    let direct = json!({"type": "anthropic", "base_url": model.url(), "key_command": COUNTER});
    project.configure(|config| config["providers"]["p"] = direct);
    project.run(&["go"]).await.ok();
    assert_eq!(sent(&model, "x-api-key"), ["", "dummy-fetched-key-1"]);
}

#[tokio::test]
async fn doctor_checks_a_classifier_against_its_own_list() {
    let model = ScriptedModel::sequence([]).await;
    model.route("/v1/models", json!({"models": [{"name": "jev-latest"}]}));
    let project = with_provider(json!({"type": "typesafe", "base_url": model.url()}), "jev-latest");
    assert_eq!(finding(&project).await["detail"], "it answers, and lists your models");
}
