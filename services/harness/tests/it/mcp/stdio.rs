//! `planck mcp` as a process.

use tokio::io::AsyncWriteExt;

use super::*;

#[tokio::test]
async fn a_call_that_needs_approval_is_refused_unless_the_user_said_yes() {
    for options in [&[][..], &["--yes"]] {
        let model = ScriptedModel::sequence([bash("touch made"), says("over")]).await;
        let project = Project::new(&model);
        project.configure(|config| config["permissions"]["bash"] = json!("ask"));
        let agent = Agent::over_stdio(&project, options).await;
        assert_eq!(agent.wait(&agent.begin("go").await).await["status"], "done");
        assert_eq!(project.path("made").exists(), !options.is_empty());
        assert_eq!(model.requests()[1].last_result().contains("`--yes`"), options.is_empty());
    }
}

#[tokio::test]
async fn a_turn_outlives_a_closed_input_and_the_next_process_gives_its_result() {
    let question = calls("ask_user", json!({"question": "Sure?"}));
    let replies = [bash("echo once >> runs"), says("lost").stalls(), question, says("whole")];
    let model = ScriptedModel::sequence(replies).await;
    let project = Project::new(&model);
    let agent = Agent::over_stdio(&project, &["--grace", "0"]).await;
    let id = agent.begin("go").await;
    model.wait_for("claude", 2).await;
    agent.leave().await;

    // A question holds up no exit.
    let agent = Agent::over_stdio(&project, &["--grace", "600"]).await;
    assert_eq!(agent.wait(&id).await["question"], "Sure?");
    agent.leave().await;

    let agent = Agent::over_stdio(&project, &[]).await;
    assert_eq!(agent.wait(&id).await["question"], "Sure?");
    agent.send(&id, "yes").await;
    assert_eq!(agent.wait(&id).await["answer"], "whole");
    assert_eq!(project.read("runs"), "once\n");
    model.assert_sound();
}

#[tokio::test]
async fn it_follows_a_session_in_which_the_server_works() {
    let gate = Gate::default();
    let model = ScriptedModel::sequence([says("from the server").after(&gate)]).await;
    let project = Project::new(&model);
    let (server, agent) = (project.serve().await, Agent::over_stdio(&project, &[]).await);
    let chat = server.chat().await;
    chat.prompt("go").await;
    let prompt = json!({"session_id": chat.id, "text": "me too"});
    assert_has(&agent.fails("send_prompt", prompt).await, "another Planck process");
    let (result, ()) = tokio::join!(agent.wait(&chat.id), async {
        agent.hears("working").await;
        gate.open();
    });
    assert_eq!(result["answer"], "from the server");
}

#[tokio::test]
async fn the_output_is_the_protocol_alone_and_what_came_before_the_end_is_answered() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model).with_env("PLANCK_LOG", "planck=debug");
    project.write(".planck/teams/broken/TEAM.json", "{");
    let client = json!({"name": "pipe", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let lines = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "start_session"}}),
    ];
    let mut child = project.command(&["mcp"]).stdin(Stdio::piped()).spawn().unwrap();
    let input = lines.map(|line| format!("{line}\r\n")).concat();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let run = Run::from(eventually(child.wait_with_output()).await.unwrap()).ok();
    let [_, started] = &run.events()[..] else { panic!("{run:?}") };
    assert!(started["result"]["structuredContent"]["session_id"].is_string(), "{run:?}");
    assert_has(&run.stderr, "TEAM.json");
    assert_eq!(project.planck(&["mcp"]).await.ok().stdout, "");
}
