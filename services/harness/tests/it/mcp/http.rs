//! `/mcp`: who gets in, and who approves.

use reqwest::Method;

use super::*;

#[tokio::test]
async fn it_needs_a_key_and_our_own_host_and_origin() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let public = ["--public-url", "https://planck.example"];
    let server = crate::operations::serve_logged(&project, &public).await.server;
    let project = project.with_env("PLANCK_API_KEY", &server.key);
    let other_key = project.planck(&["key", "metrics"]).await.ok().stdout;
    let client = json!({"name": "curl", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello});
    for (key, host, origin, status) in [
        (&*server.key, "planck.example", "https://planck.example", 200),
        (&server.key, "elsewhere.example", "https://planck.example", 403),
        (&server.key, "planck.example", "https://elsewhere.example", 403),
        ("wrong", "planck.example", "https://planck.example", 401),
        (other_key.trim(), "planck.example", "https://planck.example", 401),
    ] {
        let request = server.anonymous(Method::POST, "/mcp").bearer_auth(key).json(&hello);
        let request = request.header("accept", "application/json, text/event-stream");
        let response = request.header("host", host).header("origin", origin).send().await;
        assert_eq!(response.unwrap().status(), status, "{host} {origin}");
    }
}

#[tokio::test]
async fn an_approval_waits_for_a_person_and_the_agents_key_cannot_give_it() {
    let model = ScriptedModel::sequence([bash("touch made"), says("over")]).await;
    let project = Project::new(&model);
    project.configure(|config| config["permissions"]["bash"] = json!("ask"));
    let server = project.serve().await;
    let key = project.planck(&["key", "mcp"]).await.ok().stdout;
    let agent = Agent::over_http(&server, key.trim()).await;
    let id = agent.begin("go").await;
    let waiting = agent.wait(&id).await;
    assert_eq!((&waiting["status"], &waiting["tool"]), (&json!("approval"), &json!("bash")));
    assert_eq!(waiting["page"], server.link.join(&format!("/sessions/{id}")).unwrap().as_str());

    agent.send(&id, "allow").await;
    let chat = server.rejoin(&id, None).await;
    let decide =
        format!("/approvals/{}", chat.detail().await["approvals"][0]["id"].as_str().unwrap());
    let allow = json!({"decision": "allow"});
    let attempt = server.anonymous(Method::POST, &chat.path(&decide)).bearer_auth(key.trim());
    assert_eq!(attempt.json(&allow).send().await.unwrap().status(), 401);
    let waiting = agent.look(&id).await;
    assert_eq!((&waiting["status"], &waiting["queued_prompts"]), (&json!("approval"), &json!(1)));
    assert!(!project.path("made").exists());

    let patient = agent.json("wait_for_result", json!({"session_id": id, "past_approvals": true}));
    let (result, _) = tokio::join!(patient, async {
        agent.hears("working").await;
        chat.post(&decide, allow).await
    });
    assert_eq!(result["answer"], "over");
    assert!(project.path("made").exists());
}

#[tokio::test]
async fn a_wait_is_answered_when_the_server_stops() {
    let model = ScriptedModel::sequence([says("never").stalls()]).await;
    let project = Project::new(&model);
    let server = Server::start(project.command(&["serve", "--port", "0", "--grace", "600"])).await;
    let agent = Agent::over_http(&server, &server.key).await;
    let id = agent.begin("go").await;
    model.wait_for("claude", 1).await;
    let (result, ()) = tokio::join!(agent.wait(&id), async {
        agent.hears("working").await;
        crate::operations::terminate(&server);
    });
    assert_eq!(result["status"], "working");
    assert_has(&result["next"], "shutting down");
}
