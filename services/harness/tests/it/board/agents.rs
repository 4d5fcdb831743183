//! The board's tools, in the hands of a team.

use planck_sidecar_kit::{Call, Sidecar, Tool};

use super::*;

const TOOLS: [&str; 8] =
    ["bd_create", "bd_update", "bd_claim", "bd_list", "bd_delete", "bd_ready", "bd_get", "bd_done"];

fn on(tool: &str, id: &str) -> Reply {
    calls(tool, json!({"id": id}))
}

#[tokio::test]
async fn a_task_is_written_once_and_handed_off_by_its_id() {
    let model = ScriptedModel::serve(|request| {
        let id_in =
            |text: &str| text.split(' ').find(|it| it.starts_with("planck-")).map(str::to_owned);
        let id = id_in(request.results().first().copied().unwrap_or_default());
        match (request.model.as_str(), request.replies()) {
            ("lead", 0) => calls("bd_create", json!({"title": "Greet", "description": "In Welsh"})),
            ("lead", 1) => ask("ann", &format!("implement {}", id.unwrap())),
            ("ann", 0) => on("bd_get", &id_in(request.last_user()).unwrap()),
            ("ann", 1) => on("bd_done", &id.unwrap()),
            _ => says("done"),
        }
    })
    .await;
    let team = [member("lead", &["bd_create"]), member("ann", &["bd_get", "bd_done"])];
    let project = Project::new(&model).with_team(&team);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let events = chat.ask("go").await;

    assert_has(model.requests_for("ann")[1].last_result(), "Greet\nDescription: In Welsh");
    let card = &server.get("/api/board").await[0];
    let fields = ["title", "status", "assignee", "session"].map(|name| &card[name]);
    assert_eq!(json!(fields), json!(["Greet", "closed", "ann", chat.id]));
    let ui = json!({"sidecar": "batteries", "uri": "ui://widgets/board", "label": "Board"});
    let mut ends = named(&events, "tool_end");
    ends.retain(|end| end["name"] != "call_agent");
    assert_eq!(ends.iter().map(|end| &end["ui"]).collect::<Vec<_>>(), [&ui; 3]);
    assert!(model.requests().iter().all(|request| !request.body.to_string().contains("ui://")));
}

#[tokio::test]
async fn the_default_team_has_all_eight_and_not_the_persons_tool() {
    let model = ScriptedModel::sequence([on("bd_get", "planck-a1b"), says("ok")]).await;
    let events = Project::new(&model).run(&["go"]).await.ok().events();
    let mut tools = model.requests()[0].tools.clone();
    tools.retain(|tool| tool.starts_with('b') && tool != "bash");
    assert_eq!(tools, TOOLS);
    let end = only(&events, "tool_end");
    assert_eq!((&end["error"], &end["ui"]), (&json!(true), &Value::Null));
}

#[tokio::test]
async fn a_worker_gets_no_orchestrators_tool_and_cannot_hand_itself_a_bead() {
    let model = ScriptedModel::by_model([
        ("lead", vec![ask("ann", "look around"), says("ok")]),
        ("ann", vec![on("bd_done", "planck-a1b"), ask("bob", "close planck-a1b"), says("no")]),
        ("bob", vec![on("bd_done", "planck-a1b"), says("no")]),
    ])
    .await;
    let team = [member("lead", &[]), member("ann", &TOOLS), member("bob", &["bd_done"])];
    let project = Project::new(&model).with_team(&team);
    project.import_beads(&[bead("planck-a1b", "Task", &[])]).await;
    let run = project.run(&["go"]).await.ok();
    assert_has(&run.stdout, "ann goes without `bd_claim`");
    let mut tools = model.requests_for("ann")[0].tools.clone();
    tools.retain(|tool| tool.starts_with("bd_"));
    assert_eq!(tools, TOOLS[5..]);
    for name in ["ann", "bob"] {
        assert_has(model.requests_for(name)[1].last_result(), "not handed to you");
    }
    assert_eq!(project.exported_beads().await[0]["status"], "open");
}

#[tokio::test]
async fn only_an_agent_with_bash_sets_a_check() {
    for (tools, may_grant, is_set) in [
        (&["bd_create"][..], json!([]), false),
        (&["bd_create"], json!(["bash"]), true),
        (&["bd_create", "bash"], json!([]), true),
    ] {
        let create = calls("bd_create", json!({"title": "Task", "check": "true"}));
        let model = ScriptedModel::sequence([create, says("ok")]).await;
        let lead = with(member("lead", tools), json!({"may_grant": may_grant}));
        let project = Project::new(&model).with_team(&[lead]);
        project.run(&["go"]).await.ok();
        let expected = if is_set { "Created planck-" } else { "may use or grant `bash`" };
        assert_has(model.requests()[1].last_result(), expected);
        assert_eq!(project.exported_beads().await.len(), usize::from(is_set));
    }
}

#[tokio::test]
async fn a_sidecar_is_told_the_task_only_for_a_tool_that_replaces_a_built_in() {
    let both = calls("bd_done", json!({})).and_calls("other", json!({}));
    let model = ScriptedModel::by_model([
        ("lead", vec![ask("ann", "mend the quay"), says("ok")]),
        ("ann", vec![both, says("done")]),
    ])
    .await;
    let team = [member("lead", &[]), member("ann", &["bash", "bd_done", "other"])];
    let project = Project::new(&model).with_team(&team);
    let echo = |name| {
        Tool::new(name, "Echoes.", async |_: serde_json::Map<String, Value>, call: Call| {
            format!("task: {}; may run: {}", call.task, call.may_run)
        })
    };
    let _hosted =
        project.host("kit", Sidecar::new("kit").tool(echo("bd_done")).tool(echo("other")));
    project.run(&["go"]).await.ok();
    assert_eq!(
        model.requests_for("ann")[1].results(),
        ["task: mend the quay; may run: true", "task: ; may run: false"]
    );
}
