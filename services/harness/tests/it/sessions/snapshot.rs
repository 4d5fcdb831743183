//! A snapshot and the events after it hold everything once.

use super::{ask, pair};
use crate::support::*;

fn words(count: usize) -> String {
    (0..count).map(|number| format!("{number} ")).collect()
}

/// A reply that has a delta for each word.
fn streamed(count: usize) -> Reply {
    let deltas: Vec<_> =
        (0..count).map(|number| json!({"content": format!("{number} ")})).collect();
    raw(chat_stream(&deltas, "stop"))
}

/// What the agents have said, as a reader puts it together who starts from `snapshot`.
async fn read_on(server: &Server, snapshot: &Value) -> String {
    let stored =
        snapshot["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "assistant");
    let mut parts: Vec<_> = stored.chain(snapshot["drafts"].as_array().unwrap()).cloned().collect();
    if snapshot["session"]["busy"] == true {
        let id = snapshot["session"]["id"].as_str().unwrap();
        let events = server.rejoin(id, snapshot["position"].as_u64()).await.through("idle").await;
        parts.extend(named(&events, "text_delta").into_iter().cloned());
    }
    parts.iter().map(|part| part["text"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn whenever_it_is_taken_nothing_is_lost_or_doubled() {
    let model = ScriptedModel::sequence([says("Before. "), streamed(6_000)]).await;
    let project = Project::new(&model);
    project.configure(|config| config["default_model"] = json!("chat"));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("first").await;
    chat.prompt("second").await;
    let mut snapshots: Vec<Value> = Vec::new();
    until(async || {
        snapshots.push(server.get(&chat.path("/snapshot")).await);
        snapshots.last().unwrap()["session"]["busy"] == false
    })
    .await;
    for snapshot in snapshots.iter().rev().step_by(snapshots.len().div_ceil(8)) {
        assert_eq!(read_on(&server, snapshot).await, format!("Before. {}", words(6_000)));
    }
}

#[tokio::test]
async fn a_reply_that_is_streaming_is_a_draft_until_a_restart_voids_it() {
    let ann = vec![says("Half a thought").stalls(), says("Whole.")];
    let model =
        ScriptedModel::by_model([("lead", vec![ask("ann", "think"), says("ok")]), ("ann", ann)])
            .await;
    let project = pair(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    let delta = chat.through("text_delta").await.pop().unwrap();
    // Storing this takes along the text that has streamed.
    chat.prompt("meanwhile").await;
    let (id, before) = (chat.id.clone(), server.get(&chat.path("/snapshot")).await);
    let draft = json!({"agent_id": delta["agent_id"], "text": delta["text"], "thinking": ""});
    assert_eq!(before["drafts"], json!([draft]));
    assert_eq!(before["session"]["queued"][0]["text"], "meanwhile");
    server.kill().await;

    let server = project.serve().await;
    let mut chat = server.rejoin(&id, before["position"].as_u64()).await;
    let events = chat.through("idle").await;
    assert_eq!(
        events.iter().find(|it| it["agent_id"] == delta["agent_id"]).unwrap()["event"],
        "retry"
    );
    let after = server.get(&chat.path("/snapshot?limit=2")).await;
    assert_eq!((&after["drafts"], &after["has_more"]), (&json!([]), &json!(true)));
    assert_eq!(
        (&after["messages"][1]["text"], &after["position"]),
        (&json!("ok"), &json!(chat.listener.last_id()))
    );
}
