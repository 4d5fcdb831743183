//! Records name whoever gave the command.

use std::sync::Arc;

use planck_agent::{Actor, Command, Decision, Record};
use scripted_model::{Gate, calls, says};
use serde_json::json;

use crate::host::{Host, calls_helper};

fn person(name: &str) -> Actor {
    Actor::Person { name: Some(name.to_owned()) }
}

/// The actor of each record whose JSON contains `text`.
fn actors_of(host: &Host, text: &str) -> Vec<Option<Actor>> {
    let records = host.records().into_iter();
    let found = records.filter(|record| json!(record).to_string().contains(text));
    found.map(|record| record.actor().cloned()).collect()
}

#[tokio::test(start_paused = true)]
async fn each_command_is_stored_with_its_actor() {
    let script = vec![
        calls("ask_user", json!({"question": "Where?"})),
        calls("deploy", json!({})),
        says("Deployed to").stalls(),
    ];
    let host = Arc::new(Host::new([("lead", script)]).await);
    let team = host.start();
    let by = |name| team.acting_as(person(name));

    team.prompt("Deploy").await.unwrap();
    host.event("question", 1).await;
    by("answerer").answer(None, "Staging").await.unwrap();
    let approval = host.event("approval", 1).await;
    by("decider").decide(approval["id"].as_str().unwrap(), Decision::Allow, None).await.unwrap();
    host.event("text_delta", 1).await;
    let queued = team.prompt("Never mind").await.unwrap();
    by("canceller").cancel_prompt(&queued).await.unwrap();
    by("chooser").set_model("helper", "other").await.unwrap();
    by("aborter").abort().await.unwrap();
    host.event("idle", 1).await;
    by("undoer").undo(1, Vec::new()).await.unwrap();
    by("switcher").autopilot().switch_on(Default::default()).await.unwrap();

    assert_eq!(actors_of(&host, r#""text":"Deploy""#), [Some(Actor::OWNER), Some(Actor::OWNER)]);
    for (record, name) in [
        (r#""team":{"answered""#, "answerer"),
        (r#""team":{"approval_closed""#, "decider"),
        (&format!(r#""team":{{"dequeued":[{queued}]"#), "canceller"),
        (r#""team":{"model_set""#, "chooser"),
        (r#""team":"interrupted""#, "aborter"),
        (r#""team":{"rewound""#, "undoer"),
        (r#""team":{"autopilot":{"on""#, "switcher"),
    ] {
        assert_eq!(actors_of(&host, record), [Some(person(name))], "{record}");
    }
    assert_eq!(actors_of(&host, r#""entry":{"reply""#), [None, None, None]);
}

#[tokio::test(start_paused = true)]
async fn queued_input_keeps_its_actor_through_a_restart_and_another_persons_prompt() {
    let script = vec![says("Working on").stalls(), says("Done")];
    let host = Arc::new(Host::new([("lead", script)]).await);
    let team = host.start();
    team.prompt("Start").await.unwrap();
    host.event("text_delta", 1).await;
    team.acting_as(person("ann")).command(Command::Clear, "/clear").await.unwrap();
    team.acting_as(person("bob")).prompt("From Bob").await.unwrap();
    team.abort().await.unwrap();
    host.event("idle", 1).await;

    let team = host.restart(team).await;
    team.acting_as(person("cy")).prompt("From Cy").await.unwrap();
    host.event("idle", 2).await;

    let records = host.records();
    let said = |record: &Record| Some((record.message()?.text, record.actor()?.clone()));
    let expected = [
        ("Start", Actor::OWNER),
        ("The context was cleared.", person("ann")),
        ("From Bob", person("bob")),
        ("From Cy", person("cy")),
    ];
    assert_eq!(
        records.iter().filter_map(said).collect::<Vec<_>>(),
        expected.map(|(text, actor)| (text.to_owned(), actor))
    );
}

#[tokio::test(start_paused = true)]
async fn a_teammates_message_has_no_actor_even_if_a_person_caused_it() {
    let task = calls("send_agent", json!({"agent_id": "helper", "task": "Dig"}));
    let lead = vec![task, says("Sent"), says("It stopped")];
    let helper = vec![says("Dug").after(&Gate::default())];
    let host = Arc::new(Host::new([("lead", lead), ("helper", helper)]).await);
    let team = host.start();
    team.prompt("Go").await.unwrap();
    host.event("turn_end", 1).await;
    team.acting_as(person("ann")).interrupt("helper").await.unwrap();
    host.event("idle", 1).await;
    assert_eq!(actors_of(&host, r#""entry":{"input":{"from":"helper""#), [None]);
}

#[tokio::test(start_paused = true)]
async fn the_model_is_sent_the_same_request_whoever_asks() {
    let mut bodies = Vec::new();
    for actor in [Actor::OWNER, Actor::Schedule { name: "nightly".to_owned() }] {
        let host = Arc::new(Host::new([("lead", vec![says("Hello")])]).await);
        let team = host.start().acting_as(actor);
        team.prompt("Hi").await.unwrap();
        host.event("idle", 1).await;
        bodies.push(host.models.requests()[0].body.to_string());
    }
    assert_eq!(bodies[0], bodies[1]);
}

#[tokio::test(start_paused = true)]
async fn a_log_without_actors_opens_whole() {
    let lead = vec![calls_helper("Dig"), says("Dug it"), says("Again")];
    let host = Arc::new(Host::new([("lead", lead), ("helper", vec![says("Dug")])]).await);
    let team = host.start();
    team.prompt("Go").await.unwrap();
    host.event("idle", 1).await;
    team.stop().await;

    // The actor comes last, so that the start of each line is what it has always been.
    for line in host.log.lock().unwrap().iter_mut() {
        *line = line.replace(r#","actor":{"kind":"person"}}"#, "}");
    }
    assert!(host.records().iter().all(|record| record.actor().is_none()));
    let team = host.start();
    team.prompt("More").await.unwrap();
    host.event("idle", 2).await;
    assert!(host.models.requests_for("lead")[2].mentions("Dug it"));
    host.models.assert_sound();
}
