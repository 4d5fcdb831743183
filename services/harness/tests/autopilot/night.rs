//! A run that nobody watches: outages, what a bead may cost, and the models that it is given to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

fn limited(seconds: &str) -> Reply {
    fails(429, json!({"error": {"message": "slow down"}})).header("retry-after", seconds)
}

fn is_for_a_bead(request: &Request) -> bool {
    request.mentions("Implement ")
}

/// Every failure is then final at once, so no test waits for a retry.
fn without_retries(yard: &Yard) {
    yard.project.configure(|config| config["providers"]["anthropic"]["retries"] = json!(0));
}

/// A thousand tokens cost a dollar.
fn priced(yard: &Yard) {
    yard.project.configure(|config| config["models"][0]["price"] = json!({"input": 1_000}));
}

#[tokio::test]
async fn a_rate_limit_pauses_the_run_through_a_kill_and_costs_no_try() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let model = ScriptedModel::serve(move |request| match down.load(Ordering::SeqCst) {
        true => limited("1"),
        false => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    without_retries(&yard);
    yard.settings(json!({"tries": 1, "workers": 2}));
    let ids = [yard.titled("a").await, yard.titled("b").await, yard.titled("c").await];
    let server = yard.project.serve().await;
    let mut chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    chat.through("autopilot_paused").await;
    let session = chat.id.clone();
    server.kill().await;

    let server = yard.project.serve().await;
    let mut chat = server.rejoin(&session, Some(0)).await;
    assert_has(&chat.detail().await["autopilot"]["paused"]["reason"], "slow down");
    is_down.store(false, Ordering::SeqCst);
    let events = chat.through("idle").await;
    assert_eq!(only(&events, "autopilot_stopped")["complete"], true);
    assert!(named(&events, "error").is_empty() && !named(&events, "autopilot_resumed").is_empty());
    for id in ids {
        assert_eq!(yard.card(&id).await["work"]["attempts"], 0);
    }
}

#[tokio::test]
async fn a_paused_run_says_until_when_and_can_be_aborted_or_switched_off() {
    for (route, body) in [("/abort", Value::Null), ("/autopilot", switch(false))] {
        let model = ScriptedModel::serve(|request| match request.replies() {
            0 => calls("write", json!({"path": "draft", "content": "half\n"})),
            _ => limited("3600"),
        })
        .await;
        let yard = Yard::in_git(&model).await;
        let (id, server) = (yard.titled("task").await, yard.project.serve().await);
        let mut chat = server.chat().await;
        chat.post("/autopilot", switch(true)).await;
        let until = chat.through("autopilot_paused").await.pop().unwrap()["until"].clone();
        assert_eq!(server.get("/api/autopilot").await["paused"]["until"], until);
        let page = server.request(reqwest::Method::GET, &format!("/sessions/{}", chat.id)).send();
        let time = &until.as_str().unwrap()[11..19];
        assert_has(&page.await.unwrap().text().await.unwrap(), &format!("paused until {time} UTC"));

        chat.post(route, body).await;
        assert_eq!(only(&chat.through("idle").await, "autopilot_stopped")["complete"], false);
        let card = yard.card(&id).await;
        let fields = [&card["ready"], &card["work"]["attempts"], &card["work"]["diff_summary"]];
        assert_eq!(json!(fields), json!([true, 0, "1 file, +1 -0"]));
        assert_eq!(model.requests().len(), 2);
    }
}

#[tokio::test]
async fn a_review_waits_out_an_outage_too() {
    let reviews = std::sync::Mutex::new(vec![
        limited("1"),
        limited("1"),
        calls("submit_review", json!({"findings": "Tidy."})),
        says("Done."),
    ]);
    let model = ScriptedModel::serve(move |request| match &*request.model {
        "reviewer" => reviews.lock().unwrap().remove(0),
        _ => diligent(request),
    })
    .await;
    let team =
        [member("lead", &[]), member("builder", &["write", "bd_done"]), member("reviewer", &[])];
    let yard = Yard::committed(Project::new(&model).with_team(&team)).await;
    without_retries(&yard);
    yard.titled("task").await;
    let run = yard.fly().await.ok();
    assert_has(&run.stderr, "autopilot is paused until ");
    assert_has(&run.stdout, "The reviewer: Tidy.");
    assert_eq!(model.requests_for("builder").len(), 2);
}

#[tokio::test]
async fn an_error_that_every_request_gets_is_an_outage() {
    let is_down = AtomicBool::new(true);
    // It is back once the small request that tests it has failed too.
    let model = ScriptedModel::serve(move |request| {
        match is_down.fetch_and(is_for_a_bead(request), Ordering::SeqCst) {
            true => fails(500, json!({"error": {"message": "oops"}})).header("retry-after", "1"),
            false => diligent(request),
        }
    })
    .await;
    let yard = Yard::new(Project::new(&model)).await;
    without_retries(&yard);
    yard.settings(json!({"tries": 1}));
    yard.titled("task").await;
    let run = yard.fly().await.ok();
    assert_has(&run.stderr, "autopilot is paused until ");
    assert_has(&run.stderr, "autopilot goes on");
}

#[tokio::test]
async fn a_key_command_that_fails_pauses_the_run_and_costs_no_try() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::new(Project::new(&model)).await;
    without_retries(&yard);
    yard.settings(json!({"tries": 1}));
    let command = "test -e logged-in && echo dummy-fetched-key";
    yard.project.configure(|it| it["providers"]["anthropic"]["key_command"] = json!(command));
    let (id, server) = (yard.titled("task").await, yard.project.serve().await);
    let mut chat = server.chat().await;
    chat.post("/autopilot", switch(true)).await;
    chat.through("autopilot_paused").await;
    assert_has(&chat.detail().await["autopilot"]["paused"]["reason"], "key_command");
    yard.project.write("../home/.planck/logged-in", "");
    assert_eq!(only(&chat.through("idle").await, "autopilot_stopped")["complete"], true);
    assert_eq!(yard.card(&id).await["work"]["attempts"], 0);
}

#[tokio::test]
async fn an_error_that_only_one_bead_gets_is_no_outage() {
    let too_large = "Request too large for this model on tokens per min";
    for (status, message) in [(500, "oops"), (400, "not allowed"), (429, too_large)] {
        let model = ScriptedModel::serve(move |request| match is_for_a_bead(request) {
            false => says("OK"),
            true if bead_of(request).1 == "fine" => diligent(request),
            true => fails(status, json!({"error": {"message": message}})),
        })
        .await;
        let yard = Yard::new(Project::new(&model)).await;
        without_retries(&yard);
        let cursed = yard.add(json!({"title": "cursed", "priority": 0})).await;
        yard.titled("fine").await;
        let run = yard.fly().await.exited(1);
        assert_has(&run.stdout, "It closed 1 bead");
        assert_has(&yard.card(&cursed).await["work"]["needs_person"], message);
        assert!(!run.stderr.contains("paused"), "{run:?}");
    }
}

#[tokio::test]
async fn a_bead_stops_at_its_cap_within_a_turn_and_a_person_can_allow_as_much_again() {
    let model = ScriptedModel::serve(|request| match bead_of(request).1 {
        "cheap" => diligent(request).usage(1_000, 0, 0),
        _ => calls("write", json!({"path": format!("draft{}", request.replies()), "content": "x"}))
            .usage(4_000, 0, 0),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    priced(&yard);
    let (dear, cheap) = (yard.titled("dear").await, yard.titled("cheap").await);
    let report = yard.fly().await.exited(1).stdout;
    assert_has(&report, "It closed 1 bead, and spent $14.0000.");
    assert_has(&report, "It has cost $12.00, and reached `autopilot.bead_usd`");
    assert_eq!(yard.card(&cheap).await["work"]["cost"], 2.0);
    assert_eq!(yard.card(&dear).await["work"]["diff_summary"], "3 files, +3 -0");

    yard.settings(json!({"bead_usd": 3}));
    // A project that is not trusted cannot raise the limit.
    yard.project.write(".planck/config.json", r#"{"autopilot": {"bead_usd": null}}"#);
    yard.reopen(&dear).await;
    assert_has(&yard.fly().await.exited(1).stdout, "It has cost $16.00");
}

#[tokio::test]
async fn a_bead_that_fails_moves_to_the_next_model_which_is_told_what_failed() {
    let model = ScriptedModel::serve(|request| match (&*request.model, bead_of(request).1) {
        ("claude", "hard") => writes(request, "hard", "wrong\n"),
        ("claude", "dull") => says("I DO NOT SEE HOW"),
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"tries": 2, "models": ["claude", "chat"]}));
    let check = "grep -qx ok hard || { echo HOLDS $(cat hard); false; }";
    let hard = yard.add(json!({"title": "hard", "check": check})).await;
    let (dull, easy) = (yard.titled("dull").await, yard.titled("easy").await);
    assert_has(&yard.fly().await.ok().stderr, &format!("takes {hard} on chat"));

    let mut firsts = model.requests_for("chat");
    firsts.retain(|request| request.replies() == 0);
    firsts.sort_by_key(|request| bead_of(request).1.to_owned());
    assert_eq!(firsts.len(), 2);
    assert_has(firsts[0].last_user(), "The last worker said:\nI DO NOT SEE HOW");
    assert_has(firsts[1].last_user(), "HOLDS wrong");
    for (id, used, failed) in [(hard, "chat", 2), (dull, "chat", 2), (easy, "claude", 0)] {
        let work = &yard.card(&id).await["work"];
        assert_eq!((&work["model"], &work["attempts"]), (&json!(used), &json!(failed)));
    }

    yard.settings(json!({"models": ["claude", "nowhere/x"]}));
    assert_has(&yard.fly().await.exited(2).stderr, "`autopilot.models`");
}

#[tokio::test]
async fn without_autopilot_no_dollar_is_on_two_cards() {
    let model = ScriptedModel::serve(|request| {
        let ids: Vec<_> =
            request.last_user().split_whitespace().filter(|it| it.contains("planck-")).collect();
        let reply = match (&*request.model, request.replies()) {
            ("lead", 0) => return ask("ann", request.last_user()),
            ("lead", _) | (_, 4..) => return says("Done."),
            (_, 0) => calls("bd_done", json!({"id": ids[0]})),
            (_, 2) => calls("write", json!({"path": "proof", "content": "x"})),
            _ => calls("bd_done", json!({"id": ids[1]})),
        };
        reply.usage(1_000, 0, 0)
    })
    .await;
    let mut ann = member("ann", &["write", "bd_done"]);
    (ann["model_id"], ann["provider"]) = (json!("claude"), Value::Null);
    let yard = Yard::new(Project::new(&model).with_team(&[member("lead", &[]), ann])).await;
    priced(&yard);
    let first = yard.titled("first").await;
    let second = yard.add(json!({"title": "second", "check": "cat proof"})).await;
    yard.project.run(&[&format!("Do {first} {second}")]).await.ok();
    for (id, cost) in [(first, 1.0), (second, 3.0)] {
        let card = yard.card(&id).await;
        assert_eq!((&card["status"], &card["work"]["cost"]), (&json!("closed"), &json!(cost)));
    }
}

#[tokio::test]
async fn a_teams_worker_is_copied_and_its_reviewer_gets_no_bead() {
    let all_three = Gate::default();
    let gate = all_three.clone();
    let model = ScriptedModel::serve(move |request| diligent(request).after(&gate)).await;
    let tools = ["write", "bd_done"];
    let team = [member("lead", &[]), member("reviewer", &tools), member("builder", &tools)];
    let yard = Yard::committed(Project::new(&model).with_team(&team)).await;
    yard.settings(json!({"workers": 3, "reviewer": false}));
    for title in ["a", "b", "c", "d"] {
        yard.titled(title).await;
    }
    let open = async {
        model.wait_for("builder", 3).await;
        all_three.open();
    };
    let events = tokio::join!(yard.project.run(&["--autopilot"]), open).0.ok().events();
    let names = |event| json!(Vec::from_iter(named(&events, event).iter().map(|it| &it["name"])));
    assert_eq!(names("worker_spawned"), json!(["builder-2", "builder-3"]));
    assert_eq!(names("worker_exit"), names("worker_spawned"));
    assert!(model.requests().iter().all(|request| request.system.starts_with("You are builder.")));
    assert_eq!(yard.landed().await.len(), 4);
}

#[tokio::test]
async fn a_spawned_worker_has_the_tools_of_the_users_servers() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::new(Project::new(&model)).await;
    let server = r#"reply() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }
        while read -r line; do
          id=${line#*\"id\":}; id=${id%%,*}
          case $line in
            *'"initialize"'*) reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
            *tools/list*) reply '{"tools":[{"name":"tickets","inputSchema":{"type":"object"}}]}' ;;
          esac
        done"#;
    yard.project.write("../home/desk.sh", server);
    let desk = json!({"command": "sh", "args": [yard.project.home().join("desk.sh")]});
    yard.project.configure(|config| config["sidecars"] = json!({"desk": desk}));
    yard.titled("task").await;
    yard.fly().await.ok();
    assert!(model.requests()[0].tools.contains(&"tickets".to_owned()));
}

#[tokio::test]
async fn a_run_that_stays_on_takes_cards_as_they_come_on_top_of_the_latest_commit() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let server = yard.project.serve().await;
    let mut chat = server.chat().await;
    chat.post("/autopilot", json!({"enabled": true, "stay_on": true})).await;
    assert_eq!(server.get("/api/autopilot").await["staying_on"], json!([chat.id]));
    yard.titled("first").await;
    chat.through("bead_released").await;
    let session = chat.id.clone();
    server.kill().await;

    let server = yard.project.serve().await;
    let mut chat = server.rejoin(&session, None).await;
    yard.sh(&format!("git merge -q {BRANCH}; echo mine > mine")).await;
    yard.commit().await;
    yard.add(json!({"title": "second", "check": "cat mine second"})).await;
    assert_eq!(chat.through("bead_released").await.pop().unwrap()["outcome"], "closed");
    chat.post("/autopilot", switch(false)).await;
    let events = chat.through("idle").await;
    assert_has(&only(&events, "autopilot_stopped")["report"], "It closed 2 beads");
}

#[tokio::test]
async fn in_a_plain_folder_undo_takes_back_one_run_and_no_more() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        _ if is_for_a_bead(request) => diligent(request),
        0 => calls("write", json!({"path": "earlier", "content": "kept"})),
        _ => says("Done."),
    })
    .await;
    let yard = Yard::new(Project::new(&model)).await;
    yard.project.write("thesis", "mine");
    let session = yard.project.run(&["Yesterday's work"]).await.ok().session();
    yard.titled("one").await;
    yard.project.run(&["--autopilot", "--session", &session]).await.ok();
    yard.project.run(&["--session", &session, "And now?"]).await.ok();
    assert!(!model.requests().pop().unwrap().mentions("Work the board"));
    yard.titled("thesis").await;
    yard.fly().await.ok();

    yard.project.planck(&["undo"]).await.ok();
    assert_eq!(["thesis", "one"].map(|name| yard.project.read(name)), ["mine", "ok\n"]);
    // The first of these takes back the question.
    yard.project.planck(&["undo"]).await.ok();
    yard.project.planck(&["undo"]).await.ok();
    assert!(!yard.project.path("one").exists() && yard.project.path("earlier").exists());
}

#[tokio::test]
async fn undo_passes_over_a_scheduled_run_in_a_plain_folder() {
    let model = ScriptedModel::serve(|request| match is_for_a_bead(request) {
        true => diligent(request),
        false => says("Done."),
    })
    .await;
    let yard = Yard::new(Project::new(&model)).await;
    yard.project.run(&["Mine."]).await.ok();
    yard.titled("nightly").await;
    yard.project.planck(&["schedule", "add", "job", "@yearly", "--autopilot"]).await.ok();
    yard.project.planck(&["schedule", "run", "job"]).await.ok();
    assert_has(&yard.project.planck(&["undo"]).await.ok().stdout, "Took back “Mine.”");
    assert_eq!(yard.project.read("nightly"), "ok\n");
}
