//! `planck sidecar`, and an MCP client of it.

use std::process::Stdio;

use rmcp::model::{CallToolRequestParams, MetaObject, RequestMetaObject};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use tokio::process::Child;

use super::{Project, Value, eventually, json};

pub struct Batteries {
    pub child: Child,
    pub client: RunningService<RoleClient, ()>,
}

impl Project {
    pub async fn batteries(&self) -> Batteries {
        let mut command = self.command(&["sidecar"]);
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        let pipes = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
        Batteries { client: eventually(().serve(pipes)).await.unwrap(), child }
    }
}

impl Batteries {
    /// The result's text, as an error if it is one. `about` is the call's `planck/call`.
    pub async fn call_as(
        &self,
        tool: &str,
        arguments: Value,
        about: Value,
    ) -> Result<String, String> {
        let mut request = CallToolRequestParams::new(tool.to_owned());
        request.arguments = arguments.as_object().cloned();
        let meta = [("planck/call".to_owned(), about)].into_iter().collect();
        request.meta = Some(RequestMetaObject(MetaObject(meta)));
        let result = eventually(self.client.call_tool(request)).await.unwrap();
        let text = result.content[0].as_text().unwrap().text.clone();
        if result.is_error == Some(true) { Err(text) } else { Ok(text) }
    }

    pub async fn ok(&self, tool: &str, arguments: Value) -> String {
        self.call_as(tool, arguments, json!({})).await.unwrap()
    }

    pub async fn fails(&self, tool: &str, arguments: Value) -> String {
        self.call_as(tool, arguments, json!({})).await.unwrap_err()
    }

    /// Closes its input, and waits for it to exit.
    pub async fn stop(mut self) {
        self.client.cancel().await.unwrap();
        assert!(eventually(self.child.wait()).await.unwrap().success());
    }
}
