//! A worker from the host takes a member's seat.

use std::sync::Arc;

use planck_agent::{Record, TurnCause, TurnEnd, TurnStart, Worker, async_trait};
use planck_ai::{Content, Message, Usage};
use scripted_model::{Reply, calls, says};
use serde_json::{Value, json};

use crate::host::{Host, SECRET, calls_helper};

/// Does what the last line of its task says, with no model.
struct Outsider {
    /// The tasks that it remembers, oldest first.
    tasks: Vec<String>,
}

#[async_trait]
impl Worker for Outsider {
    async fn take_turn(&mut self, start: TurnStart) -> TurnEnd {
        if start.clears_context() {
            self.tasks.clear();
        }
        self.tasks.extend(start.messages());
        let task = self.tasks.last().unwrap().lines().last().unwrap();
        if start.cause == TurnCause::Restart {
            return TurnEnd::done(format!("Resumed `{task}`"));
        }
        let mut usage = Usage::default();
        usage.cost = 0.25;
        let remark = format!("{} starts with {SECRET}", start.caller.name);
        start.say("outside-model", &remark, usage).await.unwrap();
        match task {
            "wait" => {
                start.interrupted().await;
                start.say("outside-model", "Stopping", Usage::default()).await.unwrap();
                TurnEnd::interrupted()
            }
            "hang" => std::future::pending().await,
            "panic" => panic!("the worker was told to"),
            "fail" => TurnEnd::failed("it broke"),
            _ => TurnEnd::done(format!("Did `{task}` with {SECRET}, as task {}", self.tasks.len())),
        }
    }
}

async fn host(lead: Vec<Reply>) -> Arc<Host> {
    let mut host = Host::new([("lead", lead)]).await;
    host.worker = Some(Box::new(|conversation| {
        let tasks = conversation.iter().filter(|message| matches!(message, Message::User(_)));
        Box::new(Outsider { tasks: tasks.map(|task| Content::to_text(task.content())).collect() })
    }));
    Arc::new(host)
}

fn results(host: &Host) -> Vec<Value> {
    host.events("tool_end").iter().map(|event| event["result"].clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn an_outside_worker_takes_a_task_reports_and_is_aborted() {
    let host = host(vec![calls_helper("dig"), calls_helper("wait")]).await;
    let team = host.start();
    team.prompt("Go").await.unwrap();
    host.event("text_delta", 2).await;
    assert_eq!(host.models.requests()[1].last_result(), "Did `dig` with [secret], as task 1");

    team.abort().await.unwrap();
    host.event("idle", 1).await;
    let outcomes: Vec<_> =
        host.events("turn_end").iter().map(|end| end["outcome"].clone()).collect();
    assert_eq!(outcomes, ["done", "interrupted", "interrupted"]);
    let state = team.state().await.unwrap();
    assert_eq!((state.cost, state.agents[1].usage.cost), (0.5, 0.5));
    let records = host.records();
    let own = records.iter().filter(|record| record.agent_id() == state.agents[1].id);
    let transcript: Vec<_> = own.filter_map(Record::message).map(|message| message.text).collect();
    let remark = "helper starts with [secret]";
    assert_eq!(transcript, ["dig", remark, "wait", remark, "Stopping"]);
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_ignores_an_abort_is_cut_off_and_keeps_its_seat() {
    let host = host(vec![calls_helper("hang"), calls_helper("dig"), says("Done")]).await;
    let team = host.start();
    team.prompt("Go").await.unwrap();
    host.event("text_delta", 1).await;
    host.clock.release_all();
    team.abort().await.unwrap();
    host.event("idle", 1).await;

    team.prompt("Again").await.unwrap();
    host.event("idle", 2).await;
    assert_eq!(results(&host)[1], "Did `dig` with [secret], as task 2");
}

#[tokio::test(start_paused = true)]
async fn a_failure_or_a_panic_ends_one_task_and_a_reset_reaches_the_worker() {
    let afresh = json!({"agent_id": "helper", "question": "dig", "reset_previous_context": true});
    let lead = vec![
        calls_helper("fail"),
        calls_helper("panic"),
        calls("call_agent", afresh),
        says("Done"),
    ];
    let host = host(lead).await;
    let team = host.start();
    team.prompt("Go").await.unwrap();
    host.event("idle", 1).await;
    let expected = [
        "helper failed: it broke.",
        "helper failed: the turn crashed; the log says where.",
        "Did `dig` with [secret], as task 1",
    ];
    assert_eq!(results(&host), expected);
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_a_new_worker_finishes_the_turn_from_the_stored_conversation() {
    let host = host(vec![calls_helper("hang"), says("Done")]).await;
    let team = host.start();
    team.prompt("Go").await.unwrap();
    host.event("text_delta", 1).await;

    let team = host.restart(team).await;
    team.state().await.unwrap();
    host.event("idle", 1).await;
    assert_eq!(results(&host), ["Resumed `hang`"]);
}
