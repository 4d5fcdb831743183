//! A prompt in place of an earlier one.

use reqwest::Method;

use super::{ask, pair};
use crate::support::*;

async fn id_of(server: &Server, session: &str, text: &str) -> Value {
    let page = server.get(&format!("/api/sessions/{session}/messages")).await;
    page["messages"].as_array().unwrap().iter().find(|it| it["text"] == text).unwrap()["id"].clone()
}

#[tokio::test]
async fn the_context_goes_back_across_a_summary_and_the_old_branch_is_hidden_but_kept() {
    let model = ScriptedModel::serve(|request| match request.last_user() {
        _ if request.tools.is_empty() => says("A summary about walruses."),
        prompt => says(&format!("Re: {prompt}")),
    })
    .await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for prompt in ["one", "two walruses", "three"] {
        chat.ask(prompt).await;
    }
    only(&chat.ask("/compact").await, "compacted");
    let replaced = id_of(&server, &chat.id, "two walruses").await;
    chat.post("/prompt", json!({"text": "two seals", "replace": replaced})).await;
    assert_eq!(only(&chat.through("idle").await, "rewound")["message_id"], replaced);
    chat.ask("four").await;

    let [first, .., resent, next] = &model.requests()[..] else { panic!("too few requests") };
    assert!(resent.extends(first) && next.extends(resent) && !next.mentions("walrus"));
    let prompts = ["one", "two seals", "four"];
    let expected = prompts.map(|text| [format!("user: {text}"), format!("assistant: Re: {text}")]);
    assert_eq!(chat.transcript().await, expected.as_flattened());
    assert_eq!(server.get("/api/sessions?q=walrus").await, json!([]));
    let export = server.request(Method::GET, &chat.path("/export")).send().await.unwrap();
    assert!(!export.text().await.unwrap().contains("walrus"));
    let mut replay = server.rejoin(&chat.id, Some(0)).await;
    assert!(replay.through("rewound").await.iter().any(|it| it["text"] == "Re: two walruses"));
}

#[tokio::test]
async fn workers_go_back_too_and_those_spawned_since_leave() {
    let spawn =
        || calls("spawn_agent", json!({"type": "w", "name": "w", "system_prompt": "Work."}));
    let lead = vec![
        spawn(),
        ask("ann", "old task"),
        says("ok"),
        spawn(),
        ask("ann", "new task"),
        says("ok"),
    ];
    let model =
        ScriptedModel::by_model([("lead", lead), ("ann", vec![says("did"), says("did")])]).await;
    let project = pair(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("old").await;
    chat.post("/prompt", json!({"text": "new", "replace": id_of(&server, &chat.id, "old").await}))
        .await;
    let events = chat.through("idle").await;
    assert_eq!(only(&events, "worker_exit")["name"], "w");
    assert!(named(&events, "tool_end").iter().all(|end| end["error"] == false));
    assert!(!model.requests_for("ann")[1].mentions("old task"));
}

#[tokio::test]
async fn only_a_person_s_prompt_in_a_session_at_rest_is_replaced() {
    let lead = vec![ask("ann", "task"), says("Done."), says("Busy").stalls()];
    let model = ScriptedModel::by_model([("lead", lead), ("ann", vec![says("did")])]).await;
    let project = pair(&model);
    let server = project.serve().await;
    let (mut chat, other) = (server.chat().await, server.chat().await);
    chat.ask("go").await;
    let (id, before) = (chat.id.clone(), chat.transcript().await);
    let status = async |session: &str, text: &str, old: &str| {
        let prompt = json!({"text": text, "replace": id_of(&server, &id, old).await});
        server.send(Method::POST, &format!("/api/sessions/{session}/prompt"), prompt).await.0
    };
    for (text, old) in [("new", "Done."), ("new", "task"), ("/clear", "go"), (" ", "go")] {
        assert_eq!(status(&id, text, old).await, 400, "{text} for {old}");
    }
    assert_eq!(status(&other.id, "new", "go").await, 404);
    chat.prompt("more").await;
    assert_eq!(status(&id, "new", "go").await, 409);
    assert_eq!(chat.transcript().await[..before.len()], before);
}
