//! Against a server of the MCP project's SDK, which is its own authorization server.

use super::*;
use crate::browser::Browser;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/oauth_server.py");

/// The server's process, and its origin.
async fn start(project: &Project, kind: &str) -> (Child, String) {
    let python = super::super::python::python();
    let mut command = project.program(python, &[SERVER, kind]);
    let mut server = command.stderr(Stdio::inherit()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines();
    let origin = eventually(lines.next_line()).await.unwrap().unwrap();
    (server, origin)
}

async fn counts(origin: &str) -> Value {
    Server::client().get(format!("{origin}/counts")).send().await.unwrap().json().await.unwrap()
}

/// A turn in which the token ends, and is renewed.
fn renewing_turn() -> [Reply; 3] {
    [call("expire"), call("whoami"), says("All done")]
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK"]
async fn from_the_shell_with_a_browser_here_or_elsewhere() {
    let model =
        ScriptedModel::sequence([renewing_turn(), renewing_turn()].into_iter().flatten()).await;
    let project = Project::new(&model);
    let (_python, origin) = start(&project, "guarded").await;
    let project = with_notes(project, &format!("{origin}/mcp"));
    for (round, pastes) in [(1, false), (2, true)] {
        assert_has(&listed(&project).await, ADVICE);
        let mut login = Login::start(&project).await;
        let consent = redirect(Method::GET, login.link.clone()).await;
        let answer = redirect(Method::POST, consent).await;
        if pastes {
            let link = login.link.to_string();
            for text in ["yes", &link, &format!(" {answer} ")] {
                login.paste(text).await;
            }
        } else {
            let get = async |url: &str| Server::client().get(url).send().await.unwrap();
            assert_eq!(get(&answer.as_str().replace("state=", "state=x")).await.status(), 400);
            assert_has(&get(answer.as_str()).await.text().await.unwrap(), "signed in to notes");
        }
        assert_has(
            &login.end().await.ok().stdout,
            &format!("notes: Signed in ({origin}, 2 tools)"),
        );

        let events = project.run(&["go"]).await.ok().events();
        assert_eq!(notices(&events), "");
        assert_has(results(&events)[1], "you sent [secret:MCP_SIGN_IN]");
        assert_eq!(counts(&origin).await, json!({"renewals": round, "grants": 1}));

        assert_eq!(project.planck(&["mcp", "logout", "notes"]).await.ok().stderr, "");
        assert_eq!(counts(&origin).await["grants"], 0);
    }
    assert!(model.requests().iter().all(|request| !request.body.to_string().contains("dummy-")));
}

/// The server is at 127.0.0.1 and Planck at localhost, so the browser comes back from another site.
#[tokio::test]
#[ignore = "needs Chromium and the Python MCP SDK"]
async fn from_the_page() {
    let model = ScriptedModel::sequence(renewing_turn()).await;
    let project = Project::new(&model);
    let (_python, origin) = start(&project, "guarded").await;
    let project = with_notes(project, &format!("{origin}/mcp"));
    project.add_script("local", &super::super::script("", &[super::super::listing("ping")], ""));
    project
        .configure(|config| config["mcpServers"]["wiki"] = json!({"url": format!("{origin}/no")}));
    let server = project.serve().await;
    server.get("/api/mcp-servers").await;

    let browser = Browser::open(server.link.as_str()).await;
    browser.shows(".callout", "wants a sign-in").await;
    browser.assert_no_errors("mcp-notice").await;
    browser.click(".callout a[href='/settings/mcp']").await;
    browser.counts("#pending", 0).await;
    browser.shows("#servers .badge", "Needs a sign-in").await;
    browser.shows("#servers", "It could not be started: it answers HTTP 404").await;
    browser.assert_no_errors("mcp-servers").await;
    browser.click("[aria-label='Sign in to notes']").await;
    browser.click("#allow").await;
    browser.shows("#servers .badge", "Signed in").await;
    assert_eq!(browser.eval("location.search").await, "");

    let events = server.chat().await.ask("go").await;
    assert_has(results(&events)[1], "you sent [secret:MCP_SIGN_IN]");
    assert_eq!(counts(&origin).await, json!({"renewals": 1, "grants": 1}));

    browser.resize(390, 800).await;
    browser.assert_no_sideways_scrolling().await;
    browser.assert_no_errors("mcp-signed-in").await;
    browser.click("[aria-label='Sign out of notes']").await;
    browser.click("#confirmed").await;
    browser.shows("#servers .badge", "Needs a sign-in").await;
    assert_eq!(counts(&origin).await["grants"], 0);
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK"]
async fn a_mounted_server_is_reached_and_an_old_one_is_named() {
    let project = Project::bare();
    let (_python, origin) = start(&project, "open").await;
    let project = with_notes(project, &format!("{origin}/mcp"));
    project.configure(|config| {
        config["mcpServers"]["old"] = json!({"url": format!("{origin}/old/sse")})
    });
    let list = listed(&project).await;
    assert_has(&list, &format!("notes: Ready ({origin}, 1 tool)"));
    assert_has(&list, "old SSE transport is not supported");
    let login = project.planck(&["mcp", "login", "notes"]).await.exited(2);
    assert_has(&login.stderr, "it offers no sign-in");
}
