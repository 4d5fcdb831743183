//! The HTTP API's routes and its event stream.

use reqwest::Method;

use crate::delegation::crew;
use crate::support::*;

#[tokio::test]
async fn a_session_is_created_titled_closed_reopened_and_erased() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let named = server
        .ok(Method::POST, "/api/sessions", json!({"template": "dev-team", "name": "<b>Été</b>"}))
        .await;
    assert_eq!(
        [&named["name"], &named["team"], &named["status"]],
        ["<b>Été</b>", "dev-team", "active"]
    );
    assert_eq!(named["agents"].as_array().unwrap().len(), 4);

    let mut chat = server.chat().await;
    chat.ask("A private matter\nin detail").await;
    let listed = server.get("/api/sessions").await;
    assert_eq!([&listed[0]["name"], &listed[1]["id"]], [&json!("A private matter"), &named["id"]]);
    assert_eq!(
        server.get(&format!("/api/sessions?limit=1&before={}", chat.id)).await[0]["id"],
        named["id"]
    );

    assert_eq!(server.ok(Method::DELETE, &chat.path(""), Value::Null).await, json!({"ok": true}));
    assert_eq!(chat.detail().await["status"], "closed");
    chat.ask("again").await;
    assert_eq!(chat.detail().await["status"], "active");

    server.ok(Method::DELETE, &chat.path("?purge=true"), Value::Null).await;
    assert_eq!(server.send(Method::GET, &chat.path("/messages"), Value::Null).await.0, 404);
    for file in std::fs::read_dir(project.workspace().state_dir()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("A private matter"));
    }
}

#[tokio::test]
async fn teams_and_models_are_listed() {
    let model = ScriptedModel::sequence([]).await;
    let project = crew(&model);
    project.configure(|config| config["models"][1]["context_window"] = json!(32768));
    let server = project.serve().await;
    assert_eq!(
        server.get("/api/teams").await[0],
        json!({"alias": "crew", "name": "Crew", "description": ""})
    );
    assert_eq!(server.get("/api/teams/dev-team").await["members"][2]["type"], "builder");
    let expected = json!({"id": "chat", "model": "chat", "provider": "openai", "context_window": 32768, "base_url": model.url() + "/v1"});
    assert_eq!(server.get("/api/models").await[1], expected);
}

#[tokio::test]
async fn every_failure_is_json_with_a_fitting_status() {
    let model = ScriptedModel::sequence([]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let chat = server.chat().await;
    let cases = [
        (Method::GET, "/api/nothing".to_owned(), Value::Null, 404, "no such route"),
        (Method::GET, "/api/sessions/nope".to_owned(), Value::Null, 404, "no session `nope`"),
        (Method::GET, "/api/sessions/%FF/events".to_owned(), Value::Null, 400, "UTF-8"),
        (
            Method::GET,
            "/api/teams/..%2F..".to_owned(),
            Value::Null,
            404,
            "the teams are default, dev-team",
        ),
        (Method::PATCH, "/api/sessions".to_owned(), Value::Null, 405, "Method Not Allowed"),
        (
            Method::POST,
            "/api/sessions".to_owned(),
            json!({"template": "nope"}),
            404,
            "no team `nope`",
        ),
        (
            Method::POST,
            "/api/sessions".to_owned(),
            json!({"model": "nope"}),
            422,
            "no model `nope`",
        ),
        (
            Method::POST,
            "/api/sessions".to_owned(),
            json!({"name": "n".repeat(201)}),
            400,
            "200 characters",
        ),
        (Method::POST, chat.path("/prompt"), json!({}), 400, "missing field `text`"),
        (Method::POST, chat.path("/prompt"), json!({"text": " \n"}), 400, "empty"),
        (Method::GET, chat.path("/messages?limit=many"), Value::Null, 400, "limit"),
    ];
    for (method, path, body, status, fragment) in cases {
        let (given, reply) = server.send(method, &path, body).await;
        assert_eq!(given, status, "{path}: {reply}");
        assert_has(&reply["error"], fragment);
    }
    assert!(chat.transcript().await.is_empty());
}

#[tokio::test]
async fn messages_are_paged_both_ways() {
    let model = ScriptedModel::serve(|request| says(&request.last_user().to_uppercase())).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for text in ["a", "b", "c"] {
        chat.ask(text).await;
    }
    let page = async |query: String| {
        let page = server.get(&chat.path(&format!("/messages?limit=4&{query}"))).await;
        let texts: String = page["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|m| m["text"].as_str().unwrap())
            .collect();
        (texts, page["has_more"].as_bool().unwrap(), page["messages"][0]["id"].clone())
    };
    let (texts, more, first) = page(String::new()).await;
    assert_eq!((texts.as_str(), more), ("bBcC", true));
    let (texts, more, _) = page(format!("before={first}")).await;
    assert_eq!((texts.as_str(), more), ("aA", false));
    assert_eq!(page("after=0".to_owned()).await.0, "aAbB");
    assert_eq!(page("agent_id=other".to_owned()).await.0, "");
}

#[tokio::test]
async fn the_stream_resumes_from_any_event_with_no_gap_also_after_a_restart() {
    let words: String = (0..700).map(|number| format!("w{number} ")).collect();
    let model = ScriptedModel::sequence([bash("echo hi").thinking("a b c"), says(&words)]).await;
    let project = Project::new(&model);
    let mut server = project.serve().await;
    let mut chat = server.chat().await;
    let (all, id) = (chat.ask("go").await, chat.id.clone());
    assert!(all.len() > 700 && all.iter().zip(1..).all(|(event, id)| event["_id"] == id));
    for _ in 0..2 {
        for seen in [0, 1, 3, 130, 400, all.len() - 5, all.len() - 1] {
            assert_eq!(
                server.rejoin(&id, Some(seen as u64)).await.through("idle").await,
                all[seen..]
            );
        }
        server.kill().await;
        server = project.serve().await;
    }
}

#[tokio::test]
async fn a_listener_that_reads_nothing_holds_up_nobody_and_loses_nothing() {
    let word = "x".repeat(20_000) + " ";
    let model = ScriptedModel::sequence([says(&word.repeat(600))]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.at_rest().await;
    let events = chat.through("idle").await;
    let text: String =
        named(&events, "text_delta").iter().map(|event| event["text"].as_str().unwrap()).collect();
    assert!(text == word.repeat(600));
}

#[tokio::test]
async fn events_and_usage_belong_to_one_agent() {
    let model = ScriptedModel::by_model([
        ("lead", vec![ask("ann", "?").usage(100, 0, 1), says("ok").usage(200, 100, 2)]),
        ("ann", vec![says("hello").usage(7, 0, 3)]),
    ])
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let ann = chat.agent("ann").await["id"].clone();
    let mut listener = server
        .listen(&chat.path(&format!("/events?agent_id={}", ann.as_str().unwrap())), None)
        .await;
    chat.ask("go").await;
    let events = listener.through("turn_end").await;
    assert_eq!(
        events.iter().map(|event| &event["event"]).collect::<Vec<_>>(),
        ["turn_start", "text_delta", "usage_delta", "turn_end"]
    );
    assert_eq!(events[2]["total"]["input_tokens"], 7);
    assert_eq!(
        chat.agent("lead").await["usage"],
        json!({"input_tokens": 300, "output_tokens": 3, "cached_tokens": 100, "cost": 0.0})
    );
}

#[tokio::test]
async fn prompts_that_race_with_the_end_of_a_turn_are_each_answered() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let chat = server.chat().await;
    let sender = async |name: usize| {
        for number in 0..15 {
            chat.prompt(&format!("{name}-{number}")).await;
        }
    };
    futures::future::join_all((0..4).map(sender)).await;
    chat.at_rest().await;
    let last = model.requests().pop().unwrap();
    assert_eq!(last.items.iter().filter(|item| matches!(item, Item::User(_))).count(), 60);
    model.assert_sound();
}

#[tokio::test]
async fn the_openapi_document_describes_routes_that_exist() {
    let project = Project::bare();
    let server = project.serve().await;
    let document = server.get("/api/openapi.json").await;
    let (id, mut operation_ids) = (server.chat().await.id, std::collections::HashSet::new());
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/api/sessions/{id}/events") && paths.contains_key("/api/models"));
    for (path, operations) in paths {
        for (method, operation) in operations.as_object().unwrap() {
            assert!(operation_ids.insert(operation["operationId"].clone()));
            let path = path.replace("{id}", &id).replace("{alias}", "default");
            let response =
                server.request(method.to_uppercase().parse().unwrap(), &path).send().await.unwrap();
            if !response.status().is_success() {
                let reason = response.text().await.unwrap();
                assert!(
                    !reason.contains("no such route") && !reason.contains("Not Allowed"),
                    "{method} {path}"
                );
            }
        }
    }
    for reference in document.to_string().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name}");
    }
}

#[tokio::test]
async fn a_prompt_that_is_sent_again_with_its_key_is_taken_once() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    for _session in 0..2 {
        let mut chat = server.chat().await;
        let refused = json!({"text": " ", "key": "a"});
        assert_eq!(server.send(Method::POST, &chat.path("/prompt"), refused).await.0, 400);
        let send = || chat.post("/prompt", json!({"text": "once", "key": "a"}));
        tokio::join!(send(), send());
        chat.through("idle").await;
        chat.post("/prompt", json!({"text": "once", "key": "a"})).await;
        assert_eq!(chat.transcript().await, ["user: once", "assistant: ok"]);
        for (text, key) in [("other", "a"), ("unkeyed", ""), ("unkeyed", "")] {
            chat.post("/prompt", json!({"text": text, "key": key})).await;
            chat.through("idle").await;
        }
        assert_eq!(chat.transcript().await.len(), 8);
    }
}
