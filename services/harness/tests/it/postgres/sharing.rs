//! Several harnesses on one database, all of them well.

use futures::future::join_all;
use planck_headless::Planck;
use planck_headless::agent::Actor;
use reqwest::Method;

use super::contract::mirror;
use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn any_harness_takes_prompts_and_streams_the_reply_as_it_comes() {
    let gate = Gate::default();
    let model = ScriptedModel::sequence([says("Half a thought").pauses(&gate), says("ok")]).await;
    let (project, cluster) = project_on_postgres(&model).await;
    let project = project.with_env("OTHER_API_KEY", "dummy-key-0123456789");
    let (owner, other) = tokio::join!(project.serve(), project.serve());
    let mut here = owner.chat().await;
    let mut there = other.rejoin(&here.id, None).await;
    here.prompt("first").await;
    assert_eq!(there.through("text_delta").await.last().unwrap()["text"], "Half");
    let mut rejoined = owner.rejoin(&here.id, Some(there.listener.last_id())).await;
    let snapshot = other.get(&there.path("/snapshot")).await;
    assert_eq!(snapshot["drafts"][0]["text"], "Half");
    assert_eq!(snapshot["session"]["busy"], true);

    for text in ["second", "dummy-key-0123456789"] {
        there.prompt(text).await;
    }
    let taken_back = [here.through("message_queued").await, here.through("message_queued").await];
    let queued = only(&taken_back[1], "message_queued")["id"].as_str().unwrap();
    other.ok(Method::DELETE, &there.path(&format!("/queue/{queued}")), Value::Null).await;
    assert_eq!(other.send(Method::DELETE, &there.path("/queue/99"), Value::Null).await.0, 404);
    other.ok(Method::PATCH, &there.path(""), json!({"name": "Shared"})).await;
    assert_eq!(only(&here.through("renamed").await, "renamed")["name"], "Shared");
    gate.open();
    tokio::join!(here.through("idle"), there.through("idle"), rejoined.through("idle"));

    assert_eq!(here.listener.seen, there.listener.seen);
    assert!(here.listener.seen.ends_with(&rejoined.listener.seen));
    let said = ["user: first", "assistant: Half a thought", "user: second", "assistant: ok"];
    assert_eq!(there.transcript().await, said);
    assert_eq!(cluster.count("log WHERE body LIKE '%dummy-key%'").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn any_harness_answers_approves_aborts_and_erases() {
    let model = ScriptedModel::sequence([
        calls("ask_user", json!({"question": "Which?"})),
        bash("echo approved"),
        says("never ends").stalls(),
        says("nor does this").stalls(),
    ])
    .await;
    let (project, cluster) = project_on_postgres(&model).await;
    project.configure(|config| config["permissions"]["bash"] = json!("ask"));
    let (owner, other) = tokio::join!(project.serve(), project.serve());
    let here = owner.chat().await;
    let mut there = other.rejoin(&here.id, None).await;
    here.prompt("go").await;
    there.through("question").await;
    there.post("/answer", json!({"text": "That one"})).await;
    let approval = there.through("approval").await.pop().unwrap();
    let lead = approval["agent_id"].as_str().unwrap();
    there.post(&format!("/agents/{lead}/model"), json!({"model": "chat"})).await;
    let path = format!("/approvals/{}", approval["id"].as_str().unwrap());
    there.post(&path, json!({"decision": "allow"})).await;
    there.through("text_delta").await;
    let request = model.wait_for("chat", 1).await;
    assert_has(request.results()[0], "That one");
    assert_has(request.results()[1], "approved");
    assert_eq!(only(&there.abort().await, "turn_end")["outcome"], "interrupted");

    here.prompt("again").await;
    there.through("text_delta").await;
    other.ok(Method::DELETE, &there.path("?purge=true"), Value::Null).await;
    assert_eq!(owner.get("/api/sessions").await, json!([]));
    assert_eq!(cluster.count("log WHERE session > 0").await + cluster.count("requests").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn prompts_that_race_are_each_taken_once_over_a_few_connections() {
    let model = echo().await;
    let (project, cluster) = project_on_postgres(&model).await;
    let servers = join_all([project.serve(), project.serve(), project.serve()]).await;
    let race = async |_| {
        let chat = servers[0].chat().await;
        let path = chat.path("/prompt");
        let send =
            |n: usize| servers[n % 3].ok(Method::POST, &path, json!({"text": format!("#{n}")}));
        join_all((0..6).map(send)).await;
        chat.at_rest().await;
        let mut prompts = chat.transcript().await;
        prompts.retain(|line| line.starts_with("user"));
        prompts.sort();
        assert_eq!(prompts, Vec::from_iter((0..6).map(|n| format!("user: #{n}"))));
    };
    join_all((0..12).map(race)).await;
    let connections = cluster.count("pg_stat_activity WHERE application_name = 'planck'").await;
    assert!((3..=18).contains(&connections), "{connections}");
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn planck_run_joins_a_turn_that_a_server_works_on() {
    let gate = Gate::default();
    let model = ScriptedModel::sequence([says("one").after(&gate), says("two")]).await;
    let (project, _cluster) = project_on_postgres(&model).await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("first").await;
    model.wait_for("claude", 1).await;
    let id = chat.id.clone();
    let arguments = ["--session", &id, "second"];
    let (run, ()) = tokio::join!(project.run(&arguments), async {
        chat.through("message_queued").await;
        gate.open();
    });
    assert_eq!(run.ok().answer(), "two");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_hook_misses_no_row_that_is_committed_after_later_ones() {
    let model = echo().await;
    let (project, cluster) = project_on_postgres(&model).await;
    let (_hosted, delivered) = mirror(&project);
    let server = project.serve().await;
    let (mut chat, mut slow) = (server.chat().await, cluster.connect().await);
    let late = "BEGIN; INSERT INTO log (session, at, kind, body) VALUES (0, 0, 'purged', 'late')";
    sqlx::raw_sql(late).execute(&mut slow).await.unwrap();
    chat.prompt("one").await;
    let waiting = "pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND NOT granted";
    until(async || !delivered().is_empty() || cluster.count(waiting).await > 0).await;
    sqlx::raw_sql("COMMIT").execute(&mut slow).await.unwrap();
    chat.through("idle").await;
    chat.ask("two").await;
    until(async || delivered().contains(&"Re: two".to_owned())).await;
    let mut texts = delivered();
    texts.sort();
    assert_eq!(texts, ["Re: one", "Re: two", "late", "one", "two"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_relayed_prompt_keeps_its_actor() {
    let gate = Gate::default();
    let model = ScriptedModel::sequence([says("Half a thought").pauses(&gate), says("ok")]).await;
    let (project, cluster) = project_on_postgres(&model).await;
    let owner = project.serve().await;
    let mut chat = owner.chat().await;
    chat.prompt("first").await;
    chat.through("text_delta").await;
    let other = Planck::builder(project.workspace()).config(json!({"database_url": cluster.url()}));
    let session = other.build().await.unwrap().session(&chat.id).await.unwrap();
    session.acting_as(Actor::Agent { name: "visitor".into() }).prompt("second").await.unwrap();
    gate.open();
    chat.through("idle").await;
    let by_visitor = r#"log WHERE body LIKE '%"actor":{"kind":"agent","name":"visitor"}%'"#;
    assert!(cluster.count(&format!("{by_visitor} AND body LIKE '%second%'")).await > 0);
    assert_eq!(cluster.count(&format!("{by_visitor} AND body LIKE '%first%'")).await, 0);
}
