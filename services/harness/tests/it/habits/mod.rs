//! Tools take what models send: other harnesses' names and forms, slips, and patches.

mod as_text;
mod guards;
mod schemas;
mod table;

use crate::support::*;

/// A chat completion with these calls, whose arguments are sent as they are. Ids count from `first`.
fn raw_calls(calls: &[(&str, String)], first: usize, finish: &str) -> Reply {
    let deltas = calls.iter().enumerate().map(|(index, (name, arguments))| {
        let function = json!({"name": name, "arguments": arguments});
        let id = format!("c{}", first + index);
        json!({"tool_calls": [{"id": id, "index": index, "function": function}]})
    });
    raw(chat_stream(&Vec::from_iter(deltas), finish))
}

/// Whether the call of [`raw_calls`] with this number failed, and its result.
fn outcome(events: &[Value], number: usize) -> (bool, &str) {
    let end = named(events, "tool_end").into_iter().find(|end| end["id"] == format!("c{number}"));
    (end.unwrap()["error"] == true, end.unwrap()["result"].as_str().unwrap())
}

fn patch(body: &str) -> Reply {
    calls("apply_patch", json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch")}))
}

#[tokio::test]
async fn no_truncation_of_valid_arguments_ever_runs() {
    let rng = &mut fastrand::Rng::with_seed(19);
    let pieces =
        ["a", "é", "\"", "\\", "\n", "}", "{", "]", ",", "\"}", "{}", "</tool_call>", "```"];
    let mut cuts = Vec::new();
    for _ in 0..12 {
        let content: String = (0..8).map(|_| rng.choice(pieces).unwrap()).collect();
        let plain = json!({"path": "made", "content": content}).to_string();
        let patch =
            format!("*** Begin Patch\n*** Add File: made\n+{}\n*** End Patch", json!(content));
        let forms = [
            ("write", json!(plain).to_string()),
            ("write", format!(r#"{{"arguments": {plain}}}"#)),
            ("write", format!("[{plain}]")),
            ("apply_patch", patch.clone()),
            ("write", plain.clone()),
        ];
        // A cut may also lie inside a string that is itself whole.
        let mut cut =
            |text: &str| text[..text.floor_char_boundary(rng.usize(1..text.len()))].to_owned();
        for (name, whole) in forms {
            cuts.extend((0..4).map(|_| (name, cut(&whole))));
            cuts.push((name, whole[..whole.len() - 1].to_owned()));
        }
        cuts.push(("write", json!(cut(&plain)).to_string()));
        cuts.push(("apply_patch", json!({"input": cut(&patch)}).to_string()));
    }
    // Some servers say that the reply ended well when it was cut.
    let replies = [raw_calls(&cuts, 0, "tool_calls"), says("done")];
    let model = ScriptedModel::sequence(replies).await;
    let project = Project::new(&model);
    let events = project.run(&["--model", "chat", "go"]).await.ok().events();
    for (number, cut) in cuts.iter().enumerate() {
        let (failed, result) = outcome(&events, number);
        assert!(failed && result.starts_with("Not run"), "{cut:?} gave {result}");
    }
    assert!(!project.path("made").exists());
}

#[tokio::test]
async fn each_provider_gets_back_what_its_model_wrote() {
    let written = json!({"file_path": "a.txt", "limit": "1"});
    for name in PROTOCOLS {
        let first = calls("Read", written.clone()).thinking("Look.");
        let model = ScriptedModel::sequence([first, says("done"), says("again")]).await;
        let project = Project::new(&model);
        project.write("a.txt", "alpha");
        let run = project.run(&["--model", name, "go"]).await.ok();
        let events = run.events();
        let start = only(&events, "tool_start");
        assert_eq!(start["name"], "read");
        assert_eq!(start["args"], json!({"path": "a.txt", "limit": 1}));
        project.run(&["--session", &run.session(), "more"]).await.ok();
        let requests = model.requests();
        assert_eq!(requests[1].last_result(), "1\talpha");
        let is_as_written = |item: &Item| matches!(item, Item::Call { name, arguments, .. } if name == "Read" && *arguments == written);
        assert!(requests[2].items.iter().any(is_as_written), "{name}");
        assert!(requests[2].extends(&requests[1]), "{name}");
        model.assert_sound();
    }
}
