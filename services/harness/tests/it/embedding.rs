//! Planck inside a host program.

use std::sync::{Arc, Mutex};

use planck_headless::agent::{Tool, ToolContext, ToolOutput, async_trait, blocking_tool, tool};
use planck_headless::ai::ToolSpec;
use planck_headless::{Builder, Error, NewSession, Planck, Session};

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    /// The part's number.
    part: String,
    count: Option<usize>,
}

fn host(project: &Project) -> Builder {
    Planck::builder(project.workspace()).config(json!({"default_model": "chat"}))
}

async fn session(builder: Builder) -> Session {
    builder.build().await.unwrap().create_session(NewSession::default()).await.unwrap()
}

#[tokio::test]
async fn a_host_brings_its_tools_configuration_instructions_and_sink() {
    let model = ScriptedModel::sequence([
        calls("stock", json!({"part": "A"})).and_calls("stock", json!({"part": ["A", "B"]})),
        says("ok"),
    ])
    .await;
    let (project, seen) = (Project::new(&model), Arc::new(Mutex::new(Vec::new())));
    let sink = seen.clone();
    let stock = tool("stock", "Counts.", async |lookup: Lookup, context: ToolContext| {
        ToolOutput::text(format!("{} for {}", lookup.part, context.caller.name))
    });
    let builder = host(&project).tool(stock).instructions("House rule.");
    let session = session(
        builder.on_event(move |id, event| sink.lock().unwrap().push((id.to_owned(), event.id))),
    )
    .await;
    assert_eq!(session.ask("go").await.unwrap(), "ok");

    let request = &model.requests_for("chat")[1];
    assert_eq!(request.results()[0], "A for orchestrator");
    assert_has(request.results()[1], "part: invalid type");
    assert!(request.system.ends_with("House rule."));
    let properties = json!({"part": {"type": "string", "description": "The part's number."}, "count": {"type": "integer", "minimum": 0}});
    assert_eq!(
        request.body["tools"][request.tools.iter().position(|name| name == "stock").unwrap()]["function"]
            ["parameters"],
        json!({"type": "object", "properties": properties, "required": ["part"]})
    );
    assert_eq!(seen.lock().unwrap()[0], (session.id().to_owned(), 1));
}

#[test]
fn a_host_needs_no_async() {
    let script = ScriptedModel::sequence([
        calls("stock", json!({"part": "A"})),
        says("ok"),
        fails(400, json!({"error": "no"})),
    ]);
    let model = tokio::runtime::Runtime::new().unwrap().block_on(script);
    let project = Project::new(&model);
    let stock = blocking_tool("stock", "Counts.", |lookup: Lookup, _| {
        lookup.part.parse::<u8>().map(|_| "found")
    });
    let planck = host(&project).tool(stock).build_blocking().unwrap();
    let session = planck.create_session(NewSession::default()).unwrap();
    assert_eq!(session.ask("go").unwrap(), "ok");
    assert_has(model.requests()[1].last_result(), "invalid digit");
    assert!(matches!(planck.session(session.id()).unwrap().ask("again"), Err(Error::Failed(_))));
}

#[tokio::test]
async fn long_results_are_cut_between_characters_and_a_panic_is_one_error() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => calls("repeat", json!({"part": "日", "count": 40_000}))
            .and_calls("repeat", json!({"part": "x"})),
        1 => {
            let path =
                request.results()[0].split("`read` ").nth(1).unwrap().split(' ').next().unwrap();
            calls("bash", json!({"command": format!("wc -c < {path}")}))
        }
        _ => says("ok"),
    })
    .await;
    let project = Project::new(&model);
    let repeat = tool("repeat", "Repeats.", async |lookup: Lookup, _| {
        ToolOutput::text(lookup.part.repeat(lookup.count.unwrap()))
    });
    let builder = host(&project)
        .tool(repeat)
        .on_event(|_, event| assert!(event.id > 1, "a sink may panic too"))
        .workbench(|| {
            let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_planck"));
            command.arg("workbench");
            command
        });
    assert_eq!(session(builder).await.ask("go").await.unwrap(), "ok");
    let request = &model.requests()[2];
    let [long, crashed, spilled] = request.results()[..] else { panic!() };
    assert!(long.len() <= 50_000 && long.starts_with('日') && long.ends_with('日'));
    assert_has(crashed, "The tool crashed");
    assert_eq!(spilled.trim(), "120000");
}

/// Never returns, and ignores interrupts. Its `is_ordered` can be made to panic inside the turn.
struct Unruly(ToolSpec, bool);

#[async_trait]
impl Tool for Unruly {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn is_ordered(&self) -> bool {
        assert!(!self.1, "on purpose");
        false
    }

    async fn call(&self, _: Value, _: ToolContext) -> ToolOutput {
        std::future::pending().await
    }
}

fn unruly(panics: bool) -> Arc<dyn Tool> {
    Arc::new(Unruly(ToolSpec::new("unruly", "", json!({"type": "object"})), panics))
}

#[tokio::test]
async fn a_tool_that_ignores_an_interrupt_is_dropped() {
    let model = ScriptedModel::sequence([calls("unruly", json!({})), says("ok")]).await;
    let project = Project::new(&model);
    let session = session(host(&project).tool(unruly(false))).await;
    session.prompt("go").await.unwrap();
    until(async || session.messages(&Default::default()).await.unwrap().len() == 2).await;
    session.abort().await.unwrap();
    assert_eq!(session.ask("again").await.unwrap(), "ok");
    assert_has(&model.requests()[1].last_result().to_lowercase(), "interrupted");
}

#[tokio::test]
async fn a_panic_in_a_turn_ends_that_turn_alone() {
    let model = ScriptedModel::sequence([
        calls("unruly", json!({})).and_calls("unruly", json!({})),
        says("ok"),
    ])
    .await;
    let project = Project::new(&model);
    let session = session(host(&project).tool(unruly(true))).await;
    assert_has(&session.ask("go").await.unwrap_err().to_string(), "crashed");
    assert_eq!(session.ask("again").await.unwrap(), "ok");
    model.assert_sound();
}
