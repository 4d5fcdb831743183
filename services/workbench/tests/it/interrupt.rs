//! Stopping calls, and the workbench itself.

use std::fs::File;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Bench, Lifeline};

#[tokio::test]
async fn an_interrupted_command_reports_its_output_and_possible_effects() {
    let bench = Bench::start().await;
    let fifo = bench.fifo("alive");
    let command = "touch a; echo so far; exec 3> alive; sleep 600 & sleep 600";
    let call = bench.send("bash", json!({"command": command}), json!({"id": "one"})).await;
    let lifeline = Lifeline::held(fifo).await;
    bench.interrupt("one").await;
    let text = call.answer().await.fails_with("interrupted");
    assert!(text.starts_with("so far\n") && text.contains("may have had effects"), "{text}");
    assert!(bench.path("a").exists());
    lifeline.released().await;
}

#[tokio::test]
async fn a_call_overtaken_by_its_interrupt_is_not_started() {
    let bench = Bench::start().await;
    let calls =
        [("bash", json!({"command": "touch a"})), ("write", json!({"path": "a", "content": ""}))];
    for (tool, arguments) in calls {
        bench.interrupt(tool).await;
        let text =
            bench.call_with(tool, arguments, json!({"id": tool})).await.fails_with("not started");
        assert!(!text.contains("may have had effects"));
    }
    assert!(!bench.path("a").exists());
}

#[tokio::test]
async fn an_interrupt_spares_other_calls() {
    let bench = Bench::start().await;
    bench.fifo("go");
    let spared = bench.send("bash", json!({"command": "cat go"}), json!({"id": "spared"})).await;
    let hit = bench.send("bash", json!({"command": "sleep 600"}), json!({"id": "hit"})).await;
    bench.interrupt("hit").await;
    assert!(hit.answer().await.failed);
    bench.bash("echo fine > go").await.ok();
    assert_eq!(spared.answer().await.ok(), "fine\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_interrupt_reaches_children_in_groups_of_their_own() {
    let bench = Bench::start().await;
    let fifo = bench.fifo("alive");
    let command = "set -m; sleep 600 > alive & wait";
    let call = bench.send("bash", json!({"command": command}), json!({"id": "one"})).await;
    let lifeline = Lifeline::held(fifo).await;
    bench.interrupt("one").await;
    call.answer().await.fails_with("interrupted");
    lifeline.released().await;
}

#[tokio::test]
async fn long_reads_and_searches_stop() {
    let bench = Bench::start().await;
    // Starts as text, and goes on for a terabyte that takes no space.
    bench.put("endless", "text\n".repeat(2000));
    File::options().write(true).open(bench.path("endless")).unwrap().set_len(1 << 40).unwrap();
    let calls =
        [("grep", json!({"pattern": "z"})), ("read", json!({"path": "endless", "offset": 9999}))];
    for (tool, arguments) in calls {
        let call = bench.send(tool, arguments, json!({"id": tool})).await;
        // Calls start in order, so the first is running once a later one has been answered.
        bench.bash("true").await.ok();
        bench.interrupt(tool).await;
        call.answer().await.fails_with("interrupted");
    }
}

#[tokio::test]
async fn a_change_that_waits_its_turn_can_be_withdrawn() {
    let bench = Bench::start().await;
    let other_workbench = File::open(bench.folder.path()).unwrap();
    other_workbench.lock().unwrap();
    let call = bench.send("write", json!({"path": "a", "content": ""}), json!({"id": "one"})).await;
    bench.bash("true").await.ok();
    bench.interrupt("one").await;
    call.answer().await.fails_with("not started");
    assert!(!bench.path("a").exists());
}

#[tokio::test]
async fn mcp_cancellation_kills_the_command() {
    let bench = Bench::start().await;
    let fifo = bench.fifo("alive");
    let call = bench.send("bash", json!({"command": "sleep 600 > alive"}), Value::Null).await;
    let lifeline = Lifeline::held(fifo).await;
    call.0.cancel(None).await.unwrap();
    lifeline.released().await;
    assert_eq!(bench.bash("echo next").await.ok(), "next\n");
}

#[tokio::test]
async fn closing_the_connection_leaves_nothing_behind() {
    let mut bench = Bench::start().await;
    let (left, running) = (bench.fifo("left"), bench.fifo("running"));
    bench.bash("sleep 600 > left 2>&1 &").await.ok();
    let _call = bench.send("bash", json!({"command": "sleep 600 > running"}), Value::Null).await;
    let lifelines = [Lifeline::held(left).await, Lifeline::held(running).await];
    let spill = PathBuf::from(bench.call("planck_spill", json!({"text": "x"})).await.ok());
    bench.client.close().await.unwrap();
    for lifeline in lifelines {
        lifeline.released().await;
    }
    assert!(!spill.parent().unwrap().exists());
}
