//! What autopilot adds to a bead: its sandbox, its proof and its landing.
//!
//! Run with `cargo bench -p planck --bench autopilot`, and name `ready`, `parallel`, `scale` or
//! `merge` for one part. The model answers at once.

// It borrows the tests' helpers, and needs only some.
#![allow(dead_code, unused_imports, clippy::unwrap_used)]

#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use reqwest::Method;
use support::*;

const IGNORED_FILES: usize = 100_000;
const MERGED_FILES: usize = 1_000;

#[tokio::main]
async fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let is_wanted = |part: &str| named.is_empty() || named.iter().any(|it| it == part);
    if is_wanted("ready") {
        sandbox_is_ready().await;
    }
    if is_wanted("parallel") {
        let settings = json!({"workers": 8, "parallel_checks": 8});
        // It passes once the commit that it runs on has added a file.
        let shared = "sleep 2; git show --name-only --format=%s | grep -q ^file";
        let took = night(&settings, 16, |_| shared.to_owned()).await;
        println!("16 beads, 8 workers, one check of 2 s: {took:.1?}");
        let took = night(&settings, 16, |title| format!("sleep 2; ls {title}")).await;
        println!("The same, each with a check of its own: {took:.1?}");
    }
    if is_wanted("scale") {
        let shared = |_: &str| "ls".to_owned();
        let (few, many) =
            (night(&json!({}), 20, shared).await, night(&json!({}), 200, shared).await);
        let ratio = many.as_secs_f64() / few.as_secs_f64();
        println!("20 and 200 beads with one shared check: {few:.1?}, {many:.1?}; {ratio:.1} times");
    }
    if is_wanted("merge") {
        merge_against_git().await;
    }
}

/// Makes a file that is named as its bead, and closes that.
fn work(request: &Request) -> Reply {
    let Item::User(task) = &request.items[0] else { panic!("no task") };
    let line = task.lines().find_map(|line| line.strip_prefix("Implement ")).unwrap();
    let (id, title) = line.split_once(": ").unwrap();
    match request.replies() {
        0 => bash(&format!("touch {title}")),
        1 => calls("bd_done", json!({"id": id})),
        _ => says("Done."),
    }
}

async fn repository(model: &ScriptedModel, settings: &Value) -> Project {
    let project = Project::new(model);
    project.configure(|config| config["autopilot"] = settings.clone());
    project.write(".gitignore", "node_modules\n");
    let script = "git init -q -b main && git add -A && git -c user.name=t -c user.email=t@example.org commit -qm first";
    Run::from(project.program("sh", &["-c", script]).output().await.unwrap()).ok();
    project
}

async fn add_beads(server: &Server, count: usize, check: impl Fn(&str) -> String) {
    for number in 0..count {
        let title = format!("file{number}");
        server
            .ok(Method::POST, "/api/board", json!({"title": title, "check": check(&title)}))
            .await;
    }
}

/// From the switch to the report.
async fn night(settings: &Value, beads: usize, check: impl Fn(&str) -> String) -> Duration {
    let model = ScriptedModel::serve(work).await;
    let project = repository(&model, settings).await;
    let server = project.serve().await;
    add_beads(&server, beads, check).await;
    let (mut chat, started) = (server.chat().await, Instant::now());
    chat.post("/autopilot", json!({"enabled": true})).await;
    for _ in 0..beads {
        assert_eq!(chat.through("bead_released").await.pop().unwrap()["outcome"], "closed");
    }
    chat.through("autopilot_stopped").await;
    started.elapsed()
}

/// From the end of one bead until the next one's first command has run.
async fn sandbox_is_ready() {
    const BEADS: usize = 12;
    let model = ScriptedModel::serve(work).await;
    let project = repository(&model, &json!({"workers": 1})).await;
    for number in 0..IGNORED_FILES {
        project.write(&format!("node_modules/package{}/file{number}.js", number / 50), "0");
    }
    let server = project.serve().await;
    add_beads(&server, BEADS, |_| "ls node_modules/package0".to_owned()).await;
    let (mut chat, mut started, mut times) = (server.chat().await, Instant::now(), Vec::new());
    chat.post("/autopilot", json!({"enabled": true})).await;
    for _ in 0..BEADS {
        chat.through("tool_end").await;
        times.push(started.elapsed());
        assert_eq!(chat.through("bead_released").await.pop().unwrap()["outcome"], "closed");
        started = Instant::now();
    }
    let first = times.remove(0);
    times.sort();
    println!(
        "A bead's first command has run, beside {IGNORED_FILES} ignored files: {:.0?} (median); {first:.0?} from the switch",
        times[times.len() / 2]
    );
}

/// Merges one bead that has no check, changes half of its files and adds the others.
async fn merge_against_git() {
    const ROUNDS: usize = 7;
    let write = |count| {
        format!(
            "for n in $(seq {count}); do mkdir -p d$((n % 20)); seq $n $((n + 999)) >> d$((n % 20))/f$n; done"
        )
    };
    let all = write(MERGED_FILES);
    let model = ScriptedModel::serve(move |request| match request.replies() {
        0 => bash(&all),
        _ => work(request),
    })
    .await;
    let project = repository(&model, &json!({})).await;
    let sh = async |script: &str| {
        Run::from(project.program("sh", &["-ec", script]).output().await.unwrap()).ok();
    };
    let commit = "git add -A; git -c user.name=t -c user.email=t@example.org commit -qm more";
    let (mut ours, mut gits) = (Vec::new(), Vec::new());
    let server = project.serve().await;
    for _ in 0..ROUNDS {
        sh(&format!("rm -rf d*; {}; {commit}", write(MERGED_FILES / 2))).await;
        add_beads(&server, 1, |_| String::new()).await;
        let mut chat = server.chat().await;
        chat.post("/autopilot", json!({"enabled": true})).await;
        chat.through("autopilot_stopped").await;

        let copy = "rm -rf ../copy; cp -a . ../copy; git -C ../copy status -s; git status -s; sync";
        sh(copy).await;
        let started = Instant::now();
        sh("exec git -C ../copy merge -q --ff-only planck/integration").await;
        gits.push(started.elapsed());
        sh("sync").await;
        let started = Instant::now();
        server.ok(Method::POST, "/api/autopilot/merge", json!({})).await;
        ours.push(started.elapsed());
        sh("diff -r -x .git -x .planck . ../copy").await;
    }
    let [ours, gits] = [ours, gits].map(|mut times| {
        times.sort();
        times[ROUNDS / 2]
    });
    let ratio = ours.as_secs_f64() / gits.as_secs_f64();
    println!(
        "Merging {MERGED_FILES} files: {ours:.0?}, against {gits:.0?} for `git merge --ff-only` (medians); {ratio:.1} times"
    );
}
