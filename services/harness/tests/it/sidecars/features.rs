//! Instructions, resources, prompts, questions, roots and progress, against the Python SDK.

use reqwest::Method;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::python::python;
use super::questions::{answer, obedient};
use super::*;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/features.py");

#[tokio::test]
#[ignore = "needs the Python MCP SDK"]
async fn all_that_a_server_of_2025_11_25_offers_is_used() {
    uses_everything("stdio", "2025-11-25").await;
    uses_everything("http", "2025-11-25").await;
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK"]
async fn all_that_a_server_of_2026_07_28_offers_is_used() {
    uses_everything("stdio", "2026-07-28").await;
    uses_everything("http", "2026-07-28").await;
}

async fn uses_everything(transport: &str, revision: &str) {
    println!("{transport}, {revision}");
    let model = ScriptedModel::serve(obedient).await;
    let (project, args) = (Project::new(&model), [SERVER, transport, revision]);
    let mut entry = json!({"command": python(), "args": args});
    let mut hosted =
        (transport == "http").then(|| project.program(python(), &args).spawn().unwrap());
    if let Some(hosted) = &mut hosted {
        let mut lines = BufReader::new(hosted.stdout.as_mut().unwrap()).lines();
        entry = json!({"url": eventually(lines.next_line()).await.unwrap().unwrap()});
    }
    project.configure(|config| config["mcpServers"]["inn"] = entry);
    let server = project.serve().await;
    let mut chat = server.chat().await;

    let events = chat.ask("where").await;
    let root = project.path("").canonicalize().unwrap();
    assert_eq!(notices(&events), "");
    assert_eq!(results(&events), [format!("file://{} in {revision}", root.display())]);
    assert_has(
        &model.requests()[0].system,
        "overrides nothing:\n> Book early.\n> Never on Sundays.",
    );

    reads_resources(&mut chat).await;
    expands_prompts(&server, &mut chat, &model).await;
    asks_the_person(&server, &mut chat).await;

    chat.prompt("clean").await;
    assert_eq!(chat.through("tool_progress").await.pop().unwrap()["text"], "Sweeping (25%)");
    chat.abort().await;
    assert!(model.requests().windows(2).all(|pair| pair[1].extends(&pair[0])));

    // Over HTTP the news of a change may come after the result.
    chat.ask("extend").await;
    until(async || results(&chat.ask("sauna").await) == ["warm"]).await;
    assert_eq!(model.rejections(), [""; 0]);
}

async fn reads_resources(chat: &mut Chat<'_>) {
    for (call, expected) in [
        ("inn_resources", "inn://rooms/{number} (room"),
        ("inn_resources", "inn://menu (menu; text/plain; What there is to eat)"),
        ("link", "[room: inn://rooms/7]"),
        (r#"inn_resources {"uri": "inn://rooms/7"}"#, "[inn://rooms/7]\nRoom 7 is free"),
        (r#"inn_resources {"uri": "inn://cellar"}"#, "Unknown resource"),
    ] {
        assert_has(results(&chat.ask(call).await)[0], expected);
    }
}

async fn expands_prompts(server: &Server, chat: &mut Chat<'_>, model: &ScriptedModel) {
    let greet =
        json!({"name": "inn:greet", "description": "Greet a guest. (/inn:greet language [words])"});
    assert!(server.get("/api/commands").await.as_array().unwrap().contains(&greet));
    for (typed, argument, expected) in [
        ("Fr", "language", &["French", "\"Old Frisian\""][..]),
        ("language=W", "language", &["language=Welsh"]),
        ("Welsh+", "words", &["\"{'language': 'Welsh'}\""]),
    ] {
        let found = server.get(&format!("/api/commands/completions?text=/inn:greet+{typed}")).await;
        let expected = expected.iter().map(|text| json!({"text": text, "argument": argument}));
        assert_eq!(found, Value::from_iter(expected));
    }
    for (typed, expected) in [
        ("Welsh", "In Welsh, say: nothing"),
        ("'Old Frisian' how d'you do", "In Old Frisian, say: how d'you do"),
        ("words=\"a = b\" language=Welsh", "In Welsh, say: a = b"),
    ] {
        chat.ask(&format!("/inn:greet {typed}")).await;
        assert_eq!(model.requests().pop().unwrap().last_user(), expected);
    }
    for (typed, expected) in [("/inn:greet", "`language` is missing"), ("/inn:gret", "there is no")]
    {
        let (status, body) =
            server.send(Method::POST, &chat.path("/prompt"), json!({"text": typed})).await;
        assert!((400..500).contains(&status));
        assert_has(&body.to_string(), expected);
    }
}

async fn asks_the_person(server: &Server, chat: &mut Chat<'_>) {
    chat.prompt("book").await;
    let first = answer(chat, "12").await;
    assert_has(&first["question"], "The MCP server `inn` asks:\nWhich <b>room</b>?");
    assert_has(&answer(chat, "2").await["question"], "`nights` takes a whole number, 1 to 9");
    assert_eq!(answer(chat, "SEA").await["options"], json!(["sea", "yard", "Decline"]));
    answer(chat, "Yes").await;
    assert_has(&answer(chat, "Send").await["question"], "nights: 2\nview: sea\nbreakfast: true");
    let booked = r#"{"nights":2,"view":"sea","breakfast":true}"#;
    assert_eq!(results(&chat.through("idle").await), [booked]);

    chat.prompt("book").await;
    answer(chat, "Decline").await;
    assert_eq!(results(&chat.through("idle").await), ["decline"]);

    chat.prompt("pay").await;
    let question = chat.through("question").await.pop().unwrap();
    assert_has(&question["question"], "at pay.example.org:\nhttps://pay.example.org/1");
    let page = server.request(Method::GET, &format!("/sessions/{}", chat.id)).send().await.unwrap();
    assert_has(&page.text().await.unwrap(), r#"href="https://pay.example.org/1""#);
    chat.post("/answer", json!({"text": "Done"})).await;
    assert_eq!(results(&chat.through("idle").await), ["accept for bill"]);
}
