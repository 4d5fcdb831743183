//! Replies that are slow, cut or split.

use std::time::Duration;

use scripted_model::{Gate, Protocol, ScriptedModel, says};

use crate::client::Answer;
use crate::conversation::{Conversation, PROTOCOLS};

/// Silence can only be shown by waiting. A slow machine makes this lenient, never flaky.
async fn stays_pending(future: impl Future) -> bool {
    tokio::time::timeout(Duration::from_millis(50), future).await.is_err()
}

async fn read_through(answer: &mut Answer, word: &str) {
    let mut seen = Vec::new();
    while !String::from_utf8_lossy(&seen).contains(word) {
        seen.extend(answer.chunk().await.expect("it is open").expect("the word comes"));
    }
}

fn terminal_marker(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Anthropic => "message_stop",
        Protocol::Chat => "[DONE]",
        Protocol::Responses => "response.completed",
        Protocol::Gemini => "finishReason",
    }
}

#[tokio::test]
async fn a_cut_reply_ends_after_one_word() {
    for protocol in PROTOCOLS {
        let server = ScriptedModel::sequence([says("Alpha beta").cut(), says("").cut()]).await;
        let conversation = Conversation::new(protocol, "m");
        let text = conversation.send(&server).await.text().await;
        assert!(text.contains("Alpha") && !text.contains("beta"), "{text}");
        let empty = conversation.send(&server).await.text().await;
        assert!(!(text + &empty).contains(terminal_marker(protocol)));
    }
}

#[tokio::test]
async fn a_paused_reply_goes_on_when_its_gate_opens() {
    for protocol in PROTOCOLS {
        let gate = Gate::default();
        let server = ScriptedModel::sequence([says("Alpha beta").pauses(&gate)]).await;
        let mut answer = Conversation::new(protocol, "m").send(&server).await;
        read_through(&mut answer, "Alpha").await;
        assert!(stays_pending(answer.chunk()).await);
        gate.open();
        let rest = answer.text().await;
        assert!(rest.contains(" beta") && rest.contains(terminal_marker(protocol)), "{rest}");
    }
}

#[tokio::test]
async fn a_held_reply_sends_no_head_but_its_request_is_seen() {
    let gate = Gate::default();
    let server = ScriptedModel::sequence([says("Hi").after(&gate)]).await;
    let conversation = Conversation::new(Protocol::Chat, "m");
    let mut answer = Box::pin(conversation.send(&server));
    tokio::select! {
        _ = &mut answer => panic!("answered before the gate opened"),
        request = server.wait_for("m", 1) => assert_eq!(request.last_user(), "Go"),
    }
    assert!(stays_pending(&mut answer).await);
    gate.open();
    assert_eq!(answer.await.status, 200);
}

#[tokio::test]
async fn a_stalled_reply_lasts_until_the_server_is_dropped() {
    let server = ScriptedModel::sequence([says("Alpha beta").stalls()]).await;
    let mut answer = Conversation::new(Protocol::Anthropic, "m").send(&server).await;
    read_through(&mut answer, "Alpha").await;
    assert!(stays_pending(answer.chunk()).await);
    drop(server);
    assert!(answer.chunk().await.is_err());
}

#[tokio::test]
async fn a_bytewise_reply_has_one_byte_in_each_chunk() {
    let server = ScriptedModel::sequence([says("Café").bytewise()]).await;
    let chunks = Conversation::new(Protocol::Gemini, "m").send(&server).await.chunks().await;
    assert!(chunks.iter().all(|chunk| chunk.len() == 1));
    assert!(String::from_utf8(chunks.concat()).unwrap().contains("Café"));
}
