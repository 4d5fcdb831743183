//! Edits of `config.json`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use reqwest::Method;

use super::{global_config, refused, unconfigured};
use crate::support::*;

const GLOBAL: &str = "/api/defaults/global";
const OWN: &str = "/api/defaults/workspace";

fn daily(limit: u32) -> Value {
    json!({"budget": {"daily_usd": limit}})
}

#[tokio::test]
async fn an_edit_keeps_the_rest_of_the_file_its_mode_and_its_link() {
    let project = Project::bare();
    let before = "\u{feff}{\r\n\t\"zèbre\": [\r\n\t\t1.5\r\n\t],\r\n\t\"default_team\": \"default\",\r\n\t\"embeddings\": \"off\"\r\n}\r\n";
    project.write("../home/dotfiles/planck.json", before);
    let (real, link) =
        (project.home().join("dotfiles/planck.json"), project.home().join(".planck/config.json"));
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    symlink("../dotfiles/planck.json", &link).unwrap();
    let server = project.serve().await;

    server.ok(Method::PATCH, GLOBAL, json!({"default_team": "dev-team"})).await;
    assert_eq!(fs::read_to_string(&real).unwrap(), before.replace("\"default\"", "\"dev-team\""));
    assert!(link.is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(server.ok(Method::POST, "/api/sessions", json!({})).await["team"], "dev-team");
}

#[tokio::test]
async fn a_bad_or_stale_edit_changes_nothing() {
    let project = unconfigured().with_team(&[member("lead", &[])]);
    project.configure(|config| config["default_team"] = json!("default"));
    let server = project.serve().await;
    let shown = server.get(GLOBAL).await["version"].clone();
    project.configure(|config| config["top_skills"] = json!(3));
    let before = global_config(&project);
    for (changes, status, complaint) in [
        (json!({"default_model": "absent"}), 400, "no model"),
        (json!({"default_team": "absent"}), 400, "no team `absent`"),
        (json!({"default_team": "crew"}), 400, "this project's own"),
        (json!({"budget": {"daily_usd": -1}}), 400, "0 or more"),
        (json!({"budget": {"dayly_usd": 1}}), 400, "daily_usd"),
        (json!({"sandbox": "off"}), 400, "cannot be set"),
        (json!({"budget": {"daily_usd": 1}, "version": shown}), 409, "has changed"),
    ] {
        refused(&server, (Method::PATCH, GLOBAL), changes, status, complaint).await;
    }
    assert_eq!(global_config(&project), before);

    project.write("../home/.planck/config.json", "{\n  // mine\n}");
    refused(&server, (Method::PATCH, GLOBAL), daily(1), 422, "config.json:2:3").await;
    assert_eq!(project.read("../home/.planck/config.json"), "{\n  // mine\n}");
}

#[tokio::test]
async fn edits_from_many_processes_are_all_kept() {
    let project = unconfigured();
    let server = project.serve().await;
    let hosts: Vec<_> = (0..5).map(|number| format!("host{number}.test")).collect();
    let rules = hosts.iter().map(async |host| {
        project.planck(&["credential", "add", host, "TOKEN", "--global"]).await.ok()
    });
    tokio::join!(futures::future::join_all(rules), server.ok(Method::PATCH, GLOBAL, daily(7)));

    let config = global_config(&project);
    assert_eq!(config["credentials"].as_array().unwrap().len(), hosts.len());
    assert_eq!(config["budget"], json!({"daily_usd": 7}));
}

#[tokio::test]
async fn an_edit_keeps_a_projects_trust_and_never_grants_it() {
    let project = unconfigured();
    project.configure(|config| config["budget"] = json!({"daily_usd": 1}));
    let server = project.serve().await;
    let raise = async |limit| server.ok(Method::PATCH, OWN, daily(limit)).await["warnings"].clone();
    // The project has nothing but what its user saves.
    assert_eq!(raise(2).await, json!([]));
    assert_eq!(raise(3).await, json!([]));

    project.write(
        ".planck/config.json",
        r#"{"credentials": [{"host": "a.test", "secret": "TOKEN"}]}"#,
    );
    assert_has(&raise(4).await[0], "planck trust");
    assert_eq!(server.get("/api/credentials").await, json!([]));

    project.planck(&["trust"]).await.ok();
    assert_eq!(raise(5).await, json!([]));
    assert_eq!(server.get("/api/credentials").await[0]["source"], "project");

    // Harmless today, but trust would hand it a key that the user adds tomorrow.
    project.write(
        ".planck/config.json",
        r#"{"providers": {"own": {"type": "openai", "base_url": "http://localhost:1"}}}"#,
    );
    assert_has(&raise(6).await[0], "planck trust");
}

#[tokio::test]
async fn no_file_is_shown_or_changed_through_a_link_that_leaves_the_project() {
    let project = unconfigured();
    let team = json!({"members": [member("lead", &[])]}).to_string();
    let files =
        [("config.json", "{}"), ("skills/away/SKILL.md", "Away."), ("teams/away/TEAM.json", &team)];
    for (name, text) in files {
        project.write(&format!("../elsewhere/{name}"), text);
    }
    fs::create_dir(project.path(".planck")).unwrap();
    for name in ["config.json", "skills", "teams"] {
        symlink(project.path("../elsewhere").join(name), project.path(".planck").join(name))
            .unwrap();
    }
    let server = project.serve().await;
    for (method, path, body) in [
        (Method::GET, OWN, Value::Null),
        (Method::PATCH, OWN, daily(1)),
        (Method::GET, "/api/skills/away", Value::Null),
        (Method::PATCH, "/api/skills/away", json!({"always_present": true})),
        (Method::GET, "/api/teams/away/file", Value::Null),
        (Method::PUT, "/api/teams/new/file", json!({"text": team})),
    ] {
        refused(&server, (method, path), body, 422, "out of the project").await;
    }
    for (name, text) in files {
        assert_eq!(project.read(&format!("../elsewhere/{name}")), text);
    }
    assert!(!project.path("../elsewhere/teams/new").exists());
}

#[tokio::test]
async fn a_model_goes_with_its_mentions_unless_the_default_depends_on_it() {
    let model = ScriptedModel::sequence([]).await;
    let project = Project::new(&model);
    project.configure(|config| config["models"][1]["fallback"] = json!(["claude", "gpt"]));
    project.write(".planck/config.json", r#"{"default_model": "gemini"}"#);
    let server = project.serve().await;
    refused(&server, (Method::DELETE, "/api/models/gemini"), Value::Null, 409, "another default")
        .await;
    server.ok(Method::DELETE, "/api/models/claude", Value::Null).await;
    let config = global_config(&project);
    assert_eq!(
        (config.get("default_model"), &config["models"][0]["fallback"]),
        (None, &json!(["gpt"]))
    );
}
