//! Tells whether a session has taken in text from outside the project, which may hold instructions
//! that nobody has reviewed.
//!
//! The whole session counts, with all its agents: a teammate passes on what it has read, and an
//! agent still has its earlier turns in its context.

use jiff::Timestamp;
use planck_agent::TranscriptMessage;
use planck_config::Error;
use planck_sandbox::Vault;
use planck_store::MessageQuery;

use crate::session::Session;
use crate::tools::ToolNames;

/// Includes `session_search`, since past sessions may quote anything.
const OUTSIDE_TOOLS: [&str; 3] = ["web_fetch", "search_web", "session_search"];
/// For requests that the proxy does not see, as when commands are not confined.
const SIGNS_OF_A_DOWNLOAD: [&str; 4] = ["http://", "https://", "curl ", "wget "];
const MESSAGES_PER_READ: u32 = 200;
const NEWEST_REQUESTS: usize = 100;

/// Where such text came from, if any did.
pub(super) async fn source(
    session: &Session,
    names: &ToolNames,
    vault: &Vault,
) -> Result<Option<String>, Error> {
    let (known, of_users) = (names.all(), names.sidecars.user_tool_names());
    // A tool that succeeded but is unknown now belonged to a sidecar that has been removed.
    let is_outside = |tool: &String, has_failed: bool| {
        OUTSIDE_TOOLS.contains(&&**tool)
            || of_users.contains(tool)
            || !has_failed && !known.contains(tool)
    };
    let mut query = MessageQuery { after: Some(0), limit: MESSAGES_PER_READ, ..Default::default() };
    let mut first_command = None;
    loop {
        let page = session.messages(&query).await?;
        let Some(last) = page.last() else { break };
        query.after = Some(last.id);
        for stored in &page {
            let message = &stored.message;
            let tool = message.name.as_ref().filter(|_| message.call_id.is_some());
            if let Some(tool) = tool.filter(|tool| is_outside(tool, message.error)) {
                return Ok(Some(format!("`{tool}`")));
            } else if !message.attachments.is_empty() {
                return Ok(Some("an attachment".to_owned()));
            } else if message.is_from_server {
                return Ok(Some("an MCP server's prompt".to_owned()));
            } else if commands(message).any(downloads) {
                return Ok(Some("a command that names an address or a download".to_owned()));
            } else if commands(message).next().is_some() {
                first_command = first_command.or(stored.created_at.parse::<Timestamp>().ok());
            }
        }
    }
    // The proxy does not know which session a request is from, and a command's processes can
    // outlive it. So any request since the first command counts.
    let Some(since) = first_command else { return Ok(None) };
    let requests = vault.audit(NEWEST_REQUESTS).await?;
    let request = requests.into_iter().find(|request| request.time >= since);
    Ok(request.map(|request| format!("a request to {}", request.host)))
}

fn commands(message: &TranscriptMessage) -> impl Iterator<Item = &str> {
    let calls = message.tool_calls.iter().filter(|call| call.name == "bash");
    calls.filter_map(|call| call.args["command"].as_str())
}

fn downloads(command: &str) -> bool {
    SIGNS_OF_A_DOWNLOAD.iter().any(|sign| command.contains(sign))
}
