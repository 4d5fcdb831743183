//! How replies and fixed routes are chosen.

use scripted_model::Protocol::Chat;
use scripted_model::{ScriptedModel, calls, fails, says};
use serde_json::json;

use crate::client::send;
use crate::conversation::Conversation;

#[tokio::test]
async fn each_model_has_its_own_sequence() {
    let scripts = [("a", vec![says("First")]), ("b", vec![calls("read", json!({})).call_id("c1")])];
    let server = ScriptedModel::by_model(scripts).await;
    assert!(Conversation::new(Chat, "b").send(&server).await.text().await.contains("\"c1\""));
    assert!(Conversation::new(Chat, "a").send(&server).await.text().await.contains("First"));
    server.assert_sound();

    for model in ["a", "c"] {
        assert_eq!(Conversation::new(Chat, model).send(&server).await.status, 400);
    }
    let expected =
        ["a (Chat): the script has no more replies", "c (Chat): there is no script for this model"];
    assert_eq!(server.rejections(), expected);
    assert_eq!((server.requests().len(), server.requests_for("a").len()), (4, 2));
}

#[tokio::test]
async fn a_refused_request_uses_up_no_reply() {
    let server = ScriptedModel::sequence([says("Hi")]).await;
    assert_eq!(send(&server, "POST /v1/responses", "", "not json").await.status, 400);
    assert_eq!(Conversation::new(Chat, "m").send(&server).await.status, 200);
}

#[tokio::test]
#[should_panic(expected = "the script panicked")]
async fn a_panic_in_the_script_is_not_sound() {
    let server = ScriptedModel::serve(|_| panic!("unexpected request")).await;
    assert_eq!(Conversation::new(Chat, "m").send(&server).await.status, 400);
    server.assert_sound();
}

#[tokio::test]
async fn a_scripted_failure_and_its_retry_are_sound() {
    let busy = fails(429, json!({"error": "busy"})).header("retry-after", "2");
    let server = ScriptedModel::sequence([busy, says("Hi")]).await;
    let mut conversation = Conversation::new(Chat, "m");
    let answer = conversation.send(&server).await;
    assert!(answer.status == 429 && answer.head.contains("retry-after: 2\r\n"));
    assert_eq!(answer.json().await, json!({"error": "busy"}));

    let events = conversation.round(&server).await;
    server.assert_sound();
    assert_eq!(events.last().unwrap()["usage"]["prompt_tokens"], server.requests()[1].bytes / 4);
}

#[tokio::test]
async fn a_route_with_a_query_wins_over_the_bare_path() {
    let server = ScriptedModel::sequence([]).await;
    server.route("/v1/models", json!(1));
    server.route("/v1/models?after_id=a", json!(2));
    for (target, page) in [("GET /v1/models?after_id=a", 2), ("POST /v1/models?limit=9", 1)] {
        assert_eq!(send(&server, target, "", "").await.json().await, page);
    }
    assert_eq!(send(&server, "GET /v1/other", "", "").await.status, 404);
    assert!(server.requests().is_empty());
}
