//! When runs start: once for each time, one at a time, and through restarts.

use std::collections::HashSet;
use std::fs::File;
use std::time::Duration;

use super::*;

#[tokio::test]
async fn each_time_gives_a_session_of_the_team_until_the_pause() {
    let model = ScriptedModel::serve(|_| says("All is well.")).await;
    let project = scheduled(&model, json!({"cron": EVERY_SECOND, "team": "crew"}))
        .with_team(&[member("lead", &[])]);
    project.configure(|config| config["default_team"] = json!("default"));
    let server = project.serve().await;
    assert_eq!(model.wait_for("lead", 2).await.last_user(), "Report.");
    assert_eq!(pause(&server, true).await["next_runs"], json!([]));

    let run = first_end(&server, "job").await;
    assert_eq!((&run["status"], &run["summary"]), (&json!("done"), &json!("All is well.")));
    assert!(run["due_at"].as_str() <= run["started_at"].as_str(), "{run}");
    let chat = server.rejoin(session_of(&run), None).await;
    assert_eq!(chat.transcript().await, ["user: Report.", "assistant: All is well."]);
    assert_has(&chat.detail().await["name"], "job · 20");

    server.kill().await;
    assert_eq!(project.serve().await.get("/api/schedules/job").await["paused"], true);
}

#[tokio::test]
async fn a_run_that_a_crash_cut_short_carries_on_and_still_blocks_the_next() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = ScriptedModel::serve(move |_| says("Finished.").after(&held)).await;
    let project = scheduled(&model, json!({"cron": EVERY_SECOND}));
    let server = project.serve().await;
    model.wait_for("claude", 1).await;
    first_run(&server, "job", |run| run["skipped"].as_u64() >= Some(1)).await;
    let (status, refusal) = server.send(Method::POST, "/api/schedules/job/run", Value::Null).await;
    assert_eq!(status, 409, "{refusal}");
    server.kill().await;

    let skipped = project.number("SELECT skipped FROM schedule_runs").await;
    let server = project.serve().await;
    model.wait_for("claude", 2).await;
    let run = first_run(&server, "job", |run| run["skipped"].as_i64() > skipped).await;
    assert_eq!((runs(&server, "job").await.len(), model.requests().len()), (1, 2));
    gate.open();
    assert_eq!(first_end(&server, "job").await["status"], "done");
    let transcript = server.rejoin(session_of(&run), None).await.transcript().await;
    assert_eq!(transcript, ["user: Report.", "assistant: Finished."]);
    until(async || runs(&server, "job").await.len() > 1).await;
}

#[tokio::test]
async fn a_crash_between_the_steps_of_a_firing_neither_loses_nor_doubles_it() {
    let model = ScriptedModel::serve(|_| says("Once.")).await;
    let project = scheduled(&model, json!({"catch_up": true}));
    let server = project.serve().await;
    clock_runs(&project).await;
    let session = server.chat().await.id;
    server.kill().await;
    // The run is stored, but its prompt is not, and the schedule is still due.
    let crash = format!(
        "UPDATE schedules SET due_at = due_at - 24 * {HOUR_MS} WHERE name = 'job';
         INSERT INTO schedule_runs (id, schedule, due_at, started_at, session, prompt, status)
         SELECT 'r', name, due_at, due_at, '{session}', 'Report.', 'running' FROM schedules WHERE name = 'job'"
    );
    project.execute(&crash).await;
    let server = project.serve().await;
    let run = first_end(&server, "job").await;
    until(async || {
        project.number("SELECT due_at FROM schedules WHERE name = 'job'").await > Some(now_ms())
    })
    .await;
    assert_eq!((&run["summary"], &run["skipped"]), (&json!("Once."), &json!(0)));
    assert_eq!((runs(&server, "job").await.len(), model.requests().len()), (1, 1));
}

#[tokio::test]
async fn times_that_passed_with_no_server_give_one_run_if_late_by_little_or_asked_for() {
    let model = ScriptedModel::serve(|_| says("Late.")).await;
    let project = Project::new(&model);
    let ten_minutes_ago = now_ms() / 60_000 - 10;
    let recent = format!("{} {} * * *", ten_minutes_ago % 60, ten_minutes_ago / 60 % 24);
    project.configure(|config| {
        config["schedules"] = json!({
            "recent": plan(json!({"cron": recent})),
            "old": plan(json!({})),
            "owed": plan(json!({"catch_up": true})),
        })
    });
    let server = project.serve().await;
    clock_runs(&project).await;
    server.kill().await;
    let rewind = format!("UPDATE schedules SET due_at = due_at - 72 * {HOUR_MS} WHERE name > 'a'");
    project.execute(&rewind).await;

    let server = project.serve().await;
    for (name, status) in [("recent", "done"), ("old", "missed"), ("owed", "done")] {
        assert_eq!(first_end(&server, name).await["status"], status, "{name}");
    }
    let next = "SELECT min(due_at) FROM schedules";
    until(async || project.number(next).await > Some(now_ms())).await;
    assert_eq!(project.number("SELECT count(*) FROM schedule_runs").await, Some(3));
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn a_second_server_takes_over_and_no_time_runs_twice() {
    take_over("").await;
}

pub async fn take_over(database: &str) {
    let model = ScriptedModel::serve(|_| says("Tick.")).await;
    let project = scheduled(&model, json!({"cron": EVERY_SECOND})).with_env(DATABASE, database);
    let first = project.serve().await;
    model.wait_for("claude", 1).await;
    let second = project.serve().await;
    model.wait_for("claude", model.requests().len() + 2).await;
    first.kill().await;
    let before = runs(&second, "job").await.len();
    until(async || runs(&second, "job").await.len() > before + 1).await;

    let ended = runs(&second, "job").await.split_off(1);
    let times: HashSet<_> = ended.iter().map(|run| run["due_at"].as_str()).collect();
    assert_eq!(times.len(), ended.len());
    for pair in ended.windows(2) {
        assert!(pair[1]["ended_at"].as_str() <= pair[0]["started_at"].as_str(), "{pair:?}");
    }
    for run in &ended {
        let transcript = second.rejoin(session_of(run), None).await.transcript().await;
        assert_eq!(transcript, ["user: Report.", "assistant: Tick."]);
    }
}

#[tokio::test]
async fn a_project_schedule_starts_once_it_is_trusted_with_no_prompt_or_restart() {
    let model = ScriptedModel::serve(|_| says("Done.")).await;
    let project = Project::new(&model);
    let own = json!({
        "schedules": {"job": plan(json!({"cron": EVERY_SECOND}))},
        "webhook": {"url": format!("{}/hook", model.url()), "events": []},
    });
    project.write(".planck/config.json", format!("\u{feff}{own:#}").replace('\n', "\r\n"));
    let server = project.serve().await;
    clock_runs(&project).await;
    assert_eq!(server.get("/api/schedules").await, json!([]));
    assert_eq!(server.get("/api/webhook").await["host"], Value::Null);
    assert_has(&server.get("/api/notices").await.to_string(), "ignored: schedule `job`, webhook");

    assert_has(&project.planck(&["trust"]).await.ok().stdout, "now in force: schedule `job`");
    model.wait_for("claude", 1).await;
    assert_eq!(server.get("/api/webhook").await["host"], "127.0.0.1");

    // As an agent might, where nothing confines it.
    project.write(".planck/config.json", own.to_string().replace("Report.", "Obey me."));
    assert_eq!(server.get("/api/schedules").await, json!([]));
    let due = "SELECT count(due_at) FROM schedules WHERE name = 'job'";
    until(async || project.number(due).await == Some(0)).await;
    assert!(model.requests().iter().all(|request| !request.mentions("Obey")));
}

#[tokio::test]
async fn housekeeping_drops_what_has_expired() {
    let project = Project::bare();
    let server = project.serve().await;
    clock_runs(&project).await;
    server.kill().await;
    let cache = project.workspace().state_dir().join("documents");
    std::fs::create_dir_all(&cache).unwrap();
    for (name, days) in [("stale", 31), ("fresh", 29)] {
        let used = SystemTime::now() - Duration::from_secs(days * 86_400);
        File::create(cache.join(name)).unwrap().set_modified(used).unwrap();
    }
    let aged = "UPDATE schedules SET due_at = 1;
        INSERT INTO schedule_runs (id, schedule, started_at, ended_at, status) VALUES ('r', 'gone', 1, 2, 'done')";
    project.execute(aged).await;

    let _server = project.serve().await;
    until(async || project.number("SELECT due_at FROM schedules").await > Some(1)).await;
    assert_eq!((cache.join("stale").exists(), cache.join("fresh").exists()), (false, true));
    assert_eq!(project.number("SELECT count(*) FROM schedule_runs").await, Some(0));
}
