//! When a failed request is sent again. Every duration here is on the paused clock.

use std::sync::Arc;
use std::time::Duration;

use scripted_model::{Reply, fails, says};
use serde_json::{Value, json};

use crate::host::Host;

fn overloaded() -> Reply {
    fails(503, json!({"error": {"message": "overloaded"}}))
}

fn asks_to_wait(seconds: &str) -> Reply {
    fails(429, json!({"error": {"message": "slow down"}})).header("retry-after", seconds)
}

/// Prompts the team, and returns the host and the `turn_end` event.
async fn run(host: Host) -> (Arc<Host>, Value) {
    let host = Arc::new(host);
    let team = host.start();
    team.prompt("Hi").await.unwrap();
    let end = host.event("turn_end", 1).await;
    (host, end)
}

fn gaps_in_seconds(host: &Host) -> Vec<u64> {
    host.clock.gaps().iter().map(|gap| gap.as_secs()).collect()
}

#[tokio::test(start_paused = true)]
async fn waits_double_and_the_sixth_failure_ends_the_turn() {
    let (host, end) = run(Host::new([("lead", vec![overloaded(); 6])]).await).await;
    assert_eq!(end["outcome"], "failed");
    assert!(host.events("error")[0]["reason"].to_string().contains("gave up after 6 attempts"));

    let (retries, gaps) = (host.events("retry"), host.clock.gaps());
    assert_eq!((retries.len(), gaps.len()), (5, 5));
    for ((retry, gap), longest) in retries.iter().zip(gaps).zip([500, 1_000, 2_000, 4_000, 8_000]) {
        let announced = retry["wait_ms"].as_u64().unwrap();
        // Jitter takes up to a quarter off, and Tokio rounds a sleep up to a whole millisecond.
        assert!((longest * 3 / 4..=longest).contains(&announced), "{retry}");
        assert!((announced..=announced + 1).contains(&(gap.as_millis() as u64)), "{gap:?} {retry}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_same_request_is_sent_again_after_the_wait_that_the_server_asks_for() {
    let (host, end) =
        run(Host::new([("lead", vec![asks_to_wait("90"), says("Hello")])]).await).await;
    assert_eq!(end["text"], "Hello");
    assert_eq!(gaps_in_seconds(&host), [90]);
    let requests = host.models.requests();
    assert_eq!(requests[0].body, requests[1].body);
}

#[tokio::test(start_paused = true)]
async fn a_bad_key_or_a_wait_over_two_minutes_is_not_retried() {
    for failure in [fails(401, json!({"error": {"message": "no"}})), asks_to_wait("121")] {
        let (host, end) = run(Host::new([("lead", vec![failure, says("Hello")])]).await).await;
        assert_eq!(end["outcome"], "failed");
        assert_eq!(host.models.requests().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_takes_over_after_two_retries_or_in_place_of_a_long_wait() {
    for (failure, requests) in [(overloaded(), 3), (asks_to_wait("11"), 1)] {
        let mut host =
            Host::new([("lead", vec![failure; 6]), ("spare", vec![says("Hello")])]).await;
        host.fallback = Some("spare");
        let (host, end) = run(host).await;
        assert_eq!(end["text"], "Hello");
        assert_eq!(host.models.requests_for("lead").len(), requests);
        assert!(host.clock.gaps().last().unwrap().is_zero());
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_silent_for_five_minutes_is_retried_and_its_text_dropped() {
    let host = Arc::new(Host::new([("lead", vec![says("Half of").stalls(), says("Whole")])]).await);
    let team = host.start();
    team.prompt("Hi").await.unwrap();
    host.event("text_delta", 1).await;
    host.clock.release_all();
    assert_eq!(host.event("turn_end", 1).await["text"], "Whole");
    assert_eq!(gaps_in_seconds(&host), [300]);
    assert!(!host.log.lock().unwrap().concat().contains("Half"));
}

#[tokio::test(start_paused = true)]
async fn an_abort_ends_the_wait_for_a_retry() {
    let host = Arc::new(Host::new([("lead", vec![asks_to_wait("90"), says("Hello")])]).await);
    let team = host.start();
    team.prompt("Hi").await.unwrap();
    host.event("retry", 1).await;
    let aborted_at = tokio::time::Instant::now();
    team.abort().await.unwrap();
    assert_eq!(host.event("turn_end", 1).await["outcome"], "interrupted");
    assert!(aborted_at.elapsed().is_zero());
    assert_eq!(host.models.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_second_silence_ends_the_turn() {
    let host = Arc::new(Host::new([("lead", vec![says("Half of").stalls(); 3])]).await);
    let team = host.start();
    team.prompt("Hi").await.unwrap();
    for count in [1, 2] {
        host.event("text_delta", count).await;
        host.clock.release_all();
    }
    assert_eq!(host.event("turn_end", 1).await["outcome"], "failed");
    assert_eq!(host.models.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_that_names_no_wait_is_tried_for_over_a_minute() {
    let limit = fails(429, json!({"error": {"message": "slow down"}}));
    let host = Arc::new(Host::new([("lead", vec![limit; 6])]).await);
    let team = host.start();
    team.prompt("Hi").await.unwrap();
    assert_eq!(host.event("turn_end", 1).await["outcome"], "failed");
    assert!(host.clock.gaps().iter().sum::<Duration>() > Duration::from_secs(60));
}
