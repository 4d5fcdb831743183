//! Search and the board, for an outside agent.

use reqwest::Method;

use super::*;

async fn create(agent: &Agent, bead: Value) -> String {
    agent.call("bd_create", bead).await.unwrap().split(' ').nth(1).unwrap().to_owned()
}

#[tokio::test]
async fn it_searches_and_works_the_board_under_its_own_name() {
    let model = ScriptedModel::serve(|_| says("The narwhal is fine.")).await;
    let project = Project::new(&model);
    project.write("notes.md", "The walrus sleeps.\n");
    let (server, agent) = (project.serve().await, Agent::over_stdio(&project, &[]).await);
    let found = agent.call("search_workspace", json!({"query": "walrus"})).await.unwrap();
    assert_has(&found, "notes.md");
    agent.wait(&agent.begin("How is it?").await).await;
    let found = agent.call("session_search", json!({"query": "narwhal"})).await.unwrap();
    assert_has(&found, "The narwhal is fine.");

    let id = create(&agent, json!({"title": "Feed it"})).await;
    agent.call("bd_claim", json!({"id": id})).await.unwrap();
    let bead = server.get(&format!("/api/board/{id}")).await;
    assert_eq!((&bead["actor"], &bead["session"]), (&json!("mcp:Other-agent-1"), &Value::Null));
    agent.call("bd_done", json!({"id": id, "reason": "Fed"})).await.unwrap();
    assert_has(&agent.call("bd_get", json!({"id": id})).await.unwrap(), "Closed: Fed");

    let checked =
        server.ok(Method::POST, "/api/board", json!({"title": "T", "check": "true"})).await;
    assert_has(&agent.fails("bd_done", json!({"id": checked["id"]})).await, "has a check");
}

#[tokio::test]
async fn permissions_bind_it_and_a_check_needs_a_free_shell() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model).with_env("PLANCK_TOOLS", "bash,bd_create,bd_list,bd_get");
    let permissions = json!({"bash": "ask", "bd_list": "deny", "bd_get": "ask"});
    project.configure(|config| config["permissions"] = permissions);
    let agent = Agent::over_stdio(&project, &[]).await;
    let tools = agent.client.list_all_tools().await.unwrap();
    let batteries: Vec<_> = tools.iter().skip(6).map(|tool| &*tool.name).collect();
    assert_eq!(batteries, ["bd_list", "bd_get", "bd_create"]);
    let checked = json!({"title": "T", "check": "true"});
    for (tool, arguments, why) in [
        ("bd_create", checked.clone(), "can set a `check`"),
        ("bd_list", json!({}), "denies `bd_list`"),
        ("bd_get", json!({"id": "x"}), "only a person may approve"),
        ("search_workspace", json!({"query": "x"}), "PLANCK_TOOLS"),
    ] {
        assert_has(&agent.fails(tool, arguments).await, why);
    }
    let trusted = Agent::over_stdio(&project, &["--yes"]).await;
    let id = create(&trusted, checked).await;
    assert_has(&trusted.call("bd_get", json!({"id": id})).await.unwrap(), "must pass");
    assert_has(&trusted.fails("bd_list", json!({})).await, "denies");
}
