//! The host's part of a system prompt.

use std::sync::Arc;

use scripted_model::says;
use tokio::sync::Notify;

use crate::host::Host;

#[tokio::test(start_paused = true)]
async fn an_abort_does_not_wait_for_it() {
    let mut host = Host::new([("lead", vec![says("ok")])]).await;
    host.stalled_instructions = Some(Notify::new());
    let host = Arc::new(host);
    let team = host.start();
    team.prompt("Go").await.unwrap();
    host.stalled_instructions.as_ref().unwrap().notified().await;
    team.abort().await.unwrap();
    assert_eq!(host.event("turn_end", 1).await["outcome"], "interrupted");
}
