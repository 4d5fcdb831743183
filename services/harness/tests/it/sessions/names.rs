//! Names that people give, and titles that models write.

use reqwest::Method;

use crate::support::*;

fn titling(model: &ScriptedModel) -> Project {
    let project = Project::new(model);
    project.configure(|config| {
        config["utility_model"] = json!("chat");
        config.as_object_mut().unwrap().remove("titles");
    });
    project
}

#[tokio::test]
async fn a_server_has_the_first_prompt_titled_after_its_turn_and_a_run_does_not() {
    let model = ScriptedModel::by_model([
        ("claude", vec![says("one"), says("two"), says("three")]),
        ("chat", vec![says("**Title:** \"Rotating the keys\".\nHope that helps!")]),
    ])
    .await;
    let project = titling(&model);
    project.run(&["From a shell"]).await.ok();
    let server = project.serve().await;
    let mut chat = server.chat().await;
    assert!(named(&chat.ask("How do I rotate keys?").await, "side_usage").is_empty());
    let events = chat.through("renamed").await;
    assert_eq!((events.len(), &events[0]["purpose"]), (2, &json!("title")));
    assert_eq!(events[1]["name"], "Rotating the keys");
    chat.ask("And then?").await;
    let sessions = server.get("/api/sessions").await;
    assert_eq!([&sessions[0]["name"], &sessions[1]["name"]], ["Rotating the keys", "From a shell"]);
    let [request] = &model.requests_for("chat")[..] else { panic!("expected one request") };
    assert!(request.tools.is_empty() && request.mentions("How do I rotate keys?"));
}

/// In a host, which can wait for what follows a turn.
#[tokio::test]
async fn a_title_replaces_no_name_and_a_failure_or_the_budget_leaves_the_first_line() {
    let gate = Gate::default();
    let titles = vec![
        says("Late title").after(&gate),
        fails(400, json!({"error": "no"})),
        says(&"Sorry! ".repeat(30)),
    ];
    let replies = [0, 0, 0, 2_000_000].map(|tokens| says("ok").usage(10, 0, tokens));
    let model = ScriptedModel::by_model([("m", replies.into()), ("chat", titles)]).await;
    let project = titling(&model);
    project.add_model(
        json!({"id": "m", "model": "m", "provider": "anthropic", "price": {"output": 1}}),
    );
    let settings = json!({"default_model": "m", "budget": {"session_usd": 1}});
    let builder = planck_headless::Planck::builder(project.workspace()).config(settings);
    let planck = builder.attended(true).api_port(1).build().await.unwrap();
    let mut names = Vec::new();
    for prompt in ["renamed", "failed\nsecond line", "rambled", "spent"] {
        let session = planck.create_session(Default::default()).await.unwrap();
        session.ask(prompt).await.unwrap();
        if prompt == "renamed" {
            model.wait_for("chat", 1).await;
            session.rename("renamed").await.unwrap();
            gate.open();
        }
        planck.settle().await;
        names.push(session.info().await.unwrap().name);
    }
    assert_eq!(names, ["renamed", "failed", "rambled", "spent"]);
    assert_eq!(model.requests_for("chat").len(), 3);
}

#[tokio::test]
async fn a_name_is_changed_and_announced_or_refused() {
    let project = Project::bare();
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let (path, name) = (chat.path(""), "<b>Café</b> '; --");
    assert_eq!(
        server.ok(Method::PATCH, &path, json!({"name": format!(" {name} ")})).await["name"],
        name
    );
    assert_eq!(chat.through("renamed").await[0]["name"], name);
    for wrong in [json!({"name": " "}), json!({"name": "é".repeat(201)}), json!({})] {
        assert_eq!(server.send(Method::PATCH, &path, wrong).await.0, 400);
    }
    assert_eq!(chat.detail().await["name"], name);
}
