//! Running commands.

use std::fs;

use serde_json::json;

use crate::support::{Bench, Lifeline, spill_path};

#[tokio::test]
async fn both_streams_come_in_order() {
    let bench = Bench::start().await;
    assert_eq!(bench.bash("echo 1; echo 2 >&2; echo 3").await.ok(), "1\n2\n3\n");
}

#[tokio::test]
async fn every_ending_is_reported() {
    let bench = Bench::start().await;
    bench.bash("true").await.ok_with("no output");
    bench.bash("echo").await.ok_with("no output");
    assert!(bench.bash("echo why; exit 3").await.fails_with("exit code 3").starts_with("why\n"));
    bench.bash("kill -9 $$").await.fails_with("signal 9");
    bench.bash("exec >&- 2>&-; exit 4").await.fails_with("exit code 4");
    bench.bash("--version").await.fails_with("exit code 127");
}

#[tokio::test]
async fn cwd_is_relative_to_the_root() {
    let bench = Bench::start().await;
    bench.put("sub/a", "inside");
    assert_eq!(bench.call("bash", json!({"command": "cat a", "cwd": "sub"})).await.ok(), "inside");
    bench.call("bash", json!({"command": "true", "cwd": "none"})).await.fails_with("not a folder");
}

#[tokio::test]
async fn what_cannot_run_is_refused() {
    let bench = Bench::start().await;
    let background =
        |command, on| bench.call("bash", json!({"command": command, "background": on}));
    background("touch a\0", true).await.fails_with("not started");
    bench.call("bash", json!({"command": "touch a", "timeout": 0})).await.fails_with("`timeout`");
    bench.bash(" ").await.fails_with("empty");
    bench.bash("touch a\0").await.fails_with("not started");
    bench.bash(&format!("touch a # {}", "x".repeat(3_000_000))).await.fails_with("as a script");
    assert!(!bench.path("a").exists());
    background("touch a", false).await.ok_with("no output");
    bench.call("bash", json!({"command": "true", "timeout": u64::MAX})).await.ok();
}

#[tokio::test]
async fn text_is_cut_between_characters() {
    let bench = Bench::start().await;
    bench.put("wide", "日".repeat(30_000));
    let calls = [
        ("bash", json!({"command": "cat wide"})),
        ("read", json!({"path": "wide"})),
        ("grep", json!({"pattern": "日$"})),
    ];
    for (tool, arguments) in calls {
        for max_bytes in 1000..1006 {
            let answer = bench.call_with(tool, arguments.clone(), json!({"max_bytes": max_bytes}));
            let text = answer.await.ok_with("日日");
            assert!(text.contains("cut") && !text.contains('\u{FFFD}'), "{text}");
        }
    }
}

#[tokio::test]
async fn a_background_child_does_not_hold_the_call() {
    let bench = Bench::start().await;
    assert!(bench.bash("sleep 600 & echo hi").await.ok_with("still running").starts_with("hi\n"));
    assert!(bench.bash("echo hi; while echo more; do :; done &").await.ok().starts_with("hi\n"));
}

#[tokio::test]
async fn a_background_child_can_go_on_printing() {
    let bench = Bench::start().await;
    bench.fifo("go");
    bench.fifo("done");
    bench.bash("(read _ < go; head -c 5000000 /dev/zero; echo status $? > done) &").await.ok();
    assert_eq!(bench.bash("echo > go; cat done").await.ok(), "status 0\n");
}

#[tokio::test]
async fn a_timeout_kills_the_whole_group() {
    let bench = Bench::start().await;
    let fifo = bench.fifo("alive");
    let command = "trap '' TERM; echo begun; exec 3> alive; sleep 600 & sleep 600";
    let call = bench.call("bash", json!({"command": command, "timeout": 3000}));
    let (answer, lifeline) = tokio::join!(call, Lifeline::held(fifo));
    assert!(answer.fails_with("timed out after 3000 ms").starts_with("begun\n"));
    lifeline.released().await;
}

#[tokio::test]
async fn nothing_waits_for_a_person() {
    let bench = Bench::start().await;
    assert_eq!(bench.bash("cat; echo read").await.ok(), "read\n");
    let commit = "export HOME=$PWD XDG_CONFIG_HOME=$PWD; git init -q; touch a; git add a
        git -c user.name=A -c user.email=a@example.com -c core.editor='sleep 600;' commit";
    bench.bash(commit).await.fails_with("exit code 1.");
    assert_eq!(bench.bash("git -c core.pager=less var GIT_PAGER").await.ok(), "cat\n");
}

#[tokio::test]
async fn long_output_keeps_its_ends_and_spills_the_rest() {
    let bench = Bench::start().await;
    let text = bench.bash("seq 100000; exit 2").await.fails_with("\n100000\n[The command failed");
    assert!(text.starts_with("1\n2\n"));
    let all: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    assert!(fs::read_to_string(spill_path(&text)).unwrap() == all);
    let arguments = json!({"path": spill_path(&text), "offset": 50_000, "limit": 1});
    assert!(bench.call("read", arguments).await.ok().starts_with("50000\t50000\n"));
}

#[tokio::test]
async fn a_huge_line_is_cut() {
    let bench = Bench::start().await;
    bench.put("line", format!("<{}>", "-".repeat(5_000_000)));
    let text = bench.bash("cat line").await.ok_with("5000002 bytes");
    assert!(text.starts_with("<-") && text.ends_with("->"));
}

#[tokio::test]
async fn output_near_the_limit_is_whole_or_spilled() {
    let bench = Bench::start().await;
    let run =
        |command| bench.call_with("bash", json!({"command": command}), json!({"max_bytes": 1000}));
    bench.put("full", "x".repeat(1000));
    assert_eq!(run("cat full").await.ok().as_bytes(), bench.get("full"));
    let text = run("cat full; false").await.fails_with("exit code 1");
    assert_eq!(fs::read(spill_path(&text)).unwrap(), bench.get("full"));

    bench.put("blank", " ".repeat(1000));
    assert_eq!(run("cat blank").await.ok_with("no output").len(), 1000);

    bench.put("grows when decoded", [0x99; 600]);
    let text = run("cat grows*").await.ok();
    assert_eq!(fs::read(spill_path(&text)).unwrap(), [0x99; 600]);
}
