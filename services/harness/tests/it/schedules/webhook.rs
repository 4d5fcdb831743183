//! What the webhook is told, and what becomes of a message that it refuses.

use ring::hmac;

use super::*;
use crate::inbox::receiver::{Receiver, settled};

#[tokio::test]
async fn it_hears_of_a_question_an_approval_and_the_end_with_no_secret() {
    hear_of_everything("").await;
}

pub async fn hear_of_everything(database: &str) {
    let hook = Receiver::serve(&[]).await;
    let model = ScriptedModel::sequence([
        calls("ask_user", json!({"question": "Use dummy-token-0123456789?"})),
        bash("echo private-argument"),
        says(&format!("<!channel> See {} & more.", hook.url)),
    ])
    .await;
    let project = scheduled(&model, json!({})).with_env(DATABASE, database);
    hook.attach(&project, json!({"secret": "dummy-signing-key"}));
    project.configure(|config| config["permissions"]["bash"] = json!("ask"));
    let server = project.serve().await;
    let run = run_now(&server).await;

    let question = hook.message(0).await;
    let link = server.link.join(&format!("/sessions/{}", session_of(&run))).unwrap();
    assert_eq!(question["text"], format!("job needs you\nUse [secret:A_TOKEN]?\n{link}"));
    assert_eq!(
        (&question["event"], &question["need"]),
        (&json!("needs_person"), &json!("question"))
    );
    first_run(&server, "job", |run| run["status"] == "waiting").await;
    let chat = server.rejoin(session_of(&run), None).await;
    chat.prompt("Yes.").await;

    let approval = hook.message(1).await;
    assert_eq!(
        (&approval["need"], &approval["detail"]),
        (&json!("approval"), &json!("May it use `bash`?"))
    );
    let id = chat.detail().await["approvals"][0]["id"].as_str().unwrap().to_owned();
    chat.post(&format!("/approvals/{id}"), json!({"decision": "deny"})).await;

    let ((headers, body), end) = (hook.request(2).await, hook.message(2).await);
    assert_eq!((&end["event"], &end["status"]), (&json!("run_done"), &json!("done")));
    assert_has(&end["text"], "job is done\n&lt;!channel&gt; See [secret:HOOK] &amp; more.");
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"dummy-signing-key"), body.as_bytes());
    let tag: String = tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(headers["x-planck-signature"], format!("sha256={tag}"));
    let all = format!("{question}{approval}{end}{}", server.get("/api/webhook").await);
    assert!(
        !all.contains("dummy-") && !all.contains("private") && !all.contains(&server.key),
        "{all}"
    );
}

#[tokio::test]
async fn a_question_is_told_once_though_the_server_restarts() {
    let script = [calls("ask_user", json!({"question": "Which?"})), says("Thanks.")];
    let (model, hook) = (ScriptedModel::sequence(script).await, Receiver::serve(&[]).await);
    let project = scheduled(&model, json!({}));
    hook.attach(&project, json!({}));
    let server = project.serve().await;
    let run = run_now(&server).await;
    settled(&server).await;
    server.kill().await;

    let server = project.serve().await;
    server.rejoin(session_of(&run), None).await.prompt("That.").await;
    assert_eq!(hook.message(1).await["detail"], "Thanks.");
}

#[tokio::test]
async fn the_end_of_scheduled_autopilot_quotes_no_output() {
    let model = ScriptedModel::serve(|request| {
        let task = request.last_user().lines().find_map(|line| line.strip_prefix("Implement "));
        match task.and_then(|it| it.split_once(':')).filter(|_| request.replies() == 0) {
            Some((id, _)) => calls("bd_done", json!({"id": id})),
            None => says("Done."),
        }
    })
    .await;
    let (project, hook) =
        (scheduled(&model, json!({"prompt": null, "autopilot": true})), Receiver::serve(&[]).await);
    hook.attach(&project, json!({"events": ["run_done", "run_failed"]}));
    let server = project.serve().await;
    let card = json!({"title": "Count", "check": "echo customer-$((6 * 7))"});
    server.ok(Method::POST, "/api/board", card).await;
    run_now(&server).await;
    let end = hook.message(0).await;
    assert!(!end.to_string().contains("customer-42"), "{end}");
    assert_has(&end["detail"], "1 card closed. It stopped: nothing more is ready.");
    assert_has(&first_end(&server, "job").await["summary"], "customer-42");
}

#[tokio::test]
async fn a_blocked_card_is_told_as_plain_text() {
    let model = ScriptedModel::serve(|_| says("I cannot.")).await;
    let (project, hook) =
        (scheduled(&model, json!({"prompt": null, "autopilot": true})), Receiver::serve(&[]).await);
    hook.attach(&project, json!({"format": "text", "events": ["needs_person"]}));
    let server = project.serve().await;
    let bead = server.ok(Method::POST, "/api/board", json!({"title": "Café <b>"})).await;
    run_now(&server).await;
    assert_eq!(first_end(&server, "job").await["status"], "incomplete");
    let (headers, body) = hook.request(0).await;
    let (id, link) = (bead["id"].as_str().unwrap(), headers["click"].to_str().unwrap());
    assert_eq!(body, format!("job needs you\n{id} is blocked: Café <b>\n{link}"));
    assert_eq!(server.get("/api/webhook").await["messages"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_busy_receiver_gets_the_message_again_and_a_redirect_is_a_visible_failure() {
    let model = ScriptedModel::serve(|_| says("Done.")).await;
    let (project, hook) = (scheduled(&model, json!({})), Receiver::serve(&[503, 307, 404]).await);
    hook.attach(&project, json!({}));
    let server = project.serve().await;
    run_now(&server).await;
    let message = settled(&server).await;
    assert_eq!((&message["tries"], hook.count()), (&json!(2), 2));
    assert_has(&message["error"], "the webhook answered 307");
    assert_eq!(hook.message(0).await, hook.message(1).await);
    assert_has(&project.planck(&["schedule"]).await.ok().stderr, "not delivered");

    let refused = project.planck(&["schedule", "test-webhook"]).await.exited(2);
    assert!(refused.stderr.contains("answered 404") && !refused.stderr.contains("dummy-"));
    server.ok(Method::POST, "/api/webhook/test", Value::Null).await;
    assert_eq!(hook.message(3).await["event"], "test");
}

#[tokio::test]
async fn a_message_outlives_its_process_and_is_given_up_after_five_tries() {
    let model = ScriptedModel::serve(|_| says("Done.")).await;
    let (project, hook) = (scheduled(&model, json!({})), Receiver::serve(&[500, 500]).await);
    hook.attach(&project, json!({}));
    project.planck(&["schedule", "run", "job"]).await.ok();
    assert!(hook.count() > 0);
    project.execute("UPDATE webhook_messages SET tries = 4, try_at = 1").await;
    let hook = Receiver::serve(&[500]).await;
    hook.attach(&project, json!({}));
    let message = settled(&project.serve().await).await;
    assert_eq!((&message["tries"], hook.count()), (&json!(5), 1));
    assert_has(&message["error"], "500");
}
