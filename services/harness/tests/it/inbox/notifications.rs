//! What the webhook hears outside schedules.

use std::process::Stdio;

use super::*;
use crate::postgres::Cluster;

async fn messages(server: &Server) -> usize {
    server.get("/api/webhook").await["messages"].as_array().unwrap().len()
}

#[tokio::test]
async fn a_night_under_planck_run_is_one_message_and_one_for_each_card_that_needs_a_person() {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[]).await);
    hook.attach(&project, json!({}));
    add(&project, &["one", "--check", "test -f one"]).await;
    add(&project, &["two"]).await;
    let unclear = add(&project, &["unclear"]).await;
    let server = project.serve().await;
    let home = server.link.join("/").unwrap();
    server.kill().await;
    project.run(&["--autopilot"]).await.exited(1);

    assert_eq!(hook.count(), 2);
    let (card, end) = (hook.message(0).await, hook.message(1).await);
    assert_eq!((&card["need"], &card["bead"]), (&json!("blocked_card"), &json!(unclear)));
    assert_eq!(card["url"], format!("{home}board/{unclear}"));
    assert_has(&card["detail"], "Keep the <b>old</b> flag, @everyone?");
    assert_has(&card["text"], "Keep the &lt;b&gt;old&lt;/b&gt; flag, @\u{200b}everyone?");
    let fields = ["event", "status", "cost", "url"].map(|name| &end[name]);
    assert_eq!(json!(fields), json!(["run_failed", "incomplete", 5.0, home.as_str()]));
    assert_eq!(
        end["detail"],
        "2 cards closed, for $5.00. 2 to review (1 proven). 1 needs you. It stopped: nothing more is ready."
    );
}

#[tokio::test]
async fn each_wait_is_told_once_by_two_harnesses() {
    tell_each_wait_once("").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_wait_is_told_once_on_postgresql() {
    let cluster = Cluster::start().await;
    tell_each_wait_once(&cluster.url()).await;
}

async fn tell_each_wait_once(database: &str) {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[]).await);
    let project = project.with_env("PLANCK_DATABASE_URL", database);
    hook.attach(&project, json!({}));
    let risky = add(&project, &["risky"]).await;
    let (other, server) = (project.serve().await, project.serve().await);
    let chat = server.chat().await;
    chat.prompt("Ask").await;
    let question = hook.message(0).await;
    assert_eq!(
        question["url"],
        server.link.join(&format!("/sessions/{}", chat.id)).unwrap().as_str()
    );
    let session = switch_on(&server, json!({})).await;
    let approval = hook.message(1).await;
    assert_eq!(approval["detail"], format!("May it use `glob`? For {risky}: risky"));
    assert!(!approval.to_string().contains("private"), "{approval}");
    assert_eq!(other.get("/api/autopilot").await["runs"][0]["session"], session);
    let id = inbox_of(&other, &["approval", "question"]).await[0]["id"].clone();
    settled(&server).await;
    server.kill().await;

    let server = project.serve().await;
    let path = format!("/api/sessions/{session}/approvals/{}", id.as_str().unwrap());
    server.ok(Method::POST, &path, json!({"decision": "allow"})).await;
    assert_eq!(hook.message(2).await["event"], "run_done");
    assert_eq!(other.get("/api/inbox/reports").await[0]["cards"][0]["id"], risky);
    assert_eq!((messages(&other).await, hook.count()), (3, 3));
    server.ok(Method::DELETE, &format!("/api/sessions/{session}?purge=true"), Value::Null).await;
    assert_eq!((messages(&other).await, other.get("/api/inbox/reports").await), (1, json!([])));
}

#[tokio::test]
async fn the_end_of_a_run_outlives_a_process_that_never_got_to_tell_it() {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[503]).await);
    hook.attach(&project, json!({}));
    add(&project, &["one"]).await;
    project.serve().await.kill().await;
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON webhook_messages \
        BEGIN SELECT raise(ABORT, 'refused'); END";
    project.execute(refuse).await;
    project.run(&["--autopilot"]).await.ok();
    assert_eq!(hook.count(), 0);

    project.execute("DROP TRIGGER refuse").await;
    let _server = project.serve().await;
    assert_has(&hook.message(0).await["title"], "autopilot is done");
    assert_eq!(hook.message(0).await, hook.message(1).await);
}

#[tokio::test]
async fn a_run_that_stays_on_tells_of_a_batch_and_not_of_each_later_card() {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[]).await);
    hook.attach(&project, json!({}));
    add(&project, &["one"]).await;
    add(&project, &["two"]).await;
    let server = project.serve().await;
    switch_on(&server, json!({"stay_on": true})).await;
    let batch = hook.message(0).await;
    assert_eq!(batch["detail"], "2 cards closed, for $4.00. 2 to review (0 proven). It stays on.");
    for (title, closed) in [("three", 3), ("four", 4)] {
        add(&project, &[title]).await;
        let text = format!("{closed} cards closed");
        let inbox = async || crate::browser::rendering::page(&server, "/page/inbox").await;
        until(async || inbox().await.contains(&text)).await;
    }
    server.ok(Method::POST, "/api/autopilot", json!({"enabled": false})).await;
    assert_has(
        &hook.message(1).await["detail"],
        "4 to review (0 proven). It stopped: it was switched off.",
    );
}

#[tokio::test]
async fn a_card_that_is_blocked_with_no_worker_on_it_is_told() {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[]).await);
    hook.attach(&project, json!({"events": ["needs_person"]}));
    let id = add(&project, &["one"]).await;
    project.run(&["--autopilot"]).await.ok();
    let mine = "git checkout -q planck/integration; touch mine; git add mine; \
        git -c user.name=t -c user.email=t@example.org commit -qm mine; git checkout -q main";
    Run::from(project.program("sh", &["-ec", mine]).output().await.unwrap()).ok();
    project.planck(&["review", "rework", &id, "Again"]).await.ok();
    assert_has(&project.run(&["--autopilot"]).await.stdout, "Its earlier work cannot leave");
    assert_eq!(hook.count(), 1);
    assert_eq!(hook.message(0).await["bead"], id);
}

#[tokio::test]
async fn the_last_failed_try_outside_autopilot_is_told() {
    let done = || calls("bd_done", json!({"id": "a"}));
    let model = ScriptedModel::sequence([done(), done(), says("It fails.")]).await;
    let (project, hook) = (Project::new(&model), Receiver::serve(&[]).await);
    hook.attach(&project, json!({}));
    project.configure(|config| config["autopilot"] = json!({"tries": 2}));
    let card = json!({"id": "a", "title": "Task", "metadata": {"planck_check": "false"}});
    project.write("board.jsonl", card.to_string());
    project.planck(&["board", "import", "board.jsonl"]).await.ok();
    project.run(&["Close it"]).await.ok();
    assert_has(model.requests()[2].last_result(), "asks for a person");
    assert_eq!(hook.count(), 1);
    assert_eq!(hook.message(0).await["detail"], "a is blocked: Task");
}

#[tokio::test]
async fn the_output_of_a_failed_setup_is_not_sent() {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[]).await);
    hook.attach(&project, json!({}));
    project
        .configure(|config| config["autopilot"] = json!({"setup": "echo private-output; false"}));
    add(&project, &["one"]).await;
    assert_has(&project.run(&["--autopilot"]).await.exited(1).stdout, "private-output");
    assert_eq!(
        hook.message(0).await["detail"],
        "0 cards closed. It stopped: the command in `autopilot.setup` failed."
    );
}

#[tokio::test]
async fn it_is_set_up_through_the_api_and_its_address_stays_a_secret() {
    let ((_model, project), hook) = (repository().await, Receiver::serve(&[]).await);
    let server = project.serve().await;
    for bad in [json!({}), json!({"url": "dummy-topic"}), json!({"url": "file:///dummy-x"})] {
        let (status, answer) = server.send(Method::PUT, "/api/webhook", bad).await;
        assert!(status == 400 && !answer.to_string().contains("dummy-"), "{status} {answer}");
    }
    let saved = server.ok(Method::PUT, "/api/webhook", json!({"url": hook.url})).await;
    assert_eq!(saved["warnings"], json!([]));
    server.ok(Method::PUT, "/api/webhook", json!({"format": "text"})).await;
    server.ok(Method::POST, "/api/webhook/test", Value::Null).await;
    assert!(hook.request(0).await.1.starts_with("Planck can reach this webhook\nhttp://"));
    let page = crate::browser::rendering::page(&server, "/settings/notifications").await;
    assert!(!(page + &project.read("../home/.planck/config.json")).contains("dummy-token"));

    server.ok(Method::DELETE, "/api/webhook", Value::Null).await;
    assert_eq!(server.get("/api/webhook").await["host"], Value::Null);
    assert!(!project.read("../home/.planck/secrets.json").contains("dummy-token"));
}

#[tokio::test]
#[ignore = "needs ntfy"]
async fn a_real_ntfy_shows_a_readable_message_at_the_nights_end() {
    let ((_model, project), port) = (repository().await, ReservedPort::new());
    project.write("../ntfy.yml", "");
    let mut ntfy = tokio::process::Command::new("ntfy");
    ntfy.args(["serve", "--listen-http", &port.address().to_string(), "--config"]);
    let _ntfy = ntfy
        .arg(project.path("../ntfy.yml"))
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let (client, topic) = (Server::client(), format!("{}/night", port.url()));
    until(async || client.get(format!("{}/v1/health", port.url())).send().await.is_ok()).await;

    add(&project, &["café", "--check", "test -f café"]).await;
    let unclear = add(&project, &["unclear"]).await;
    let server = project.serve().await;
    server.ok(Method::PUT, "/api/webhook", json!({"url": topic, "format": "text"})).await;
    // It subscribes as a phone does. Polling would use up ntfy's rate limit.
    let mut subscription = client.get(format!("{topic}/json")).send().await.unwrap();
    switch_on(&server, json!({})).await;
    let (mut received, mut shown) = (Vec::new(), Vec::<Value>::new());
    while shown.len() < 2 {
        received.extend(eventually(subscription.chunk()).await.unwrap().unwrap());
        let lines = received.split(|byte| *byte == b'\n');
        shown = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        shown.retain(|event| event["event"] == "message");
    }

    let home = server.link.join("/").unwrap();
    let name = project.workspace().root().file_name().unwrap().to_str().unwrap().to_owned();
    assert_eq!(shown[0]["click"], format!("{home}board/{unclear}"));
    assert_has(&shown[0]["message"], "Keep the <b>old</b> flag, @everyone?");
    assert_eq!(shown[1]["click"], home.as_str());
    assert_eq!(
        shown[1]["message"],
        format!(
            "{name}: autopilot left work undone\n1 card closed, for $3.00. 1 to review (1 proven). \
             1 needs you. It stopped: nothing more is ready.\n{home}"
        )
    );
}
