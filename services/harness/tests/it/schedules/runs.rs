//! How runs end: their budgets, their waits for a person, and autopilot.

use super::*;

/// Forty cents, and it goes on.
fn costly() -> Reply {
    calls("glob", json!({"pattern": "*"})).usage(400_000, 0, 0)
}

fn roomy(project: &Project) {
    set_prices(project);
    project.configure(|config| config["models"][0]["context_window"] = json!(100_000_000));
}

#[tokio::test]
async fn the_budget_holds_through_a_crash_and_not_for_a_person_afterwards() {
    spend_the_budget("").await;
}

pub async fn spend_the_budget(database: &str) {
    let script = [costly(), says("").stalls(), costly(), costly(), says("For you.")];
    let model = ScriptedModel::sequence(script).await;
    let project = scheduled(&model, json!({"budget_usd": 1})).with_env(DATABASE, database);
    roomy(&project);
    let server = project.serve().await;
    run_now(&server).await;
    model.wait_for("claude", 2).await;
    server.kill().await;

    // The run keeps the budget that it started with.
    project.configure(|config| config["schedules"] = json!({}));
    let server = project.serve().await;
    let run = first_end(&server, "job").await;
    assert_eq!((&run["status"], model.requests().len()), (&json!("over_budget"), 4));
    assert_has(&run["summary"], "$1.2000 spent of $1");
    assert!((run["cost"].as_f64().unwrap() - 1.2).abs() < 1e-9);
    let events = server.rejoin(session_of(&run), None).await.ask("Go on.").await;
    assert_eq!(only(&events, "turn_end")["text"], "For you.");
}

#[tokio::test]
async fn the_reflector_does_not_spend_past_the_budget_of_a_run_that_has_ended() {
    let glob = |reply: Reply, n| reply.and_calls("glob", json!({"pattern": format!("{n}")}));
    let script = [(0..4).fold(costly(), glob), says("Done.").usage(700_000, 0, 0)];
    let model = ScriptedModel::sequence(script).await;
    let project = scheduled(&model, json!({"budget_usd": 1}));
    roomy(&project);
    project.configure(|config| config["reflector"] = json!(true));
    let server = project.serve().await;
    let run = run_now(&server).await;
    let mut chat = server.rejoin(session_of(&run), Some(0)).await;
    while !chat.through("notice").await.last().unwrap().to_string().contains("run's budget") {}
    assert_eq!(first_end(&server, "job").await["status"], "done");
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn the_lead_cannot_spawn_a_model_that_the_budget_would_not_count() {
    let worker = json!({"type": "w", "name": "w", "system_prompt": "Work.", "provider": "anthropic", "model_id": "unheard-of"});
    let model = ScriptedModel::sequence([calls("spawn_agent", worker), says("Alone, then.")]).await;
    let project = scheduled(&model, json!({"budget_usd": 1}));
    project.planck(&["schedule", "run", "job"]).await.ok();
    assert_has(model.requests()[1].last_result(), "The budget could not count");
}

#[tokio::test]
async fn autopilot_takes_no_more_beads_than_the_budget_pays_for() {
    let model = ScriptedModel::serve(|request| {
        let Item::User(task) = &request.items[0] else { panic!("no task") };
        let id = task.split_once("Implement ").unwrap().1.split_once(':').unwrap().0;
        match request.replies() {
            0 => calls("bd_done", json!({"id": id})),
            _ => says("Done.").usage(600_000, 0, 0),
        }
    })
    .await;
    let project = scheduled(&model, json!({"prompt": null, "autopilot": true, "budget_usd": 1}));
    roomy(&project);
    let server = project.serve().await;
    for title in ["a", "b", "c"] {
        server.ok(Method::POST, "/api/board", json!({"title": title})).await;
    }
    run_now(&server).await;
    assert_eq!(first_end(&server, "job").await["status"], "over_budget");
    let board = server.get("/api/board").await;
    let mut statuses =
        Vec::from_iter(board.as_array().unwrap().iter().map(|it| it["status"].as_str()));
    statuses.sort();
    assert_eq!(statuses, ["closed", "closed", "open"].map(Some));

    run_now(&server).await;
    until(async || runs(&server, "job").await[0]["status"] == "done").await;
}

#[tokio::test]
async fn a_run_that_nobody_answers_makes_way_for_the_next() {
    let asks = || calls("ask_user", json!({"question": "Which one?"}));
    let model = ScriptedModel::serve(move |_| asks()).await;
    let project = scheduled(&model, json!({"cron": EVERY_SECOND}));
    let server = project.serve().await;
    first_run(&server, "job", |run| run["status"] == "waiting").await;
    let skipped = runs(&server, "job").await[0]["skipped"].as_u64().unwrap();
    first_run(&server, "job", |run| run["skipped"].as_u64() > Some(skipped + 1)).await;
    assert_eq!(runs(&server, "job").await.len(), 1);

    project
        .execute(&format!("UPDATE schedule_runs SET waiting_since = waiting_since - {HOUR_MS}"))
        .await;
    let run = first_end(&server, "job").await;
    assert_eq!(run["status"], "unanswered");
    model.wait_for("claude", 2).await;
    assert_eq!(server.rejoin(session_of(&run), None).await.detail().await["busy"], false);
}

#[tokio::test]
async fn a_run_can_be_stopped_or_erased_as_any_session() {
    let model = ScriptedModel::serve(|_| says("").stalls()).await;
    let project = scheduled(&model, json!({}));
    let server = project.serve().await;
    let run = run_now(&server).await;
    model.wait_for("claude", 1).await;
    server.rejoin(session_of(&run), None).await.post("/abort", json!({})).await;
    assert_eq!(first_end(&server, "job").await["status"], "stopped");

    let erased = run_now(&server).await;
    model.wait_for("claude", 2).await;
    let path = format!("/api/sessions/{}?purge=true", session_of(&erased));
    server.ok(Method::DELETE, &path, Value::Null).await;
    assert_eq!(runs(&server, "job").await.len(), 1);
    run_now(&server).await;
    model.wait_for("claude", 3).await;
}

#[tokio::test]
async fn background_commands_end_with_the_run() {
    let command = format!("{WHO_AM_I} > pid; sleep 600");
    let start = calls("bash", json!({"command": command, "background": true}));
    let gate = Gate::default();
    let model = ScriptedModel::sequence([start, says("Started.").after(&gate)]).await;
    let project = scheduled(&model, json!({}));
    let server = project.serve().await;
    run_now(&server).await;
    let pid = project.written("pid").await;
    assert!(is_alive(&pid));
    gate.open();
    assert_eq!(first_end(&server, "job").await["status"], "done");
    until(async || !is_alive(&pid)).await;
}

#[tokio::test]
async fn a_run_that_cannot_start_is_listed_and_a_hundred_are_kept() {
    let model = ScriptedModel::serve(|_| says("Never.")).await;
    let project = scheduled(&model, json!({"cron": EVERY_SECOND, "team": "gone"}));
    project.planck(&["schedule"]).await.ok();
    let many = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100)
        INSERT INTO schedule_runs (id, schedule, started_at, ended_at, status)
        SELECT 'r' || i, 'job', i, i, 'done' FROM n";
    project.execute(many).await;
    let server = project.serve().await;
    first_run(&server, "job", |oldest| oldest["id"] != "r1").await;
    let failed =
        runs(&server, "job").await.into_iter().find(|run| run["status"] == "failed").unwrap();
    assert_has(&failed["summary"], "there is no team `gone`");
    assert_eq!(failed["session"], Value::Null);
}

#[tokio::test]
async fn the_log_names_the_schedule_behind_a_prompt() {
    let model = ScriptedModel::sequence([says("Done.")]).await;
    let project = scheduled(&model, json!({}));
    let server = project.serve().await;
    run_now(&server).await;
    first_end(&server, "job").await;
    assert_eq!(project.actors_of("Report.").await, [json!({"kind": "schedule", "name": "job"})]);
}
