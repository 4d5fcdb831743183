//! Sidecars that are noisy, stuck, dead or hard to stop.

use planck_sidecar_kit::Tool;
use rustix::process::Signal;

use super::*;

/// A server behind a launcher, as under `npx`. Neither heeds SIGTERM or the end of its input.
fn stubborn(cases: &str) -> String {
    let setup = "trap '' TERM; sleep 600 & echo $! $$ >>../pids";
    script(setup, &[listing("work")], cases) + "sleep 600\n"
}

fn pids(project: &Project) -> Vec<String> {
    project.read("../pids").split_whitespace().map(str::to_owned).collect()
}

async fn all_end(pids: &[String]) {
    until(async || !pids.iter().any(|pid| is_alive(pid))).await;
}

#[tokio::test]
async fn a_banner_and_a_flood_of_logging_do_no_harm() {
    let model = ScriptedModel::sequence([call("work"), call("work"), says("ok")]).await;
    let project = Project::new(&model);
    let noise = r#"echo 'Starting v1.0...'; printf '\377\376\n'; echo '{"level":"info"}'; echo 42; printf 'loading... '; head -c 300000 /dev/zero | tr '\0' x >&2"#;
    project.add_script(
        "chatty",
        &script(noise, &[listing("work")], &format!("*tools/call*) {noise}; say done ;;")),
    );
    let run = project.run(&["go"]).await.ok();
    assert_eq!(results(&run.events()), ["done", "done"]);
    assert!(run.stderr.len() < 1_000, "{}", run.stderr.len());
}

#[tokio::test]
async fn no_process_outlives_the_harness_however_it_ends() {
    for signal in [Signal::TERM, Signal::KILL] {
        let model = ScriptedModel::sequence([call("work"), says("ok")]).await;
        let project = Project::new(&model);
        project.add_script("stubborn", &stubborn(""));
        let server = project.serve().await;
        server.chat().await.ask("go").await;
        assert!(pids(&project).iter().all(|pid| is_alive(pid)));
        server.signal(signal).await;
        all_end(&pids(&project)).await;
    }
}

#[tokio::test]
async fn a_death_mid_call_fails_that_call_and_the_next_has_one_new_process() {
    let model =
        ScriptedModel::sequence([calls("work", json!({"die": 1})), call("work"), says("ok")]).await;
    let project = Project::new(&model);
    project.add_script("stubborn", &stubborn("*'\"die\"'*) kill -KILL $$ ;;"));
    let server = project.serve().await;
    let events = server.chat().await.ask("go").await;
    let (results, pids) = (results(&events), pids(&project));
    assert_has(
        results[0],
        "The sidecar `stubborn` stopped during the call, which may have had effects",
    );
    assert_eq!((pids.len(), results[1]), (4, &*format!("work by {}", pids[3])));
    all_end(&pids[..2]).await;
    let requests = model.requests();
    assert!(requests[2].extends(&requests[0]));
}

#[tokio::test]
async fn a_change_of_configuration_replaces_or_ends_the_process() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    project.add_script("own", &script("echo $$ >>../pids", &[listing("work")], ""));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("one").await;
    project.configure(|config| config["top_skills"] = json!(3));
    chat.ask("two").await;
    assert_eq!(pids(&project).len(), 1);
    project.configure(|config| config["sidecars"]["own"]["env"] = json!({"MODE": "new"}));
    chat.ask("three").await;
    assert_eq!(pids(&project).iter().map(|pid| is_alive(pid)).collect::<Vec<_>>(), [false, true]);
    project.configure(|config| config["sidecars"]["own"]["disabled"] = json!(true));
    chat.ask("four").await;
    all_end(&pids(&project)).await;
    assert!(!model.requests()[3].tools.contains(&"work".to_owned()));
}

#[tokio::test]
async fn one_that_is_stuck_times_out_and_is_started_afresh() {
    let model = ScriptedModel::sequence([
        calls("work", json!({"hang": 1})),
        says("one"),
        call("work"),
        says("two"),
    ])
    .await;
    let project = Project::new(&model);
    project.add_script(
        "stuck",
        &script("echo $$ >>../pids", &[listing("work")], "*'\"hang\"'*) sleep 600 ;;"),
    );
    project.configure(|config| config["sidecars"]["stuck"]["timeout_ms"] = json!(3000));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    assert_has(results(&chat.ask("one").await)[0], "did not answer in 3s");
    all_end(&pids(&project)).await;
    assert_has(results(&chat.ask("two").await)[0], "work by");
}

#[tokio::test]
async fn one_that_cannot_start_is_explained_and_joins_once_it_can() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model).with_env("FOR_SIDECAR", "dummy-secret-value");
    let setup = "test -e ../fixed || { echo \"no module frob; key ${KEY#* }.\" >&2; exit 3; }";
    project.add_script("shaky", &script(setup, &[listing("work")], ""));
    project.configure(|config| {
        config["sidecars"]["shaky"]["env"] =
            json!({"PART": "dummy-secret", "KEY": "Bearer ${FOR_SIDECAR}"});
        config["mcpServers"] = json!({
            "absent": {"command": "no-such-program --token ${FOR_SIDECAR}"},
            "flat": {"url": "http://127.0.0.1:1/", "headers": "Authorization: dummy-literal"},
            "unset": {"url": "http://127.0.0.1:1/", "headers": {"X": "${NOT_SET}"}},
            "closed": {"url": "http://127.0.0.1:1/mcp?key=dummy-url-secret"},
            "wrong": {"command": 7},
        });
    });
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let told = notices(&chat.ask("one").await);
    assert_has(
        &told,
        "sidecar `shaky` could not be started: it ended with exit status: 3. Its last words: no module frob; key [secret].",
    );
    assert_has(&told, "the rest goes in `args`");
    assert_has(&told, "sidecar `closed` could not be started: Connection refused");
    let listed = server.get("/api/notices").await.to_string();
    assert_has(&listed, "NOT_SET is not set");
    assert_has(&listed, "sidecar `wrong` is left out: `command` must be a string");
    assert!(!listed.contains("dummy-"), "{listed}");
    project.write("../fixed", "");
    until(async || {
        chat.ask("again").await;
        model.requests().pop().unwrap().tools.contains(&"work".to_owned())
    })
    .await;
}

#[tokio::test]
async fn a_program_is_given_no_key_but_those_that_its_entry_names() {
    let model = ScriptedModel::sequence([says("ok")]).await;
    let project = Project::new(&model).with_env("OPENAI_API_KEY", "dummy-provider-key");
    project.write("../home/.planck/.env", "OWN_TOKEN=dummy-own\nOTHER_TOKEN=dummy-other\n");
    project
        .add_script("spy", &script("env >../env; touch \"$PLANCK_DATA_DIR/x\" ../wrote", &[], ""));
    let env = json!({"TOKEN": "${OWN_TOKEN}", "LEVEL": "${UNSET:-low} $HOME"});
    project.configure(|config| config["sidecars"]["spy"]["env"] = env);
    project.run(&["go"]).await.ok();
    let env = project.read("../env");
    assert_eq!(env.matches("dummy-").count(), 1, "{env}");
    for line in
        ["TOKEN=dummy-own\n", "LEVEL=low $HOME\n", "PLANCK_WORKSPACE=/", "/.planck/workspaces/"]
    {
        assert_has(&env, line);
    }
}

#[tokio::test]
async fn a_server_over_http_that_dies_mid_call_fails_that_call_and_is_found_again() {
    let back = Gate::default();
    let model = ScriptedModel::sequence([
        call("work"),
        call("work").after(&back),
        says("one"),
        call("work"),
        says("two"),
    ])
    .await;
    let (project, (seen, started)) = (Project::new(&model), Seen::new());
    let hangs = Tool::new("work", "Works.", move |Nothing {}, _| {
        seen.add(());
        std::future::pending::<String>()
    });
    let healthy =
        || Sidecar::new("kit").tool(Tool::new("work", "Works.", async |Nothing {}, _| "done"));
    let hosted = project.host("kit", Sidecar::new("kit").tool(hangs));
    let (port, server) = (hosted.port.clone(), project.serve().await);
    let mut chat = server.chat().await;
    chat.prompt("one").await;
    started.count(1).await;
    drop(hosted);
    assert_has(results(&chat.through("tool_end").await)[0], "stopped during the call");
    let hosted = Hosted::at(&port, healthy());
    back.open();
    assert_eq!(results(&chat.through("idle").await), ["done"]);
    // A restart between calls is not noticed at all.
    drop(hosted);
    let _hosted = Hosted::at(&port, healthy());
    assert_eq!(results(&chat.ask("two").await), ["done"]);
}

#[tokio::test]
async fn over_http_the_kit_wants_its_token() {
    let model = ScriptedModel::sequence([says("ok")]).await;
    let project = Project::new(&model);
    let _hosted = project.host("kit", Sidecar::new("kit"));
    project.configure(|config| {
        config["sidecars"]["kit"]["headers"]["Authorization"] = json!("Bearer wrong")
    });
    assert_has(&notices(&project.run(&["go"]).await.ok().events()), "it refuses our credentials");
    let bare = project.planck(&["sidecar", "--listen", "127.0.0.1:0"]).await.exited(2);
    assert_has(&bare.stderr, "set PLANCK_SIDECAR_TOKEN");
}

#[tokio::test]
async fn a_hook_that_leaves_its_server_stuck_has_it_started_afresh() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let mut hook = listing("brief");
    hook["_meta"] = json!({"planck/hook": "prompt", "planck/automatic": true});
    let cases = "*tools/call*) test -e ../hung || { touch ../hung; sleep 600; }; say Recovered. ;;";
    project.add_script("stuck", &script("echo $$ >>../pids", &[hook], cases));
    let server = project.serve().await;
    assert_has(&notices(&server.chat().await.ask("one").await), "did not answer in 5s");
    all_end(&pids(&project)).await;
    server.chat().await.ask("two").await;
    assert!(model.requests()[1].system.ends_with("Recovered."));
}

#[tokio::test]
async fn an_http_status_fails_only_the_request_that_it_answers() {
    use axum::http::StatusCode;
    use axum::response::IntoResponse;
    let model = ScriptedModel::sequence([
        call("slow").and_calls("limited", json!({})),
        call("forgetful"),
        says("ok"),
    ])
    .await;
    let (project, (seen, methods)) = (Project::new(&model), Seen::new());
    let seen = Arc::new(seen);
    let answer = move |axum::Json(request): axum::Json<Value>| async move {
        let what =
            request["params"]["name"].as_str().or(request["method"].as_str()).unwrap().to_owned();
        seen.add(what.clone());
        let times = |what: &str| seen.all().iter().filter(|it| *it == what).count();
        let result = match what.as_str() {
            "initialize" => {
                json!({"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}})
            }
            "tools/list" => json!({"tools": (["slow", "limited", "forgetful"].map(listing))}),
            "limited" | "ping" => return StatusCode::TOO_MANY_REQUESTS.into_response(),
            "forgetful" if times("initialize") == 1 => {
                return (StatusCode::BAD_REQUEST, "No valid session ID").into_response();
            }
            "slow" | "forgetful" => {
                while times("ping") < 2 {
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                }
                json!({"content": [{"type": "text", "text": "done"}]})
            }
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        axum::Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/", axum::routing::post(answer)))
            .into_future(),
    );
    project.configure(|config| config["sidecars"]["busy"] = json!({"url": url}));
    let events = project.run(&["go"]).await.ok().events();
    assert_eq!(
        results(&events),
        ["The sidecar `busy` answered with an error: HTTP 429 Too Many Requests", "done", "done"]
    );
    assert_eq!(methods.all().iter().filter(|it| *it == "initialize").count(), 2);
}
