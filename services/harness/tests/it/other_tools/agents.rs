//! Agents from files, as subagents and as teammates.

use super::*;
use crate::sidecars::{listing, script};

const LEADS_TOOLS: [&str; 8] =
    ["read", "grep", "write", "edit", "bash", "find", "drop", "subagent"];

/// The lead makes the call that its prompt holds, and then asks a worker `w` if that has joined.
async fn stage() -> (ScriptedModel, Project) {
    let model = ScriptedModel::serve(|request| {
        match (serde_json::from_str::<(String, Value)>(request.last_user()), request.replies()) {
            (Ok((name, arguments)), 0) => calls(&name, arguments),
            (Ok(_), 1) if request.last_result().contains("\"id\"") => ask("w", "Work."),
            _ => says("ok"),
        }
    })
    .await;
    let project = Project::new(&model).with_team(&[member("lead", &LEADS_TOOLS)]);
    project.write("../home/db.sh", script("", &[listing("find"), listing("drop")], ""));
    let server = json!({"command": "sh", "args": ["~/db.sh"]});
    project.configure(|config| config["sidecars"] = json!({"my-db": server}));
    project.add_model(json!({"id": "small", "model": "claude-haiku-4-5", "provider": "anthropic"}));
    (model, project)
}

fn define(project: &Project, name: &str, fields: &str) {
    let text =
        format!("---\nname: {name}\ndescription: Use when: testing\n{fields}\n---\nBe {name}.");
    project.write(&format!(".claude/agents/more/{name}-file.md"), text);
}

/// The result of the call, and the first request of the agent that it started.
async fn start(server: &Server, model: &ScriptedModel, call: Value) -> (String, Option<Request>) {
    let before = model.requests().len();
    let events = server.chat().await.ask(&call.to_string()).await;
    let result = named(&events, "tool_end")[0]["result"].as_str().unwrap().to_owned();
    let mut requests = model.requests().into_iter().skip(before);
    (result, requests.find(|request| request.system.starts_with("Be ")))
}

fn subagent(name: &str) -> Value {
    json!(["subagent", {"prompt": "Work.", "agent_type": name}])
}

#[tokio::test]
async fn a_subagent_has_no_tool_that_its_file_or_its_caller_lacks() {
    let (model, project) = stage().await;
    let cases = [
        ("tools: Read, Grep, Glob, WebFetch", "read grep"),
        ("tools: Read Bash", "read bash"),
        ("tools:\n- Read\n\n- MultiEdit", "read edit"),
        ("tools: [\"Read\", \"Bash(git diff:*)\", NotebookEdit]", "read"),
        ("allowedTools:\n  - Bash(*)\n  - mcp__my-db__find", "bash find"),
        ("tools: mcp__my-db\ndisallowedTools: mcp__my-db__drop", "find"),
        ("tools: all but Write", ""),
        ("tools: []", ""),
        ("disallowedTools: Write, Edit, Bash(rm -rf:*), mcp__*, Skill", "read grep"),
        ("tools:\n  write: false\n  bash: false\n  skill: false", "read grep edit find drop"),
        ("tools: Read, Write\npermissionMode: plan", "read"),
        ("tools: Write\npermissionMode: acceptEdits\nskills: a, b", "write load_skill"),
        ("color: red", "read grep write edit bash find drop load_skill list_skills"),
    ];
    (cases.iter().enumerate())
        .for_each(|(n, (fields, _))| define(&project, &format!("a{n}"), fields));
    let server = project.serve().await;
    for (n, (fields, tools)) in cases.into_iter().enumerate() {
        let request = start(&server, &model, subagent(&format!("a{n}"))).await.1.unwrap();
        assert_eq!(request.tools.join(" "), tools, "{fields}");
        assert!(request.system.starts_with(&format!("Be a{n}.")) && request.model == "lead");
    }
    assert_has(&model.requests()[0].system, "\n- a0: Use when: testing");
    let found = findings(&project, 0).await;
    assert_has(&found, "ok agents: 13 in .claude/agents: a0, ");
    assert_has(&found, "no part of one: Bash(git diff:*), NotebookEdit (for a3)");
}

#[tokio::test]
async fn a_file_gives_a_configured_model_and_a_teammate_unless_it_is_refused() {
    let (model, project) = stage().await;
    define(&project, "quick", "model: haiku\ntools: Read, Grep");
    define(&project, "deep", "model: opus");
    let refused = ["maxTurns: few", "isolation: worktree", "permissionMode: dontAsk", "hooks: x"];
    (refused.iter().enumerate()).for_each(|(n, fields)| define(&project, &format!("r{n}"), fields));
    project.write(".claude/agents/notes.md", "# Notes\n---\ntools: Read\n---\nBe careful.");
    let server = project.serve().await;
    let start = async |call| start(&server, &model, call).await;
    let spawn = |fields: Value| {
        let mut arguments = json!({"type": "quick", "name": "w"});
        arguments.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        json!(["spawn_agent", arguments])
    };
    assert_eq!(start(subagent("quick")).await.1.unwrap().model, "claude-haiku-4-5");
    assert_eq!(start(subagent("deep")).await.1.unwrap().model, "lead");

    let worker = start(spawn(json!({"system_prompt": "And brief."}))).await.1.unwrap();
    assert!(worker.system.starts_with("Be quick.\n\nAnd brief."));
    assert_eq!(worker.model, "claude-haiku-4-5");
    assert_eq!(worker.tools[..3], ["read", "grep", "load_skill"]);
    assert_has(&start(spawn(json!({"tools": ["read", "bash"]}))).await.0, "may not have bash");
    assert_has(&start(spawn(json!({"type": "other"}))).await.0, "`system_prompt`");
    assert_has(&start(spawn(json!({"type": "r0"}))).await.0, "cannot be used");
    assert_has(&start(subagent("notes")).await.0, "There is no agent_type `notes`");
    for (n, fields) in refused.into_iter().enumerate() {
        let (result, request) = start(subagent(&format!("r{n}"))).await;
        assert!(request.is_none());
        assert_has(&result, fields.split(':').next().unwrap());
    }
}

#[tokio::test]
async fn max_turns_limits_a_subagents_rounds() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        n if request.system.starts_with("Be ") => calls("read", json!({"path": format!("f{n}")})),
        0 => calls("subagent", json!({"prompt": "Work.", "agent_type": "brief"})),
        _ => says("ok"),
    })
    .await;
    let project = Project::new(&model).with_team(&[member("lead", &["read", "subagent"])]);
    define(&project, "brief", "maxTurns: 2");
    project.run(&["go"]).await.ok();
    let requests = model.requests();
    assert_eq!(requests.iter().filter(|it| it.system.starts_with("Be ")).count(), 2);
    assert!(requests.iter().any(|it| it.mentions("limit of 2 rounds")));
}
