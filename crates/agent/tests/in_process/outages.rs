//! Autopilot's wait for a model that takes no requests. Every duration here is on the paused clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use planck_agent::{Autopilot, RunOptions, Team};
use scripted_model::{Reply, ScriptedModel, fails, says};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::host::Host;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3_600);

fn overloaded() -> Reply {
    fails(503, json!({"error": {"message": "overloaded"}}))
}

fn asks_to_wait(seconds: u32) -> Reply {
    fails(429, json!({"error": {"message": "slow down"}}))
        .header("retry-after", &seconds.to_string())
}

/// A team on autopilot, whose lead has been prompted.
async fn start(host: Host) -> (Arc<Host>, Team) {
    let host = Arc::new(host);
    let team = host.start();
    team.autopilot().switch_on(RunOptions::default()).await.unwrap();
    team.prompt("Hi").await.unwrap();
    (host, team)
}

async fn run_of(team: &Team) -> Autopilot {
    team.state().await.unwrap().autopilot.unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_hours_outage_is_waited_out_with_one_probe_at_a_time() {
    let is_down = Arc::new(AtomicBool::new(true));
    let (mut host, down) = (Host::new([]).await, is_down.clone());
    let script = move |_: &_| if down.load(Ordering::SeqCst) { overloaded() } else { says("Back") };
    host.models = ScriptedModel::serve(script).await;
    let (host, team) = start(host).await;
    assert!(host.event("autopilot_paused", 1).await["reason"].to_string().contains("overloaded"));
    let before = host.models.requests().len();
    team.set_model("helper", "lead").await.unwrap();
    team.tell(&team.state().await.unwrap().agents[1].id, "Help", true).await.unwrap();

    sleep(HOUR).await;
    assert!(host.events("turn_end").is_empty());
    let gaps = host.clock.gaps().split_off(before - 1);
    assert!((15..30).contains(&gaps.len()), "{gaps:?}");
    assert!(gaps.iter().all(|gap| (5..=301).contains(&gap.as_secs())), "{gaps:?}");
    let probes = host.models.requests().split_off(before);
    assert!(probes.windows(2).all(|pair| pair[0].system != pair[1].system), "they take turns");

    is_down.store(false, Ordering::SeqCst);
    let back_at = Instant::now();
    host.event("turn_end", 2).await;
    assert!(host.events("turn_end").iter().all(|end| end["text"] == "Back"));
    assert!(back_at.elapsed() <= 6 * MINUTE);
    assert_eq!((host.events("autopilot_resumed").len(), host.events("error").len()), (1, 0));
    assert!(run_of(&team).await.pauses.is_empty());
}

#[tokio::test(start_paused = true)]
async fn after_twelve_hours_the_run_gives_its_beads_back() {
    let no_credit =
        fails(429, json!({"error": {"code": "insufficient_quota", "message": "empty"}}));
    let began = Instant::now();
    let (host, team) = start(Host::new([("lead", vec![no_credit; 200])]).await).await;
    sleep(12 * HOUR - MINUTE).await;
    assert!(run_of(&team).await.enabled);
    assert_eq!(host.event("turn_end", 1).await["outcome"], "failed");
    assert!(began.elapsed() < 12 * HOUR + MINUTE);
    let run = run_of(&team).await;
    assert!(run.aborted && run.pauses.is_empty());
    assert!(run.reason.unwrap().contains("over 12 hours: scripted: HTTP 429: empty"));
}

#[tokio::test(start_paused = true)]
async fn the_wait_that_the_provider_asks_for_is_kept_through_a_restart() {
    let script = vec![asks_to_wait(1_800), says("Hello")];
    let (host, team) = start(Host::new([("lead", script)]).await).await;
    host.event("retry", 1).await;
    // A pause does not hold up a shutdown.
    team.wind_down().await;
    let team = host.restart(team).await;
    let until = json!(run_of(&team).await.pauses[0].until);
    assert_eq!(until, host.events("autopilot_paused")[0]["until"]);
    assert_eq!(host.event("turn_end", 1).await["text"], "Hello");
    // The real time that the restart took counts towards the wait.
    assert!((1_740..=1_801).contains(&host.clock.gaps()[0].as_secs()), "{:?}", host.clock.gaps());
}

#[tokio::test(start_paused = true)]
async fn a_wait_of_over_twelve_hours_is_not_begun() {
    let (host, team) = start(Host::new([("lead", vec![asks_to_wait(50_000)])]).await).await;
    assert_eq!(host.event("turn_end", 1).await["outcome"], "failed");
    assert!(run_of(&team).await.aborted && host.events("autopilot_paused").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_model_that_comes_back_is_used_though_its_fallback_stays_down() {
    let first = vec![asks_to_wait(60), says("Hello")];
    let mut host = Host::new([("lead", first), ("spare", vec![asks_to_wait(60); 9])]).await;
    host.fallback = Some("spare");
    let (host, _team) = start(host).await;
    assert_eq!(host.event("turn_end", 1).await["text"], "Hello");
    assert_eq!(host.models.requests_for("spare").len(), 1);
}

/// A provider whose rate limit refuses the lead's request, and that gives this to a one-line one.
async fn rate_limited(to_small_request: Reply) -> Host {
    let mut host = Host::new([]).await;
    let (clock, follows_small) = (host.clock.clone(), AtomicBool::new(false));
    host.models = ScriptedModel::serve(move |request| {
        let is_small = request.mentions("the word OK");
        // No `retry` event follows a small request, so its hold on the clock ends here.
        if follows_small.swap(is_small, Ordering::SeqCst) {
            clock.release_one();
        }
        if is_small { to_small_request.clone() } else { asks_to_wait(600) }
    })
    .await;
    host
}

#[tokio::test(start_paused = true)]
async fn a_request_that_alone_is_over_the_rate_limit_fails_after_an_hour() {
    let (began, (host, team)) = (Instant::now(), start(rate_limited(says("OK")).await).await);
    sleep(HOUR - MINUTE).await;
    assert!(host.events("turn_end").is_empty());
    assert_eq!(host.event("turn_end", 1).await["outcome"], "failed");
    assert!(began.elapsed() < HOUR + 30 * MINUTE);
    let run = run_of(&team).await;
    assert!(run.enabled && run.pauses.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_that_every_request_gets_is_waited_out_for_hours() {
    let (host, team) = start(rate_limited(asks_to_wait(600)).await).await;
    sleep(3 * HOUR).await;
    assert!(host.events("turn_end").is_empty() && run_of(&team).await.enabled);
}
