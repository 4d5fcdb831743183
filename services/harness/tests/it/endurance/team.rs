//! A team that delegates and runs commands at random, and the audit of what it leaves.

use std::collections::HashSet;
use std::sync::Mutex;

use fastrand::Rng;

use crate::delegation::send;
use crate::support::*;

/// The lead hands work to ann and bob, and ann some of it to bob. Each command appends a word of
/// its own to the file `ran`, and each task is such a word.
pub async fn random_team(seed: u64) -> ScriptedModel {
    let rng = Mutex::new(Rng::with_seed(seed));
    ScriptedModel::serve(move |request| {
        let rng = &mut *rng.lock().unwrap();
        let (word, other) = (format!("w{:x}", rng.u64(..)), format!("w{:x}", rng.u64(..)));
        let is_fresh = matches!(request.items.last(), Some(Item::User(_)));
        let is_order = is_fresh && !request.last_user().starts_with("[Reply");
        let is_order = is_order && !request.last_user().starts_with("[Your task");
        let worker = if rng.bool() { "ann" } else { "bob" };
        let command = format!("echo {word} >> ran");
        match (&*request.model, is_order, rng.u8(..6)) {
            ("lead", true, 0 | 1) => send(worker, &word),
            ("lead", true, 2 | 3) => ask(worker, &word),
            ("lead", true, _) => send("bob", &word)
                .and_calls("call_agent", json!({"agent_id": "ann", "question": other})),
            ("lead", ..) => says("noted, with thanks"),
            ("ann", true, 0) => ask("bob", &word),
            ("ann", true, 1) => send("bob", &word),
            (_, true, 2) => bash(&command)
                .and_calls("write", json!({"path": format!("files/{other}"), "content": other})),
            (_, true, _) | (_, false, 0) => bash(&command).thinking("One more step."),
            _ => says("the work is done"),
        }
    })
    .await
}

/// What a client has been told of a session.
#[derive(Default)]
pub struct Told {
    pub prompts: Vec<String>,
    pub events: Vec<Value>,
}

/// Lets the session finish, then checks it against itself and against what was `told`.
pub async fn audit(project: &Project, server: &Server, id: &str, told: &Told) {
    let mut chat = server.rejoin(id, Some(0)).await;
    chat.at_rest().await;
    // It also takes along what an abort has left in the queue.
    chat.prompt("last").await;
    chat.at_rest().await;
    let position = server.get(&chat.path("/snapshot")).await["position"].as_u64().unwrap();
    while chat.listener.next().await["_id"].as_u64().unwrap() < position {}
    check_events(&chat.listener.seen, &told.events);

    let page = server.get(&chat.path("/messages?limit=1000")).await;
    assert_eq!(page["has_more"], false);
    let messages = page["messages"].as_array().unwrap();
    let said: Vec<_> = messages.iter().filter(|it| it["role"] == "user").collect();
    for prompt in &told.prompts {
        assert!(said.iter().any(|it| it["text"] == **prompt), "`{prompt}` was lost");
    }
    let words = said.iter().map(|it| it["text"].as_str().unwrap());
    assert_unique(words.filter(|text| !text.contains(' ')), "was given twice");
    let ran = std::fs::read_to_string(project.path("ran")).unwrap_or_default();
    assert_unique(ran.lines(), "ran twice");
    check_calls(messages, &ran, &chat.agent("lead").await["id"]);
}

fn check_events(stored: &[Value], seen: &[Value]) {
    let ids: Vec<_> = stored.iter().map(|event| event["_id"].as_u64().unwrap()).collect();
    assert!(ids.is_sorted_by(|a, b| a < b), "{ids:?}");
    let is_streamed = |event: &&Value| event["event"].as_str().unwrap().ends_with("_delta");
    for event in seen.iter().filter(|event| !is_streamed(event) && event["event"] != "retry") {
        assert!(stored.contains(event), "this event was lost: {event}");
    }
    for (start, end) in [("turn_start", "turn_end"), ("tool_start", "tool_end")] {
        assert_eq!(named(stored, start).len(), named(stored, end).len(), "{start} in {stored:#?}");
    }
    assert_eq!(named(stored, "error"), [&Value::Null; 0]);
}

fn check_calls(messages: &[Value], ran: &str, lead: &Value) {
    let (mut certain, mut possible) = (0, 0);
    for message in messages {
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let results: Vec<_> =
                messages.iter().filter(|it| it["call_id"] == call["id"]).collect();
            let [result] = results[..] else { panic!("{call} has the results {results:#?}") };
            let (text, succeeded) = (result["text"].as_str().unwrap(), result["error"] != true);
            if let Some(command) = call["args"]["command"].as_str() {
                let has_run = ran.contains(command.split(' ').nth(1).unwrap());
                assert!(has_run || !succeeded, "{call} has not run: {text}");
                assert!(!has_run || !text.contains("Not started"), "{call} has run: {text}");
            }
            let is_sent = call["name"] == "send_agent" && !text.contains("Not started");
            if message["agent_id"] == *lead && (is_sent || text.contains("still waits")) {
                certain += usize::from(succeeded);
                possible += 1;
            }
        }
    }
    let is_outcome =
        |it: &&Value| it["agent_id"] == *lead && it["role"] == "user" && it["name"].is_string();
    let outcomes = messages.iter().filter(is_outcome).count();
    assert!(
        (certain..=possible).contains(&outcomes),
        "{outcomes} outcomes of {certain} to {possible} delegations in {messages:#?}"
    );
}

fn assert_unique<'a>(words: impl Iterator<Item = &'a str>, fault: &str) {
    let mut seen = HashSet::new();
    words.for_each(|word| assert!(seen.insert(word), "`{word}` {fault}"));
}
