//! What becomes of tokens after a sign-in.

use futures::future::join_all;
use planck_headless::unstable::SettingScope;

use super::*;

#[tokio::test]
async fn a_sign_in_survives_rivals_and_outages_and_ends_when_its_issuer_says() {
    let fake = Fake::start().await;
    let project = with_notes(Project::bare(), &fake.url());
    sign_in(&project).await;

    // Three processes are refused at once, and the refresh token works only once.
    fake.world().access.clear();
    fake.world().holds_until = 3;
    for list in join_all([(); 3].map(|()| listed(&project))).await {
        assert_has(&list, "notes: Signed in");
    }
    assert_eq!(fake.world().issued, 2);

    // A token that is about to expire is renewed before it is refused, and used if that fails.
    let mut store: Value = serde_json::from_str(&project.read(STORE)).unwrap();
    store["sign_ins"][fake.url()]["tokens"]["renew_at"] = json!(1);
    project.write(STORE, store.to_string());
    for (is_down, issued) in [(true, 2), (false, 3)] {
        fake.world().is_down = is_down;
        assert_has(&listed(&project).await, "notes: Signed in");
        assert_eq!(fake.world().issued, issued);
    }
    assert_eq!(fake.world().refused_tokens, 3);

    fake.world().access.clear();
    fake.world().is_down = true;
    let list = listed(&project).await;
    assert_has(&list, "cannot be renewed now, and is kept");
    assert_has(&list, "If that lasts, run `planck mcp login notes`");
    fake.world().is_down = false;
    assert_has(&listed(&project).await, "notes: Signed in");

    fake.world().access.clear();
    fake.world().refresh.clear();
    let list = listed(&project).await;
    assert_has(&list, "notes: Sign-in expired");
    assert_has(&list, ADVICE);
    assert!(!project.read(STORE).contains("dummy-refresh"));
}

#[tokio::test]
async fn a_running_server_follows_sign_ins_from_the_shell_and_steps_up() {
    let script = [
        vec![says("none")],
        vec![call("publish"), call("teapot"), says("refused")],
        vec![call("publish"), says("done")],
        vec![says("none")],
    ];
    let model = ScriptedModel::sequence(script.into_iter().flatten()).await;
    let fake = Fake::start().await;
    let project = with_notes(Project::new(&model), &fake.url());
    let server = project.serve().await;
    let mut chat = server.chat().await;
    assert_has(&notices(&chat.ask("one").await), ADVICE);
    assert_has(&project.planck(&["doctor"]).await.stdout, ADVICE);

    sign_in(&project).await;
    let events = chat.ask("two").await;
    assert_has(results(&events)[0], "wants a new sign-in that also allows `write`");
    assert_has(results(&events)[1], "answered with an error: HTTP 418");
    assert_eq!(server.get("/api/mcp-servers").await["servers"][0]["sign_in"], "needs_more_access");

    sign_in(&project).await;
    let result = "Bearer [secret:MCP_SIGN_IN] may read offline_access write";
    assert_eq!(results(&chat.ask("three").await), [result]);

    let logout = project.planck(&["mcp", "logout", "notes"]).await.ok();
    assert_has(&logout.stderr, "could not have them revoked");
    assert!(!project.read(STORE).contains("dummy"));
    chat.ask("four").await;
    let has_tool = |request: &Request| request.tools.iter().any(|tool| tool == "teapot");
    let offered: Vec<_> = model.requests().iter().map(has_tool).collect();
    assert_eq!(offered, [false, true, true, true, true, true, false]);
    assert_has(
        &project.planck(&["mcp", "logout", "notes"]).await.exited(2).stderr,
        "not signed in",
    );
}

#[tokio::test]
async fn a_token_is_masked_has_no_name_and_goes_to_one_address() {
    let model = ScriptedModel::sequence([bash("cat leak.txt"), says("ok")]).await;
    let fake = Fake::start().await;
    let project = with_notes(Project::new(&model), &fake.url());
    sign_in(&project).await;
    project.planck(&["mcp", "logout", "nope"]).await.exited(2);
    assert!(!project.planck(&["secret", "list"]).await.ok().stdout.contains("MCP"));

    // `/other` would take the token, if it were sent.
    let other = format!("{}/other", fake.origin);
    let servers = json!({
        "notes": {"url": other},
        "named": {"url": other, "headers": {"Authorization": "Bearer ${MCP_SIGN_IN}"}},
    });
    project.write(".planck/config.json", json!({"mcpServers": servers}).to_string());
    project.planck(&["trust"]).await.ok();
    project.write("leak.txt", "dummy-access-1 dummy-refresh-1 dummy-registered-secret");
    let run = project.run(&["go"]).await.ok();
    assert_has(&notices(&run.events()), ADVICE);
    assert_has(&run.stderr, "MCP_SIGN_IN is not set");
    assert_has(results(&run.events())[0], &["[secret:MCP_SIGN_IN]"; 3].join(" "));
}

#[tokio::test]
async fn a_configured_client_signs_in_on_its_port_with_its_scopes() {
    let (fake, port) = (Fake::start().await, ReservedPort::new());
    fake.world().metadata["registration_endpoint"] = Value::Null;
    let callback = format!("http://localhost:{}/callback", port.number());
    let client =
        json!({"client_id": "mine", "client_secret": "dummy-own", "redirect_uris": [callback]});
    fake.world().clients.insert("mine".into(), client);
    let project = with_notes(Project::bare(), &fake.url()).with_env("NOTES_SECRET", "dummy-own");
    let refused = project.planck(&["mcp", "login", "notes"]).await.exited(2);
    assert_has(&refused.stderr, "put its id in `oauth.client_id`");

    project.configure(|config| {
        config["mcpServers"]["notes"]["oauth"] = json!({
            "clientId": "mine",
            "client_secret": "${NOTES_SECRET}",
            "callbackPort": port.number(),
            "scopes": "write",
        })
    });
    sign_in(&project).await;
    fake.world().access.clear();
    assert_has(&listed(&project).await, "notes: Signed in");
    assert_eq!(fake.world().access["dummy-access-2"], "write offline_access");

    project.write(STORE, project.read(STORE).replace("/tenant", "/former"));
    let moved = project.planck(&["mcp", "login", "notes"]).await.exited(2);
    assert_has(&moved.stderr, "`oauth.client_id` belongs to");
}

#[tokio::test]
async fn sign_ins_and_named_secrets_survive_each_others_changes() {
    let fake = Fake::start().await;
    let project = with_notes(Project::bare(), &fake.url());
    let (workspace, scope) = (project.workspace(), SettingScope::Global);
    workspace.save_secret("KEPT", "dummy-kept", scope).unwrap();
    sign_in(&project).await;
    workspace.save_secret("PASSING", "dummy-passing", scope).unwrap();
    workspace.remove_secret("PASSING", scope).unwrap();
    fake.world().access.clear();
    assert_has(&listed(&project).await, "notes: Signed in");
    project.planck(&["mcp", "logout", "notes"]).await.ok();
    let store: Value = serde_json::from_str(&project.read(STORE)).unwrap();
    assert_eq!(store, json!({"version": 1, "secrets": {"KEPT": {"value": "dummy-kept"}}}));
}
