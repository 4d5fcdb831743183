//! Subagents, todo lists, questions, plan approval and background commands.

use std::process::Stdio;

use reqwest::Method;
use tokio::io::AsyncWriteExt;

use crate::delegation::{crew, send};
use crate::support::*;

fn is_subagent(request: &Request) -> bool {
    request.system.starts_with("You do one task")
}

pub fn question() -> Reply {
    calls("ask_user", json!({"question": "Which colour?", "options": ["red", "blue"]}))
}

#[tokio::test]
async fn a_subagent_starts_fresh_with_no_more_than_its_caller_may_grant() {
    for (kind, may_grant, tools) in [
        ("explore", Value::Null, vec!["read", "load_skill", "list_skills"]),
        ("general", Value::Null, vec!["read", "write", "load_skill", "list_skills"]),
        ("general", json!(["grep", "ask_user", "subagent"]), vec!["grep"]),
    ] {
        let model =
            ScriptedModel::serve(move |request| match (is_subagent(request), request.replies()) {
                (false, 0) => {
                    calls("subagent", json!({"prompt": "the errand", "agent_type": kind}))
                }
                (true, 0) => calls("write", json!({"path": "f", "content": "x"})),
                (true, _) => says("the finding"),
                (false, _) => says("ok"),
            })
            .await;
        let mut lead = member("lead", &["read", "write", "subagent"]);
        lead["may_grant"] = may_grant;
        let project = Project::new(&model).with_team(&[lead]);
        let events = project.run(&["private context"]).await.ok().events();
        let requests = model.requests();
        assert_eq!(requests[1].tools, tools);
        assert!(requests[1].mentions("the errand") && !requests[1].mentions("private context"));
        assert_eq!(project.path("f").exists(), tools.contains(&"write"));
        assert_eq!(requests[3].results(), ["the finding"]);
        assert_eq!(
            only(&events, "worker_spawned")["agent_id"],
            only(&events, "worker_exit")["agent_id"]
        );
    }
}

#[tokio::test]
async fn a_todo_list_is_checked_and_recalled_after_three_stale_rounds() {
    let todo = |statuses: &[&str]| {
        let items: Vec<_> =
            statuses.iter().map(|status| json!({"content": "step", "status": status})).collect();
        calls("todo", json!({"items": items}))
    };
    let mut replies = vec![todo(&["in_progress"; 2]), todo(&["completed", "in_progress"])];
    replies.extend((0..4).map(|n| bash(&format!("echo {n}"))));
    replies.push(todo(&["completed"; 2]));
    replies.extend((4..8).map(|n| bash(&format!("echo {n}"))).chain([says("ok")]));
    let model = ScriptedModel::sequence(replies).await;
    Project::new(&model).run(&["go"]).await.ok();
    let requests = model.requests();
    assert_has(requests[1].last_result(), "Only one");
    assert_eq!(requests[2].last_result(), "[x] step\n[>] step");
    let reminded = requests
        .iter()
        .map(|r| matches!(r.items.last(), Some(Item::User(text)) if text.contains("Reminder")));
    assert_eq!(
        reminded.enumerate().filter(|(_, yes)| *yes).map(|(at, _)| at).collect::<Vec<_>>(),
        [5]
    );
    model.assert_sound();
}

#[tokio::test]
async fn a_question_is_answered_over_the_api_also_after_a_restart() {
    let model = ScriptedModel::sequence([question(), question(), question(), says("ok")]).await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    let asked = chat.through("question").await.pop().unwrap();
    assert_eq!(
        (&asked["question"], &asked["options"]),
        (&json!("Which colour?"), &json!(["red", "blue"]))
    );
    let (id, seen) = (chat.id.clone(), chat.listener.last_id());
    server.kill().await;

    let server = project.serve().await;
    let mut chat = server.rejoin(&id, Some(seen)).await;
    let detail = chat.detail().await;
    assert_eq!(
        (&detail["questions"][0]["id"], &detail["agents"][0]["status"]),
        (&asked["id"], &json!("waiting"))
    );
    let answer = json!({"id": asked["id"], "text": "blue"});
    chat.post("/answer", answer.clone()).await;
    chat.through("question").await;
    assert_eq!(server.send(Method::POST, &chat.path("/answer"), answer).await.0, 400);
    chat.prompt("green, please").await;
    chat.through("question").await;
    only(&chat.abort().await, "question_closed");
    chat.ask("never mind").await;

    let last = model.requests().pop().unwrap();
    assert_eq!(last.results()[..2], ["blue", "green, please"]);
    assert_has(last.last_result(), "Interrupted");
    model.assert_sound();
}

#[tokio::test]
async fn with_no_terminal_nobody_is_there() {
    let model = ScriptedModel::sequence([question(), says("ok")]).await;
    Project::new(&model).run(&["go"]).await.ok();
    assert_has(model.requests()[1].last_result(), "Nobody is there");
}

#[tokio::test]
#[ignore = "needs util-linux's `script`, for a terminal"]
async fn questions_are_answered_at_a_terminal() {
    let model = ScriptedModel::sequence([question(), question(), says("ok")]).await;
    let project = Project::new(&model);
    let command = format!("{} run go", env!("CARGO_BIN_EXE_planck"));
    let mut child = project
        .program("script", &["-qec", &command, "/dev/null"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(b"\n2\nmauve\n").await.unwrap();
    let run = Run::from(eventually(child.wait_with_output()).await.unwrap()).ok();
    assert_has(&run.stdout, "Which colour?\r\n  1. red\r\n  2. blue");
    assert_eq!(model.requests()[2].results(), ["blue", "mauve"]);
}

#[tokio::test]
async fn a_gated_worker_changes_nothing_until_its_lead_approves_that_task() {
    let approve = |text| {
        calls("call_agent", json!({"agent_id": "ann", "question": text, "approve_plan": true}))
    };
    let touch = |name: &str| bash(&format!("touch {name}"));
    let model = ScriptedModel::by_model([
        (
            "lead",
            vec![
                approve("before any plan"),
                ask("bob", "approve for me"),
                approve("go ahead"),
                ask("ann", "another task"),
                says("ok"),
            ],
        ),
        (
            "ann",
            vec![
                touch("early")
                    .and_calls("call_agent", json!({"agent_id": "bob", "question": "do it for me"}))
                    .and_calls("glob", json!({"pattern": "*"})),
                says("My plan."),
                touch("by-bob"),
                says("My plan."),
                touch("approved"),
                says("Done."),
                touch("later"),
                says("Next plan."),
            ],
        ),
        ("bob", vec![approve("I approve"), says("tried")]),
    ])
    .await;
    let mut ann = member("ann", &["bash", "glob"]);
    ann["plan_approval"] = json!(true);
    let project =
        Project::new(&model).with_team(&[member("lead", &[]), ann, member("bob", &["bash"])]);
    project.run(&["go"]).await.ok();
    assert_eq!(
        ["early", "by-bob", "approved", "later"].map(|name| project.path(name).exists()),
        [false, false, true, false]
    );
    let (lead, ann) = (model.requests_for("lead"), model.requests_for("ann"));
    assert_eq!(
        ann[1]
            .results()
            .iter()
            .map(|result| result.contains("approves your plan"))
            .collect::<Vec<_>>(),
        [true, true, false]
    );
    assert_has(lead[1].last_result(), "approve_plan: true");
    assert_eq!(lead[3].last_result(), "Done.");
    model.assert_sound();
}

#[tokio::test]
async fn a_worker_that_is_shut_down_gracefully_finishes_first() {
    let gate = Gate::default();
    let retire = calls("destroy_agent", json!({"agent_id": "ann", "graceful": true}));
    let model = ScriptedModel::by_model([
        (
            "lead",
            vec![send("ann", "work"), retire, send("ann", "more"), says("waiting"), says("ok")],
        ),
        ("ann", vec![bash("touch finished").after(&gate), says("the result")]),
    ])
    .await;
    let project = crew(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    assert!(named(&chat.through("turn_end").await, "worker_exit").is_empty());
    gate.open();
    only(&chat.through("idle").await, "worker_exit");
    let last = model.requests_for("lead").pop().unwrap();
    assert!(
        last.last_result().contains("is leaving")
            && last.mentions("the result")
            && project.path("finished").exists()
    );
}

fn background(command: &str) -> Reply {
    calls("bash", json!({"command": command, "background": true}))
}

#[tokio::test]
async fn the_end_of_a_background_command_wakes_its_agent() {
    let model = ScriptedModel::sequence([
        background("until [ -e go ]; do sleep 0.01; done; echo built; exit 3"),
        says("started"),
        says("seen"),
    ])
    .await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("go").await;
    project.write("go", "");
    assert_eq!(only(&chat.through("idle").await, "turn_end")["text"], "seen");
    let notice = model.requests()[2].last_user().to_owned();
    assert!(notice.contains("exit code 3") && notice.contains("built"), "{notice}");
    model.assert_sound();
}

#[tokio::test]
async fn run_does_not_wait_for_a_background_command_and_its_agent_learns_that_it_was_killed() {
    let model = ScriptedModel::sequence([
        background(&format!("{WHO_AM_I} > pid; sleep 600")),
        bash("until [ -s pid ]; do sleep 0.01; done"),
        says("ok"),
        says("ok"),
    ])
    .await;
    let project = Project::new(&model);
    let session = project.run(&["go"]).await.ok().session();
    until(async || !is_alive(&project.read("pid"))).await;
    project.run(&["--session", &session, "next"]).await.ok();
    assert!(model.requests()[3].mentions("sleep 600` was killed"));
}

#[tokio::test]
async fn a_background_command_lost_in_a_crash_is_reported_once_even_if_its_agent_has_left() {
    let errand = calls("subagent", json!({"prompt": "start it", "agent_type": "general"}));
    let model = ScriptedModel::sequence([
        errand,
        background("sleep 600"),
        says("started"),
        says("ok"),
        says("ok"),
        says("ok"),
    ])
    .await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("go").await;
    let id = chat.id.clone();
    server.kill().await;
    for prompt in ["next", "again"] {
        project.run(&["--session", &id, prompt]).await.ok();
    }
    assert_eq!(model.requests()[5].body.to_string().matches("`sleep 600` was killed").count(), 1);
}

#[tokio::test]
async fn only_a_plan_that_reached_the_lead_can_be_approved() {
    let approve =
        calls("call_agent", json!({"agent_id": "ann", "question": "go", "approve_plan": true}));
    let model = ScriptedModel::by_model([
        ("lead", vec![ask("ann", "plan"), ask("bob", "?"), approve, says("ok")]),
        ("ann", vec![fails(400, json!({})), says("Noon."), bash("touch ran"), says("My plan.")]),
        ("bob", vec![ask("ann", "What time is it?"), says("ok")]),
    ])
    .await;
    let mut ann = member("ann", &["bash"]);
    ann["plan_approval"] = json!(true);
    let project = Project::new(&model).with_team(&[member("lead", &[]), ann, member("bob", &[])]);
    project.run(&["go"]).await.ok();
    assert!(model.requests_for("ann").len() == 4 && !project.path("ran").exists());
}

#[tokio::test]
async fn closing_a_session_kills_its_background_commands() {
    let model =
        ScriptedModel::sequence([background(&format!("{WHO_AM_I} > pid; sleep 600")), says("ok")])
            .await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("go").await;
    let pid = project.written("pid").await;
    server.ok(Method::DELETE, &chat.path(""), Value::Null).await;
    until(async || !is_alive(&pid)).await;
    assert_eq!((chat.detail().await["busy"].clone(), model.requests().len()), (json!(false), 2));
}
