//! Work handed from one agent to another.

use crate::support::*;

pub fn send(agent: &str, task: &str) -> Reply {
    calls("send_agent", json!({"agent_id": agent, "task": task}))
}

fn respond(text: &str) -> Reply {
    calls("respond_agent", json!({"response": text}))
}

pub fn crew(model: &ScriptedModel) -> Project {
    Project::new(model).with_team(&[
        member("lead", &[]),
        member("ann", &["bash"]),
        member("bob", &["bash"]),
    ])
}

/// Sends `task` to ann, waits, and repeats whatever wakes it.
fn relay(request: &Request, task: &str) -> Reply {
    match request.items.last() {
        Some(Item::User(_)) if request.replies() == 0 => send("ann", task),
        Some(Item::User(reply)) => says(reply),
        _ => says("waiting"),
    }
}

#[tokio::test]
async fn call_agent_gives_the_last_words_and_can_reset_the_context() {
    let afresh = calls(
        "call_agent",
        json!({"agent_id": "ANN", "question": "third", "reset_previous_context": true}),
    );
    let model = ScriptedModel::by_model([
        ("lead", vec![ask("ann", "first"), ask("ann", "second"), afresh, says("ok")]),
        (
            "ann",
            vec![
                says("Let me see.").and_calls("bash", json!({"command": "true"})),
                says("one"),
                respond("two"),
                says("Sent."),
                says("three"),
            ],
        ),
    ])
    .await;
    let events = crew(&model).run(&["go"]).await.ok().events();
    assert_eq!(model.requests_for("lead")[3].results(), ["one", "two", "three"]);
    let ann = model.requests_for("ann");
    assert!(ann[3].mentions("first") && !ann[4].mentions("first") && ann[4].mentions("third"));
    assert_has(&ann[0].system, "You are ann.");
    assert!(!ann[0].mentions("go\n") && !ann[0].tools.contains(&"spawn_agent".into()));
    only(&events, "cleared");
    only(&events, "idle");
}

#[tokio::test]
async fn two_calls_to_one_agent_each_get_their_own_answer() {
    let model = ScriptedModel::serve(|request| match (&*request.model, request.replies()) {
        ("lead", 0) => ask("ann", "red")
            .and_calls("call_agent", json!({"agent_id": "ann", "question": "blue"})),
        ("lead", _) => says("ok"),
        _ => says(request.last_user().lines().last().unwrap()),
    })
    .await;
    crew(&model).run(&["go"]).await.ok();
    assert_eq!(model.requests_for("lead")[1].results(), ["red", "blue"]);
    model.assert_sound();
}

#[tokio::test]
async fn send_agent_wakes_the_sender_once_with_a_reply_last_words_or_a_failure() {
    let cases = [
        (vec![respond("the reply"), respond("again"), says("bye")], "the reply"),
        (vec![says("the last words")], "the last words"),
        (vec![says("")], "without a word"),
        (vec![fails(400, json!({"error": {"message": "the failure"}}))], "the failure"),
    ];
    for (replies, expected) in cases {
        let gate = Gate::default();
        let held = gate.clone();
        let model = ScriptedModel::serve(move |request| match &*request.model {
            "lead" => relay(request, "work"),
            _ => replies[request.replies()].clone().after(&held),
        })
        .await;
        let project = crew(&model);
        let server = project.serve().await;
        let mut chat = server.chat().await;
        chat.prompt("go").await;
        assert_eq!(chat.through("turn_end").await.last().unwrap()["text"], "waiting");
        assert_eq!(chat.detail().await["busy"], true);
        gate.open();
        chat.through("idle").await;
        let lead = model.requests_for("lead");
        assert_eq!(lead.len(), 3, "{expected}");
        assert_has(lead[2].last_user(), expected);
        model.assert_sound();
    }
}

#[tokio::test]
async fn a_worker_that_hands_its_task_on_answers_when_it_has_heard_back() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = ScriptedModel::serve(move |request| match (&*request.model, request.replies()) {
        ("lead", _) => relay(request, "work"),
        ("ann", 0) => send("bob", "part"),
        ("ann", 1) => says("bob is on it"),
        ("ann", _) => says("all finished"),
        _ => says("my part").after(&held),
    })
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("turn_end").await;
    chat.through("turn_end").await;
    gate.open();
    chat.through("idle").await;
    let last = model.requests_for("lead").pop().unwrap();
    assert!(last.mentions("all finished") && !last.mentions("bob is on it"));
}

#[tokio::test]
async fn the_call_that_closes_a_cycle_is_refused() {
    let model = ScriptedModel::by_model([
        ("lead", vec![ask("ann", "?"), says("ok")]),
        ("ann", vec![ask("bob", "?"), says("from ann")]),
        (
            "bob",
            vec![
                ask("lead", "?"),
                ask("ann", "?"),
                ask("bob", "?"),
                ask("nobody", "?"),
                says("from bob"),
            ],
        ),
    ])
    .await;
    crew(&model).run(&["go"]).await.ok();
    let bob = model.requests_for("bob").pop().unwrap();
    let expected = [
        "lead is waiting for you",
        "ann is waiting for you",
        "That is you",
        "The teammates are: lead, ann",
    ];
    bob.results()
        .into_iter()
        .zip(expected)
        .for_each(|(result, fragment)| assert_has(result, fragment));
    assert_eq!(model.requests_for("lead")[1].last_result(), "from ann");
}

#[tokio::test]
async fn an_abort_reaches_every_worker_and_wakes_nobody() {
    let both =
        ask("ann", "hang").and_calls("send_agent", json!({"agent_id": "bob", "task": "hang"}));
    let model = ScriptedModel::by_model([
        ("lead", vec![both, says("ok")]),
        ("ann", vec![bash(&format!("{WHO_AM_I} > ann; sleep 600"))]),
        ("bob", vec![bash(&format!("{WHO_AM_I} > bob; sleep 600"))]),
    ])
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    let pids = [project.written("ann").await, project.written("bob").await];
    assert_eq!(chat.agent("lead").await["status"], "waiting");
    let events = chat.abort().await;
    until(async || !pids.iter().any(|pid| is_alive(pid))).await;
    assert_eq!(named(&events, "tool_start").len(), named(&events, "tool_end").len());
    assert_eq!(model.requests().len(), 3);

    chat.ask("what happened?").await;
    let lead = &model.requests_for("lead")[1];
    assert_has(&lead.results()[0].to_lowercase(), "interrupted");
    assert!(lead.mentions("bob was interrupted by the user while working on this"));
    model.assert_sound();
}

#[tokio::test]
async fn thanking_a_worker_over_and_over_is_stopped() {
    let model = ScriptedModel::serve(|request| match (&*request.model, request.items.last()) {
        ("lead", Some(Item::User(_))) => send("ann", "thanks"),
        ("lead", _) => says("done"),
        _ => says("you are welcome"),
    })
    .await;
    assert_has(&crew(&model).run(&["go"]).await.stdout, "stopped in a loop");
    assert!(model.requests_for("ann").len() <= 12);
}

#[tokio::test]
async fn wake_ups_are_bounded_for_each_prompt() {
    let model = ScriptedModel::serve(|request| match &*request.model {
        "lead" if request.last_result().starts_with("Refused") => says(request.last_result()),
        "lead" => calls("call_agent", json!({"agent_id": "ann", "question": format!("thanks {}", request.replies()), "reset_previous_context": true})),
        _ => says("welcome"),
    })
    .await;
    assert_has(&crew(&model).run(&["go"]).await.ok().answer(), "limit of 200 delegations");
    assert_eq!(model.requests_for("ann").len(), 200);
}

#[tokio::test]
async fn tasks_sent_in_one_reply_are_done_in_that_order() {
    let tasks = (2..=9).fold(send("ann", "step 1"), |reply, n| {
        let (tool, field) =
            if n % 3 == 0 { ("call_agent", "question") } else { ("send_agent", "task") };
        reply.and_calls(tool, json!({"agent_id": "ann", field: format!("step {n}")}))
    });
    let model = ScriptedModel::serve(move |request| {
        if request.model == "lead" && request.replies() == 0 { tasks.clone() } else { says("ok") }
    })
    .await;
    crew(&model).run(&["go"]).await.ok();
    let order: String = model
        .requests_for("ann")
        .iter()
        .map(|request| request.last_user().chars().last().unwrap())
        .collect();
    assert_eq!(order, "123456789");
}

#[tokio::test]
async fn a_reply_for_one_task_does_not_answer_another() {
    let (bob, ann, lead) = (Gate::default(), Gate::default(), Gate::default());
    let model = ScriptedModel::by_model([
        ("lead", vec![send("ann", "one"), ask("ann", "two").after(&lead), says("ok"), says("ok")]),
        (
            "ann",
            vec![
                send("bob", "part"),
                says("waiting"),
                bash("true").after(&ann),
                says("answer two"),
                says("answer one"),
            ],
        ),
        ("bob", vec![says("bob's part").after(&bob)]),
    ])
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("turn_end").await;
    lead.open();
    model.wait_for("ann", 3).await;
    bob.open();
    chat.through("turn_end").await;
    ann.open();
    chat.through("idle").await;
    assert!(!model.requests_for("ann")[3].mentions("bob's part"));
    let last = model.requests_for("lead").pop().unwrap();
    assert!(last.last_result() == "answer two" && last.last_user().ends_with("answer one"));
}

#[tokio::test]
async fn a_failure_of_one_task_does_not_fail_another() {
    let (bob, lead) = (Gate::default(), Gate::default());
    let refused = fails(400, json!({"error": {"message": "refused"}}));
    let model = ScriptedModel::by_model([
        ("lead", vec![send("ann", "one"), ask("ann", "two").after(&lead), says("ok"), says("ok")]),
        ("ann", vec![send("bob", "part"), says("waiting"), refused, says("answer one")]),
        ("bob", vec![says("bob's part").after(&bob)]),
    ])
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("turn_end").await;
    lead.open();
    assert_has(model.wait_for("lead", 3).await.last_result(), "ann failed");
    bob.open();
    chat.through("idle").await;
    assert!(model.requests_for("lead").pop().unwrap().last_user().ends_with("answer one"));
}

#[tokio::test]
async fn an_answer_that_the_output_limit_cut_reaches_the_agent_that_asked_whole() {
    let half = raw(chat_stream(&[json!({"content": "First,"})], "length"));
    let helper =
        json!({"type": "helper", "name": "kim", "system_prompt": "Help.", "model_id": "chat"});
    let lead = vec![calls("spawn_agent", helper), ask("kim", "List them"), says("ok")];
    let model =
        ScriptedModel::by_model([("claude", lead), ("chat", vec![half, says(" second.")])]).await;
    Project::new(&model).run(&["go"]).await.ok();
    let last = model.requests_for("claude").pop().unwrap();
    assert_eq!(last.last_result(), "First, second.");
}

#[tokio::test]
async fn a_called_worker_that_hands_on_reports_the_rest_later() {
    let gate = Gate::default();
    let model = ScriptedModel::by_model([
        ("lead", vec![ask("ann", "work"), says("waiting"), says("ok")]),
        ("ann", vec![send("bob", "part"), says("bob is on it"), says("the real answer")]),
        ("bob", vec![says("my part").after(&gate)]),
    ])
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    assert_has(model.wait_for("lead", 2).await.last_result(), "The rest will come as a message");
    gate.open();
    chat.through("idle").await;
    assert_has(model.requests_for("lead")[2].last_user(), "the real answer");
}
