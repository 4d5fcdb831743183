//! The ledger changes only by records, so a restart finds the team as it was.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use planck_agent::{AgentStatus, Decision, Prompt, RecordKind, TeamError, TeamState};
use scripted_model::{ScriptedModel, calls, says};
use serde_json::json;

use crate::host::{Host, calls_helper};

#[tokio::test(start_paused = true)]
async fn the_team_records_alone_give_the_live_state() {
    let lead = vec![calls_helper("Dig").and_calls("deploy", json!({})).usage(700, 0, 30)];
    let helper = vec![says("Digging deep").stalls()];
    let host = Arc::new(Host::new([("lead", lead), ("helper", helper)]).await);
    let team = host.start();
    team.prompt("Go").await.unwrap();
    host.event("text_delta", 1).await;
    team.prompt("Later").await.unwrap();

    let live = team.state().await.unwrap();
    let statuses: Vec<_> = live.agents.iter().map(|agent| agent.status).collect();
    assert_eq!(statuses, [AgentStatus::Waiting, AgentStatus::Working]);
    assert_eq!(live.agents[0].context_tokens, 730);
    assert_eq!(live.queued[0].text, "Later");
    assert_eq!(live.approvals[0].name, "deploy");
    let mut records = host.records();
    records.retain(|record| record.kind() == RecordKind::Team);
    assert_eq!(json!(TeamState::of(&records)), json!(live));
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_any_write_leaves_one_outcome_for_a_delegation() {
    let mut host = Host::new([]).await;
    host.models =
        ScriptedModel::serve(|request| match (request.model.as_str(), request.last_result()) {
            ("helper", _) => says("Dug"),
            (_, "") => calls_helper("Dig"),
            (_, result) => says(&format!("Result: {result}")),
        })
        .await;
    let host = Arc::new(host);
    let team = host.start();
    team.prompt("Go").await.unwrap();
    host.event("idle", 1).await;
    team.stop().await;

    let log = host.log.lock().unwrap().clone();
    let mut ends = host.write_ends.lock().unwrap().clone();
    ends.retain(|end| *end < log.len());
    assert!(ends.len() > 5);
    for (restarts, end) in ends.into_iter().enumerate() {
        *host.log.lock().unwrap() = log[..end].to_vec();
        let team = host.start();
        team.state().await.unwrap();
        host.event("idle", restarts + 2).await;
        team.stop().await;

        let log = host.log.lock().unwrap().join("\n");
        let count = |record: &str| log.matches(record).count();
        assert_eq!(count(r#"{"settled":"#), count(r#"{"delegated":"#), "{log}");
        assert_eq!(count(r#""entry":{"result":"#), 1, "{log}");
        // A call that crashed before it had delegated is reported to the model, and not run again.
        let expected = if count(r#"{"delegated":"#) == 1 { "Dug" } else { "Interrupted: Planck" };
        let answer = host.events("turn_end").pop().unwrap();
        assert!(
            answer["text"].as_str().unwrap().starts_with(&format!("Result: {expected}")),
            "{log}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_outlives_a_restart_and_its_call_runs_once() {
    let host =
        Arc::new(Host::new([("lead", vec![calls("deploy", json!({})), says("Done")])]).await);
    let team = host.start();
    team.prompt("Deploy").await.unwrap();
    let approval = host.event("approval", 1).await;

    let team = host.restart(team).await;
    let id = team.state().await.unwrap().approvals[0].id.clone();
    assert_eq!(id, approval["id"]);
    assert_eq!(host.deployments.load(Ordering::SeqCst), 0);
    assert!(team.decide(&id, Decision::Allow, None).await.unwrap());
    host.event("idle", 1).await;
    assert!(!team.decide(&id, Decision::Allow, None).await.unwrap());
    assert_eq!(host.deployments.load(Ordering::SeqCst), 1);
    assert_eq!(host.models.requests()[1].last_result(), "deployed");
}

#[tokio::test(start_paused = true)]
async fn a_prompts_key_stays_used_after_a_restart() {
    let host = Arc::new(Host::new([("lead", vec![says("Hello")])]).await);
    let mut prompt = Prompt::new("Hi");
    prompt.key = Some("once".to_owned());
    let team = host.start();
    assert_ne!(team.send(prompt.clone()).await.unwrap(), Prompt::REPEATED);
    host.event("idle", 1).await;

    let team = host.restart(team).await;
    assert_eq!(team.send(prompt).await.unwrap(), Prompt::REPEATED);
    assert!(!team.is_busy());
}

#[tokio::test(start_paused = true)]
async fn a_decision_that_cannot_be_stored_stops_the_team_and_runs_nothing() {
    let host = Arc::new(Host::new([("lead", vec![calls("deploy", json!({}))])]).await);
    let team = host.start();
    team.prompt("Deploy").await.unwrap();
    let approval = host.event("approval", 1).await;

    host.disk_is_full.store(true, Ordering::SeqCst);
    let decided = team.decide(approval["id"].as_str().unwrap(), Decision::Allow, None).await;
    assert!(matches!(decided, Err(TeamError::Stopped(why)) if why.contains("the disk is full")));
    assert!(matches!(team.state().await, Err(TeamError::Stopped(_))));
    assert!(host.events("approval_closed").is_empty());
    assert_eq!(host.deployments.load(Ordering::SeqCst), 0);
    assert_eq!(TeamState::of(&host.records()).approvals.len(), 1);
}
