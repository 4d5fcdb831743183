//! What a summary is made from, and what is kept word for word beside it.

use crate::support::*;

fn rules(count: usize) -> String {
    (0..count)
        .map(|at| format!("Rule {at}: name the column of table {at} after its unit.\n"))
        .collect()
}

/// Its lead prints a lot and asks for compaction at a prompt that ends with `work`.
async fn worker() -> (ScriptedModel, Project) {
    let model = ScriptedModel::serve(|request| match request.items.last() {
        _ if request.tools.is_empty() => says("A summary."),
        Some(Item::User(text)) if text.ends_with("work") => bash("seq 3000"),
        Some(Item::Result { text, .. }) if text.contains("2999") => calls("compress", json!({})),
        _ => says("done"),
    })
    .await;
    let project = Project::new(&model).with_team(&[member("lead", &["bash", "compress", "read"])]);
    project.add_model(
        json!({"id": "lead", "model": "lead", "provider": "anthropic", "context_window": 40_000}),
    );
    (model, project)
}

#[tokio::test]
async fn a_long_prompts_rules_outlast_compaction_and_later_prompts() {
    let (model, project) = worker().await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for prompt in [&(rules(400) + "work"), "more work", "yet more work"] {
        let events = chat.ask(prompt).await;
        only(&events, "compacted");
        assert!(named(&events, "notice").is_empty(), "{events:?}");
        let sent = model.requests().pop().unwrap().body.to_string();
        assert_eq!(sent.matches("after its unit.").count(), 400);
    }
}

#[tokio::test]
async fn short_prompts_outlast_summaries_that_leave_them_out_newest_first() {
    let (model, project) = worker().await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for number in 0..6 {
        chat.ask(&format!("Note {number}: {}", "so ".repeat(600))).await;
    }
    chat.ask("Never touch the vendor folder.").await;
    for prompt in ["work", "more work"] {
        only(&chat.ask(prompt).await, "compacted");
        let request = model.requests().pop().unwrap();
        let Item::User(kept) = &request.items[0] else { panic!("{:?}", request.items) };
        let order = ["A summary.", "Note 2:", "Note 5:", "Never touch the vendor folder."];
        assert!(order.map(|text| kept.find(text).expect(text)).is_sorted());
        assert!(!request.mentions("Note 1:"));
    }
}

#[tokio::test]
async fn the_person_is_told_of_rules_that_compaction_has_no_room_for() {
    let (model, project) = worker().await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let events = chat.ask(&(rules(1_000) + "work")).await;
    assert_has(
        &only(&events, "notice")["text"],
        "only the start and end of its latest instruction",
    );
    assert!(model.requests().pop().unwrap().mentions(" for all ..."));

    let mut chat = server.chat().await;
    chat.ask(&rules(1_000)).await;
    assert_has(&only(&chat.ask("work").await, "notice")["text"], "such as \"Rule 0: name");
    assert!(named(&chat.ask("more work").await, "notice").is_empty());
}

#[tokio::test]
async fn a_summariser_reads_each_result_after_its_own_call() {
    let slow = "until [ -e quick ]; do sleep .01; done; sleep .3; echo 3 $((1+1))FAILED";
    let quick = json!({"command": "touch quick; echo $((2+2))passed"});
    let replies =
        [bash(slow).and_calls("bash", quick), says(&"word ".repeat(2_000)), says("A summary.")];
    let model = ScriptedModel::sequence(replies).await;
    let project = Project::new(&model);
    let session = project.run(&["go"]).await.ok().session();
    project.run(&["--session", &session, "/compact"]).await.ok();
    let request = model.requests().pop().unwrap();
    let order = ["until", "2FAILED", "touch quick", "4passed"]
        .map(|it| request.last_user().find(it).unwrap());
    assert!(order.is_sorted(), "{}", request.last_user());
}
