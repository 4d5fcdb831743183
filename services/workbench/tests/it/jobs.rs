//! Commands in the background.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Answer, Bench, Lifeline, eventually};

struct Job {
    id: String,
    file: PathBuf,
    kill: String,
}

fn background(command: &str) -> Value {
    json!({"command": command, "background": true})
}

fn job(answer: Answer) -> Job {
    let id = answer.meta["planck/job"].as_str().unwrap_or_default().to_owned();
    let text = answer.ok_with("Started in the background");
    let value = |line| text.lines().nth(line).unwrap().split_once(": ").unwrap().1.to_owned();
    Job { id, file: value(1).into(), kill: value(2) }
}

async fn start(bench: &Bench, command: &str) -> Job {
    job(bench.call("bash", background(command)).await)
}

async fn wait(bench: &Bench, id: &str) -> Answer {
    bench.call("planck_wait", json!({"id": id})).await
}

fn stopped(answer: &Answer) -> bool {
    answer.meta["planck/stopped"] == true
}

/// Looks at the job's file as a model would, until it shows `words`.
async fn check(bench: &Bench, job: &Job, words: &str) {
    let command = format!("tail '{}'", job.file.display());
    eventually(async { while !bench.bash(&command).await.ok().contains(words) {} }).await;
}

#[tokio::test]
async fn a_job_starts_shows_its_progress_and_reports_its_end() {
    let bench = Bench::start().await;
    bench.fifo("go");
    let command = "echo early >&2; cat go";
    let job = job(bench.call_with("bash", background(command), json!({"id": "one"})).await);
    assert_eq!(job.id, "one");
    check(&bench, &job, "early").await;
    bench.call_with("bash", background("true"), json!({"id": "one"})).await.fails_with("exists");
    let waiting = bench.send("planck_wait", json!({"id": "one"}), Value::Null).await;
    bench.bash("echo late > go").await.ok();
    let end = waiting.answer().await;
    assert!(!stopped(&end));
    let (text, file) = (end.ok_with("exit code 0"), job.file.to_str().unwrap());
    assert!(text.contains(command) && text.contains(file), "{text}");
    assert!(text.ends_with("\nearly\nlate\n"), "{text}");
    assert_eq!(bench.read(file).await.ok(), "1\tearly\n2\tlate\n");
    wait(&bench, "one").await.fails_with("no job `one`");
}

#[tokio::test]
async fn every_ending_is_reported_and_only_requested_ones_are_marked() {
    let bench = Bench::start().await;
    let endings = [
        ("exit 3", "exit code 3", false),
        ("exit 15", "exit code 15", false),
        ("kill -9 $$", "signal 9", false),
        ("exit 130", "exit code 130", true),
        ("exit 143", "exit code 143", true),
        ("sleep 600 &", "still running", false),
    ];
    for (command, words, requested) in endings {
        let end = wait(&bench, &start(&bench, command).await.id).await;
        assert_eq!(stopped(&end), requested, "{command}");
        end.ok_with(words);
    }
}

#[tokio::test]
async fn the_printed_command_stops_the_job() {
    let bench = Bench::start().await;
    let fifo = bench.fifo("alive");
    let job = start(&bench, "sleep 600 > alive & wait").await;
    let lifeline = Lifeline::held(fifo).await;
    assert!(job.kill.starts_with("kill -- -"));
    bench.bash(&job.kill).await.ok();
    let end = wait(&bench, &job.id).await;
    assert!(stopped(&end), "{end:?}");
    lifeline.released().await;
}

#[tokio::test]
async fn an_interrupt_kills_the_job_but_one_for_its_wait_does_not() {
    let bench = Bench::start().await;
    let fifo = bench.fifo("alive");
    let job = start(&bench, "sleep 600 > alive & wait").await;
    let lifeline = Lifeline::held(fifo).await;
    let waiting = bench.send("planck_wait", json!({"id": job.id}), json!({"id": "wait"})).await;
    bench.interrupt("wait").await;
    assert!(waiting.answer().await.failed);
    bench.bash(&job.kill.replace("kill", "kill -0")).await.ok();
    bench.interrupt(&job.id).await;
    let end = wait(&bench, &job.id).await;
    assert!(stopped(&end));
    end.ok_with("interrupted");
    lifeline.released().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_interrupt_that_races_the_start_is_never_lost() {
    let bench = Bench::start().await;
    bench.interrupt("early").await;
    let overtaken = bench.call_with("bash", background("touch a"), json!({"id": "early"})).await;
    assert!(overtaken.meta.is_null());
    overtaken.fails_with("not started");
    for id in (0..50).map(|round| round.to_string()) {
        let call = bench.send("bash", background("sleep 600"), json!({"id": id})).await;
        bench.interrupt(&id).await;
        let answer = call.answer().await;
        if answer.failed {
            answer.fails_with("stopped in time");
        } else {
            assert!(stopped(&wait(&bench, &id).await));
        }
    }
}

#[tokio::test]
async fn an_explicit_timeout_applies() {
    let bench = Bench::start().await;
    let arguments = json!({"command": "sleep 600", "background": true, "timeout": 1});
    let end = wait(&bench, &job(bench.call("bash", arguments).await).id).await;
    assert!(!stopped(&end));
    end.ok_with("timed out after 1 ms");
}

#[tokio::test]
async fn the_file_and_the_notice_keep_the_latest_output_within_bounds() {
    let bench = Bench::start().await;
    let command = format!("yes 日 | head -c 25000000; echo last # {}", "x".repeat(5000));
    for (max_bytes, most) in [(1000, 1000), (50_000, 2600)] {
        let meta = json!({"max_bytes": max_bytes});
        let job = job(bench.call_with("bash", background(&command), meta).await);
        let text = wait(&bench, &job.id).await.ok_with(job.file.to_str().unwrap());
        assert!(text.len() <= most && text.ends_with("日\nlast\n"), "{text}");
        let saved = fs::read(&job.file).unwrap();
        assert!((64_000..=2_000_000).contains(&saved.len()), "{}", saved.len());
        assert!(saved.starts_with(b"[The first ") && saved.ends_with(b"\nlast\n"));
    }
}

#[tokio::test]
async fn sixteen_jobs_run_at_once_and_leave_the_scratch_allowance_alone() {
    let bench = Bench::start().await;
    let mut jobs = Vec::new();
    for _ in 0..16 {
        jobs.push(start(&bench, "sleep 600").await);
    }
    bench.call("bash", background("touch a")).await.fails_with("16 background commands");
    for _ in 0..21 {
        bench.bash("head -c 10000000 /dev/zero").await.ok_with("Read it all");
    }
    assert!(jobs.iter().all(|job| job.file.exists()) && !bench.path("a").exists());
    assert_eq!(fs::read_dir(jobs[0].file.parent().unwrap()).unwrap().count(), 16 + 20);
    bench.interrupt(&jobs[0].id).await;
    wait(&bench, &jobs[0].id).await.ok();
    start(&bench, "true").await;
}

#[tokio::test]
async fn only_the_latest_ended_jobs_are_kept() {
    let bench = Bench::start().await;
    let running = start(&bench, "sleep 600").await;
    let mut ids = Vec::new();
    eventually(async {
        while ids.len() < 300 {
            // Refused only while the earlier ones are still ending.
            let answer = bench.call("bash", background("true")).await;
            ids.extend(answer.meta["planck/job"].as_str().map(str::to_owned));
        }
    })
    .await;
    wait(&bench, &ids[0]).await.fails_with("no job");
    wait(&bench, &ids[100]).await.ok_with("exit code 0");
    bench.interrupt(&running.id).await;
    assert!(stopped(&wait(&bench, &running.id).await));
}

#[tokio::test]
async fn jobs_die_with_the_workbench() {
    let mut bench = Bench::start().await;
    let fifo = bench.fifo("alive");
    start(&bench, "sleep 600 > alive & wait").await;
    let lifeline = Lifeline::held(fifo).await;
    bench.client.close().await.unwrap();
    lifeline.released().await;
}
