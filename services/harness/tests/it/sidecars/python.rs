//! Against the MCP project's own SDK, in both directions.

use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/server.py");
const CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/client.py");

pub fn python() -> String {
    std::env::var("PLANCK_TEST_PYTHON").expect("PLANCK_TEST_PYTHON names a Python that has `mcp`")
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK"]
async fn a_python_server_is_a_sidecar_over_stdio_and_http() {
    for over_http in [false, true] {
        let sums = calls("add", json!({"a": 2, "b": 3}));
        let model = ScriptedModel::sequence([
            sums,
            calls("add", json!({"a": "x"})),
            call("die"),
            says("ok"),
        ])
        .await;
        let project = Project::new(&model);
        let mut entry = json!({"command": python(), "args": [SERVER]});
        let mut server =
            over_http.then(|| project.program(python(), &[SERVER, "http"]).spawn().unwrap());
        if let Some(server) = &mut server {
            let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines();
            entry = json!({"url": eventually(lines.next_line()).await.unwrap().unwrap()});
        }
        project.configure(|config| config["mcpServers"]["python"] = entry);
        let events = project.run(&["go"]).await.ok().events();
        model.assert_sound();
        assert_eq!(notices(&events), "");
        let results = results(&events);
        assert_eq!(results[0], "5 for orchestrator");
        assert_has(results[1], "valid integer");
        assert_has(results[2], "stopped during the call");
        assert!(model.requests()[0].system.ends_with("Python knows that you were asked: go"));
        let ui = &named(&events, "tool_end")[0]["ui"];
        assert_eq!(
            (&ui["uri"], &ui["data"]["result"]),
            (&json!("ui://python/sum"), &json!("5 for orchestrator"))
        );
    }
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK"]
async fn the_python_client_uses_the_bundled_sidecar_over_stdio_and_http() {
    let project = Project::bare().with_env("PLANCK_SIDECAR_TOKEN", TOKEN);
    project.configure(|config| config["embeddings"] = json!("off"));
    project.write("src/skills.rs", "fn load_skill() {}\n");
    let mut listening = project.command(&["sidecar", "--listen", "127.0.0.1:0"]).spawn().unwrap();
    let mut lines = BufReader::new(listening.stdout.as_mut().unwrap()).lines();
    let url = eventually(lines.next_line()).await.unwrap().unwrap();
    for target in [env!("CARGO_BIN_EXE_planck"), &url] {
        let run = Run::from(
            eventually(project.program(python(), &[CLIENT, target]).output()).await.unwrap(),
        )
        .ok();
        let report: Value = serde_json::from_str(&run.stdout).unwrap();
        assert!(report["tools"].as_array().unwrap().contains(&json!("web_fetch")));
        assert_has(&report["search_workspace"], "src/skills.rs:1");
        assert_has(&report["read"], "fn load_skill");
        assert_has(&report["update_memory"], "Saved");
    }
}
