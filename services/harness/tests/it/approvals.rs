//! Permissions and approvals.

mod restarts;
mod terminal;

use planck_headless::agent::{Decision, blocking_tool};
use planck_headless::{NewSession, Planck};
use reqwest::Method;

use crate::support::*;

fn guarded(model: &ScriptedModel, permissions: Value) -> Project {
    let project = Project::new(model);
    project.configure(|config| config["permissions"] = permissions);
    project
}

/// The path at which the approval of this event, or of this entry of `approvals`, is decided.
fn at(approval: &Value) -> String {
    format!("/approvals/{}", approval["id"].as_str().unwrap())
}

fn decision(word: &str) -> Value {
    json!({"decision": word})
}

fn write(path: &str) -> Reply {
    calls("write", json!({"path": path, "content": "x"}))
}

#[tokio::test]
async fn a_call_waits_for_a_decision_and_a_prompt_is_none() {
    let model = ScriptedModel::sequence([bash("touch a"), bash("touch b"), says("ok")]).await;
    let project = guarded(&model, json!({"bash": "ask"}));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    let events = chat.through("approval").await;
    let asked = only(&events, "approval");
    assert_eq!(asked["call_id"], only(&events, "tool_start")["id"]);
    assert_has(&asked["reason"], "`permissions`");

    chat.prompt("yes").await;
    let detail = chat.detail().await;
    assert_eq!(detail["agents"][0]["status"], "waiting");
    assert_eq!(detail["approvals"][0]["args"], json!({"command": "touch a"}));
    assert_eq!(detail["queued"][0]["text"], "yes");
    let path = chat.path(&at(asked));
    for wrong in [json!({}), decision("withdrawn"), decision("yes")] {
        assert_eq!(server.send(Method::POST, &path, wrong).await.0, 400);
    }
    assert!(!project.path("a").exists());

    chat.post(&at(asked), decision("allow")).await;
    let events = chat.through("approval").await;
    assert_eq!(only(&events, "approval_closed")["decision"], "allow");
    assert_eq!(server.send(Method::POST, &path, decision("allow")).await.0, 404);
    chat.post(&at(only(&events, "approval")), json!({"decision": "deny", "message": "use c"}))
        .await;
    assert_eq!(only(&chat.through("idle").await, "tool_end")["error"], true);
    assert_eq!(model.requests()[2].last_result(), "Not run: the user denied it, and said: use c");
    assert!(project.path("a").exists() && !project.path("b").exists());
}

#[tokio::test]
async fn an_abort_withdraws_it_and_a_denial_in_the_meantime_holds() {
    let model = ScriptedModel::sequence([write("a"), write("a"), says("ok")]).await;
    let project = guarded(&model, json!({"write": "ask"}));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("approval").await;
    let events = chat.abort().await;
    assert_eq!(only(&events, "approval_closed")["decision"], "withdrawn");
    assert_has(&only(&events, "tool_end")["result"], "Not started");
    assert_eq!(chat.detail().await["approvals"], json!([]));

    chat.prompt("again").await;
    let asked = chat.through("approval").await.pop().unwrap();
    project.configure(|config| config["permissions"] = json!({"write": "deny"}));
    chat.post(&at(&asked), decision("allow")).await;
    assert_has(&only(&chat.through("idle").await, "tool_end")["result"], "denies `write`");
    assert!(!project.path("a").exists());
}

#[tokio::test]
async fn allowing_for_the_session_covers_the_team_and_later_processes_but_no_other_session() {
    let ask = |name| json!({"agent_id": name, "question": "write"});
    let lead = vec![
        calls("call_agent", ask("ann")).and_calls("call_agent", ask("bob")),
        says("ok"),
        write("later"),
        says("ok"),
        write("elsewhere"),
        says("ok"),
    ];
    let model = ScriptedModel::by_model([
        ("lead", lead),
        ("ann", vec![write("ann"), write("ann2"), says("done")]),
        ("bob", vec![write("bob"), says("done")]),
    ])
    .await;
    let team = ["lead", "ann", "bob"].map(|name| member(name, &["write"]));
    let project = guarded(&model, json!({"wr*": "ask"})).with_team(&team);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("approval").await;
    let second = chat.through("approval").await.pop().unwrap();
    chat.post(&at(&second), decision("allow_session")).await;
    let events = chat.through("idle").await;
    assert_eq!((named(&events, "approval_closed").len(), named(&events, "approval").len()), (2, 0));
    let id = chat.id.clone();
    server.kill().await;

    project.run(&["--session", &id, "more"]).await.ok();
    project.run(&["more"]).await.ok();
    let made = ["ann", "ann2", "bob", "later", "elsewhere"].map(|name| project.path(name).exists());
    assert_eq!(made, [true, true, true, true, false]);
}

#[tokio::test]
async fn with_nobody_there_the_most_specific_entry_decides_and_yes_lifts_no_denial() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => write("a")
            .and_calls("bash", json!({"command": "touch b"}))
            .and_calls("glob", json!({"pattern": "*.md"}))
            .and_calls("grep", json!({"pattern": "x"}))
            .and_calls("list_team", json!({})),
        _ => says("ok"),
    })
    .await;
    let entries = json!({"glob": "allow", "gl*": "deny", "g*": "ask", "*": "deny", "Write": "ask"});
    let project = guarded(&model, entries);
    let outcomes = async |args: &[&str]| {
        assert!(named(&project.run(args).await.ok().events(), "approval").is_empty());
        let request = model.requests().pop().unwrap();
        let outcome = |result: &&str| match result.starts_with("Not run") {
            true if result.contains("`--yes`") && result.contains("`permissions`") => "unasked",
            true => "denied",
            false => "ran",
        };
        request.results().iter().map(outcome).collect::<Vec<_>>()
    };
    assert_eq!(outcomes(&["go"]).await, ["unasked", "denied", "ran", "unasked", "denied"]);
    assert!(!project.path("a").exists());
    assert_eq!(outcomes(&["--yes", "go"]).await, ["ran", "denied", "ran", "ran", "denied"]);
    assert!(project.path("a").exists() && !project.path("b").exists());
}

#[tokio::test]
async fn an_untrusted_project_tightens_and_never_loosens() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => write("a").and_calls("glob", json!({"pattern": "*"})),
        _ => says("ok"),
    })
    .await;
    let project = guarded(&model, json!({"w*": "deny", "glob": "allow"}));
    let entries = json!({"permissions": {"write": "allow", "g*": "deny"}});
    project.write(".planck/config.json", entries.to_string());
    assert_has(&project.run(&["--yes", "go"]).await.ok().stderr, "permissions.write");
    assert!(model.requests()[1].results().iter().all(|result| result.contains("denies")));
    project.planck(&["trust"]).await.ok();
    project.run(&["go"]).await.ok();
    assert!(project.path("a").exists());
}

#[tokio::test]
async fn a_misspelt_guard_is_an_error() {
    let model = ScriptedModel::sequence([]).await;
    for (entries, fault) in [
        (json!({"bash": "denny"}), "expected one of `allow`, `ask`, `deny`"),
        (json!({"bash(rm *)": "deny"}), "cannot match `bash(rm *)`"),
        (json!({"*_agent": "deny"}), "cannot match `*_agent`"),
    ] {
        assert_has(&guarded(&model, entries).run(&["go"]).await.exited(2).stderr, fault);
    }
}

#[tokio::test]
async fn subagents_and_spawned_workers_are_held_to_it() {
    let worker = json!({"type": "w", "name": "w", "system_prompt": "Work.", "tools": ["write"]});
    let model = ScriptedModel::sequence([
        calls("subagent", json!({"prompt": "write", "agent_type": "general"})),
        write("a"),
        says("refused"),
        calls("spawn_agent", worker),
        calls("call_agent", json!({"agent_id": "w", "question": "write"})),
        write("a"),
        says("refused"),
        says("ok"),
    ])
    .await;
    let project = guarded(&model, json!({"write": "deny"}));
    project.run(&["--yes", "go"]).await.ok();
    [2, 6].iter().for_each(|at| assert_has(model.requests()[*at].last_result(), "denies `write`"));
    assert!(!project.path("a").exists());
}

#[tokio::test]
async fn the_reflector_runs_only_if_its_tools_need_nobody() {
    let model = ScriptedModel::serve(|request| match (&*request.model, request.replies()) {
        ("claude", 0) => (1..6).fold(write("0"), |reply, number: u8| {
            reply.and_calls("write", json!({"path": number.to_string(), "content": "x"}))
        }),
        _ => says("Done."),
    })
    .await;
    for (level, flags, runs) in
        [("deny", &["--yes"][..], 0), ("ask", &[], 0), ("ask", &["--yes"], 1)]
    {
        let project = guarded(&model, json!({"write_skill": level}));
        project.configure(|config| {
            (config["reflector"], config["utility_model"]) = (json!(true), json!("chat"))
        });
        project.run(&[flags, &["go"]].concat()).await.ok();
        assert_eq!(model.requests_for("chat").len(), runs, "{level} {flags:?}");
    }
}

#[test]
fn a_blocking_host_decides_each_call() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Payment {
        usd: u32,
    }
    let pays = calls("pay", json!({"usd": 5})).and_calls("pay", json!({"usd": 500}));
    let script = ScriptedModel::sequence([pays, says("ok")]);
    let model = tokio::runtime::Runtime::new().unwrap().block_on(script);
    let project = guarded(&model, json!({"pay": "ask"}));
    let pay =
        blocking_tool("pay", "Pays.", |Payment { usd }, _| Ok::<_, String>(format!("paid {usd}")));
    let host =
        Planck::builder(project.workspace()).attended(true).tool(pay).build_blocking().unwrap();
    let session = host.create_session(NewSession::default()).unwrap();
    let answer = session.ask_deciding("go", |call| match call.args["usd"].as_u64() {
        Some(..100) => Decision::Allow,
        _ => Decision::Deny,
    });
    assert_eq!(answer.unwrap(), "ok");
    assert_eq!(model.requests()[1].results(), ["paid 5", "Not run: the user denied it."]);
}

#[tokio::test]
async fn the_log_names_the_person_behind_a_prompt_and_a_decision_and_nobody_behind_a_reply() {
    let model = ScriptedModel::sequence([write("a.txt"), says("A reply."), says("Again.")]).await;
    let project = guarded(&model, json!({"write": "ask"}));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("Over HTTP.").await;
    let approval = chat.through("approval").await.pop().unwrap();
    chat.post(&at(&approval), json!({"decision": "deny", "message": "Not that file."})).await;
    chat.through("idle").await;
    project.run(&["From the command line."]).await.ok();
    for text in ["Over HTTP.", "Not that file.", "From the command line."] {
        assert_eq!(project.actors_of(text).await, [json!({"kind": "person"})], "{text}");
    }
    assert_eq!(project.actors_of("A reply.").await, [] as [Value; 0]);
}

#[tokio::test]
async fn the_log_names_the_person_who_forks_renames_or_closes_a_session() {
    let project = Project::new(&ScriptedModel::sequence([]).await);
    let server = project.serve().await;
    let chat = server.chat().await;
    chat.post("/fork", Value::Null).await;
    server.ok(Method::PATCH, &chat.path(""), json!({"name": "Tides"})).await;
    server.ok(Method::DELETE, &chat.path(""), Value::Null).await;
    for action in ["forked", "renamed", "closed"] {
        let actors = project.actors_of(&format!(r#""action":"{action}""#)).await;
        assert_eq!(actors, [json!({"kind": "person"})], "{action}");
    }
}
