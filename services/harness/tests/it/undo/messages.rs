//! What undo, redo and forks do to conversations.

use super::*;

#[tokio::test]
async fn prompts_are_undone_and_redone_in_order_until_a_new_one_comes() {
    let model = obedient().await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    assert_eq!(status(&server, &chat.path("/undo"), Value::Null).await, 400);
    for prompt in ["$ echo 1 > n", "walrus", "$ echo 3 > n"] {
        chat.ask(prompt).await;
    }
    let (whole, ids) = (chat.transcript().await, prompt_ids(&server, &chat.id).await);
    assert_eq!(status(&server, &chat.path("/redo"), Value::Null).await, 400);
    for (left, content) in [(6, Some("1\n")), (4, Some("1\n")), (0, None)] {
        chat.post("/undo", Value::Null).await;
        assert_eq!(chat.transcript().await, whole[..left]);
        assert_eq!(fs::read_to_string(project.path("n")).ok().as_deref(), content);
    }
    assert_eq!(only(&chat.through("rewound").await, "rewound")["message_id"], ids[2]);
    assert_eq!(server.get(&chat.path("/changes")).await, json!([]));
    for id in &ids {
        assert_eq!(&chat.post("/redo", Value::Null).await["message_id"], id);
        assert_eq!(&only(&chat.through("redone").await, "redone")["message_id"], id);
    }
    assert_eq!((chat.transcript().await, &*project.read("n")), (whole.clone(), "3\n"));
    chat.ask("after the redo").await;
    let [.., before, after] = &model.requests()[..] else { panic!("too few requests") };
    assert!(after.extends(before));

    chat.post("/undo", json!({"message_id": ids[1]})).await;
    assert_eq!((&*chat.transcript().await, &*project.read("n")), (&whole[..4], "1\n"));
    assert_eq!(status(&server, &chat.path("/undo"), json!({"message_id": ids[1]})).await, 404);
    assert_eq!(status(&server, &chat.path("/undo"), json!({"dryrun": true})).await, 400);
    chat.ask("seal").await;
    let last = model.requests().pop().unwrap();
    assert!(last.extends(&model.requests()[1]) && !last.mentions("walrus"));
    assert_eq!(status(&server, &chat.path("/redo"), Value::Null).await, 400);
}

async fn redo_after_later_messages(database: &str) {
    let model = obedient().await;
    let project = Project::new(&model).with_env("PLANCK_DATABASE_URL", database);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let job = "until [ -e go ]; do sleep 0.01; done";
    chat.ask(&json!(["bash", {"command": job, "background": true}]).to_string()).await;
    chat.ask("seal").await;
    let whole = chat.transcript().await;
    chat.post("/undo", Value::Null).await;
    let left = chat.transcript().await.len();
    // The job's end starts a turn with no prompt.
    project.write("go", "");
    chat.through("idle").await;
    let later = chat.transcript().await.split_off(left);
    assert_has(&later.concat(), "background command ended");

    chat.post("/redo", Value::Null).await;
    assert_eq!(chat.transcript().await, [whole, later].concat());
    chat.ask("otter").await;
    let last = model.requests().pop().unwrap();
    assert!(last.mentions("seal") && last.mentions("background command ended"));
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn a_redo_keeps_the_messages_that_came_after_the_undo() {
    redo_after_later_messages("").await;
}

#[tokio::test]
async fn a_summary_made_after_the_undo_hides_nothing_that_the_redo_brings_back() {
    let model = ScriptedModel::serve(|_| says("A summary, or an answer.")).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for prompt in [&"walrus ".repeat(3_000), "otter", "seal"] {
        chat.ask(prompt).await;
    }
    chat.post("/undo", Value::Null).await;
    only(&chat.ask("/compact").await, "compacted");
    chat.post("/redo", Value::Null).await;
    chat.ask("beluga").await;
    let last = model.requests().pop().unwrap();
    assert!(["walrus walrus", "otter", "seal"].iter().all(|word| last.mentions(word)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_keeps_them_on_postgres_too() {
    let cluster = crate::postgres::Cluster::start().await;
    redo_after_later_messages(&cluster.url()).await;
}

#[tokio::test]
async fn a_prompt_that_joins_a_turn_has_a_checkpoint_of_its_own() {
    let gate = Gate::default();
    let steps = [write("n", "1"), write("n", "2").after(&gate), write("n", "3"), says("Done.")];
    let model = ScriptedModel::sequence(steps).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("first").await;
    model.wait_for("claude", 2).await;
    assert_eq!(status(&server, &chat.path("/undo"), Value::Null).await, 409);
    chat.prompt("second").await;
    gate.open();
    chat.at_rest().await;
    assert_eq!(server.get(&chat.path("/changes")).await.as_array().unwrap().len(), 2);
    assert_eq!(chat.post("/undo", Value::Null).await["text"], "second");
    assert_eq!(project.read("n"), "2");
    chat.post("/undo", Value::Null).await;
    assert!(!project.path("n").exists());
    chat.through("rewound").await;
}

#[tokio::test]
async fn a_spawned_worker_leaves_with_the_undo_and_is_back_after_the_redo() {
    let worker = json!({"type": "w", "name": "w", "system_prompt": "Work.", "provider": "anthropic", "model_id": "w"});
    let ask = |question| calls("call_agent", json!({"agent_id": "w", "question": question}));
    let lead = vec![
        calls("spawn_agent", worker),
        ask("old task"),
        says("ok"),
        ask("new task"),
        says("ok"),
    ];
    let model =
        ScriptedModel::by_model([("lead", lead), ("w", vec![says("did"), says("did")])]).await;
    let project = Project::new(&model).with_team(&[member("lead", &[])]);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("first").await;
    chat.post("/undo", Value::Null).await;
    assert_eq!(chat.detail().await["agents"].as_array().unwrap().len(), 1);
    chat.post("/redo", Value::Null).await;
    assert_calls_worked(&chat.ask("second").await);
    let [first, second] = &model.requests_for("w")[..] else { panic!("two were due") };
    assert!(second.extends(first));
}

#[tokio::test]
async fn undo_and_redo_are_slash_commands_and_a_command_of_the_shell() {
    let model = obedient().await;
    let project = Project::new(&model);
    assert_has(&project.planck(&["undo"]).await.exited(2).stderr, "no prompt to undo");
    let older = project.run(&["$ echo 1 > a"]).await.ok().session();
    project.run(&["$ echo 2 > b; echo 2 > c"]).await.ok();
    project.write("c", "mine");

    assert_has(&project.planck(&["undo", "--dry-run"]).await.ok().stdout, "Would take back");
    let said = project.planck(&["undo"]).await.exited(1).stdout;
    let expected = "Took back “$ echo 2 > b; echo 2 > c”, with its change to 1 file.\n\
        c stays as it is: it has changed since.\nWhat this replaced or removed is kept for 30 days in /";
    assert!(said.starts_with(expected) && said.ends_with("Z\n  remove  b\n"), "{said}");
    project.planck(&["undo", "--redo"]).await.ok();
    assert_eq!(project.read("b"), "2\n");
    project.planck(&["undo", "--overwrite", "c"]).await.ok();
    assert_eq!(picture(&project).len(), 1);

    let say = async |text| project.run(&["--session", &older, text]).await.ok().answer();
    assert_has(&say("/undo").await, "Took back “$ echo 1 > a”");
    assert_eq!(picture(&project).len(), 0);
    assert_has(&say("/redo").await, "Brought back “$ echo 1 > a”");
    assert_eq!(project.read("a"), "1\n");
    assert_eq!(say("/undo the last edit").await, "Re: /undo the last edit");
}

async fn undo_beside_scheduled_runs(database: &str) {
    let model = obedient().await;
    let project = Project::new(&model).with_env("PLANCK_DATABASE_URL", database);
    let undo = async || project.planck(&["undo"]).await;
    project.run(&["$ echo 1 > mine"]).await.ok();
    project.planck(&["schedule", "add", "job", "@yearly", "$ echo run >> log"]).await.ok();
    for _ in 0..2 {
        project.planck(&["schedule", "run", "job"]).await.ok();
    }
    let server = project.serve().await;
    let run = server.get("/api/sessions").await[0]["id"].as_str().unwrap().to_owned();
    server.kill().await;
    project.run(&["--session", &run, "$ echo 2 > also-mine"]).await.ok();
    assert_has(&undo().await.ok().stdout, "Took back “$ echo 2 > also-mine”");
    // Its runs are then no longer listed, as those before the latest 100 are not.
    project.planck(&["schedule", "remove", "job"]).await.ok();
    assert_has(&undo().await.ok().stdout, "Took back “$ echo 1 > mine”");
    assert_has(&undo().await.exited(2).stderr, "no prompt to undo");
    assert_eq!(project.read("log"), "run\nrun\n");

    project.planck(&["undo", "--session", &run]).await.ok();
    assert_eq!(project.read("log"), "run\n");
    project.run(&["--session", &run, "In its place."]).await.ok();
    assert_has(&undo().await.ok().stdout, "Took back “In its place.”");
}

#[tokio::test]
async fn with_no_session_named_undo_takes_a_persons_prompt_and_never_a_schedules() {
    undo_beside_scheduled_runs("").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_passes_over_a_schedules_prompt_on_postgres_too() {
    let cluster = crate::postgres::Cluster::start().await;
    undo_beside_scheduled_runs(&cluster.url()).await;
}

#[tokio::test]
async fn it_passes_over_the_run_of_a_version_that_left_no_mark() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.run(&["Mine."]).await.ok();
    project.planck(&["schedule", "add", "job", "@yearly", "Report."]).await.ok();
    project.planck(&["schedule", "run", "job"]).await.ok();
    project.execute("DELETE FROM log WHERE kind = 'scheduled'").await;
    assert_has(&project.planck(&["undo"]).await.ok().stdout, "Took back “Mine.”");
}

#[tokio::test]
async fn a_fork_goes_on_from_any_prompt_and_changes_nothing_else() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.add_model(
        json!({"id": "m", "model": "m", "provider": "anthropic", "price": {"input": 100}}),
    );
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for prompt in ["/model m", "$ echo 1 > n", "walrus", "$ echo 3 > n"] {
        chat.ask(prompt).await;
    }
    let (whole, ids) = (chat.transcript().await, prompt_ids(&server, &chat.id).await);
    let spent = chat.detail().await["budget"]["spent_today"].clone();
    assert!(spent.as_f64().unwrap() > 0.0);

    let made = chat.post("/fork", json!({"message_id": ids[1]})).await;
    let mut fork = server.rejoin(made["id"].as_str().unwrap(), None).await;
    let detail = fork.detail().await;
    assert_eq!((&detail["name"], &detail["busy"]), (&json!("$ echo 1 > n (fork)"), &json!(false)));
    assert_eq!((&detail["cost"], &detail["budget"]["spent_today"]), (&json!(0.0), &spent));
    assert_eq!(fork.transcript().await, whole[..5]);
    fork.ask("$ echo fork > f").await;
    let requests = model.requests_for("m");
    let first_of_fork = &requests[requests.len() - 2];
    assert!(first_of_fork.extends(&requests[1]) && !first_of_fork.mentions("walrus"));
    assert_eq!(paths(&fork.post("/undo", Value::Null).await["files"]), ["f"]);
    assert_eq!((chat.transcript().await, &*project.read("n")), (whole.clone(), "3\n"));

    let copy = chat.post("/fork", Value::Null).await;
    let reply = json!({"message_id": ids[0].as_u64().unwrap() + 1_000});
    assert_eq!(status(&server, &chat.path("/fork"), reply).await, 404);
    server.ok(Method::DELETE, &chat.path("?purge=true"), Value::Null).await;
    assert_eq!(server.rejoin(copy["id"].as_str().unwrap(), None).await.transcript().await, whole);
}
