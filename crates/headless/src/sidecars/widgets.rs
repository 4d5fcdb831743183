//! What a page needs to show a sidecar's widget: its HTML, its actions and word of its changes.

use std::sync::Arc;

use planck_config::{BUNDLED, Error};
use planck_protocol::board::{self, BoardService};
use rmcp::model::{CallToolResult, ContentBlock, ReadResourceRequestParams, ResourceContents};
use serde_json::{Value, json};

use super::handle::{ResourceChanges, SidecarHandle, TIME_LIMIT};
use super::{BoardStorage, Sidecars};

/// An MCP App that a sidecar renders. A `tool_end` event's `ui` names one.
#[derive(Clone)]
pub struct Widget {
    sidecar: SidecarHandle,
    uri: String,
}

/// Tells when a [`Widget`] is to be rendered again.
pub struct WidgetChanges(ResourceChanges);

impl Widget {
    pub(crate) fn open(sidecars: &Arc<Sidecars>, sidecar: &str, uri: &str) -> Result<Self, Error> {
        if !uri.starts_with("ui://") {
            return Err(Error::Invalid("a widget's `uri` starts with ui://".to_owned()));
        }
        let sidecar = SidecarHandle::new(sidecars, sidecar);
        sidecar.current().map(|_| Self { sidecar, uri: uri.to_owned() })
    }

    /// A whole page, which is the sidecar's and not to be trusted: show it only in a sandboxed frame.
    pub async fn html(&self) -> Result<String, Error> {
        let sidecar = self.sidecar.current()?;
        let reading = sidecar.ask(TIME_LIMIT, true, |connection| async move {
            let request = ReadResourceRequestParams::new(&self.uri);
            connection.answer(connection.peer.read_resource(request)).await
        });
        let read = reading.await;
        match read.map_err(|fault| self.sidecar.failure(fault))?.contents.into_iter().next() {
            Some(ResourceContents::TextResourceContents { text, .. }) => Ok(text),
            _ => Err(Error::NotFound(format!("`{}` has no text", self.uri))),
        }
    }

    /// Calls a tool that its sidecar has opened to widgets, and returns MCP's result.
    pub async fn act(&self, tool: &str, arguments: Value) -> Result<Value, Error> {
        let SidecarHandle { sidecars, name } = &self.sidecar;
        if let Some(storage) =
            BoardStorage::of(sidecars).filter(|_| name == BUNDLED && tool == board::TOOL)
        {
            return Ok(json!(ask_board(&storage, arguments).await?));
        }
        let action = self.sidecar.tool(tool).await?.filter(|listed| listed.for_widgets);
        let missing = || Error::NotFound(format!("sidecar `{name}` has no action `{tool}`"));
        Ok(json!(self.sidecar.call(&action.ok_or_else(missing)?, arguments).await?))
    }

    /// Starts to follow it.
    pub fn changes(&self) -> WidgetChanges {
        WidgetChanges(self.sidecar.changes(&self.uri))
    }
}

impl WidgetChanges {
    /// Waits until the widget may have changed. Every connection to the sidecar, including the
    /// first, counts as a change, so none is missed. Fails once the sidecar is no longer
    /// configured.
    pub async fn next(&mut self) -> Result<(), Error> {
        self.0.next().await
    }
}

/// The kanban's requests take the same way as the harness's own.
async fn ask_board(storage: &BoardStorage, arguments: Value) -> Result<CallToolResult, Error> {
    let request = serde_json::from_value(arguments)
        .map_err(|error| Error::Invalid(format!("the board takes no such request: {error}")))?;
    Ok(match storage.answer(request).await {
        Ok(answer) => CallToolResult::success(vec![ContentBlock::text(answer)]),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(json!(error).to_string())]),
    })
}
