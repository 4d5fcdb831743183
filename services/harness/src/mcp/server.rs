//! Answers MCP requests, over either transport.

use planck_headless::Error;
use planck_headless::agent::Actor;
use planck_headless::unstable::Backend;
use planck_sidecar_kit::parse_arguments;
use reqwest::Url;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::tools::{self, Nothing};
use crate::stop::{REFUSAL, Stop};

const INSTRUCTIONS: &str = "Planck runs teams of agents in one workspace. To give a team work: \
    start_session, send_prompt, then wait_for_result until its status is not `working`. A session \
    keeps its conversation, so follow up in the same one. The search and bd_ tools need no session.";
const MAX_NAME_CHARS: usize = 40;

#[derive(Clone)]
pub struct Server {
    pub(super) planck: Backend,
    stop: Stop,
    /// Ends every `wait_for_result`, when the server stops or its only client has gone.
    pub(super) cancel_waits: CancellationToken,
    /// The URL of the web page, where a person decides on approvals.
    pub(super) page: Option<Url>,
}

impl Server {
    pub(super) fn new(planck: Backend, stop: Stop, page: Option<Url>) -> Self {
        Self { planck, cancel_waits: stop.started.child_token(), stop, page }
    }

    async fn call(
        &self,
        tool: &str,
        given: JsonObject,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, Error> {
        if self.stop.started.is_cancelled() {
            return Err(Error::InUse(REFUSAL.to_owned()));
        }
        let client = || Actor::Agent { name: actor(context) };
        Ok(CallToolResult::structured(match tool {
            tools::LIST_TEAMS => self.list_teams(parse::<Nothing>(given)?).await,
            tools::LIST_SESSIONS => self.list_sessions(parse(given)?).await?,
            tools::START => self.start_session(parse(given)?, client()).await?,
            tools::SEND => self.send_prompt(parse(given)?, client()).await?,
            tools::WAIT => self.wait(parse(given)?, context).await?,
            tools::ABORT => self.abort(parse(given)?, client()).await?,
            _ if tools::is_battery(tool) => {
                let text =
                    self.planck.guest_tools().call(&actor(context), tool, given.into()).await?;
                return Ok(CallToolResult::success(vec![ContentBlock::text(text)]));
            }
            _ => return Err(Error::NotFound(format!("there is no tool `{tool:.64}`"))),
        }))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("planck", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all(&self.planck.guest_tools().list().await)))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let server = self.clone();
        let given = request.arguments.unwrap_or_default();
        // The call gets its own task, so that a client that gives up cannot leave it half done.
        let call = async move { server.call(&request.name, given, &context).await };
        let result = self.stop.write_requests.spawn(call).await;
        let result = result.map_err(|_| ErrorData::internal_error("the tool crashed", None))?;
        let failure = |why: Error| CallToolResult::error(vec![ContentBlock::text(why.to_string())]);
        Ok(result.unwrap_or_else(failure).into())
    }
}

fn parse<T: DeserializeOwned>(given: JsonObject) -> Result<T, Error> {
    parse_arguments(given).map_err(Error::Invalid)
}

/// The client's name for itself, in a form that cannot pass for a person or one of our agents.
fn actor(context: &RequestContext<RoleServer>) -> String {
    let name = context.client_info().map(|client| client.name).unwrap_or_default();
    let plain = |c: char| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' };
    let name: String = name.chars().take(MAX_NAME_CHARS).map(plain).collect();
    format!("mcp:{}", if name.is_empty() { "client" } else { &name })
}
