//! Agents, rounds, todo items and memory.

use std::sync::atomic::{AtomicU32, Ordering};

use reqwest::Method;

use super::{assert_carries_on, begin, call, obey, serve};
use crate::support::*;

fn crew(model: &ScriptedModel, size: usize) -> Project {
    let workers = (1..size).map(|number| member(&format!("w{number}"), &[]));
    let members = Vec::from_iter([member("lead", &["subagent"])].into_iter().chain(workers));
    Project::new(model).with_team(&members)
}

#[tokio::test]
async fn a_session_has_64_agents() {
    let model = ScriptedModel::serve(obey).await;
    let project = crew(&model, 63);
    let server = serve(&project).await;
    let mut chat = begin(&server).await;
    let worker = |name| json!({"type": "helper", "name": name, "system_prompt": "You help."});
    call(&mut chat, "spawn_agent", worker("last")).await.unwrap();
    for (tool, arguments) in
        [("spawn_agent", worker("extra")), ("subagent", json!({"prompt": "look"}))]
    {
        assert_has(&call(&mut chat, tool, arguments).await.unwrap_err(), "at most 64 agents");
    }
    assert_eq!(chat.detail().await["agents"].as_array().unwrap().len(), 64);
    call(&mut chat, "destroy_agent", json!({"agent_id": "last"})).await.unwrap();
    call(&mut chat, "spawn_agent", worker("extra")).await.unwrap();
    assert_carries_on(&server, chat).await;
}

#[tokio::test]
async fn a_team_file_has_64_agents() {
    let model = ScriptedModel::serve(obey).await;
    let project = crew(&model, 65);
    let server = serve(&project).await;
    let (status, reply) = server.send(Method::POST, "/api/sessions", json!({})).await;
    assert_eq!(status, 422, "{reply}");
    assert_has(&reply["error"], "at most 64 agents");
    assert_eq!(server.get("/api/sessions").await, json!([]));

    let mut team: Value = project.read(".planck/teams/crew/TEAM.json").parse().unwrap();
    team["members"].as_array_mut().unwrap().pop();
    project.write(".planck/teams/crew/TEAM.json", team.to_string());
    let chat = begin(&server).await;
    assert_eq!(chat.detail().await["agents"].as_array().unwrap().len(), 64);
    assert_carries_on(&server, chat).await;
}

#[tokio::test]
async fn a_turn_has_1000_rounds() {
    let rounds = AtomicU32::new(0);
    let model = ScriptedModel::serve(move |request| match request.last_user() {
        "go" => calls("x", json!({"n": rounds.fetch_add(1, Ordering::Relaxed)})),
        _ => says("done"),
    })
    .await;
    let project = Project::new(&model).with_env("PLANCK_TOOLS", "read");
    project.configure(|config| config["default_model"] = json!("chat"));
    let server = serve(&project).await;
    let mut chat = begin(&server).await;
    let events = chat.ask("go").await;
    assert_has(&only(&events, "error")["reason"], "limit of 1000 rounds");
    assert_eq!(named(&events, "tool_end").len(), 1000);
    assert_carries_on(&server, chat).await;
}

#[tokio::test]
async fn a_subagent_has_30_rounds() {
    let is_on = |request: &Request, task: &str| {
        request.system.starts_with("You do one task") && request.last_user().contains(task)
    };
    let model = ScriptedModel::serve(move |request| match request.replies() {
        29 if is_on(request, "near") => says("Found it."),
        round if is_on(request, "") => {
            says("Still looking.").and_calls("glob", json!({"pattern": round.to_string()}))
        }
        _ => obey(request),
    })
    .await;
    let project = Project::new(&model);
    let server = serve(&project).await;
    let mut chat = begin(&server).await;
    assert_has(&call(&mut chat, "subagent", json!({"prompt": "near"})).await.unwrap(), "Found it.");
    let stopped = call(&mut chat, "subagent", json!({"prompt": "far off"})).await.unwrap_err();
    assert_has(&stopped, "limit of 30 rounds in one turn. Its last words: Still looking.");
    assert_eq!(model.requests().iter().filter(|it| is_on(it, "far off")).count(), 30);
    assert_carries_on(&server, chat).await;
}

#[tokio::test]
async fn a_todo_list_has_20_items() {
    let model = ScriptedModel::serve(obey).await;
    let project = Project::new(&model);
    let server = serve(&project).await;
    let mut chat = begin(&server).await;
    let list =
        |text, count| json!({"items": vec![json!({"content": text, "status": "pending"}); count]});
    let shown = call(&mut chat, "todo", list("kept", 20)).await.unwrap();
    assert_eq!(shown.lines().count(), 20);
    // So that the refusal comes with the third round's reminder, which shows what the list holds.
    chat.ask("go on").await;
    assert_has(
        &call(&mut chat, "todo", list("refused", 21)).await.unwrap_err(),
        "at most 20 items",
    );
    let request = model.requests().pop().unwrap();
    assert_has(request.last_user(), &shown);
    assert_carries_on(&server, chat).await;
}

#[tokio::test]
async fn a_memory_has_2200_characters() {
    let model = ScriptedModel::serve(obey).await;
    let project = Project::new(&model);
    let server = serve(&project).await;
    let mut chat = begin(&server).await;
    let mut update = async |arguments| call(&mut chat, "update_memory", arguments).await;
    let nearly = "é".repeat(2_198);
    update(json!({"content": nearly})).await.unwrap();
    for over in
        [json!({"content": "ab"}), json!({"content": "x".repeat(2_201), "action": "overwrite"})]
    {
        let refusal = update(over).await.unwrap_err();
        assert_has(&refusal, "2201 characters, and the limit is 2200");
        assert!(refusal.ends_with(&nearly), "{refusal}");
    }
    assert_has(&update(json!({"content": "a"})).await.unwrap(), "2200 of 2200");
    assert_eq!(update(json!({})).await.unwrap(), format!("{nearly}\na"));
    assert_carries_on(&server, chat).await;
}
