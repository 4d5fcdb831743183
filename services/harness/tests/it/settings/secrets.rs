//! The secret store.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::set_secret;
use crate::support::*;

const NAME: &str = "ANTHROPIC_API_KEY";

/// A project whose default model wants a key.
async fn keyed() -> (ScriptedModel, Project) {
    let model = ScriptedModel::serve(|_| says("Hello.")).await;
    let project = Project::new(&model);
    project.configure(|config| config["providers"]["anthropic"]["has_api_key"] = json!(true));
    (model, project)
}

fn last_key(model: &ScriptedModel) -> String {
    model.requests().last().unwrap().headers["x-api-key"].to_str().unwrap().to_owned()
}

#[tokio::test]
async fn each_source_wins_over_the_next_with_no_restart() {
    let (model, project) = keyed().await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let mut key_in_use = async || {
        chat.ask("Hi").await;
        last_key(&model)
    };
    project.write("../home/.planck/.env", format!("{NAME}=dummy-global-file"));
    assert_eq!(key_in_use().await, "dummy-global-file");
    set_secret(&project, &[NAME, "--global"], "\u{feff}dummy-global-store\r\n").await.ok();
    assert_eq!(key_in_use().await, "dummy-global-store");
    set_secret(&project, &[NAME], "dummy-own-store\n").await.ok();
    assert_eq!(key_in_use().await, "dummy-own-store");
    project.write(".planck/.env", format!("{NAME}=dummy-project-file"));
    assert_eq!(key_in_use().await, "dummy-project-file");

    let saved = set_secret(&project, &[NAME], "dummy-own-store").await.ok();
    assert_has(&saved.stderr, "also set in the project's .env, which wins");
    let listed = project.planck(&["secret", "list"]).await.ok().stdout;
    assert_eq!(listed.matches("shadowed by the project's .env").count(), 3, "{listed}");
    assert!(!listed.contains("dummy"), "{listed}");

    project.write(".planck/.env", "");
    project.planck(&["secret", "remove", NAME]).await.ok();
    assert_eq!(key_in_use().await, "dummy-global-store");
    let again = project.planck(&["secret", "remove", NAME]).await.exited(2);
    assert_has(&again.stderr, "there is one in the global store");
}

#[tokio::test]
async fn secrets_are_private_and_outside_the_project_and_leave_its_trust_alone() {
    let project = Project::bare();
    project.write(".planck/config.json", r#"{"allow_hosts": ["localhost:3000"]}"#);
    project.planck(&["trust"]).await.ok();
    let names: Vec<_> = (0..6).map(|number| format!("TOKEN_{number}")).collect();
    let saves = names.iter().map(async |name| set_secret(&project, &[name], "dummy").await.ok());
    futures::future::join_all(saves).await;

    let store = project.workspace().state_dir().join("secrets.json");
    assert_eq!(store.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let stored: Value = serde_json::from_str(&fs::read_to_string(store).unwrap()).unwrap();
    assert_eq!(stored["version"], 1);
    assert_eq!(stored["secrets"].as_object().unwrap().keys().cloned().collect::<Vec<_>>(), names);
    assert_eq!(fs::read_dir(project.path(".planck")).unwrap().count(), 1);
    assert_eq!(project.serve().await.get("/api/notices").await, json!([]));
}

#[tokio::test]
async fn an_untrusted_project_gets_no_key_of_the_users() {
    let model = ScriptedModel::serve(|_| says("Hello.")).await;
    let project = Project::bare();
    let config = json!({
        "providers": {"own": {"type": "anthropic", "base_url": model.url()}},
        "models": [{"id": "own", "model": "own", "provider": "own"}],
    });
    project.write(".planck/config.json", config.to_string());
    set_secret(&project, &[NAME], "dummy-own-store").await.ok();
    project.write("../home/.planck/.env", format!("{NAME}=dummy-global-file"));
    symlink(project.home().join(".planck/.env"), project.path(".planck/.env")).unwrap();

    assert_has(&project.run(&["Hi"]).await.ok().stderr, "planck trust");
    assert!(!model.requests()[0].headers.contains_key("x-api-key"));

    fs::remove_file(project.path(".planck/.env")).unwrap();
    project.planck(&["trust"]).await.ok();
    project.run(&["Hi"]).await.ok();
    assert_eq!(last_key(&model), "dummy-own-store");
}

#[tokio::test]
async fn no_refusal_repeats_a_value() {
    let project = Project::bare();
    let cases: [(&[&str], &str, &str); 7] = [
        (&["TOKEN", "dummy-value"], "", "give only the name"),
        (&["TOKEN", "-----BEGIN dummy-value"], "", "give only the name"),
        (&["TOKEN=dummy-value"], "", "give only the name"),
        (&["dummy-value"], "x", "letters, digits"),
        (&["PLANCK_API_KEY"], "dummy-value", "are settings"),
        (&["TOKEN"], " \n", "empty"),
        (&["TOKEN"], &"dummy-value".repeat(2_000), "16 KB"),
    ];
    for (args, value, complaint) in cases {
        let run = set_secret(&project, args, value).await.exited(2);
        assert_has(&run.stderr, complaint);
        assert!(!run.stderr.contains("dummy"), "{}", run.stderr);
    }

    for (text, complaint) in [
        (r#"{"version": 1, "secrets": {"TOKEN": "dummy-value"}}"#, "damaged"),
        (r#"{"version": 1, "secrets": {"TOKEN": {"value": "dummy-value"#, "damaged"),
        (r#"{"version": 2, "secrets": "dummy-value"}"#, "newer Planck"),
    ] {
        project.write("../home/.planck/secrets.json", text);
        let saved = set_secret(&project, &["OTHER", "--global"], "x").await;
        for run in [saved, project.planck(&["secret", "list"]).await, project.run(&["Hi"]).await] {
            let run = run.exited(2);
            assert_has(&run.stderr, complaint);
            assert!(!run.stderr.contains("dummy"), "{}", run.stderr);
        }
        assert_eq!(project.read("../home/.planck/secrets.json"), text);
    }
}
