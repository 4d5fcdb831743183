//! Kills and interrupts at random points of team work.

use fastrand::Rng;
use reqwest::Method;

use super::team::{Told, audit, random_team};
use crate::support::*;

const UPSETS_PER_SESSION: u64 = 10;
/// About as many as a prompt brings.
const MOST_EVENTS: usize = 30;

pub fn crew(model: &ScriptedModel) -> Project {
    let tools = ["bash", "write"];
    let team = [member("lead", &[]), member("ann", &tools), member("bob", &tools)];
    Project::new(model).with_team(&team)
}

/// Prompts, and returns after a random number of events, or at the team's rest.
async fn set_to_work(server: &Server, id: &str, rng: &mut Rng, told: &mut Told) {
    let mut chat = server.rejoin(id, None).await;
    let prompt = format!("p{:x}", rng.u64(..));
    chat.prompt(&prompt).await;
    told.prompts.push(prompt);
    for _ in 0..rng.usize(..MOST_EVENTS) {
        if chat.listener.next().await["event"] == "idle" {
            break;
        }
    }
    told.events.append(&mut chat.listener.seen);
}

/// Ten kills for each seed. The next prompt arrives while the last one's work is being recovered.
pub async fn survive_kills(
    seeds: std::ops::Range<u64>,
    prepare: impl Fn(&ScriptedModel) -> Project,
) {
    for seed in seeds {
        println!("seed {seed}");
        let (model, rng) = (random_team(seed).await, &mut Rng::with_seed(!seed));
        let (project, mut told) = (prepare(&model), Told::default());
        let mut server = project.serve().await;
        let id = server.chat().await.id;
        for _ in 0..UPSETS_PER_SESSION {
            set_to_work(&server, &id, rng, &mut told).await;
            server.kill().await;
            server = project.serve().await;
        }
        audit(&project, &server, &id, &told).await;
        assert_eq!(model.rejections(), [""; 0]);
    }
}

#[tokio::test]
async fn twenty_kills_lose_nothing_acknowledged_and_leave_valid_histories() {
    survive_kills(0..2, crew).await;
}

#[tokio::test]
#[ignore = "takes a minute or two"]
async fn two_hundred_kills_lose_nothing_acknowledged_and_leave_valid_histories() {
    survive_kills(2..22, crew).await;
}

#[tokio::test]
async fn under_random_interrupts_each_call_has_one_result_and_each_delegation_one_outcome() {
    for seed in 0..4 {
        println!("seed {seed}");
        let (model, rng) = (random_team(seed).await, &mut Rng::with_seed(!seed));
        let (project, mut told) = (crew(&model), Told::default());
        let server = project.serve().await;
        let id = server.chat().await.id;
        for _ in 0..UPSETS_PER_SESSION {
            set_to_work(&server, &id, rng, &mut told).await;
            let upset = match rng.choice(["", "lead", "ann", "bob"]).unwrap() {
                "" => "abort".to_owned(),
                agent => format!("agents/{agent}/interrupt"),
            };
            server.ok(Method::POST, &format!("/api/sessions/{id}/{upset}"), Value::Null).await;
        }
        audit(&project, &server, &id, &told).await;
        assert_eq!(model.rejections(), [""; 0]);
    }
}
