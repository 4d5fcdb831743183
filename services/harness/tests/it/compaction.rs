//! Keeping a context inside its window.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

const WINDOW: usize = 16_000;

pub fn too_long() -> Reply {
    fails(400, json!({"error": {"type": "invalid_request_error", "message": "prompt is too long"}}))
}

/// `claude` has a small window, and `chat` writes the summaries.
fn small(model: &ScriptedModel) -> Project {
    let project =
        Project::new(model).with_team(&[member("lead", &["bash", "write", "compress", "todo"])]);
    project.add_model(
        json!({"id": "lead", "model": "lead", "provider": "anthropic", "context_window": WINDOW}),
    );
    project.configure(|config| {
        config["utility_model"] = json!("chat");
        config["models"][1]["context_window"] = json!(WINDOW);
        config["providers"]["openai"]["retries"] = json!(0);
    });
    project
}

/// A lead that makes `rounds` calls, each printing `bytes`, against a server that enforces its window.
async fn working(
    rounds: usize,
    bytes: usize,
    summariser: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> ScriptedModel {
    let made = AtomicUsize::new(0);
    ScriptedModel::serve(move |request| match &*request.model {
        _ if request.bytes / 4 > WINDOW => too_long(),
        "chat" => summariser(request),
        _ => match made.fetch_add(1, Ordering::Relaxed) {
            round if round < rounds => {
                bash(&format!("yes 'round {round}' | head -c {bytes}")).thinking("Next.")
            }
            _ => says("finished"),
        },
    })
    .await
}

fn levels(events: &[Value], name: &str) -> Vec<String> {
    named(events, name).iter().map(|event| event["level"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn three_hundred_rounds_fit_a_small_window_and_rewrite_only_when_they_say_so() {
    let model = working(300, 800, |_| says("The agent has been printing rounds.")).await;
    let output =
        small(&model).command(&["run", "--json", "Print 300 rounds."]).output().await.unwrap();
    let run = Run::from(output).ok();
    assert_eq!(run.answer(), "finished");
    assert_eq!(model.rejections(), [""; 0]);
    assert!(model.requests().iter().all(|request| request.bytes / 4 <= WINDOW));

    let (events, requests) = (run.events(), model.requests_for("lead"));
    let between_replies = events.split(|event| event["event"] == "usage_delta").skip(1);
    let (mut reusable, mut total) = (0, requests[0].bytes);
    for (pair, events) in requests.windows(2).zip(between_replies) {
        let extends = pair[1].extends(&pair[0]);
        assert_eq!(extends, named(events, "compacting").is_empty());
        assert!(pair[1].mentions("Print 300 rounds."));
        (reusable, total) =
            (reusable + if extends { pair[0].bytes } else { 0 }, total + pair[1].bytes);
    }
    let levels = levels(&events, "compacted");
    let summaries = levels.iter().filter(|level| *level == "summary").count();
    assert!(requests.len() == 301 && levels[0] == "results" && summaries > 0);
    let share = reusable as f64 / total as f64;
    println!(
        "{} clearings, {summaries} summaries, {:.1}% of request bytes reusable",
        levels.len() - summaries,
        share * 100.0
    );
    assert!((share * 1000.0).round() >= 920.0);
}

#[tokio::test]
async fn clearing_keeps_the_last_ten_results_and_all_arguments() {
    let content = "line of the file\n".repeat(40);
    let written = content.clone();
    let model = ScriptedModel::serve(move |request| match request.replies() {
        round @ 0..14 => {
            let reply = calls("write", json!({"path": format!("f{round}"), "content": written}))
                .and_calls("bash", json!({"command": format!("cat f{round}")}));
            // Under the gate of 10,240 tokens until the last round.
            reply.usage(if round < 13 { 9_000 } else { 10_500 }, 0, 1)
        }
        _ => says("finished"),
    })
    .await;
    let events = small(&model).run(&["go"]).await.ok().events();
    assert_eq!(levels(&events, "compacted"), ["results"]);
    let requests = model.requests();
    assert!(requests[13].extends(&requests[0]));
    let results = requests[14].results();
    assert!(results[17].contains("cleared") && results[19] == content);
    let arguments = |request: &Request| {
        request
            .items
            .iter()
            .filter(|item| matches!(item, Item::Call { .. }))
            .cloned()
            .collect::<Vec<_>>()
    };
    assert!(arguments(&requests[14]).starts_with(&arguments(&requests[13])));
}

#[tokio::test]
async fn the_threshold_leaves_room_for_the_reply_and_counts_cached_tokens_once() {
    for (max_tokens, used, expected) in [(1_000, 12_500, 0), (1_000, 13_000, 1), (6_000, 10_500, 1)]
    {
        let model = ScriptedModel::by_model([
            ("lead", vec![bash("echo a").usage(used, used - 100, 1), says("ok").usage(500, 0, 1)]),
            ("chat", vec![says("A summary.")]),
        ])
        .await;
        let project = small(&model);
        project.configure(|config| config["models"][4]["max_tokens"] = json!(max_tokens));
        assert_eq!(
            named(&project.run(&["go"]).await.ok().events(), "compacted").len(),
            expected,
            "{max_tokens} {used}"
        );
    }
}

#[tokio::test]
async fn compact_summarises_aside_and_keeps_the_transcript() {
    let model = working(6, 500, |_| says("SUMMARY").usage(100, 0, 5)).await;
    let project = small(&model);
    project.configure(|config| config["models"][1]["price"] = json!({"input": 1000}));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("the task").await;
    let before = chat.transcript().await;
    let events = chat.ask("/compact the numbers").await;
    assert!(named(&events, "text_delta").is_empty() && named(&events, "usage_delta").is_empty());
    assert_eq!(only(&events, "side_usage")["usage"]["input_tokens"], 100);
    assert_eq!(chat.detail().await["cost"], 0.1);
    let aside = &model.requests_for("chat")[0];
    assert!(aside.tools.is_empty() && aside.mentions("round 0") && aside.mentions("the numbers"));

    chat.ask("next").await;
    let next = model.requests_for("lead").pop().unwrap();
    assert!(
        next.mentions("SUMMARY")
            && next.mentions("the task")
            && next.mentions("finished")
            && !next.mentions("round 0")
    );
    assert!(chat.transcript().await.starts_with(&before));
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn compressing_with_calls_pending_twice_keeps_every_pair() {
    let pending = |n: u32| {
        calls("compress", json!({}))
            .and_calls("bash", json!({"command": format!("echo result {n}")}))
            .thinking("Full.")
    };
    let todo = calls("todo", json!({"items": [{"content": "the open item"}]}));
    let model = ScriptedModel::by_model([
        ("lead", vec![todo, bash("seq 900"), pending(1), pending(2), says("ok")]),
        ("chat", vec![says("FIRST"), says("SECOND")]),
    ])
    .await;
    let events = small(&model).run(&["go"]).await.ok().events();
    assert_eq!(levels(&events, "compacted"), ["summary", "summary"]);
    let last = model.requests_for("lead").pop().unwrap();
    assert!(
        last.mentions("SECOND") && last.mentions("result 2") && last.mentions("[ ] the open item")
    );
    assert!(model.requests_for("chat")[1].mentions("FIRST"));
    assert_eq!(model.rejections(), [""; 0]);
}

#[tokio::test]
async fn a_summariser_with_a_smaller_window_reads_in_chunks() {
    let model =
        working(
            10,
            2_500,
            |request| if request.bytes / 4 > 2_000 { too_long() } else { says("SO FAR") },
        )
        .await;
    let project = small(&model);
    project.configure(|config| config["models"][1]["context_window"] = json!(2_000));
    let session = project.run(&["go"]).await.ok().session();
    let events = project.run(&["--session", &session, "/compact"]).await.ok().events();
    let chunks = model.requests_for("chat");
    assert!(
        chunks.len() > 3 && chunks[1].mentions("SO FAR") && named(&events, "notice").is_empty()
    );
    assert_eq!(named(&events, "side_usage").len(), chunks.len());
}

#[tokio::test]
async fn with_no_usable_summariser_an_extract_keeps_the_work_going() {
    for refusal in [too_long(), fails(500, json!({"error": "down"}))] {
        let model = working(12, 9_000, move |_| refusal.clone()).await;
        let run = small(&model).run(&["the task"]).await.ok();
        assert_has(&run.stdout, "an extract stands in");
        assert!(
            model
                .requests_for("lead")
                .iter()
                .all(|request| request.bytes / 4 <= WINDOW && request.mentions("the task"))
        );
    }
}

#[tokio::test]
async fn an_empty_failed_cut_or_cancelled_summary_replaces_nothing() {
    let cut = raw(chat_stream(&[json!({"content": "Half"})], "length"));
    for (bad, cancelled) in [
        (says("").thinking("Hm."), false),
        (fails(500, json!({})), false),
        (cut, false),
        (says("Half of it").stalls(), true),
    ] {
        let model = working(4, 500, move |_| bad.clone()).await;
        let project = small(&model);
        let server = project.serve().await;
        let mut chat = server.chat().await;
        chat.ask("go").await;
        chat.prompt("/compact").await;
        model.wait_for("chat", 1).await;
        let events = if cancelled { chat.abort().await } else { chat.through("idle").await };
        assert!(named(&events, "compacted").is_empty());
        assert_eq!(named(&events, "error").len(), usize::from(!cancelled));
        chat.ask("next").await;
        model.assert_sound();
    }
}

#[tokio::test]
async fn compaction_that_frees_too_little_stops_with_a_reason() {
    let model = working(100, 100, |_| says("A summary.")).await;
    let project = small(&model);
    project.write("AGENTS.md", "rule ".repeat(10_000));
    let run = project.run(&["go"]).await.exited(1);
    assert_has(&run.stderr, "compaction frees too little");
    assert_has(&named(&run.events(), "notice")[0]["text"], "over half of the 16000");
    assert_eq!(model.requests_for("chat").len(), 3);
}

#[tokio::test]
async fn a_prompt_too_large_for_the_window_fails_alone() {
    let model = working(0, 0, |_| says("A long text was sent.")).await;
    let project = small(&model);
    let run = project.run(&[&"word ".repeat(20_000)]).await.exited(1);
    assert_has(&run.stderr, "too long");
    assert_eq!(project.run(&["--session", &run.session(), "hi"]).await.ok().answer(), "finished");
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn a_persons_answer_outlasts_clearing_and_reading_again_after_it_is_no_loop() {
    let read = |n: usize| bash(&format!("yes {n} | head -c 400"));
    let mut replies = vec![crate::focus::question()];
    replies.extend(
        (0..22)
            .map(read)
            .chain([bash("true").usage(11_000, 0, 1)])
            .chain((0..12).map(read))
            .chain([says("ok")]),
    );
    let model = ScriptedModel::sequence(replies).await;
    let project = small(&model).with_team(&[member("lead", &["bash", "ask_user"])]);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("question").await;
    let answer = "Leave the production database alone. ".repeat(5);
    let events = chat.ask(&answer).await;
    assert_eq!(only(&events, "turn_end")["text"], "ok");
    let last = model.requests().pop().unwrap();
    assert!(last.results()[0] == answer && last.results()[1].contains("cleared"));
}

#[tokio::test]
async fn a_persons_long_answer_is_summarised_whole_and_a_slow_summariser_is_passed_over() {
    let busy = fails(429, json!({"error": {"message": "slow down"}})).header("retry-after", "50");
    let model = ScriptedModel::by_model([
        ("lead", vec![crate::focus::question(), says("ok"), says("ok")]),
        ("chat", vec![busy]),
        ("gemini", vec![says("SUMMARY")]),
    ])
    .await;
    let project = small(&model).with_team(&[member("lead", &["ask_user"])]);
    project.configure(|config| {
        config["providers"]["openai"]["retries"] = json!(5);
        config["models"][1]["fallback"] = json!(["gemini"]);
    });
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("question").await;
    chat.ask(&format!("{0}Spare the database.{0}", "Details. ".repeat(400))).await;
    chat.ask("next").await;
    assert_eq!(named(&chat.ask("/compact").await, "retry").len(), 0);
    assert!(model.requests_for("gemini")[0].mentions("Spare the database."));
}

#[tokio::test]
async fn clear_ends_the_work_under_way_and_drops_what_was_queued_before_it() {
    let never = says("never").after(&Gate::default());
    let model = ScriptedModel::by_model([
        (
            "lead",
            vec![
                never.clone(),
                crate::delegation::send("ann", "work"),
                says("waiting"),
                says("ok"),
            ],
        ),
        ("ann", vec![never]),
    ])
    .await;
    let project = crate::delegation::crew(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("first").await;
    model.wait_for("lead", 1).await;
    chat.prompt("abandoned").await;
    chat.prompt("/clear").await;
    chat.abort().await;
    chat.prompt("second").await;
    assert_eq!(model.wait_for("lead", 2).await.items, [Item::User("second".into())]);
    only(&chat.through("turn_end").await, "message_cancelled");
    chat.through("turn_end").await;
    chat.ask("/clear").await;
    chat.ask("third").await;
    assert_eq!(model.requests_for("lead")[3].items, [Item::User("third".into())]);
}

#[tokio::test]
async fn parallel_results_together_stay_inside_the_window() {
    let many = (0..7).fold(bash("seq 9000"), |reply, n| {
        reply.and_calls("bash", json!({"command": format!("seq {n} 9000")}))
    });
    let model = ScriptedModel::sequence([many, says("ok")]).await;
    small(&model).run(&["go"]).await.ok();
    assert!(model.requests()[1].bytes / 4 < WINDOW);
}

#[tokio::test]
async fn clear_waits_for_the_turn_and_starts_every_agent_afresh() {
    let gate = Gate::default();
    let model = ScriptedModel::by_model([
        (
            "lead",
            vec![
                ask("ann", "old question"),
                says("old answer").after(&gate),
                ask("ann", "new question"),
                says("ok"),
            ],
        ),
        ("ann", vec![says("a"), says("b")]),
    ])
    .await;
    let project = crate::delegation::crew(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("old prompt").await;
    model.wait_for("lead", 2).await;
    project.write("AGENTS.md", "New rule.");
    chat.prompt("/clear").await;
    chat.prompt("new prompt").await;
    gate.open();
    chat.through("idle").await;
    let (lead, ann) = (&model.requests_for("lead")[2], &model.requests_for("ann")[1]);
    assert_eq!(lead.items, [Item::User("new prompt".into())]);
    assert!(!ann.mentions("old") && lead.system.contains("New rule."));
    assert!(chat.transcript().await.contains(&"assistant: old answer".to_owned()));
}
