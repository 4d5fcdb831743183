//! The persistence hook.

use planck_sidecar_kit::{Delivery, Tool};
use reqwest::Method;
use tokio::sync::watch;

use super::*;

/// A sidecar with a hook called `mirror`, whose deliveries `answer` replies to by their number.
fn mirror(
    automatic: bool,
    answer: fn(usize) -> Result<Option<u64>, &'static str>,
) -> (Sidecar, Seen<Delivery>) {
    let (seen, deliveries) = Seen::new();
    let hook = Tool::persistence("mirror", move |delivery, _| {
        std::future::ready(answer(seen.add(delivery)))
    });
    (Sidecar::new("kit").tool(hook.automatic(automatic)), deliveries)
}

fn texts(deliveries: &Seen<Delivery>) -> Vec<Vec<String>> {
    let texts =
        |delivery: Delivery| delivery.messages.into_iter().map(|message| message.text).collect();
    deliveries.all().into_iter().map(texts).collect()
}

#[tokio::test]
async fn it_gets_the_past_what_it_missed_and_what_it_has_lost() {
    let model = ScriptedModel::serve(|request| says(&request.last_user().to_uppercase())).await;
    let project = Project::new(&model);
    let session = project.run(&["a"]).await.ok().session();
    let (sidecar, deliveries) = mirror(true, |number| match number {
        2 => Err("the disk is full"),
        4 => Ok(Some(0)),
        _ => Ok(None),
    });
    let _hosted = project.host("kit", sidecar);
    project.run(&["b"]).await.ok();
    let failed = project.run(&["c"]).await.ok();
    assert_has(&failed.stderr, "the hook `mirror` is passed over: the disk is full");
    project.run(&["d"]).await.ok();
    project.run(&["e"]).await.ok();
    let joined: Vec<_> = texts(&deliveries).iter().map(|texts| texts.concat()).collect();
    assert_eq!(joined, ["aAbB", "cC", "cCdD", "eE", "aAbBcCdDeE"]);
    let first = &deliveries.all()[0].messages[1];
    assert_eq!(
        (&first.session, &*first.session_name, &*first.agent, &*first.role),
        (&session, "a", "orchestrator", "assistant")
    );
}

#[tokio::test]
async fn a_purge_reaches_it_and_hides_no_later_message() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let (project, (sidecar, deliveries)) = (Project::new(&model), mirror(true, |_| Ok(None)));
    let _hosted = project.host("kit", sidecar);
    let server = project.serve().await;
    let mut doomed = server.chat().await;
    for prompt in ["one", "two", "three"] {
        doomed.ask(prompt).await;
    }
    until(async || texts(&deliveries).concat().len() == 6).await;
    server.ok(Method::DELETE, &doomed.path("?purge=true"), Value::Null).await;
    // Not always in the last delivery: one that was due already may take it along.
    let purged = || deliveries.all().into_iter().flat_map(|delivery| delivery.purged);
    until(async || purged().eq([doomed.id.clone()])).await;
    assert_eq!(server.get("/api/sessions").await, json!([]));
    // Its rows would take the ids of the erased ones, if ids were used twice.
    server.chat().await.ask("later").await;
    until(async || texts(&deliveries).concat().ends_with(&["later".into(), "ok".into()])).await;
}

#[tokio::test]
async fn a_delivery_ends_with_what_was_stored_when_it_began() {
    let reply = Gate::default();
    let model = ScriptedModel::sequence([says("ok").after(&reply)]).await;
    let ((seen, deliveries), (release, released)) = (Seen::new(), watch::channel(false));
    let hook = Tool::persistence("mirror", move |delivery: Delivery, _| {
        let (is_held, mut released) = (!delivery.purged.is_empty(), released.clone());
        seen.add(delivery);
        async move {
            released.wait_for(|released| *released || !is_held).await.unwrap();
            Ok::<_, &str>(None)
        }
    });
    let project = Project::new(&model);
    let _hosted = project.host("kit", Sidecar::new("kit").tool(hook.automatic(true)));
    let server = project.serve().await;
    let (doomed, busy) = (server.chat().await.path("?purge=true"), server.chat().await);
    tokio::join!(server.ok(Method::DELETE, &doomed, Value::Null), async {
        until(async || deliveries.all().iter().any(|it| !it.purged.is_empty())).await;
        busy.prompt("meanwhile").await;
        release.send_replace(true);
    });
    assert!(texts(&deliveries).concat().is_empty(), "it went on to what came meanwhile");
    reply.open();
    until(async || texts(&deliveries).concat() == ["meanwhile", "ok"]).await;
}

#[tokio::test]
async fn one_that_is_not_automatic_gets_only_the_agents_that_name_it() {
    let asks = calls("call_agent", json!({"agent_id": "clerk", "question": "File it."}));
    let model = ScriptedModel::by_model([
        ("lead", vec![asks, says("Done.")]),
        ("clerk", vec![says("Filed.")]),
    ])
    .await;
    let mut clerk = member("clerk", &[]);
    clerk["persistence"] = json!("mirror");
    let (project, (sidecar, deliveries)) = (
        Project::new(&model).with_team(&[member("lead", &[]), clerk]),
        mirror(false, |_| Ok(None)),
    );
    let _hosted = project.host("kit", sidecar);
    project.run(&["go"]).await.ok();
    assert_eq!(texts(&deliveries).concat(), ["File it.", "Filed."]);
}

#[tokio::test]
async fn a_long_log_comes_in_parts_that_a_server_takes() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    project.configure(|config| config["models"][0]["context_window"] = json!(10_000_000));
    let server = project.serve().await;
    // The last is six times its size as JSON.
    for prompt in
        ["x".repeat(4_000_000), "y".repeat(4_000_000), "z\u{1}\u{1}\u{1}".repeat(1_000_000)]
    {
        server.chat().await.ask(&prompt).await;
    }
    server.kill().await;
    let (sidecar, deliveries) = mirror(true, |_| Ok(None));
    let _hosted = project.host("kit", sidecar);
    project.run(&["go"]).await.ok();
    let prompts: Vec<_> =
        texts(&deliveries).concat().iter().map(String::len).filter(|size| *size > 1_000).collect();
    assert_eq!(prompts, [4_000_000, 4_000_000, 1 << 20]);
}
