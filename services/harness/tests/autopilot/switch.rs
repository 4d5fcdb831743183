//! Starting, stopping, and workers that do not finish.

use reqwest::Method;

use super::*;

/// Leaves a draft in its folder, and then never answers.
pub(super) fn stuck(request: &Request) -> Reply {
    match request.replies() {
        _ if request.mentions("unfinished try") => diligent(request),
        0 => calls("write", json!({"path": "draft", "content": "half\n"})),
        _ => says("Thinking hard").stalls(),
    }
}

#[tokio::test]
async fn a_prompt_fills_the_board_and_the_dev_teams_builder_works_it_by_priority() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        _ if !request.system.contains("Your name is orchestrator") => diligent(request),
        0 => calls("bd_create", json!({"title": "first", "priority": 0, "check": "test -s first"}))
            .and_calls("bd_create", json!({"title": "last", "priority": 4})),
        _ => says("Planned."),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1, "reviewer": false}));
    yard.add(json!({"title": "low", "priority": 3})).await;
    yard.add(json!({"title": "high", "priority": 1})).await;
    let run =
        yard.project.planck(&["run", "--autopilot", "--team", "dev-team", "Plan it."]).await.ok();
    assert!(
        run.stdout.starts_with(
            "Planned.\nAutopilot has stopped: nothing more is ready.\nIt closed 4 beads"
        ),
        "{run:?}"
    );
    assert!(
        run.stderr.contains("[builder] takes") && !run.stderr.contains("goes without"),
        "{run:?}"
    );
    let mut landed = yard.landed().await;
    landed.retain(|title| title != "first");
    assert_eq!(landed, ["high", "low", "last"]);
    assert!(model.requests().iter().any(|request| request.mentions("Autopilot is on")));
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn an_empty_board_gives_a_report_and_costs_nothing() {
    let model = ScriptedModel::sequence([]).await;
    let project = Project::new(&model);
    let events = project.run(&["--autopilot"]).await.ok().events();
    let names: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(names, ["session", "autopilot", "autopilot", "autopilot_stopped", "idle"]);
    assert_eq!(model.requests().len(), 0);
    project.configure(|config| config["autopilot"] = json!({"workers": 0}));
    assert_has(&project.run(&["--autopilot"]).await.exited(2).stderr, "nonzero");
}

#[tokio::test]
async fn switched_off_it_finishes_its_bead_and_takes_no_other() {
    let go = Gate::default();
    let gate = go.clone();
    let model = ScriptedModel::serve(move |request| diligent(request).after(&gate)).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    let (one, two) =
        (yard.add(json!({"title": "one", "priority": 0})).await, yard.titled("two").await);
    let server = yard.project.serve().await;
    let mut chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    model.wait_for("claude", 1).await;
    assert_eq!(server.get("/api/autopilot").await["sessions"], json!([chat.id]));
    chat.post("/autopilot", switch(false)).await;
    let detail = chat.detail().await;
    assert_eq!((&detail["busy"], &detail["autopilot"]["enabled"]), (&json!(true), &json!(false)));
    assert_eq!(detail["autopilot"]["assignments"][0]["bead"], one);
    go.open();
    let events = chat.through("idle").await;
    assert_has(&only(&events, "autopilot_stopped")["report"], "Left on the board: 1 ready.");
    assert_has(
        chat.transcript().await.last().unwrap(),
        "Autopilot has stopped: it was switched off.",
    );
    assert_eq!(
        (yard.landed().await, &yard.card(&two).await["status"]),
        (vec!["one".to_owned()], &json!("open"))
    );
    assert_eq!(chat.detail().await["autopilot"], Value::Null);
}

#[tokio::test]
async fn abort_and_erasure_give_the_bead_back_with_its_work() {
    for (method, rest) in [(Method::POST, "/abort"), (Method::DELETE, "?purge=true")] {
        let model = ScriptedModel::serve(stuck).await;
        let yard = Yard::in_git(&model).await;
        let (id, server) = (yard.titled("task").await, yard.project.serve().await);
        let chat = server.chat().await;
        chat.post("/autopilot", switch(true)).await;
        model.wait_for("claude", 2).await;
        server.ok(method, &chat.path(rest), Value::Null).await;
        until(async || yard.card(&id).await["ready"] == true).await;
        assert_has(&server.get(&format!("/api/board/{id}/diff")).await["diff"], "+half");
        yard.fly().await.ok();
        assert_eq!(yard.sh(&format!("git show {BRANCH}:draft {BRANCH}:task")).await, "half\nok\n");
    }
}

#[tokio::test]
async fn a_worker_that_is_interrupted_or_loses_its_card_lets_go() {
    let model = ScriptedModel::serve(stuck).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    let (first, server) =
        (yard.add(json!({"title": "first", "priority": 0})).await, yard.project.serve().await);
    let (second, mut chat) = (yard.titled("second").await, server.chat().await);
    chat.post("/autopilot", switch(true)).await;
    model.wait_for("claude", 2).await;
    chat.post("/agents/worker-1/interrupt", Value::Null).await;
    model.wait_for("claude", 4).await;
    yard.edit(&second, json!({"status": "deferred"})).await;
    let events = chat.through("idle").await;
    let outcomes: Vec<_> =
        named(&events, "bead_released").iter().map(|it| &it["outcome"]).collect();
    assert_eq!(outcomes, ["needs_person", "returned"]);
    assert_eq!(yard.card(&first).await["work"]["needs_person"], "worker-1 was interrupted.");
    assert_eq!(yard.card(&second).await["status"], "deferred");
    yard.assert_tidy().await;
}

#[tokio::test]
async fn the_bead_of_a_destroyed_worker_goes_to_a_new_one() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        _ if !request.tools.contains(&"destroy_agent".to_owned()) => stuck(request),
        0 => calls("send_agent", json!({"agent_id": "worker-1", "task": "Something else"}))
            .and_calls("destroy_agent", json!({"agent_id": "worker-1"})),
        _ => says("Gone."),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    let (id, server) = (yard.titled("task").await, yard.project.serve().await);
    let mut chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    model.wait_for("claude", 2).await;
    let events = chat.ask("Get rid of it.").await;
    assert!(model.requests().iter().any(|request| request.mentions("takes nothing else")));
    assert_eq!(named(&events, "bead_assigned").len(), 2);
    assert_eq!(yard.card(&id).await["work"]["diff_summary"], "2 files, +2 -0");
}

#[tokio::test]
async fn a_worker_that_never_closes_its_bead_is_reminded_and_then_relieved() {
    let model = ScriptedModel::serve(|_| says("I would rather not.")).await;
    let yard = Yard::in_git(&model).await;
    let id = yard.titled("task").await;
    yard.add(json!({"title": "later", "depends_on": [id]})).await;
    let run = yard.fly().await.exited(1);
    assert_has(
        &run.stdout,
        &format!("{id} (task) needs a person: worker-1 stopped without closing it."),
    );
    assert_has(&run.stdout, "Left on the board: 1 for a person, 1 blocked.");
    assert_eq!(model.requests().len(), 3);
    assert_has(model.requests()[2].last_user(), "You ended your turn");
    model.assert_sound();
    assert_eq!(yard.card(&id).await["assignee"], Value::Null);
}

#[tokio::test]
async fn a_model_that_always_fails_does_not_take_the_whole_board_with_it() {
    let model =
        ScriptedModel::serve(|_| fails(401, json!({"error": {"message": "bad key"}}))).await;
    let yard = Yard::new(Project::new(&model)).await;
    for title in ["a", "b", "c", "d", "e"] {
        yard.titled(title).await;
    }
    let run = yard.fly().await.exited(1);
    assert_has(&run.stdout, "workers failed on 3 beads in a row");
    assert_has(&run.stdout, "Left on the board: 3 for a person, 2 ready.");
}

#[tokio::test]
async fn it_stops_at_the_budget_and_each_card_has_its_cost() {
    let model = ScriptedModel::serve(|request| match bead_of(request).1 {
        "cheap" => diligent(request).usage(1_000, 0, 0),
        _ => calls("write", json!({"path": "draft", "content": "half\n"})).usage(5_000, 0, 0),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.project.configure(|config| {
        config["models"][0]["price"] = json!({"input": 1_000});
        config["budget"] = json!({"session_usd": 4});
        config["autopilot"] = json!({"workers": 1});
    });
    let (cheap, dear) =
        (yard.add(json!({"title": "cheap", "priority": 0})).await, yard.titled("dear").await);
    let run = yard.project.run(&["--autopilot"]).await.exited(1);
    let events = run.events();
    assert_has(&only(&events, "autopilot_stopped")["report"], "the budget is used up");
    assert_has(
        &only(&events, "autopilot_stopped")["report"],
        "It closed 1 bead, and spent $7.0000.",
    );
    let (cheap, dear) = (yard.card(&cheap).await, yard.card(&dear).await);
    assert_eq!(
        (&cheap["work"]["cost"], &dear["work"]["cost"], &dear["ready"]),
        (&json!(2.0), &json!(5.0), &json!(true))
    );
    assert_eq!(cheap["work"]["session"], run.session());
    assert_eq!(cheap["work"]["agent_id"], only(&events, "worker_spawned")["agent_id"]);
}

#[tokio::test]
async fn spawned_workers_get_only_what_the_lead_may_grant() {
    let model = ScriptedModel::serve(diligent).await;
    let mut lead = member("lead", &["read", "bash"]);
    lead["may_grant"] = json!(["write"]);
    let yard = Yard::new(Project::new(&model).with_team(&[lead])).await;
    yard.titled("task").await;
    yard.fly().await.ok();
    let mut tools = model.requests()[0].tools.clone();
    tools.retain(|tool| {
        !tool.ends_with("_agent") && !["list_team", "load_skill"].contains(&&**tool)
    });
    assert_eq!(tools, ["write", "bd_get", "bd_done", "ask_user"]);
}
