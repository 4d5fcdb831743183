//! Replies recorded from real providers. They are other people's, and stay outside the project.

use std::fs;
use std::path::{Path, PathBuf};

use planck_headless::ai::{self, Event, Message, Model, Protocol, Provider};

use crate::support::*;

/// Each `.sse` under `folder`, with the protocol and the configured model for it.
fn recordings(folder: &str) -> Vec<(PathBuf, Protocol, &'static str)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(folder);
    let kinds = [
        ("anthropic", Protocol::Anthropic, "claude"),
        ("openai-chat", Protocol::Chat, "chat"),
        ("openai-responses", Protocol::Responses, "gpt"),
        ("google", Protocol::Gemini, "gemini"),
    ];
    let files = kinds.into_iter().flat_map(|(name, protocol, model)| {
        let entries = fs::read_dir(root.join(name)).into_iter().flatten();
        entries.map(move |entry| (entry.unwrap().path(), protocol, model))
    });
    files.filter(|(path, ..)| path.extension().unwrap() == "sse").collect()
}

async fn decode(reply: Reply, protocol: Protocol) -> Value {
    let server = ScriptedModel::sequence([reply]).await;
    let model =
        Model::new(Provider::new("test", protocol).with_base_url(&server.url()).unwrap(), "m");
    let mut stream = model.stream(&ai::Request::new("", &[], &[Message::user("go")]));
    let (mut text, mut thinking) = (String::new(), String::new());
    while let Some(event) = stream.next().await.unwrap() {
        match event {
            Event::Text(more) => text += &more,
            Event::Thinking(more) => thinking += &more,
            other => panic!("{other:?}"),
        }
    }
    let reply = stream.into_reply();
    assert_eq!((reply.text(), reply.thinking()), (text.clone(), thinking.clone()));
    let calls: Vec<_> = reply
        .calls()
        .map(|call| json!({"name": call.name, "arguments": call.arguments().unwrap()}))
        .collect();
    let ai::Usage { input_tokens, output_tokens, .. } = reply.usage;
    json!({"text": text, "thinking": thinking, "tool_calls": calls, "input_tokens": input_tokens, "output_tokens": output_tokens})
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn recordings_give_their_expected_results_whole_and_a_byte_at_a_time() {
    let all = recordings("streams");
    assert!(all.len() >= 28, "only {} recordings were found", all.len());
    for (path, protocol, _) in all {
        let expected: Value =
            serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap();
        let reply = raw(fs::read(&path).unwrap());
        assert_eq!(decode(reply.clone(), protocol).await, expected, "{path:?}");
        assert_eq!(
            decode(reply.bytewise(), protocol).await,
            expected,
            "{path:?}, a byte at a time"
        );
    }
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn recorded_replies_are_stored_and_replayed_acceptably() {
    for (path, _, name) in recordings("streams") {
        let model =
            ScriptedModel::sequence([raw(fs::read(&path).unwrap()), says("one"), says("two")])
                .await;
        let project = Project::new(&model);
        let first = project.run(&["--model", name, "go"]).await.ok();
        project.run(&["--session", &first.session(), "again"]).await.ok();
        assert_eq!(model.rejections(), [""; 0], "{path:?}");
        model.assert_sound();
    }
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn recorded_failures_fail_and_run_no_tool() {
    let all = recordings("streams-errors");
    assert!(all.len() >= 4, "only {} recordings were found", all.len());
    for (path, _, name) in all {
        let body = fs::read(&path).unwrap();
        let model = ScriptedModel::serve(move |_| raw(body.clone())).await;
        let events = Project::new(&model).run(&["--model", name, "go"]).await.exited(1).events();
        assert_eq!(only(&events, "turn_end")["outcome"], "failed", "{path:?}");
        for end in named(&events, "tool_end") {
            assert_has(&end["result"], "Not run: the arguments were cut off");
        }
    }
}
