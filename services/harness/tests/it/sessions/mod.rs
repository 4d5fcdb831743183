//! What a person does with a session besides prompting.

mod attachments;
mod finding;
mod names;
mod resend;
mod snapshot;

use planck_headless::Planck;
use planck_headless::agent::{ToolOutput, tool};
use reqwest::Method;

use crate::support::*;

fn ask(agent: &str, question: &str) -> Reply {
    calls("call_agent", json!({"agent_id": agent, "question": question}))
}

fn pair(model: &ScriptedModel) -> Project {
    Project::new(model).with_team(&[member("lead", &["subagent"]), member("ann", &[])])
}

#[tokio::test]
async fn the_detail_has_each_context_and_the_budget() {
    let model = ScriptedModel::sequence([says("ok").usage(9_000, 0, 1_000)]).await;
    let project = Project::new(&model);
    project.add_model(json!({"id": "m", "model": "m", "provider": "anthropic", "context_window": 50_000, "price": {"input": 100, "output": 100}}));
    project.configure(|config| {
        (config["default_model"], config["budget"]) = (json!("m"), json!({"session_usd": 3}))
    });
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("go").await;
    let detail = chat.detail().await;
    assert_eq!(detail["agents"][0]["context"], json!({"used": 10_000, "window": 50_000}));
    assert_eq!(
        (&detail["budget"]["session_usd"], &detail["budget"]["daily_usd"]),
        (&json!(3.0), &json!(50.0))
    );
    assert_eq!(detail["budget"]["spent_today"], detail["cost"]);
    assert!(detail["cost"].as_f64().unwrap() > 0.99);
    chat.ask("/clear").await;
    assert_eq!(chat.detail().await["agents"][0]["context"]["used"], 0);
}

#[tokio::test]
async fn an_interrupted_worker_or_subagent_stops_alone() {
    let lead = vec![
        ask("ann", "work"),
        calls("subagent", json!({"prompt": "look"})),
        says("Looking").stalls(),
        says("ok"),
    ];
    let model =
        ScriptedModel::by_model([("lead", lead), ("ann", vec![says("Working").stalls()])]).await;
    let project = pair(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("text_delta").await;
    assert_eq!(
        server.send(Method::POST, &chat.path("/agents/bob/interrupt"), Value::Null).await.0,
        404
    );
    chat.post("/agents/ann/interrupt", Value::Null).await;
    let subagent = chat.through("worker_spawned").await.pop().unwrap()["agent_id"].clone();
    model.wait_for("lead", 3).await;
    chat.post(&format!("/agents/{}/interrupt", subagent.as_str().unwrap()), Value::Null).await;
    chat.through("idle").await;
    let last = model.wait_for("lead", 4).await;
    assert_eq!(
        last.results().iter().filter(|it| it.contains("interrupted by the user")).count(),
        2
    );
    assert_eq!(chat.detail().await["departed"][0]["id"], subagent);
}

#[tokio::test]
async fn a_known_secret_is_masked_before_it_is_cut_stored_or_sent() {
    const SECRET: &str = "dummy-0123456789-abcdefghij";
    let refusal = fails(400, json!({"error": {"message": format!("no {SECRET}")}}));
    let model = ScriptedModel::sequence([calls("dump", json!({})), refusal]).await;
    let project = Project::new(&model);
    project.write("../home/.planck/.env", format!("SHOP_TOKEN={SECRET}"));
    project.configure(|config| {
        config["credentials"] = json!([{"host": "shop.test", "secret": "SHOP_TOKEN"}])
    });
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing {}
    let dump = tool("dump", "Dumps.", async |_: Nothing, _| {
        let mut output = ToolOutput::text(SECRET.repeat(5_000));
        output.ui = Some(json!({"data": [{SECRET: SECRET}]}));
        output
    });
    let planck = Planck::builder(project.workspace()).tool(dump).build().await.unwrap();
    let session = planck.create_session(Default::default()).await.unwrap();
    let failure = session.ask(&format!("use {SECRET}")).await.unwrap_err().to_string();
    assert_has(&failure, "no [secret:SHOP_TOKEN]");
    assert_eq!(session.info().await.unwrap().name, "use [secret:SHOP_TOKEN]");
    assert_has(model.requests()[1].last_result(), "bytes cut");
    let files =
        ["planck.db", "planck.db-wal"].map(|name| project.workspace().state_dir().join(name));
    let stored = files
        .map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned())
        .concat();
    assert_has(&stored, "[secret:SHOP_TOKEN]");
    for half in ["dummy-0", "defghij"] {
        assert!(!stored.contains(half) && !model.requests()[1].mentions(half), "{half}");
    }
}
