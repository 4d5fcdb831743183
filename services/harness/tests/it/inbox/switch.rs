//! The workspace's switch, autopilot's status, and a run's budget and deadline.

use super::*;

#[tokio::test]
async fn everyone_sees_one_run_with_its_options_and_why_it_stopped() {
    let (_model, project) = repository().await;
    let server = project.serve().await;
    let deadline = "2999-01-01T00:00:00Z";
    let options =
        json!({"stay_on": true, "model": "claude", "budget_usd": 5, "deadline": deadline});
    let (first, second) =
        tokio::join!(switch_on(&server, options.clone()), switch_on(&server, options));
    assert_eq!(first, second);
    let other = json!({"enabled": true, "team": "dev-team"});
    assert_eq!(server.send(Method::POST, "/api/autopilot", other).await.0, 409);
    switch_on(&server, json!({"budget_usd": 7})).await;
    server.kill().await;

    assert_has(&project.planck(&["autopilot"]).await.ok().stdout, "Autopilot is off");
    let server = project.serve().await;
    let runs = server.get("/api/autopilot").await["runs"].clone();
    let names = ["session", "model", "budget_usd", "deadline", "is_stopping"];
    assert_eq!(
        json!(names.map(|name| &runs[0][name])),
        json!([first, "claude", 7.0, deadline, false])
    );
    assert_eq!(runs[1], Value::Null);
    server.ok(Method::POST, "/api/autopilot", json!({"enabled": false})).await;
    assert_eq!(stopped(&server).await["reason"], "it was switched off");
    assert_has(&project.planck(&["autopilot"]).await.ok().stdout, ": it was switched off.");
}

#[tokio::test]
async fn the_switch_shows_and_stops_a_run_of_another_process() {
    let (gate, (_, project)) = (Gate::default(), repository().await);
    let held = gate.clone();
    let model = ScriptedModel::serve(move |request| worker(request).after(&held)).await;
    project.configure(|config| {
        config["providers"]["anthropic"]["base_url"] = json!(model.url());
        config["autopilot"] = json!({"workers": 1});
    });
    add(&project, &["one"]).await;
    add(&project, &["two"]).await;
    let server = project.serve().await;
    let (run, ()) = tokio::join!(project.planck(&["run", "--autopilot"]), async {
        model.wait_for("claude", 1).await;
        let is_stopping =
            async || server.get("/api/autopilot").await["runs"][0]["is_stopping"].clone();
        assert_eq!(is_stopping().await, false);
        server.ok(Method::POST, "/api/autopilot", json!({"enabled": false})).await;
        assert_eq!(is_stopping().await, true);
        gate.open();
    });
    assert_has(&run.exited(1).stdout, "it was switched off.\nIt closed 1 bead");
}

#[tokio::test]
async fn bad_options_start_nothing_and_leave_no_session() {
    let (_model, project) = repository().await;
    let server = project.serve().await;
    for (mut options, cause) in [
        (json!({"budget_usd": 0}), "more than 0"),
        (json!({"budget": 5}), "unknown field `budget`"),
        (json!({"deadline": "soon"}), "such as 07:00"),
        (json!({"deadline": "2020-01-01T00:00:00Z"}), "has passed"),
        (json!({"team": "nobody"}), "nobody"),
        (json!({"model": "chat", "budget_usd": 5}), "`chat`, which has no known price"),
    ] {
        options["enabled"] = json!(true);
        let (status, answer) = server.send(Method::POST, "/api/autopilot", options).await;
        assert!((400..500).contains(&status), "{status}");
        assert_has(&answer["error"], cause);
    }
    project.run(&["--autopilot", "--budget-usd", "nan"]).await.exited(2);
    project.run(&["--deadline", "1h", "Hi"]).await.exited(2);
    assert_eq!(server.get("/api/sessions").await, json!([]));
}

#[tokio::test]
async fn the_budget_holds_through_a_restart_and_the_work_is_kept() {
    let (model, project) = repository().await;
    let server = project.serve().await;
    switch_on(&server, json!({"stay_on": true, "budget_usd": 2.5})).await;
    server.kill().await;
    let id = add(&project, &["endless"]).await;
    let server = project.serve().await;
    let reason = &stopped(&server).await["reason"];
    assert_eq!(reason, "the run's budget is used up: $3.0000 spent of $2.5");
    assert_eq!(model.requests().len(), 3);
    let card = server.get(&format!("/api/board/{id}")).await;
    assert_eq!((&card["ready"], &card["stage"]), (&json!(true), &json!("kept")));
    assert_has(&server.get(&format!("/api/board/{id}/diff")).await["diff"], "draft2");
}

#[tokio::test]
async fn the_budget_also_stops_the_lead() {
    let (model, project) = repository().await;
    let args = ["run", "--autopilot", "--budget-usd", "2", "Plan for ever"];
    let run = project.planck(&args).await.exited(1);
    assert_has(&run.stdout, "the run's budget is used up: $2.0000 spent of $2.");
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn the_deadline_takes_a_bead_from_a_worker_that_hangs_and_keeps_its_work() {
    let (model, project) = repository().await;
    let (id, server) = (add(&project, &["slow"]).await, project.serve().await);
    switch_on(&server, json!({"deadline": "1h"})).await;
    model.wait_for("claude", 2).await;
    switch_on(&server, json!({"deadline": "1s"})).await;
    assert_has(&stopped(&server).await["reason"], "it reached its deadline");
    let card = server.get(&format!("/api/board/{id}")).await;
    assert_eq!((&card["ready"], &card["stage"]), (&json!(true), &json!("kept")));
    assert_has(&server.get(&format!("/api/board/{id}/diff")).await["diff"], "draft");
}

#[tokio::test]
async fn the_budget_holds_for_a_lead_that_works_on_after_the_switch_is_off() {
    let (gate, (_, project)) = (Gate::default(), repository().await);
    let held = gate.clone();
    let model = ScriptedModel::serve(move |request| match request.replies() {
        0..6 => worker(request).after(&held),
        _ => says("Planned."),
    })
    .await;
    project.configure(|config| config["providers"]["anthropic"]["base_url"] = json!(model.url()));
    let server = project.serve().await;
    let args = ["run", "--autopilot", "--budget-usd", "4", "Plan for ever"];
    tokio::join!(project.planck(&args), async {
        model.wait_for("claude", 1).await;
        server.ok(Method::POST, "/api/autopilot", json!({"enabled": false})).await;
        let is_off = "SELECT count(*) FROM log WHERE kind = 'team' AND instr(body, 'switched off')";
        until(async || project.number(is_off).await > Some(0)).await;
        gate.open();
    });
    assert_eq!(model.requests().len(), 4);
}

#[tokio::test]
async fn a_budget_needs_a_price_for_each_model_that_the_run_may_use() {
    let changes: [fn(&mut Value); 3] = [
        |config| config["models"][0]["fallback"] = json!(["chat"]),
        |config| config["autopilot"] = json!({"reviewer": "chat"}),
        |config| config["utility_model"] = json!("chat"),
    ];
    let mut projects = Vec::new();
    for change in changes {
        projects.push(repository().await.1);
        projects.last().unwrap().configure(change);
    }
    let (mut lead, mut helper) = (member("lead", &["read"]), member("helper", &["read"]));
    lead["model_id"] = json!("claude");
    (helper["provider"], helper["model_id"]) = (json!("openai"), json!("chat"));
    projects.push(repository().await.1.with_team(&[lead, helper]));
    for project in projects {
        let refused = project.run(&["--autopilot", "--budget-usd", "5"]).await;
        assert_has(&refused.stderr, "`chat`, which has no known price");
    }
}

#[tokio::test]
async fn a_run_whose_process_died_waits_to_be_resumed_or_stopped() {
    let (model, project) = repository().await;
    let (id, server) = (add(&project, &["slow"]).await, project.serve().await);
    let kill_a_run = async |requests| {
        let mut run = project.command(&["run", "--autopilot"]).spawn().unwrap();
        model.wait_for("claude", requests).await;
        run.kill().await.unwrap();
        let item = inbox_of(&server, &["interrupted_run"]).await.remove(0);
        item["session"].as_str().unwrap().to_owned()
    };
    let is_ready = async || server.get(&format!("/api/board/{id}")).await["ready"] == true;
    let session = kill_a_run(2).await;
    let stop = stopped(&server).await;
    assert_eq!((&stop["session"], &stop["reason"]), (&json!(session), &json!("its process died")));
    let html = crate::browser::rendering::page(&server, "/page/inbox").await;
    let path = |action| format!("/sessions/{session}/{action}");
    assert!(html.contains(&path("autopilot/resume")) && html.contains(&path("abort")), "{html}");

    server.ok(Method::POST, &format!("/api{}", path("autopilot/resume")), json!({})).await;
    model.wait_for("claude", 3).await;
    assert_eq!(server.get("/api/autopilot").await["runs"][0]["session"], session);
    inbox_of(&server, &[]).await;
    server.ok(Method::POST, &format!("/api{}", path("abort")), json!({})).await;
    until(is_ready).await;
    stopped(&server).await;

    // Otherwise the next server would carry on a run that was switched off.
    kill_a_run(5).await;
    server.ok(Method::POST, "/api/autopilot", json!({"enabled": false})).await;
    until(is_ready).await;
    inbox_of(&server, &[]).await;
}
