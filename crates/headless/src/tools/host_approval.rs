//! Asks the person to allow a host that the proxy has refused a command, so that the turn goes on.

use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::{Tool, ToolContext, ToolOutput};
use planck_ai::{Content, ToolSpec};
use planck_sandbox::Vault;
use serde_json::{Value, json};

use crate::session::Session;

const REASON: &str = "The proxy refused this host. If you allow it, all agents here can reach it \
    until Planck stops, even at a private address. To open it for good, add it to `allow_hosts`.";

/// Apply this last. Inside undo's wrapper, what the person edits while the question waits would
/// count as the command's work.
pub(crate) fn with_host_approval(
    tool: Arc<dyn Tool>,
    session: &Session,
    vault: &Arc<Vault>,
) -> Arc<dyn Tool> {
    match &*tool.spec().name {
        "bash" => Arc::new(AsksForHosts { tool, session: session.clone(), vault: vault.clone() }),
        _ => tool,
    }
}

struct AsksForHosts {
    tool: Arc<dyn Tool>,
    session: Session,
    vault: Arc<Vault>,
}

#[async_trait]
impl Tool for AsksForHosts {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    fn is_ordered(&self) -> bool {
        self.tool.is_ordered()
    }

    fn is_read_only(&self) -> bool {
        self.tool.is_read_only()
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput {
        let command = arguments["command"].clone();
        let mut output = self.tool.call(arguments, context.clone()).await;
        for host in self.vault.take_hosts_to_offer(&context.caller) {
            output.content.extend(self.ask(&host, &command, &context).await.map(Content::Text));
        }
        output
    }
}

impl AsksForHosts {
    /// Returns a note for the agent, unless nobody has decided.
    async fn ask(&self, host: &str, command: &Value, context: &ToolContext) -> Option<String> {
        // `--yes` says that nobody wants to be asked, and must not open the user's network.
        if self.session.host().approves_all || self.session.is_in_scheduled_run().await {
            return None;
        }
        let shown = json!({"command": command});
        Some(match context.ask_approval(host, shown, REASON.to_owned()).await? {
            Ok(()) => match self.vault.grant(host).await {
                Ok(()) => format!("[The user has now allowed {host}. You can try again.]"),
                Err(problem) => format!("[The user allowed {host}, but {problem}]"),
            },
            Err(denial) => {
                self.vault.deny(&context.caller, host);
                format!("[{host} stays closed: {denial}]")
            }
        })
    }
}
