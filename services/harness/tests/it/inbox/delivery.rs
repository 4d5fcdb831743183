//! Which messages are held back or dropped, and which process sends the rest.

use super::*;

const QUEUED: &str = "SELECT count(*) FROM webhook_messages";
const UNTOLD: &str = "SELECT count(*) FROM log WHERE kind = 'untold'";

/// Messages that an earlier process has left unsent.
async fn leave_messages(project: &Project, count: u32) {
    project.serve().await.kill().await;
    let rows = (0..count).map(|n| format!("('left{n}', 1, '{{}}', 1)")).collect::<Vec<_>>();
    let insert = "INSERT INTO webhook_messages (id, at, body, try_at) VALUES";
    project.execute(&format!("{insert} {}", rows.join(", "))).await;
}

#[tokio::test]
async fn a_process_that_lacks_the_webhook_leaves_its_messages_to_one_that_has_it() {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[]).await);
    hook.attach(&project, json!({}));
    leave_messages(&project, 1).await;
    project.write("../home/.planck/.env", "");
    project.run(&["--autopilot"]).await.ok();
    project.execute("UPDATE log SET at = 1 WHERE kind = 'untold'").await;
    let recent = project.run(&["--autopilot"]).await.ok().session();
    assert_eq!(project.number("SELECT tries FROM webhook_messages").await, Some(0));
    assert_eq!(project.number(UNTOLD).await, Some(1));

    hook.attach(&project, json!({}));
    let _server = project.serve().await;
    assert_eq!(hook.message(1).await["session"], recent);
}

#[tokio::test]
async fn a_receiver_that_never_answers_holds_up_no_run() {
    let model = ScriptedModel::serve(|_| says("Hello.")).await;
    let (project, mut hook) = (Project::new(&model), Receiver::serve(&[]).await);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    hook.url = format!("http://{}/dummy-topic", silent.local_addr().unwrap());
    hook.attach(&project, json!({}));
    leave_messages(&project, 20).await;
    let tries = async || project.number("SELECT sum(tries) FROM webhook_messages").await.unwrap();
    eventually(project.run(&["hi"])).await.ok();
    assert_eq!(tries().await, 0);
    eventually(project.run(&["--autopilot"])).await.ok();
    assert!((1..20).contains(&tries().await));
}

#[tokio::test]
async fn a_person_who_answers_at_once_is_not_rung_for_each_wait() {
    let asks = |n| calls("ask_user", json!({"question": format!("Question {n}?")}));
    let model = ScriptedModel::sequence((0..5).map(asks).collect::<Vec<_>>()).await;
    let (project, hook) = (Project::new(&model), Receiver::serve(&[]).await);
    hook.attach(&project, json!({}));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("Ask").await;
    assert_eq!(hook.message(0).await["detail"], "Question 0?");
    for _ in 0..4 {
        chat.through("question").await;
        chat.prompt("Yes").await;
    }
    chat.through("question").await;
    inbox_of(&server, &["question"]).await;
    // Two minutes pass, with the last question open.
    let earlier = "BEGIN; UPDATE log SET at = at - 120000 WHERE kind = 'untold'; \
        UPDATE webhook_messages SET at = at - 120000; COMMIT";
    project.execute(earlier).await;
    assert_eq!(hook.message(1).await["detail"], "Question 4?");
    until(async || project.number(UNTOLD).await == Some(0)).await;
    assert_eq!(project.number(QUEUED).await, Some(2));
}

#[tokio::test]
async fn the_waits_of_one_session_share_a_message() {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[]).await);
    for _ in 0..3 {
        add(&project, &["risky"]).await;
    }
    let server = project.serve().await;
    switch_on(&server, json!({})).await;
    inbox_of(&server, &["approval"; 3]).await;
    server.ok(Method::PUT, "/api/webhook", json!({"url": hook.url})).await;
    assert_has(&hook.message(0).await["detail"], "risky (and 2 more)");
    until(async || project.number(UNTOLD).await == Some(0)).await;
    assert_eq!(project.number(QUEUED).await, Some(1));
}

#[tokio::test]
async fn what_has_been_answered_is_not_sent_again() {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[503; 20]).await);
    hook.attach(&project, json!({"events": ["needs_person"]}));
    let (unclear, server) = (add(&project, &["unclear"]).await, project.serve().await);
    switch_on(&server, json!({})).await;
    stopped(&server).await;
    let chat = server.chat().await;
    chat.prompt("Ask").await;
    let failed = "SELECT count(*) FROM webhook_messages WHERE error IS NOT NULL";
    until(async || project.number(failed).await == Some(2)).await;
    chat.prompt("main").await;
    project.planck(&["board", "edit", &unclear, "--answer", "Yes"]).await.ok();
    inbox_of(&server, &[]).await;
    server.kill().await;

    let hook = Receiver::serve(&[]).await;
    hook.attach(&project, json!({}));
    project.execute("UPDATE webhook_messages SET try_at = 1").await;
    project.run(&["--autopilot"]).await.ok();
    assert_eq!((&hook.message(0).await["event"], hook.count()), (&json!("run_done"), 1));
}

#[tokio::test]
async fn a_session_that_is_erased_while_its_news_is_read_sends_nothing() {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[]).await);
    hook.attach(&project, json!({}));
    project.serve().await.kill().await;
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON webhook_messages \
        BEGIN SELECT raise(ABORT, 'refused'); END";
    project.execute(refuse).await;
    let run = async || project.run(&["--autopilot"]).await.ok().session();
    let (first, erased) = (run().await, run().await);
    // Both ends are read together, and the second session goes once the first has been told.
    let erase = format!(
        "DROP TRIGGER refuse; CREATE TRIGGER erase AFTER INSERT ON webhook_messages \
        BEGIN DELETE FROM sessions WHERE id = '{erased}'; END"
    );
    project.execute(&erase).await;
    let last = run().await;
    assert_eq!(hook.count(), 2);
    let told = [hook.message(0).await, hook.message(1).await];
    assert!([first, last].iter().all(|id| told.iter().any(|it| it["session"] == *id)));
}
