//! What a store does, whichever database it is in.

use std::sync::{Arc, Mutex};

use planck_sidecar_kit::{Delivery, Sidecar, Tool};
use reqwest::Method;

use super::*;
use crate::sidecars::Hosted;

/// NUL, and what stands for it in PostgreSQL.
pub const ODD: &str = "nul \0 and \u{ffff}0 \u{ffff}1 \u{ffff}\0 'é' %_\\";
/// Of all days, so that no test depends on when midnight comes.
pub const USAGE: &str = "/api/usage?from=2020-01-01&by=team,agent,model";

#[tokio::test]
async fn sqlite_keeps_it() {
    let model = echo().await;
    contract(&Project::new(&model), &model).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgresql_keeps_it() {
    let model = echo().await;
    let (project, _cluster) = project_on_postgres(&model).await;
    contract(&project, &model).await;
    assert!(!project.workspace().state_dir().join("planck.db").exists());
}

/// What a persistence hook has been given: each message's text, and each erased session's id.
pub fn mirror(project: &Project) -> (Hosted, impl Fn() -> Vec<String> + use<>) {
    let given = Arc::new(Mutex::new(Vec::new()));
    let list = given.clone();
    let hook = Tool::persistence("mirror", move |delivery: Delivery, _| {
        let texts = delivery.messages.into_iter().map(|message| message.text);
        list.lock().unwrap().extend(texts.chain(delivery.purged));
        std::future::ready(Ok::<_, &str>(None))
    });
    let hosted = project.host("kit", Sidecar::new("kit").tool(hook.automatic(true)));
    (hosted, move || given.lock().unwrap().clone())
}

pub fn set_prices(project: &Project) {
    project.configure(|config| config["models"][0]["price"] = json!({"input": 100, "output": 100}));
}

async fn contract(project: &Project, model: &ScriptedModel) {
    set_prices(project);
    project
        .write(".planck/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\nGo.");
    let (_hosted, delivered) = mirror(project);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask(ODD).await;
    // The kill may repeat the last delivery, so this turn must not be in it.
    until(async || delivered().len() == 2).await;
    chat.ask("Two Walruses").await;
    let (id, events) = (chat.id.clone(), chat.listener.seen.clone());
    let texts = [ODD, &format!("Re: {ODD}"), "Two Walruses", "Re: Two Walruses"];
    until(async || delivered() == texts).await;
    server.kill().await;

    let server = project.serve().await;
    let mut replay = server.rejoin(&id, Some(0)).await;
    assert_eq!([replay.through("idle").await, replay.through("idle").await].concat(), events);
    pages(&server, &id, &texts).await;
    lists(&server, &id).await;
    edits(&server, &id).await;
    assert!(model.requests().last().unwrap().mentions("Two seals"));
    assert_eq!(model.rejections(), [""; 0]);

    let detail = replay.detail().await;
    let usage = server.get(USAGE).await;
    let (cost, total) =
        (detail["cost"].as_f64().unwrap(), usage["total"]["cost"].as_f64().unwrap());
    assert!(cost > 0.0 && (cost - total).abs() < 1e-9, "{detail} {usage}");
    assert_eq!(usage["rows"][0]["team"], "default");
    server.ok(Method::DELETE, &replay.path("?purge=true"), Value::Null).await;
    assert_eq!(server.send(Method::GET, &replay.path(""), Value::Null).await.0, 404);
    assert_eq!(server.get(USAGE).await["total"], usage["total"]);
    let mut later = server.chat().await;
    later.ask("later").await;
    until(async || delivered().ends_with(&[id.clone(), "later".into(), "Re: later".into()])).await;
    assert_eq!(delivered().iter().filter(|text| *text == ODD).count(), 1);
}

fn field<'a>(list: &'a Value, name: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[name].as_str().unwrap()).collect()
}

async fn pages(server: &Server, id: &str, texts: &[&str]) {
    let page = async |rest: &str| server.get(&format!("/api/sessions/{id}/{rest}")).await;
    let all = page("snapshot").await;
    assert_eq!(field(&all["messages"], "text"), texts);
    let (second, lead) = (&all["messages"][1]["id"], field(&all["messages"], "agent_id")[0]);
    for (query, expected, has_more) in [
        ("limit=1".to_owned(), &texts[3..], true),
        (format!("before={second}"), &texts[..1], false),
        (format!("after={second}&limit=1"), &texts[2..3], true),
        (format!("agent_id={lead}"), texts, false),
    ] {
        let found = page(&format!("messages?{query}")).await;
        assert_eq!(field(&found["messages"], "text"), expected, "{query}");
        assert_eq!(found["has_more"], has_more, "{query}");
    }
}

async fn lists(server: &Server, id: &str) {
    let other = server.ok(Method::POST, "/api/sessions", json!({"name": "Other"})).await;
    let (other, path) = (other["id"].as_str().unwrap(), format!("/api/sessions/{id}"));
    assert_eq!(field(&server.get("/api/sessions").await, "name"), ["Other", ODD]);
    assert_eq!(field(&server.get(&format!("/api/sessions?before={other}")).await, "id"), [id]);
    assert_eq!(field(&server.get("/api/sessions?q=two+wALRUS").await, "id"), [id]);
    assert_eq!(server.get("/api/sessions?q=narwhal").await, json!([]));
    assert_eq!(server.send(Method::GET, "/api/sessions/a%00b", Value::Null).await.0, 404);
    assert_eq!(server.ok(Method::PATCH, &path, json!({"name": "a\0b"})).await["name"], "a\0b");
    server.ok(Method::DELETE, &path, Value::Null).await;
    assert_eq!(field(&server.get("/api/sessions").await, "status"), ["active", "closed"]);
}

async fn edits(server: &Server, id: &str) {
    let mut chat = server.rejoin(id, None).await;
    let third = server.get(&chat.path("/messages")).await["messages"][2]["id"].clone();
    chat.post("/prompt", json!({"text": "Two seals", "replace": third})).await;
    chat.through("idle").await;
    assert_eq!(chat.transcript().await[2..], ["user: Two seals", "assistant: Re: Two seals"]);
    assert_eq!(chat.detail().await["status"], "active");
    let whole = chat.transcript().await;
    assert_eq!(chat.post("/undo", Value::Null).await["text"], "Two seals");
    assert_eq!(chat.transcript().await, whole[..2]);
    chat.post("/redo", Value::Null).await;
    assert_eq!(chat.transcript().await, whole);
    let mut chat = server.rejoin(id, None).await;
    // The second load of a skill updates the row of the first.
    for _ in 0..2 {
        assert_eq!(only(&chat.ask("/tidy").await, "turn_end")["outcome"], "done");
    }
}
