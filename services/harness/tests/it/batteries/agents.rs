//! The batteries as agents meet them, in the one binary.

use reqwest::Method;

use crate::support::*;

fn recall(query: &str) -> Reply {
    calls("session_search", json!({"query": query}))
}

/// Searches for what follows `recall ` in a prompt, and answers with the result.
async fn recalling() -> ScriptedModel {
    ScriptedModel::serve(|request| {
        match (request.items.last().unwrap(), request.last_user().strip_prefix("recall ")) {
            _ if request.tools.is_empty() => says("They talked."),
            (Item::Result { text, .. }, _) => says(text),
            (_, Some(query)) => recall(query),
            _ => says("Noted."),
        }
    })
    .await
}

fn files_holding(folder: &std::path::Path, word: &str) -> Vec<std::path::PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let holding = paths.flat_map(|path| match std::fs::read(&path) {
        Ok(bytes) => Vec::from_iter(String::from_utf8_lossy(&bytes).contains(word).then_some(path)),
        Err(_) => files_holding(&path, word),
    });
    holding.collect()
}

#[tokio::test]
async fn the_default_agent_has_every_battery_within_twelve_kilobytes() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    project.run(&["go"]).await.ok();
    let project = project.with_env("SEARXNG_URL", &model.url());
    project.run(&["go"]).await.ok();
    let [without, with] = &model.requests()[..] else { panic!("expected two requests") };
    for tool in ["read", "search_workspace", "session_search", "web_fetch", "update_memory"] {
        assert!(without.tools.contains(&tool.to_owned()), "{tool}");
    }
    assert_eq!(
        with.tools.iter().filter(|tool| !without.tools.contains(tool)).collect::<Vec<_>>(),
        ["search_web"]
    );
    assert!(with.bytes <= 12_000, "{}", with.bytes);
    // A run that calls no battery has started none of their work.
    assert!(!project.workspace().state_dir().join("index").exists());
}

#[tokio::test]
async fn a_file_just_written_is_found_and_a_deleted_one_is_not() {
    let search = || calls("search_workspace", json!({"query": "zebra"}));
    let write = calls("write", json!({"path": "src/zoo.rs", "content": "fn feedZebra() {}\n"}));
    let model = ScriptedModel::sequence([
        search(),
        write,
        search(),
        bash("rm -r src"),
        search(),
        says("ok"),
    ])
    .await;
    Project::new(&model).run(&["go"]).await.ok();
    let request = model.requests().pop().unwrap();
    assert_eq!(
        request
            .results()
            .iter()
            .step_by(2)
            .map(|hits| hits.contains("src/zoo.rs:1"))
            .collect::<Vec<_>>(),
        [false, true, false]
    );
}

#[tokio::test]
async fn what_compaction_removed_from_this_conversation_is_found() {
    let model = recalling().await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask(&format!("The staging host is called quillfeather. {}", "Filler. ".repeat(240))).await;
    // These take the room for prompts that are kept beside a summary.
    for number in 0..5 {
        chat.ask(&format!("{number} {}", "Filler. ".repeat(200))).await;
    }
    for prompt in ["Thanks.", "/compact", "Go on."] {
        chat.ask(prompt).await;
    }
    assert!(!model.requests().pop().unwrap().mentions("quillfeather"));
    assert_has(&only(&chat.ask("recall staging host").await, "tool_end")["result"], "quillfeather");
}

#[tokio::test]
async fn a_run_beside_a_server_finds_every_session_until_one_is_purged() {
    let model = recalling().await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut doomed = server.chat().await;
    doomed.ask("The vault code is marzipan.").await;
    project.run(&["The gate code is nougat."]).await.ok();
    let mut chat = server.chat().await;
    assert_has(&only(&chat.ask("recall gate").await, "tool_end")["result"], "nougat");
    let found = project.run(&["recall vault"]).await.ok();
    assert_has(&found.answer(), "marzipan");
    // The session that recalled it holds a copy.
    for session in [&doomed.id, &found.session()] {
        server
            .ok(Method::DELETE, &format!("/api/sessions/{session}?purge=true"), Value::Null)
            .await;
    }
    assert!(!project.run(&["recall vault"]).await.ok().answer().contains("marzipan"));
    until(async || files_holding(project.workspace().state_dir(), "marzipan").is_empty()).await;
}

#[tokio::test]
async fn a_lost_index_is_rebuilt_from_the_log() {
    let model = recalling().await;
    let project = Project::new(&model);
    project.run(&["The gate code is nougat, and the vault code is marzipan."]).await.ok();
    project.run(&["recall nothing"]).await.ok();
    std::fs::remove_dir_all(project.workspace().state_dir().join("index")).unwrap();
    assert_has(&project.run(&["recall vault"]).await.ok().answer(), "marzipan");
}
