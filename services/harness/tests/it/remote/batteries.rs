//! The bundled sidecar as a process of its own, with no settings but the harness's.

use axum::routing::post;
use axum::{Json, Router};

use super::*;

fn search(query: &str) -> Value {
    json!(["search_workspace", {"query": query}])
}

#[tokio::test]
async fn it_has_the_harness_s_settings_as_they_change_and_keeps_its_state_apart() {
    let (mut stack, api) = (Stack::new().await, Echo::start().await);
    stack.set_variable("API_TOKEN", SECRET);
    let (_sidecar, server) = (stack.start("sidecar").await, stack.project().serve().await);
    let host = api.named("api.localhost");
    let fetch = || json!(["web_fetch", {"url": format!("https://{host}/"), "refresh": true}]);
    play_on(&server, [fetch(), json!(["update_memory", {"content": "Tea at five."}])]).await;
    stack.stage.set("credentials", json!([{"host": host, "secret": "API_TOKEN"}]));
    play_on(&server, [fetch()]).await;
    assert_eq!(api.received("authorization"), [String::new(), format!("Bearer {SECRET}")]);

    assert_has(&server.get("/api/memory").await[0]["text"], "Tea at five.");
    assert!(!stack.project().workspace().state_dir().join("memory").exists());
}

#[tokio::test]
async fn harnesses_with_the_same_settings_share_one_set_of_batteries() {
    let stack = Stack::new().await;
    stack.project().write("tea.md", "Boil water.");
    let (mut sidecar, server) = (stack.start("sidecar").await, stack.project().serve().await);
    assert_has(&play_on(&server, [search("water")]).await[0], "tea.md");
    assert_has(&stack.stage.play([search("water")]).await[0], "tea.md");
    sidecar.start_kill().unwrap();
    let log = Run::from(sidecar.wait_with_output().await.unwrap()).stderr;
    assert_eq!(log.matches("starting the batteries").count(), 1, "{log}");
}

#[tokio::test]
async fn a_board_whose_container_starts_after_the_harness_is_down_and_not_missing() {
    let stack = Stack::new().await;
    let server = stack.project().serve().await;
    let (status, body) = server.send(reqwest::Method::GET, "/api/board", Value::Null).await;
    assert_eq!(status, 503, "{body}");
    let _sidecar = stack.start("sidecar").await;
    assert_eq!(server.get("/api/board").await, json!([]));
}

#[tokio::test]
async fn embeddings_go_through_the_vault_which_adds_their_key() {
    let embed = async |Json(body): Json<Value>| {
        let vectors = body["input"].as_array().unwrap().iter().enumerate();
        let vectors = vectors.map(|(index, _)| json!({"index": index, "embedding": [1.0, 0.0]}));
        Json(json!({"data": Value::from_iter(vectors)}))
    };
    let provider = Echo::serving(Router::new().route("/v1/embeddings", post(embed))).await;
    let mut stack = Stack::new().await;
    stack.set_variable("OPENAI_API_KEY", SECRET);
    let entry = json!({"type": "openai", "base_url": format!("https://{}", provider.named("api.localhost"))});
    stack.project().configure(|config| config["providers"]["vectors"] = entry);
    stack.stage.set("embeddings", json!({"provider": "vectors", "model": "small"}));
    stack.project().write("tea.md", "Boil water.");
    // It trusts the vault's authority, and not the provider's.
    let (_sidecar, server) = (stack.start("sidecar").await, stack.project().serve().await);
    play_on(&server, [search("water")]).await;
    until(async || !provider.received("authorization").is_empty()).await;
    assert_eq!(provider.received("authorization")[0], format!("Bearer {SECRET}"));
}

#[tokio::test]
async fn the_model_is_downloaded_through_the_vault() {
    let (mut stack, hub) = (Stack::new().await, Echo::start().await);
    stack.set_variable("HF_ENDPOINT", &format!("https://{}", hub.named("api.localhost")));
    stack.stage.set("embeddings", json!("local"));
    stack.project().write("tea.md", "Boil water.");
    // It trusts the vault's authority, and not the hub's.
    let (_sidecar, server) = (stack.start("sidecar").await, stack.project().serve().await);
    play_on(&server, [search("water")]).await;
    until(async || !hub.received("host").is_empty()).await;
}

#[tokio::test]
async fn while_it_is_down_text_is_still_read_and_then_it_is_found_again() {
    let stack = Stack::new().await;
    stack.project().write("tea.md", "Boil water.");
    let (_workbench, mut sidecar) = (stack.start("workbench").await, stack.start("sidecar").await);
    let server = stack.project().serve().await;
    assert_has(&play_on(&server, [search("water")]).await[0], "tea.md");

    sidecar.kill().await.unwrap();
    let [text, failed] = play_on(&server, [read("tea.md"), search("water")]).await;
    assert_has(&text, "Boil water.");
    assert_has(&failed, "The sidecar `batteries` is not running");
    assert_has(&findings(stack.project(), 1).await, "start the stack's `sidecar`");

    let _sidecar = stack.start("sidecar").await;
    assert_has(&play_on(&server, [search("water")]).await[0], "tea.md");
    assert_has(&stack.stage.play([search("water")]).await[0], "tea.md");
}

#[tokio::test]
async fn doctor_learns_from_it_how_the_servers_are_and_only_with_its_token() {
    let (mut stack, tika) = (Stack::new().await, Echo::plain().await);
    let _sidecar = stack.start("sidecar").await;
    stack.set_variable("TIKA_URL", &format!("http://{}", tika.named("127.0.0.1")));
    let found = findings(stack.project(), 1).await;
    assert_has(&found, "ok documents: the server at TIKA_URL answers");
    assert_has(&found, "ok board: ");

    stack.set_variable("PLANCK_SIDECAR_TOKEN", "dummy-wrong-token");
    let found = findings(stack.project(), 1).await;
    assert_has(&found, "cannot check them: its container has another PLANCK_SIDECAR_TOKEN");
    assert_has(&found, "failed board: ");
    assert_eq!(tika.received("host").len(), 1);
}

#[tokio::test]
async fn advice_on_what_is_down_names_the_stack_s_commands_and_no_address_to_correct() {
    let (mut stack, closed) = (Stack::new().await, ReservedPort::new());
    for variable in ["SEARXNG_URL", "TIKA_URL", "TYPESENSE_URL", "BEADS_URL"] {
        stack.set_variable(variable, &closed.url());
    }
    stack.set_variable("TYPESENSE_API_KEY", SECRET);
    let _sidecar = stack.start("sidecar").await;
    let [failed] = stack.stage.play([json!(["search_web", {"query": "tea"}])]).await;
    assert_has(&failed, "`planck-stack logs searxng`");

    stack
        .project()
        .configure(|config| config["providers"]["openai"]["base_url"] = json!(closed.url()));
    stack
        .project()
        .write(".planck/config.json", json!({"allow_hosts": ["wiki.invalid"]}).to_string());
    let found = findings(stack.project(), 1).await;
    for service in ["searxng", "tika", "typesense", "beads"] {
        assert_has(&found, &format!("`planck-stack logs {service}`"));
    }
    assert_has(&found, "listen where containers reach it");
    assert_has(&found, "`planck-stack trust`");
    assert!(!found.contains("correct its address") && !found.contains("`planck "), "{found}");

    stack.set_variable("AGENT_VAULT_URL", &closed.url());
    assert_has(&findings(stack.project(), 1).await, "`planck-stack logs vault`");
}
