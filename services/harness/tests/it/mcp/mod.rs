//! Planck as an MCP server, on standard streams and over HTTP.

mod batteries;
mod http;
mod sessions;
mod stdio;

use std::process::Stdio;

use rmcp::model::{CallToolRequestParams, ClientConfig, Implementation, ProgressNotificationParam};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient, ServiceExt};
use tokio::process::Child;
use tokio::sync::watch;

use crate::support::*;

/// Keeps the messages of progress.
#[derive(Default)]
struct Handler(watch::Sender<Vec<String>>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("Other agent@1", "1");
        info
    }

    async fn on_progress(&self, it: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.0.send_modify(|messages| messages.extend(it.message));
    }
}

struct Agent {
    client: RunningService<RoleClient, Handler>,
    child: Option<Child>,
}

fn request(tool: &str, arguments: Value) -> CallToolRequestParams {
    let mut request = CallToolRequestParams::new(tool.to_owned());
    request.arguments = arguments.as_object().cloned();
    request
}

impl Agent {
    async fn over_stdio(project: &Project, options: &[&str]) -> Self {
        let mut command = project.command(&[&["mcp"], options].concat());
        command.stdin(Stdio::piped()).stderr(Stdio::inherit()).env("PLANCK_LOG", "off");
        let mut child = command.spawn().unwrap();
        let pipes = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
        let client = eventually(Handler::default().serve(pipes)).await.unwrap();
        Self { client, child: Some(child) }
    }

    async fn over_http(server: &Server, key: &str) -> Self {
        let url = server.link.join("/mcp").unwrap();
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).auth_header(key);
        let transport = StreamableHttpClientTransport::with_client(Server::client(), config);
        Self { client: eventually(Handler::default().serve(transport)).await.unwrap(), child: None }
    }

    /// The result's text, as an error if it is one.
    async fn call(&self, tool: &str, arguments: Value) -> Result<String, String> {
        let result = eventually(self.client.call_tool(request(tool, arguments))).await.unwrap();
        let text = result.content[0].as_text().unwrap().text.clone();
        if result.is_error == Some(true) { Err(text) } else { Ok(text) }
    }

    async fn json(&self, tool: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.call(tool, arguments).await.unwrap()).unwrap()
    }

    async fn fails(&self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments).await.unwrap_err()
    }

    /// Starts a session with this prompt, and gives its id.
    async fn begin(&self, text: &str) -> String {
        let session = self.json("start_session", json!({})).await;
        let id = session["session_id"].as_str().unwrap();
        self.send(id, text).await;
        id.to_owned()
    }

    async fn send(&self, id: &str, text: &str) {
        self.json("send_prompt", json!({"session_id": id, "text": text})).await;
    }

    async fn wait(&self, id: &str) -> Value {
        self.json("wait_for_result", json!({"session_id": id, "seconds": 59})).await
    }

    async fn look(&self, id: &str) -> Value {
        self.json("wait_for_result", json!({"session_id": id, "seconds": 0})).await
    }

    async fn hears(&self, start: &str) {
        let mut messages = self.client.service().0.subscribe();
        let heard = messages.wait_for(|all| all.iter().any(|it| it.starts_with(start)));
        eventually(heard).await.unwrap();
    }

    /// Closes the server's input, and waits for it to exit.
    async fn leave(self) {
        self.client.cancel().await.unwrap();
        assert!(eventually(self.child.unwrap().wait()).await.unwrap().success());
    }
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK"]
async fn the_python_client_drives_a_team_to_a_result_over_stdio_and_http() {
    let python = std::env::var("PLANCK_TEST_PYTHON").expect("a Python that has `mcp`");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/drive_team.py");
    for over_http in [false, true] {
        let lead = vec![
            calls("ask_user", json!({"question": "Which word?"})),
            ask("ann", "Write it down."),
            says("Ann has written it."),
        ];
        let ann = vec![bash("echo walrus > word.txt"), says("written")];
        let model = ScriptedModel::by_model([("lead", lead), ("ann", ann)]).await;
        let project = Project::new(&model)
            .with_team(&[member("lead", &["ask_user"]), member("ann", &["bash"])]);
        let server = project.serve().await;
        let url = server.link.join("/mcp").unwrap();
        let target = if over_http { url.as_str() } else { env!("CARGO_BIN_EXE_planck") };
        let mut driver = project.program(&python, &[script, target]);
        let run = Run::from(eventually(driver.env("KEY", &server.key).output()).await.unwrap());
        let report: Value = serde_json::from_str(&run.ok().stdout).unwrap();
        assert_eq!(report["questions"], json!(["Which word?"]));
        assert_eq!(report["result"]["status"], "done");
        assert_eq!(report["result"]["answer"], "Ann has written it.");
        assert_has(&report["search"], "word.txt");
        assert_has(&report["board"], "in_progress, mcp:driver] Review the word");
        assert_eq!(model.requests_for("lead")[1].last_result(), "walrus");
        model.assert_sound();
    }
}
