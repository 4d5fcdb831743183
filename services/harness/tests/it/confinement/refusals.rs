//! What the proxy refuses is in the command's result, and a person can allow it.

use reqwest::Method;

use super::*;
use crate::vault::Echo;
use crate::vault::fake::{EMAIL, PASSWORD, VaultServer};

const NOTE: &str = "[The proxy did not forward a request: ";

/// Shows nothing of the proxy's answer, and succeeds whatever that is.
fn fetch(url: &str) -> Value {
    sh(&format!("curl -s --noproxy '' -o /dev/null -w '%{{http_code}}' {url}"))
}

/// Decides the next approval, and returns it.
async fn decide(chat: &mut Chat<'_>, body: Value) -> Value {
    let approval = chat.through("approval").await.pop().unwrap();
    chat.post(&format!("/approvals/{}", approval["id"].as_str().unwrap()), body).await;
    approval
}

#[tokio::test]
#[ignore = "needs bubblewrap, Landlock and curl"]
async fn a_host_that_the_person_allows_is_reached_in_the_same_turn() {
    for mechanism in MECHANISMS {
        let (mut stage, wiki, other) =
            (Stage::new(mechanism).await, Echo::start().await, Echo::plain().await);
        stage.project = Echo::trusted_by(stage.project);
        let server = stage.project.serve().await;
        let (mut chat, closed) = (server.chat().await, format!("http://{}/", other.host()));
        let script = [
            sh("sleep 600 >/dev/null 2>&1 & echo $! >pid"),
            fetch(&wiki.url("/")),
            fetch(&wiki.url("/")),
            fetch(&closed),
            fetch(&closed),
            fetch(server.link.join("/healthz").unwrap().as_str()),
            sh("curl -s --noproxy '' -o /dev/null http://${HTTP_PROXY#*@}/"),
        ];
        // Under bubblewrap, the proxy's port is known inside by another number.
        let script = &script[..if mechanism == "landlock" { 7 } else { 6 }];
        chat.prompt(
            &json!([script, &[sh("kill -0 $(cat pid) && echo alive")]].concat()).to_string(),
        )
        .await;

        let approval = chat.through("approval").await.pop().unwrap();
        for page in [format!("/sessions/{}", chat.id), "/page/inbox".to_owned()] {
            let page =
                server.request(Method::GET, &page).send().await.unwrap().text().await.unwrap();
            assert_has(&page, &format!("wants to reach {}", wiki.host()));
            assert_has(&page, "Allow this host");
        }
        let path = format!("/approvals/{}", approval["id"].as_str().unwrap());
        chat.post(&path, json!({"decision": "allow"})).await;
        let denied = decide(&mut chat, json!({"decision": "deny", "message": "Not that"})).await;
        assert_eq!(denied["name"], other.host());
        chat.through("idle").await;

        let seen = &chat.listener.seen;
        assert_eq!(named(seen, "approval").len(), 2, "{mechanism}");
        let ends = Vec::from_iter(named(seen, "tool_end").into_iter().map(|end| &end["result"]));
        assert_has(ends[1], &format!("{NOTE}{} is a private address", wiki.host()));
        assert_has(ends[1], "The user has now allowed");
        assert_eq!(ends[2], "200");
        assert_has(ends[3], "stays closed: the user denied it, and said: Not that");
        assert_has(ends[4], NOTE);
        assert_has(ends[5], "Planck's own API");
        assert_eq!(ends[ends.len() - 1].text().trim(), "alive");
        assert!(other.received("host").is_empty());
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn with_nobody_to_ask_the_turn_goes_on_and_only_that_command_is_told() {
    let (stage, echo) = (Stage::new("bubblewrap").await, Echo::plain().await);
    let url = format!("http://{}/", echo.host());
    let [refused, next] = stage.play([fetch(&url), sh("echo 'no permission denied here'")]).await;
    assert_has(&refused, NOTE);
    assert!(!next.contains('['), "{next}");

    let server = Server::start(stage.project.command(&["serve", "--port", "0", "--yes"])).await;
    assert_has(&play_on(&server, [fetch(&url)]).await[0], NOTE);
    let mut job = fetch(&url);
    job[1]["background"] = json!(true);
    server.chat().await.prompt(&json!([job]).to_string()).await;
    let is_told =
        |it: &Request| it.last_user().contains("command ended") && it.last_user().contains(NOTE);
    until(async || stage.model.requests().iter().any(is_told)).await;
    assert!(echo.received("host").is_empty());
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn a_restart_during_the_question_runs_nothing_again() {
    let (stage, echo) = (Stage::new("bubblewrap").await, Echo::plain().await);
    let server = stage.project.serve().await;
    let mut chat = server.chat().await;
    let command = format!("echo ran >> runs; curl -s --noproxy '' http://{}/", echo.host());
    chat.prompt(&json!([sh(&command)]).to_string()).await;
    chat.through("approval").await;
    let (id, last) = (chat.id.clone(), chat.listener.last_id());
    server.kill().await;

    let server = stage.project.serve().await;
    let events = server.rejoin(&id, Some(last)).await.through("idle").await;
    assert_eq!(only(&events, "approval_closed")["decision"], "withdrawn");
    assert_eq!(stage.project.read("runs"), "ran\n");
}

#[tokio::test]
#[ignore = "needs Landlock and curl"]
async fn agent_vault_s_refusals_are_read_from_its_log() {
    let (mut stage, vault, echo) =
        (Stage::new("landlock").await, VaultServer::start().await, Echo::plain().await);
    stage.project = (stage.project.with_env("AGENT_VAULT_URL", &vault.url))
        .with_env("AGENT_VAULT_EMAIL", EMAIL)
        .with_env("AGENT_VAULT_PASSWORD", PASSWORD);
    stage.set("unmatched_hosts", json!("deny"));
    let [url, mirror] =
        ["other.localhost", "api.localhost"].map(|it| format!("http://{}/", echo.named(it)));
    let index = mirror.replace("//", "//zoe:dummy-pass-0123@");
    // As the later one, this login would win if it were sent.
    let on_forge = mirror.replace("//", "//zoe:dummy-forge-0123@") + "api/packages/shop/go";
    stage.set("env", json!({"PIP_INDEX_URL": index, "GOPROXY": on_forge}));
    let server = stage.project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt(&json!([fetch(&url), fetch(&url), fetch("$PIP_INDEX_URL")]).to_string()).await;
    decide(&mut chat, json!({"decision": "allow"})).await;
    let [refused, allowed, mirrored] = results(&chat.through("idle").await);
    assert_has(&refused, "has no rule");
    assert_eq!([allowed, mirrored], ["200", "200"]);
    assert_eq!(echo.received("authorization"), ["", "Basic em9lOmR1bW15LXBhc3MtMDEyMw=="]);
}
