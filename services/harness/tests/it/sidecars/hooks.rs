//! Prompt, turn-end and compactor hooks.

use planck_sidecar_kit::{SideAgent, Tool};

use super::*;

fn lead_with(field: &str, hook: &str) -> Value {
    let mut lead = member("lead", &["bash"]);
    lead[field] = json!(hook);
    lead
}

#[tokio::test]
async fn a_prompt_hook_joins_the_system_prompt_and_its_changes_are_appended() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model).with_team(&[lead_with("prompt_hook", "status")]);
    let (seen, tasks) = Seen::new();
    let status = Tool::prompt_hook("status", move |turn, _| {
        let answers =
            [Ok("All green."), Ok("All green."), Ok("Build broken."), Err("oops"), Ok("")];
        std::future::ready(answers[seen.add(turn.task) - 1].map(str::to_owned))
    });
    let unnamed = Tool::prompt_hook("unnamed", async |_, _| Ok::<_, String>("For others.".into()));
    let _hosted = project.host("kit", Sidecar::new("kit").tool(status).tool(unnamed));
    let session = project.run(&["1"]).await.ok().session();
    let mut told = Vec::new();
    for prompt in ["2", "3", "4", "5"] {
        told.push(notices(&project.run(&["--session", &session, prompt]).await.ok().events()));
    }
    assert_eq!(told, ["", "", "the hook `status` is passed over: oops", ""]);
    assert_eq!(tasks.all(), ["1", "2", "3", "4", "5"]);
    let requests = model.requests();
    assert!(
        requests[0].system.ends_with("All green.") && !requests[0].system.contains("For others.")
    );
    assert!(!requests[0].tools.contains(&"status".to_owned()));
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    let last: Vec<_> =
        requests.iter().map(|request| request.last_user().lines().last().unwrap()).collect();
    assert_eq!(
        last,
        ["1", "2", "Build broken.", "4", "What `kit/status` told you no longer holds."]
    );
}

#[tokio::test]
async fn hooks_that_hang_or_are_missing_leave_the_turn_to_go_on() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model).with_team(&[lead_with("compactor", "Old.Module")]);
    let prompt = Tool::prompt_hook("before", |_, _| std::future::pending::<Result<_, String>>());
    let end = Tool::turn_end_hook("after", |_, _| std::future::pending::<Result<_, String>>());
    let _hosted = project
        .host("kit", Sidecar::new("kit").tool(prompt.automatic(true)).tool(end.automatic(true)));
    project.configure(|config| config["sidecars"]["kit"]["timeout_ms"] = json!(300));
    let run = project.run(&["go"]).await.ok();
    assert_eq!(run.answer(), "ok");
    let told = notices(&run.events());
    assert_has(
        &told,
        "lead goes without its `compactor`: no sidecar has such a hook called `Old.Module`",
    );
    assert_has(&told, "the hook `before` is passed over: sidecar `kit` did not answer in 300ms");
    assert_has(&told, "the hook `after` is passed over");
}

#[tokio::test]
async fn a_hook_s_failure_shows_nothing_that_its_sidecar_was_given() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    const ADDRESS: &str = "postgres://app:dummy-password@db";
    let hook = Tool::prompt_hook("before", async |_, _| Err(format!("cannot reach {ADDRESS}")));
    let _hosted = project.host("kit", Sidecar::new("kit").tool(hook.automatic(true)));
    project.configure(|config| config["sidecars"]["kit"]["headers"]["Database"] = json!(ADDRESS));
    assert_has(&notices(&project.run(&["go"]).await.ok().events()), "cannot reach [secret]");
}

#[tokio::test]
async fn a_compactor_writes_the_summary_and_a_model_does_if_it_fails() {
    let model = ScriptedModel::serve(|request| {
        says(if request.tools.is_empty() { "By the model." } else { "ok" })
    })
    .await;
    let project = Project::new(&model).with_team(&[lead_with("compactor", "own")]);
    let (seen, asked) = Seen::new();
    let own = Tool::compactor("own", move |job, _| {
        let is_first = seen.add((job.focus, job.transcript)) == 1;
        std::future::ready(if is_first { Ok("By the hook.".to_owned()) } else { Err("oops") })
    });
    let general = Tool::compactor("general", async |_, _| Ok::<_, String>("For others.".into()));
    let _hosted = project.host("kit", Sidecar::new("kit").tool(own.automatic(false)).tool(general));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for (summary, notice) in
        [("By the hook.", ""), ("By the model.", "the hook `own` is passed over: oops")]
    {
        chat.ask(&"A long story. ".repeat(200)).await;
        assert_eq!(notices(&chat.ask("/compact the plot").await), notice);
        chat.ask("Go on.").await;
        assert!(model.requests().pop().unwrap().mentions(summary));
    }
    assert_eq!(model.requests().iter().filter(|request| request.tools.is_empty()).count(), 1);
    assert_eq!(asked.all()[0].0, "the plot");
    assert_has(&asked.all()[0].1, "To the agent: A long story.");
}

#[tokio::test]
async fn a_turn_end_hook_is_told_of_its_turn_alone() {
    let model = ScriptedModel::sequence([
        bash("echo first"),
        says("one"),
        bash("echo a").and_calls("bash", json!({"command": "echo b"})),
        fails(400, json!({})),
    ])
    .await;
    let (project, (seen, turns)) =
        (Project::new(&model).with_team(&[lead_with("turn_end_hook", "after")]), Seen::new());
    let after = Tool::turn_end_hook("after", move |turn, _| {
        seen.add(turn);
        std::future::ready(Ok::<_, String>(None))
    });
    let _hosted = project.host("kit", Sidecar::new("kit").tool(after));
    let session = project.run(&["Start."]).await.ok().session();
    project.run(&["--session", &session, "/help"]).await.ok();
    project.run(&["--session", &session, "More."]).await.exited(1);
    let turns = turns.all();
    assert_eq!(
        turns.iter().map(|turn| (&*turn.outcome, turn.tool_calls)).collect::<Vec<_>>(),
        [("done", 1), ("failed", 2)]
    );
    assert!(
        turns[1].transcript.starts_with("To the agent: More.\nCall: bash"),
        "{}",
        turns[1].transcript
    );
}

#[tokio::test]
async fn a_side_agent_has_only_its_own_sidecar_s_tools_and_few_requests() {
    let model = ScriptedModel::serve(|request| match request.system.as_str() {
        "Take notes." => calls("note", json!({"round": request.replies()}))
            .and_calls("bash", json!({"command": "touch x"})),
        _ => says("ok"),
    })
    .await;
    let (project, (seen, notes)) = (Project::new(&model), Seen::new());
    let note = Tool::new("note", "Notes.", move |Nothing {}, call| {
        std::future::ready(seen.add(call.agent).to_string())
    });
    let asks_for = |name: &'static str, tool: &'static str| {
        Tool::turn_end_hook(name, move |_, _| {
            std::future::ready(Ok::<_, String>(Some(SideAgent::new(
                name,
                "Take notes.",
                "Now.",
                &[tool],
            ))))
        })
        .automatic(true)
    };
    let _hosted = project.host(
        "kit",
        Sidecar::new("kit")
            .tool(note)
            .tool(asks_for("scribe", "note"))
            .tool(asks_for("greedy", "bash")),
    );
    let events = project.run(&["go"]).await.ok().events();
    assert_has(
        &notices(&events),
        "`greedy` did not finish: `bash` is neither a tool of its sidecar",
    );
    assert_has(&notices(&events), "`scribe` did not finish: it was stopped after 8 requests");
    assert_eq!(notes.all(), ["scribe"; 8]);
    assert_eq!(model.requests().pop().unwrap().tools, ["note"]);
    assert!(!project.path("x").exists());
}

#[tokio::test]
async fn what_a_hook_said_stands_while_its_sidecar_is_down_and_beside_its_namesake() {
    let model = ScriptedModel::sequence([
        calls("update_memory", json!({"content": "A fact."})),
        says("1"),
        says("2"),
        says("3"),
    ])
    .await;
    let project = Project::new(&model);
    project.run(&["one"]).await.ok();
    let rules =
        Tool::prompt_hook("memory", async |_, _| Ok::<_, String>("Never on Fridays.".into()));
    let hosted = project.host("kit", Sidecar::new("kit").tool(rules.automatic(true)));
    let session = project.run(&["two"]).await.ok().session();
    drop(hosted);
    project.run(&["--session", &session, "three"]).await.ok();
    let request = model.requests().pop().unwrap();
    assert!(request.system.ends_with("A fact.\n\nNever on Fridays."), "{}", request.system);
    assert_eq!(request.last_user(), "three");
}
