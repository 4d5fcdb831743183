//! `update_memory`.

use crate::support::*;

fn remember(content: &str) -> Reply {
    calls("update_memory", json!({"content": content}))
}

#[tokio::test]
async fn memory_outlasts_compaction_sessions_and_restarts_and_rewrites_no_request() {
    let replies = [
        remember("The port is 8123."),
        says(&"Noted. ".repeat(200)),
        says("two"),
        says("A summary."),
        says("three"),
        says("four"),
    ];
    let model = ScriptedModel::sequence(replies).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for prompt in ["one", "two", "/compact", "three"] {
        chat.ask(prompt).await;
    }
    server.kill().await;
    project.run(&["four"]).await.ok();
    let requests = model.requests();
    assert!(requests[2].extends(&requests[1]) && !requests[2].system.contains("8123"));
    for later in &requests[4..] {
        assert!(later.system.ends_with("Your memory:\nThe port is 8123."), "{}", later.system);
    }
    assert_eq!(requests[4].last_user(), "three");
}

#[tokio::test]
async fn each_team_and_name_has_its_own_and_only_an_agent_with_the_tool_is_shown_it() {
    let asks = calls("call_agent", json!({"agent_id": "clerk", "question": "Well?"}));
    let lead = vec![remember("lead fact"), asks.clone(), says("ok"), asks, says("ok"), says("ok")];
    let model = ScriptedModel::by_model([
        ("lead", lead),
        ("clerk", vec![remember("clerk fact"), says("ok"), says("ok")]),
    ])
    .await;
    let team = [member("lead", &["update_memory"]), member("clerk", &["update_memory"])];
    let project = Project::new(&model).with_team(&team);
    project.run(&["go"]).await.ok();
    let project = project.with_team(&[member("lead", &[]), team[1].clone()]);
    project.run(&["go"]).await.ok();
    project.write(
        ".planck/teams/other/TEAM.json",
        json!({"name": "Other", "members": team}).to_string(),
    );
    project.run(&["--team", "other", "go"]).await.ok();
    assert!(model.requests_for("lead").iter().all(|request| !request.system.contains("fact")));
    assert!(
        model.requests_for("clerk").pop().unwrap().system.ends_with("Your memory:\nclerk fact")
    );
}

#[tokio::test]
async fn only_an_overwrite_with_content_replaces_the_text() {
    let project = Project::bare();
    let batteries = project.batteries().await;
    assert_eq!(batteries.ok("update_memory", json!({})).await, "Your memory is empty.");
    batteries.ok("update_memory", json!({"content": "kept"})).await;
    batteries.fails("update_memory", json!({"text": "misnamed", "action": "overwrite"})).await;
    assert_eq!(batteries.ok("update_memory", json!({"action": "overwrite"})).await, "kept");
    batteries.ok("update_memory", json!({"content": "short", "action": "overwrite"})).await;
    assert_eq!(batteries.ok("update_memory", json!({"content": ""})).await, "short");
}

#[tokio::test]
async fn odd_names_stay_apart_and_processes_that_append_at_once_lose_nothing() {
    let project = Project::bare();
    let processes = [project.batteries().await, project.batteries().await];
    let names = ["../x", "..", "x", "a/b", "ab", "研究", "调查"];
    let writes = names.iter().flat_map(|name| (0..6).map(move |number| (name, number))).map(
        |(name, number)| {
            processes[number % 2].call_as(
                "update_memory",
                json!({"content": format!("{name} {number}")}),
                json!({"team": name, "agent": name}),
            )
        },
    );
    futures::future::try_join_all(writes).await.unwrap();
    for name in names {
        let text = processes[0]
            .call_as("update_memory", json!({}), json!({"team": name, "agent": name}))
            .await
            .unwrap();
        let mut lines: Vec<_> = text.lines().collect();
        lines.sort();
        assert_eq!(lines, (0..6).map(|number| format!("{name} {number}")).collect::<Vec<_>>());
    }
    assert_eq!(
        std::fs::read_dir(project.workspace().state_dir().join("memory")).unwrap().count(),
        names.len()
    );
}

#[tokio::test]
async fn a_file_that_a_person_has_edited_is_read_and_one_that_is_damaged_can_be_overwritten() {
    let project = Project::bare();
    let (batteries, file) =
        (project.batteries().await, project.workspace().state_dir().join("memory/crew/lead.md"));
    let update = async |arguments| {
        batteries
            .call_as("update_memory", arguments, json!({"team": "crew", "agent": "Lead"}))
            .await
    };
    update(json!({"content": "first"})).await.unwrap();
    std::fs::write(&file, "\u{feff}café\r\nthé\r\n").unwrap();
    assert_eq!(update(json!({})).await.unwrap(), "café\nthé");
    std::fs::write(&file, b"caf\xe9").unwrap();
    assert_has(&update(json!({"content": "more"})).await.unwrap_err(), "lead.md cannot be read");
    update(json!({"content": "anew", "action": "overwrite"})).await.unwrap();
    assert_eq!(std::fs::read_to_string(file).unwrap(), "anew");
}
