//! An owner that dies, freezes or is cut off, and a database that restarts.

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::*;

/// So that a silent owner loses its locks sooner than in half a minute.
const SHORT_LEASE: &str = "?options=-c%20idle_session_timeout%3D12s";

/// A command that is still running when its harness fails, and a call that waits behind it.
async fn two_calls() -> ScriptedModel {
    let command =
        format!("echo once >> runs; {WHO_AM_I} > pid; until [ -e go ]; do sleep 0.1; done");
    let calls = bash(&command).and_calls("write", json!({"path": "later", "content": "x"}));
    ScriptedModel::sequence([calls, says("carried on"), says("ok")]).await
}

fn assert_no_tool_ran_twice(project: &Project, model: &ScriptedModel) {
    let request = &model.requests()[1];
    assert_has(request.results()[0], "may have had effects");
    assert_has(request.results()[1], "Not started");
    assert_eq!(project.read("runs"), "once\n");
    assert!(!project.path("later").exists());
    model.assert_sound();
}

fn send(server: &Server, signal: Signal) {
    kill_process(Pid::from_raw(server.child.id().unwrap() as i32).unwrap(), signal).unwrap();
}

fn prompts(transcript: &[String]) -> Vec<&str> {
    transcript.iter().filter_map(|line| line.strip_prefix("user: ")).collect()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn killing_the_owner_mid_turn_loses_no_message_and_runs_no_tool_twice() {
    let model = two_calls().await;
    let (project, _cluster) = project_on_postgres(&model).await;
    let (owner, other) = tokio::join!(project.serve(), project.serve());
    let here = owner.chat().await;
    let mut there = other.rejoin(&here.id, None).await;
    here.prompt("first").await;
    project.written("pid").await;
    here.prompt("queued here").await;
    there.prompt("queued there").await;
    owner.kill().await;

    let events = there.through("idle").await;
    assert_eq!(only(&events, "turn_end")["text"], "carried on");
    assert_eq!([named(&events, "tool_start").len(), named(&events, "tool_end").len()], [2, 2]);
    assert!(events.is_sorted_by(|first, second| first["_id"].as_u64() < second["_id"].as_u64()));
    assert_eq!(prompts(&there.transcript().await), ["first", "queued here", "queued there"]);
    assert_no_tool_ran_twice(&project, &model);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_frozen_owner_is_replaced_and_does_nothing_more_when_it_wakes() {
    let model = two_calls().await;
    let (project, cluster) = project_on_postgres(&model).await;
    let url = cluster.url() + SHORT_LEASE;
    let (owner, other) = tokio::join!(serve_with(&project, &url), project.serve());
    let mut here = owner.chat().await;
    let mut there = other.rejoin(&here.id, None).await;
    here.prompt("first").await;
    let pid = project.written("pid").await;
    send(&owner, Signal::STOP);
    // Acknowledged by whoever stores it, which is the next owner.
    there.prompt("meanwhile").await;
    there.at_rest().await;

    project.write("go", "");
    until(async || !is_alive(&pid)).await;
    send(&owner, Signal::CONT);
    tokio::join!(here.through("idle"), there.through("idle"));
    assert_eq!(here.listener.seen, there.listener.seen);
    here.prompt("awake").await;
    here.at_rest().await;
    let transcript = here.transcript().await;
    assert_eq!(prompts(&transcript), ["first", "meanwhile", "awake"]);
    assert_eq!(transcript.iter().filter(|line| line.starts_with("tool")).count(), 2);
    assert_no_tool_ran_twice(&project, &model);
}

/// Passes connections on to `target`. Once cut, it passes nothing on, not even their end.
async fn cable(target: String) -> (String, watch::Sender<bool>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, (cut, is_cut)) = (listener.local_addr().unwrap(), watch::channel(false));
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, mut is_cut) =
                (TcpStream::connect(&target).await.unwrap(), is_cut.clone());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = is_cut.wait_for(|is_cut| *is_cut) => {}
                    _ = copy_bidirectional(&mut near, &mut far) => return,
                }
                std::future::pending::<()>().await;
            });
        }
    });
    (address.to_string(), cut)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_owner_that_is_cut_off_stops_its_tool_and_another_goes_on() {
    let model = two_calls().await;
    let (project, cluster) = project_on_postgres(&model).await;
    let (address, cut) = cable(cluster.address()).await;
    let url = cluster.url().replace(&cluster.address(), &address) + SHORT_LEASE;
    let (owner, other) = tokio::join!(serve_with(&project, &url), project.serve());
    let here = owner.chat().await;
    let mut there = other.rejoin(&here.id, None).await;
    here.prompt("first").await;
    let pid = project.written("pid").await;
    cut.send_replace(true);

    until(async || !is_alive(&pid)).await;
    assert_eq!(only(&there.through("idle").await, "turn_end")["text"], "carried on");
    assert_no_tool_ran_twice(&project, &model);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_forwarded_prompt_is_stored_once_though_its_owner_fails_while_storing_it() {
    let gate = Gate::default();
    let reply = says("ok").after(&gate);
    let model = ScriptedModel::serve(move |_| reply.clone()).await;
    let (project, cluster) = project_on_postgres(&model).await;
    let (owner, other) = tokio::join!(project.serve(), project.serve());
    // The first connection that settles a request is ended.
    let fault = "CREATE SEQUENCE tries; CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN IF nextval('tries') = 1 THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60);
        END IF; RETURN new; END $$;
        CREATE TRIGGER fail BEFORE UPDATE OF outcome ON requests FOR EACH ROW EXECUTE FUNCTION fail()";
    cluster.execute(fault).await;
    let here = owner.chat().await;
    let mut there = other.rejoin(&here.id, None).await;
    here.prompt("first").await;
    there.prompt("second").await;
    gate.open();
    there.through("idle").await;
    assert_eq!(prompts(&there.transcript().await), ["first", "second"]);
    assert_eq!(cluster.count("tries WHERE last_value = 2").await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_turn_goes_on_when_the_database_is_back() {
    let model = two_calls().await;
    let (project, mut cluster) = project_on_postgres(&model).await;
    let server = project.serve().await;
    let chat = server.chat().await;
    chat.prompt("first").await;
    let pid = project.written("pid").await;
    cluster.crash();
    until(async || !is_alive(&pid)).await;
    cluster.resume(&[]).await;

    let mut chat = server.rejoin(&chat.id, Some(0)).await;
    assert_eq!(only(&chat.through("idle").await, "turn_end")["text"], "carried on");
    assert_eq!(only(&chat.ask("and now?").await, "turn_end")["text"], "ok");
    assert_no_tool_ran_twice(&project, &model);
}
