//! The workbench as a process of its own. The crate has no binary, so each test runs this test
//! binary again, and its copy there plays the server.

use std::path::PathBuf;
use std::process::Stdio;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use rustix::pty::{self, OpenptFlags};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::{Bench, Lifeline, eventually};

const SERVER: &str = "WORKBENCH_TEST_SERVER";
const READY: &str = "the server starts here";

/// Starts a server, after `setup` has run in its shell. In the server this never returns.
pub async fn start(setup: &str) -> (Bench, Child) {
    if std::env::var_os(SERVER).is_some() {
        println!("\n{READY}");
        planck_workbench::serve_stdio(".".into()).await.unwrap();
        std::process::exit(0);
    }
    let folder = tempfile::tempdir().unwrap();
    let mut child = Command::new("/bin/sh")
        .args(["-c", &format!("{setup}\nexec \"$0\" --exact --nocapture \"$1\"")])
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .env(SERVER, "1")
        .current_dir(folder.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    while eventually(lines.next_line()).await.unwrap().unwrap() != READY {}
    (Bench::connect(folder, lines.into_inner(), child.stdin.take().unwrap()).await, child)
}

#[tokio::test]
async fn the_end_of_input_and_signals_leave_nothing_behind() {
    for signal in [None, Some(Signal::TERM), Some(Signal::HUP)] {
        let (mut bench, mut server) = start("").await;
        let (left, running) = (bench.fifo("left"), bench.fifo("running"));
        // Job control moves the child to a group of its own, where only `/proc` shows it.
        let job_control = if cfg!(target_os = "linux") { "set -m;" } else { "" };
        bench.bash(&format!("{job_control} sleep 600 > left &")).await.ok();
        let _call =
            bench.send("bash", json!({"command": "sleep 600 > running"}), Value::Null).await;
        let lifelines = [Lifeline::held(left).await, Lifeline::held(running).await];
        let spill = PathBuf::from(bench.call("planck_spill", json!({"text": "x"})).await.ok());
        let id = Pid::from_raw(server.id().unwrap() as i32).unwrap();
        match signal {
            Some(signal) => rustix::process::kill_process(id, signal).unwrap(),
            None => drop(bench.client.close().await.unwrap()),
        }
        assert!(eventually(server.wait()).await.unwrap().success());
        for lifeline in lifelines {
            lifeline.released().await;
        }
        assert!(!spill.parent().unwrap().exists());
    }
}

#[tokio::test]
async fn commands_see_only_allowed_variables() {
    let setup =
        "export OPENAI_API_KEY=dummy CARGO_REGISTRY_TOKEN=dummy JAVA_HOME=/jdk LC_TIME=C EDITOR=vi";
    let (bench, _server) = start(setup).await;
    let text = bench.bash("env").await.ok();
    assert!(!text.contains("dummy"));
    for variable in ["JAVA_HOME=/jdk", "LC_TIME=C", "EDITOR=true"] {
        assert!(text.lines().any(|line| line == variable), "{variable}");
    }
}

#[tokio::test]
async fn a_tilde_means_the_home_folder() {
    let (bench, _server) = start("export HOME=$PWD/home").await;
    bench.write("~/a", "text").await.ok();
    assert_eq!(bench.get("home/a"), b"text");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn commands_cannot_reach_the_terminal() {
    if std::env::var_os(SERVER).is_some() {
        // A session leader takes the first terminal that it opens, and cannot leave its session.
        rustix::process::setsid().unwrap();
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&master).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let _terminal =
            rustix::fs::open(name, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty()).unwrap();
        std::fs::File::open("/dev/tty").unwrap();
        start("").await;
    }
    let (bench, _server) = start("").await;
    bench.bash(": < /dev/tty").await.fails_with("/dev/tty");
}

#[tokio::test]
async fn a_write_that_runs_out_of_space_loses_nothing() {
    // A limit on file size fails a write partway, as a full disk does.
    let (bench, _server) = start("trap '' XFSZ; ulimit -f 64").await;
    bench.put("plain", "old");
    bench.put("linked", "old");
    std::fs::hard_link(bench.path("linked"), bench.path("twin")).unwrap();
    let large = "x".repeat(200_000);
    for name in ["plain", "linked"] {
        bench.write(name, &large).await.fails_with("Free some space");
        bench.edit(name, "old", &large).await.fails_with("Free some space");
        assert_eq!(bench.get(name), b"old");
    }
    bench.write("new", &large).await.fails_with("Free some space");
    assert_eq!(bench.bash("ls -A").await.ok(), "linked\nplain\ntwin\n");
    assert!(bench.bash("seq 100000").await.ok_with("cut here").ends_with("\n100000\n"));
}
