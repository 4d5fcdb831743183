//! Sends a request that a server may answer only after it has been given more input.
//!
//! rmcp has a loop for that too, but it cannot tell whose call a question belongs to.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use planck_protocol::call::SidecarCall;
use planck_sandbox::mcp;
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequest, CallToolResult, CancelledNotificationParam, ClientRequest, ContentBlock,
    ErrorCode, InputResponses, ServerResult,
};
use rmcp::service::PeerRequestOptions;
use serde_json::{Value, json};

use super::client::{ELICIT, Job, OpenRequest};
use super::connection::{CallError, Connection};
use super::form::list;

const MAX_ROUNDS: usize = 10;
/// For a server that asks for nothing, and only wants to be called again.
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// With this error, a server of 2025-11-25 names addresses that a person must visit first.
const URL_REQUIRED: ErrorCode = ErrorCode(-32042);

/// Ends a request's registration, and cancels it at the server if it has had no answer.
struct Sent<'a> {
    connection: &'a Connection,
    open: Arc<OpenRequest>,
}

impl Connection {
    pub async fn call(
        &self,
        name: &str,
        arguments: Value,
        call_meta: SidecarCall,
        job: &Arc<Job>,
    ) -> Result<CallToolResult, CallError> {
        let request = CallToolRequest::new(mcp::request(name, arguments, Some(call_meta)));
        let result = match self.request(ClientRequest::CallToolRequest(request), job).await? {
            ServerResult::CallToolResult(result) => result,
            other => without_content(json!(other))?,
        };
        let is_link = |block: &ContentBlock| matches!(block, ContentBlock::ResourceLink(_));
        if result.content.iter().any(is_link) && !self.client.has_links.swap(true, Ordering::SeqCst)
        {
            self.client.note_change();
        }
        Ok(result)
    }

    /// Dropping the future cancels the request at the server.
    pub async fn request(
        &self,
        mut request: ClientRequest,
        job: &Arc<Job>,
    ) -> Result<ServerResult, CallError> {
        let _open = self.count_as_open();
        for _ in 0..MAX_ROUNDS {
            let sending = async {
                match self.send(request.clone(), job).await {
                    Err(ServiceError::McpError(error)) if error.code == URL_REQUIRED => {
                        Ok(Err(error))
                    }
                    other => other.map(Ok),
                }
            };
            let wanted = match self.answer(sending).await? {
                Ok(ServerResult::InputRequiredResult(wanted)) => json!(wanted),
                Ok(ServerResult::CustomResult(it)) if it.0["resultType"] == "input_required" => {
                    it.0
                }
                Ok(result) => return Ok(result),
                Err(error) if has_visited(error.data.as_ref(), job).await => continue,
                Err(error) => return Err(CallError::Refused(error.message.into_owned())),
            };
            let state = wanted["requestState"].as_str().map(str::to_owned);
            let input = (self.input_for(&wanted["inputRequests"], job).await?, state);
            match &mut request {
                ClientRequest::CallToolRequest(it) => {
                    (it.params.input_responses, it.params.request_state) = input
                }
                ClientRequest::GetPromptRequest(it) => {
                    (it.params.input_responses, it.params.request_state) = input
                }
                ClientRequest::ReadResourceRequest(it) => {
                    (it.params.input_responses, it.params.request_state) = input
                }
                _ => break,
            }
        }
        Err(CallError::Refused(format!("it still wants input after {MAX_ROUNDS} rounds")))
    }

    async fn send(
        &self,
        request: ClientRequest,
        job: &Arc<Job>,
    ) -> Result<ServerResult, ServiceError> {
        let sent = Sent { connection: self, open: self.client.begin(job) };
        let options = PeerRequestOptions::no_options();
        let handle = self.peer.send_cancellable_request(request, options).await?;
        sent.open.ids.get_or_init(|| (handle.id.clone(), handle.progress_token.clone()));
        let answer = handle.await_response().await;
        sent.open.answered.cancel();
        answer
    }

    async fn input_for(
        &self,
        requests: &Value,
        job: &Job,
    ) -> Result<Option<InputResponses>, CallError> {
        let mut responses = InputResponses::new();
        for (key, request) in requests.as_object().into_iter().flatten() {
            let response = match request["method"].as_str().unwrap_or_default() {
                ELICIT => job.elicit(&request["params"]).await,
                "roots/list" => self.client.roots.list(&self.peer),
                other => {
                    let why = format!("it needs `{other:.80}`, which Planck does not offer");
                    return Err(CallError::Refused(why));
                }
            };
            responses.insert(key.clone(), response);
        }
        if responses.is_empty() {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        Ok(Some(responses).filter(|responses| !responses.is_empty()))
    }
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        self.connection.client.end(&self.open);
        if let Some((id, _)) = self.open.ids.get().filter(|_| !self.open.answered.is_cancelled())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let cancelled = CancelledNotificationParam::new(Some(id.clone()), None);
            let peer = self.connection.peer.clone();
            runtime.spawn(async move { peer.notify_cancelled(cancelled).await });
        }
    }
}

/// Whether a person says that they have been to each address that an error names.
async fn has_visited(data: Option<&Value>, job: &Job) -> bool {
    let addresses = data.map_or(&[][..], |data| list(&data["elicitations"]));
    for params in addresses {
        if job.elicit(params).await["action"] != "accept" {
            return false;
        }
    }
    !addresses.is_empty()
}

/// Some servers leave `content` out of a result that has none.
fn without_content(result: Value) -> Result<CallToolResult, CallError> {
    let is_empty = result
        .as_object()
        .is_some_and(|fields| fields.keys().all(|field| field == "_meta" || field == "resultType"));
    let whole = json!({"content": [], "_meta": result["_meta"]});
    let parsed = serde_json::from_value(whole).ok().filter(|_| is_empty);
    parsed.ok_or_else(|| CallError::Refused("its answer is no result of a tool".to_owned()))
}
