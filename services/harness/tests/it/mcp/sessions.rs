//! Prompts and results.

use rmcp::model::{CallToolRequest, ClientRequest};
use rmcp::service::PeerRequestOptions;

use super::*;
use crate::delegation::crew;

#[tokio::test]
async fn an_agent_drives_a_team_to_a_result_with_progress_over_both_transports() {
    for over_http in [false, true] {
        let gate = Gate::default();
        let lead = vec![ask("ann", "Do it.").after(&gate), says("Ann did it.")];
        let ann = vec![bash("echo hello > made"), says("made")];
        let model = ScriptedModel::by_model([("lead", lead), ("ann", ann)]).await;
        let project = crew(&model);
        let server = project.serve().await;
        let agent = match over_http {
            true => Agent::over_http(&server, &server.key).await,
            false => Agent::over_stdio(&project, &[]).await,
        };
        let listed = agent.json("list_teams", json!({})).await;
        assert_eq!(listed["default_team"], "crew");
        let crew = listed["teams"].as_array().unwrap().iter().find(|it| it["alias"] == "crew");
        assert_eq!(crew.unwrap()["members"][1]["name"], "ann");

        let id = agent.begin("Have Ann do it.").await;
        let (result, ()) = tokio::join!(agent.wait(&id), async {
            agent.hears("working").await;
            gate.open();
        });
        assert_eq!((&result["status"], &result["answer"]), (&json!("done"), &json!("Ann did it.")));
        assert_eq!((&result["cost_usd"], &result["unpriced"]), (&json!(0.0), &json!(true)));
        agent.hears("ann calls bash").await;
        assert_eq!(project.read("made"), "hello\n");
        assert_eq!(agent.wait(&id).await, result);

        let sessions = agent.json("list_sessions", json!({})).await;
        assert_eq!(sessions["sessions"][0]["session_id"], id);
        assert_eq!(server.get("/api/sessions").await[0]["name"], "Have Ann do it.");
        model.assert_sound();
    }
}

#[tokio::test]
async fn a_repeated_prompt_is_taken_once_even_by_another_process() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let agent = Agent::over_stdio(&project, &[]).await;
    let id = agent.begin("go on").await;
    agent.wait(&id).await;
    let plain = json!({"session_id": id, "text": "go on"});
    assert_has(&agent.fails("send_prompt", plain.clone()).await, "give a new `key`");
    let keyed = json!({"session_id": id, "text": "go on", "key": "2"});
    let send = || agent.json("send_prompt", keyed.clone());
    let (first, second) = tokio::join!(send(), send());
    assert_ne!(first["repeated"], second["repeated"]);
    agent.wait(&id).await;
    agent.leave().await;

    let agent = Agent::over_stdio(&project, &[]).await;
    assert_eq!(agent.json("send_prompt", keyed).await["repeated"], true);
    let other_text = json!({"session_id": id, "text": "and more", "key": "2"});
    assert_eq!(agent.json("send_prompt", other_text).await["repeated"], false);
    agent.wait(&id).await;
    let prompts: Vec<_> = model.requests().iter().map(|it| it.last_user().to_owned()).collect();
    assert_eq!(prompts, ["go on", "go on", "and more"]);
}

async fn send_again_after_an_undo(database: &str) {
    const ASK: &str = "Ask \"me\" 100%\n\0é";
    let model = ScriptedModel::serve(|request| match request.items.last() {
        Some(Item::User(text)) if text == ASK => calls("ask_user", json!({"question": "Sure?"})),
        _ => says("ok"),
    })
    .await;
    let project = Project::new(&model).with_env("PLANCK_DATABASE_URL", database);
    let agent = Agent::over_stdio(&project, &[]).await;
    let id = agent.begin("first").await;
    agent.wait(&id).await;
    let repeats = async || {
        let mut repeated = Vec::new();
        for text in [ASK, "yes"] {
            let sending = json!({"session_id": id, "text": text, "key": "k"});
            repeated.push(agent.json("send_prompt", sending).await["repeated"].take());
            agent.wait(&id).await;
        }
        repeated
    };
    assert_eq!(repeats().await, [false; 2]);
    project.planck(&["undo"]).await.ok();
    project.planck(&["undo", "--redo"]).await.ok();
    assert_eq!(repeats().await, [true; 2]);
    for _ in 0..2 {
        project.planck(&["undo"]).await.ok();
        assert_eq!(
            (repeats().await, repeats().await),
            (vec![json!(false); 2], vec![json!(true); 2])
        );
    }
    let kept = json!({"session_id": id, "text": "first"});
    assert_has(&agent.fails("send_prompt", kept).await, "already has this text");
    assert_eq!(model.requests().len(), 7);
}

#[tokio::test]
async fn a_prompt_and_an_answer_that_were_undone_are_taken_once_more() {
    send_again_after_an_undo("").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn they_are_taken_once_more_on_postgres_too() {
    let cluster = crate::postgres::Cluster::start().await;
    send_again_after_an_undo(&cluster.url()).await;
}

#[tokio::test]
async fn questions_failures_and_cost_are_reported() {
    let question = calls("ask_user", json!({"question": "Colour?", "options": ["red", "blue"]}));
    let refusal = fails(400, json!({"error": {"message": "no such luck"}}));
    let replies = [question.usage(1_000, 0, 0), says("Red.").usage(2_000, 0, 0), refusal];
    let model = ScriptedModel::sequence(replies).await;
    let project = Project::new(&model);
    project.configure(|config| config["models"][0]["price"] = json!({"input": 500}));
    let agent = Agent::over_stdio(&project, &[]).await;
    let id = agent.begin("Paint.").await;
    let asked = agent.wait(&id).await;
    assert_eq!((&asked["status"], &asked["question"]), (&json!("question"), &json!("Colour?")));
    assert_eq!(asked["options"], json!(["red", "blue"]));
    agent.send(&id, "red").await;
    let done = json!({"session_id": id, "status": "done", "answer": "Red.", "cost_usd": 1.5});
    assert_eq!(agent.wait(&id).await, done);
    assert_eq!(model.requests()[1].last_result(), "red");

    for (command, status) in [(&["undo"][..], "idle"), (&["undo", "--redo"], "done")] {
        project.planck(command).await.ok();
        assert_eq!(agent.wait(&id).await["status"], status);
    }

    agent.send(&id, "Again.").await;
    let failed = agent.wait(&id).await;
    assert_eq!((&failed["status"], &failed["answer"]), (&json!("failed"), &json!("")));
    assert_has(&failed["error"], "no such luck");
}

#[tokio::test]
async fn a_cancelled_wait_leaves_the_team_working_and_an_abort_stops_it() {
    let model = ScriptedModel::sequence([bash(&format!("{WHO_AM_I} > pid; sleep 600"))]).await;
    let project = Project::new(&model);
    let agent = Agent::over_stdio(&project, &[]).await;
    let id = agent.begin("Sleep.").await;
    let pid = project.written("pid").await;
    let wait = CallToolRequest::new(request("wait_for_result", json!({"session_id": id})));
    let (wait, options) = (ClientRequest::CallToolRequest(wait), PeerRequestOptions::no_options());
    let waiting = agent.client.send_cancellable_request(wait, options).await.unwrap();
    agent.hears("working").await;
    waiting.cancel(None).await.unwrap();
    assert_eq!(agent.look(&id).await["status"], "working");
    assert!(is_alive(&pid));

    agent.json("abort_session", json!({"session_id": id})).await;
    assert_eq!(agent.wait(&id).await["status"], "interrupted");
    until(async || !is_alive(&pid)).await;
}

#[tokio::test]
async fn mistakes_are_named() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let agent = Agent::over_stdio(&project, &[]).await;
    let id = &agent.json("start_session", json!({"team": "", "name": "Né"})).await["session_id"];
    assert_eq!(agent.wait(id.as_str().unwrap()).await["status"], "idle");
    for (tool, arguments, why) in [
        ("start_session", json!({"team": "nobody"}), "nobody"),
        ("start_session", json!({"model": "nothing"}), "no model `nothing`"),
        ("send_prompt", json!({"session_id": id}), "missing field `text`"),
        ("send_prompt", json!({"session_id": id, "text": " "}), "empty"),
        ("send_prompt", json!({"session_id": id, "text": "x".repeat(5 << 20)}), "4 MB"),
        ("wait_for_result", json!({"session_id": "gone"}), "no session `gone`"),
        ("wait_for_result", json!({"session_id": id, "seconds": -1}), "seconds"),
        ("update_memory", json!({"content": "x"}), "no tool"),
    ] {
        assert_has(&agent.fails(tool, arguments).await, why);
    }
    let unconfigured = Project::bare();
    let agent = Agent::over_stdio(&unconfigured, &[]).await;
    assert_has(&agent.fails("start_session", json!({})).await, "model");
}

#[tokio::test]
async fn the_log_names_the_client_behind_a_prompt() {
    let model = ScriptedModel::sequence([says("Done.")]).await;
    let project = Project::new(&model);
    let agent = Agent::over_stdio(&project, &[]).await;
    agent.wait(&agent.begin("From an agent.").await).await;
    let client = json!({"kind": "agent", "name": "mcp:Other-agent-1"});
    // The second is in the record of the team's founding.
    for text in ["From an agent.", "system_prompt"] {
        assert_eq!(project.actors_of(text).await, std::slice::from_ref(&client), "{text}");
    }
}
