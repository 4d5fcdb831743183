//! Skills, teams and memory.

use reqwest::Method;

use super::{reflected, refused, unconfigured};
use crate::support::*;

const RELEASE: &str = "/api/skills/release";
const FILE: &str = ".planck/skills/release/SKILL.md";

#[tokio::test]
async fn pinning_changes_one_line_of_any_front_matter() {
    let project = unconfigured();
    let server = project.serve().await;
    let pin = async |pinned| {
        server.send(Method::PATCH, RELEASE, json!({"always_present": pinned})).await.0
    };
    for (before, pinned) in [
        (
            "---\n# Why\ndescription: |\n  always_present: no\n---\nalways_present: x",
            "---\n# Why\ndescription: |\n  always_present: no\nalways_present: true\n---\nalways_present: x",
        ),
        (
            "\u{feff}---\r\ndescription: Use when: é\r\n---\r\nGo.\r\n",
            "\u{feff}---\r\ndescription: Use when: é\r\nalways_present: true\r\n---\r\nGo.\r\n",
        ),
    ] {
        project.write(FILE, before);
        assert_eq!((pin(true).await, project.read(FILE).as_str()), (200, pinned));
        assert_eq!((pin(false).await, project.read(FILE).as_str()), (200, before));
    }
    for (before, pinned, after) in [
        ("Go.", true, "---\nalways_present: true\n---\nGo."),
        (
            "---\nalways_present: false\nname: release\n---\nGo.",
            true,
            "---\nname: release\nalways_present: true\n---\nGo.",
        ),
        (
            "---\nmetadata:\n  always_present: true\n---\nGo.",
            false,
            "---\nmetadata:\n  always_present: true\nalways_present: false\n---\nGo.",
        ),
    ] {
        project.write(FILE, before);
        assert_eq!((pin(pinned).await, project.read(FILE).as_str()), (200, after));
    }
    let braced = "---\n{name: release, license: MIT}\n---\nGo.";
    project.write(FILE, braced);
    assert_eq!((pin(true).await, project.read(FILE).as_str()), (422, braced));
}

#[tokio::test]
async fn a_skill_is_saved_only_if_it_loads_and_is_as_it_was_shown() {
    let project = unconfigured();
    project.write(FILE, "First.");
    let server = project.serve().await;
    let stale = server.get(RELEASE).await["version"].clone();
    project.write(FILE, "Second.");
    let version = server.get(RELEASE).await["version"].clone();
    for (text, version, status, complaint) in [
        ("Mine.", &stale, 409, "has changed"),
        ("---\nname: open", &version, 422, "end the front matter"),
        ("---\nname: planck_setup\n---\nMine.", &version, 422, "is taken"),
    ] {
        refused(
            &server,
            (Method::PUT, RELEASE),
            json!({"text": text, "version": version}),
            status,
            complaint,
        )
        .await;
        assert_eq!(project.read(FILE), "Second.");
    }
    let edit = json!({"text": "---\nname: ship\n---\nMine.", "version": version});
    refused(&server, (Method::PUT, "/api/skills/planck_setup"), edit.clone(), 400, "built in")
        .await;
    assert_eq!(server.ok(Method::PUT, RELEASE, edit).await, json!({"name": "ship"}));
    assert_has(&server.get("/api/skills/ship").await["text"], "Mine.");
}

#[tokio::test]
async fn what_the_reflector_wrote_can_be_taken_back_for_good() {
    let (_model, project) = reflected().await;
    let server = project.serve().await;
    let versions = server.get("/api/skills/release/versions").await;
    assert_eq!((&versions[0]["number"], &versions[1]["number"]), (&json!(2), &json!(1)));
    let revert = async |to: usize| {
        let version = server.get(RELEASE).await["version"].clone();
        server
            .send(Method::POST, "/api/skills/release/revert", json!({"to": to, "version": version}))
            .await
            .0
    };
    assert_eq!((revert(3).await, revert(1).await), (404, 200));
    project.run(&["Again."]).await.ok();
    assert_eq!(project.read(FILE), versions[1]["text"]);

    assert_eq!(revert(0).await, 200);
    project.run(&["Again."]).await.ok();
    assert!(!project.path(".planck/skills/release").exists());
}

#[tokio::test]
async fn a_team_is_copied_edited_and_mended() {
    let project = unconfigured();
    let server = project.serve().await;
    let (path, file) = ("/api/teams/mine/file", ".planck/teams/mine/TEAM.json");
    let copy = json!({"text": server.get("/api/teams/dev-team/file").await["text"]});
    let saved = server.ok(Method::PUT, path, copy.clone()).await;
    assert_has(&saved["warnings"][0], "cannot run: no model");
    assert_eq!(
        server.get("/api/teams/mine").await["members"],
        server.get("/api/teams/dev-team").await["members"]
    );
    refused(&server, (Method::PUT, path), copy.clone(), 409, "already").await;
    refused(&server, (Method::PUT, "/api/teams/..%2Fup/file"), copy.clone(), 400, "alias").await;

    let version = server.get(path).await["version"].clone();
    let leaderless = json!({"members": [member("writer", &[])]}).to_string();
    for (text, complaint) in
        [("{\n\"members\": [,]}", "TEAM.json:2"), (&leaderless, "orchestrator")]
    {
        refused(
            &server,
            (Method::PUT, path),
            json!({"text": text, "version": version}),
            422,
            complaint,
        )
        .await;
    }
    assert_eq!(project.read(file), copy["text"]);

    project.write(file, "{");
    let mut edit = json!({"text": copy["text"], "version": version});
    refused(&server, (Method::PUT, path), edit.clone(), 409, "has changed").await;
    edit["version"] = server.get(path).await["version"].clone();
    server.ok(Method::PUT, path, edit).await;
    assert_eq!(project.read(file), copy["text"]);
}

#[tokio::test]
async fn an_edit_of_memory_reaches_the_agent_and_never_undoes_its_own() {
    let keep = calls("update_memory", json!({"content": "Uses tabs."}));
    let model = ScriptedModel::sequence([keep, says("Kept."), says("Yes.")]).await;
    let mut lead = member("lead", &["update_memory"]);
    lead["name"] = json!("Zoë");
    let project = Project::new(&model).with_team(&[lead]);
    let server = project.serve().await;
    let path = "/api/memory/crew/Zoë";
    let edit = |text: &str, shown: &Value| json!({"text": text, "version": shown["version"]});

    let empty = server.get(path).await;
    server.chat().await.ask("Remember.").await;
    refused(&server, (Method::PUT, path), edit("Mine.", &empty), 409, "has changed").await;
    let all = server.get("/api/memory").await;
    let kept: Vec<_> = all.as_array().unwrap().iter().filter(|it| it["text"] != "").collect();
    assert_eq!(
        (kept.len(), &kept[0]["agent"], &kept[0]["text"]),
        (1, &json!("Zoë"), &json!("Uses tabs."))
    );

    refused(&server, (Method::PUT, path), edit(&"é".repeat(2_201), kept[0]), 413, "2200").await;
    server.ok(Method::PUT, path, edit("Uses spaces.", kept[0])).await;
    server.chat().await.ask("Do you remember?").await;
    assert_has(&model.requests()[2].system, "Your memory:\nUses spaces.");
}
