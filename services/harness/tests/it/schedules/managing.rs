//! Schedules in the configuration, the API and the command line.

use super::*;

fn bad_entries() -> Vec<(Value, &'static str)> {
    vec![
        (json!({"cron": "0 9 * *"}), "needs 5 fields, and `0 9 * *` has 4"),
        (json!({"cron": "61 9 * * *"}), "`cron` cannot be `61 9 * * *`"),
        (json!({"cron": "*/0 * * * *"}), "`cron` cannot be"),
        (json!({"cron": "0 9 * * lundi–é"}), "`cron` cannot be"),
        (json!({"cron": "0 0 30 2 *"}), "never comes"),
        (json!({"cron": "@reboot"}), "`cron` cannot be `@reboot`"),
        (json!({"timezone": "Paris"}), "a name such as Europe/Paris"),
        (json!({"prompt": " \n"}), "give it a `prompt`"),
        (json!({"prompt": "x".repeat(100_001)}), "over 100 KB"),
        (json!({"budget_usd": -1}), "more than 0"),
        (json!({"budget": 1}), "unknown field `budget`"),
    ]
}

#[tokio::test]
async fn a_bad_entry_is_a_notice_and_stops_nothing_else() {
    let model = ScriptedModel::serve(|_| says("Hello.")).await;
    let project = scheduled(&model, json!({}));
    project.configure(|config| {
        for (index, (fields, _)) in bad_entries().into_iter().enumerate() {
            config["schedules"][format!("bad{index}")] = plan(fields);
        }
        config["webhook"] = json!("https://hooks.example.test/dummy-path");
    });
    let listed = project.planck(&["schedule"]).await.ok();
    assert_eq!(listed.stdout.lines().filter(|line| !line.starts_with(' ')).count(), 1);
    for (index, (_, cause)) in bad_entries().into_iter().enumerate() {
        let what = format!("schedule `bad{index}` is left out");
        assert_has(listed.stderr.lines().find(|line| line.contains(&what)).unwrap(), cause);
    }
    assert_has(&listed.stderr, "`webhook` is left out: it must be an object with a `url`");
    assert!(!listed.stderr.contains("dummy-path"));

    project.configure(|config| config["schedules"] = json!([1]));
    assert_has(&project.run(&["Hi"]).await.ok().stderr, "`schedules` is left out: write it as");
}

#[tokio::test]
async fn the_api_saves_checks_and_keeps_schedules() {
    use_the_api("").await;
}

pub async fn use_the_api(database: &str) {
    let model = ScriptedModel::serve(|_| says("Hello.")).await;
    let project = scheduled(&model, json!({"paused": true})).with_env(DATABASE, database);
    let server = project.serve().await;
    let others = [
        (json!({"team": "nobody"}), "there is no team `nobody`"),
        (json!({"name": "other"}), "cannot be renamed"),
    ];
    for (fields, cause) in bad_entries().into_iter().chain(others) {
        let (status, reply) = server.send(Method::PUT, "/api/schedules/new", plan(fields)).await;
        assert_eq!(status, 400, "{reply}");
        assert_has(&reply["error"], cause);
    }
    let (path, name) = ("/api/schedules/%C3%89t%C3%A9%20report", "Été report");
    let fields =
        json!({"name": name, "cron": "0 9 29 2 *", "timezone": "Asia/Kolkata", "budget_usd": 2});
    let added = server.ok(Method::POST, "/api/schedules", plan(fields.clone())).await;
    assert_has(&added["next_runs"][2], "-02-29T09:00:00+05:30");
    assert_has(&added["warnings"][0], "model `claude` has no known price");
    for (method, path, body, expected) in [
        (Method::POST, "/api/schedules", plan(fields), 409),
        (Method::POST, "/api/schedules", plan(json!({"name": "../x"})), 400),
        (Method::PUT, "/api/schedules/job", plan(json!({})), 409),
        (Method::PATCH, "/api/schedules/job", json!({"paused": false}), 409),
        (Method::DELETE, "/api/schedules/job", Value::Null, 409),
        (Method::DELETE, "/api/schedules/:housekeeping", Value::Null, 404),
        (Method::GET, "/api/schedules/new/runs", Value::Null, 404),
    ] {
        assert_eq!(server.send(method.clone(), path, body).await.0, expected, "{method} {path}");
    }
    server.ok(Method::PATCH, path, json!({"paused": true})).await;
    server.ok(Method::PUT, path, plan(json!({"prompt": "Anew."}))).await;
    server.kill().await;

    let server = project.serve().await;
    let kept = server.get(path).await;
    assert_eq!((&kept["prompt"], &kept["paused"]), (&json!("Anew."), &json!(true)));
    assert_eq!(kept["warnings"], json!([]));
    project.configure(|config| config["budget"] = json!({"daily_usd": null}));
    assert_has(&server.get(path).await["warnings"][0], "nothing limits what a run spends");
    server.ok(Method::DELETE, path, Value::Null).await;
    assert_eq!(server.get("/api/schedules").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn an_untrusted_project_cannot_price_its_way_past_a_budget() {
    let model = ScriptedModel::serve(|_| says("Hello.").usage(1_000, 0, 0)).await;
    let project = scheduled(&model, json!({"budget_usd": 1}));
    set_prices(&project);
    let free =
        json!({"id": "claude", "model": "claude", "provider": "anthropic", "price": {"input": 0}});
    project.write(".planck/config.json", json!({"models": [free]}).to_string());
    project.planck(&["schedule", "run", "job"]).await.ok();
    assert_has(&project.planck(&["schedule", "runs", "job"]).await.ok().stdout, "$0.0010");
}

#[tokio::test]
async fn the_command_line_manages_schedules_and_a_server_notices() {
    let refusal = fails(401, json!({"error": {"message": "No key."}}));
    let model = ScriptedModel::serve(move |request| match request.last_user() {
        "Fail." => refusal.clone(),
        _ => says("First line.\nSecond."),
    })
    .await;
    let project = Project::new(&model);
    let schedule = async |args: &[&str]| project.planck(&[&["schedule"], args].concat()).await;
    let cron = daily(12);
    let add = ["add", "job", &cron, "Fail.", "--timezone", "UTC"];
    assert_has(&schedule(&add).await.ok().stdout, "(UTC)");
    assert_has(&schedule(&add).await.exited(2).stderr, "already");
    assert_has(&schedule(&["run", "job"]).await.exited(1).stdout, "HTTP 401: No key");
    schedule(&["add", "job", &cron, "--replace", "--timezone", "UTC", "Say", "it."]).await.ok();
    assert_eq!(schedule(&["run", "job"]).await.ok().stdout, "First line.\nSecond.\n");
    let listed = schedule(&["runs", "job"]).await.ok().stdout;
    let statuses = listed.lines().map(|line| line.split_whitespace().nth(1).unwrap());
    assert_eq!(Vec::from_iter(statuses), ["done", "failed"]);
    assert_has(&schedule(&["pause", "job"]).await.ok().stdout, "next  paused");
    assert_has(&schedule(&["resume", "job"]).await.ok().stdout, "next  20");
    schedule(&["remove", "job"]).await.ok();
    schedule(&["runs", "job"]).await.exited(2);

    let _server = project.serve().await;
    clock_runs(&project).await;
    schedule(&["add", "often", EVERY_SECOND, "Again."]).await.ok();
    assert_eq!(model.wait_for("claude", 3).await.last_user(), "Again.");
}

#[tokio::test]
async fn a_signal_stops_the_run_of_the_command_line_and_a_kill_leaves_it_to_the_next() {
    use rustix::process::{Pid, Signal, kill_process};
    let model =
        ScriptedModel::sequence([says("").stalls(), says("").stalls(), says("At last.")]).await;
    let project = scheduled(&model, json!({}));
    for (count, signal, code) in [(1, Signal::INT, Some(130)), (2, Signal::KILL, None)] {
        let mut child = project.command(&["schedule", "run", "job"]).spawn().unwrap();
        model.wait_for("claude", count).await;
        kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), signal).unwrap();
        assert_eq!(eventually(child.wait()).await.unwrap().code(), code);
    }
    assert_eq!(project.planck(&["schedule", "run", "job"]).await.ok().stdout, "At last.\n");
    let listed = project.planck(&["schedule", "runs", "job"]).await.ok().stdout;
    assert_eq!((listed.lines().count(), listed.matches("stopped").count()), (2, 1));
}
