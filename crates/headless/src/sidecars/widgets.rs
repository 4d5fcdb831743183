//! What a page needs to show a sidecar's widget: its HTML, its actions and word of its changes.

use std::sync::Arc;
use std::time::Duration;

use planck_config::Error;
use planck_protocol::call::SidecarCall;
use rmcp::model::{
    CallToolResult, ReadResourceRequestParams, ResourceContents, SubscribeRequestParams,
};
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{sleep, timeout};

use super::Sidecars;
use super::connection::{CallError, Connection};
use super::supervisor::Sidecar;

pub(super) const MEDIA_TYPE: &str = "text/html;profile=mcp-app";
const TIME_LIMIT: Duration = Duration::from_secs(30);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// A sidecar by its name. It stays valid when a change of configuration replaces the sidecar.
#[derive(Clone)]
pub(crate) struct SidecarHandle {
    sidecars: Arc<Sidecars>,
    name: String,
}

/// An MCP App that a sidecar renders. A `tool_end` event's `ui` names one.
#[derive(Clone)]
pub struct Widget {
    sidecar: SidecarHandle,
    uri: String,
}

/// Tells when a [`Widget`] is to be rendered again.
pub struct WidgetChanges {
    sidecar: SidecarHandle,
    uri: String,
    subscription: Option<(Arc<Connection>, Receiver<String>)>,
}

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
        self.sidecar.call_action(tool, arguments).await.map(|result| json!(result))
    }

    /// Starts to follow it.
    pub fn changes(&self) -> WidgetChanges {
        self.sidecar.changes(&self.uri)
    }
}

impl SidecarHandle {
    pub fn new(sidecars: &Arc<Sidecars>, name: &str) -> Self {
        Self { sidecars: sidecars.clone(), name: name.to_owned() }
    }

    /// Calls a tool that is meant for programs and not for models, with a person's rights.
    pub async fn call_action(&self, tool: &str, arguments: Value) -> Result<CallToolResult, Error> {
        let sidecar = self.current()?;
        sidecar.ready().await;
        // A sidecar that has never started has listed no tools, so start it before looking.
        if sidecar.listed_tools().is_empty() {
            let started = sidecar.ask(TIME_LIMIT, true, |_| async { Ok(()) }).await;
            started.map_err(|fault| self.failure(fault))?;
        }
        let listed_tool = sidecar
            .listed_tools()
            .into_iter()
            .find(|listed_tool| listed_tool.name == tool && listed_tool.for_widgets);
        let listed_tool = listed_tool.ok_or_else(|| {
            Error::NotFound(format!("sidecar `{}` has no action `{tool}`", self.name))
        })?;
        let root = Some(self.sidecars.host.workspace.root().to_string_lossy().into_owned());
        let call_meta = SidecarCall { root, may_run: Some(true), ..SidecarCall::default() };
        let result = sidecar.call(&listed_tool, arguments, call_meta, sidecar.config.timeout).await;
        result.map_err(|fault| self.failure(fault))
    }

    /// Subscribes to the resource with this URI.
    pub fn changes(&self, uri: &str) -> WidgetChanges {
        WidgetChanges { sidecar: self.clone(), uri: uri.to_owned(), subscription: None }
    }

    fn current(&self) -> Result<Arc<Sidecar>, Error> {
        let found = self.sidecars.configured().into_iter().find(|it| it.name == self.name);
        found.ok_or_else(|| Error::NotFound(format!("there is no sidecar `{}`", self.name)))
    }

    fn failure(&self, fault: CallError) -> Error {
        let text = format!("sidecar `{}` {fault}", self.name);
        if matches!(fault, CallError::Refused(_)) {
            Error::Invalid(text)
        } else {
            Error::Failed(text)
        }
    }
}

impl WidgetChanges {
    /// Waits until the widget may have changed. Every connection to the sidecar, including the
    /// first, counts as a change, so none is missed. Fails once the sidecar is no longer
    /// configured.
    pub async fn next(&mut self) -> Result<(), Error> {
        while let Some((connection, changes)) = &mut self.subscription {
            let change = tokio::select! {
                change = changes.recv() => change,
                () = connection.lost() => Err(RecvError::Closed),
            };
            match change {
                Ok(uri) if uri != self.uri => {}
                Ok(_) | Err(RecvError::Lagged(_)) => return Ok(()),
                Err(RecvError::Closed) => {
                    self.subscription = None;
                    sleep(RECONNECT_PAUSE).await;
                }
            }
        }
        while self.subscription.is_none() {
            match self.subscribe(self.sidecar.current()?).await {
                Ok(subscription) => self.subscription = Some(subscription),
                Err(_) => sleep(RECONNECT_PAUSE).await,
            }
        }
        Ok(())
    }

    async fn subscribe(
        &self,
        sidecar: Arc<Sidecar>,
    ) -> Result<(Arc<Connection>, Receiver<String>), CallError> {
        let connection = sidecar.connection(false).await?;
        let changes = connection.changes();
        #[allow(deprecated, reason = "it is how the revision of MCP that we ask for subscribes")]
        let asked = connection.peer.subscribe(SubscribeRequestParams::new(&self.uri));
        match timeout(TIME_LIMIT, connection.answer(asked)).await {
            Ok(Err(fault @ (CallError::Died | CallError::Restarted))) => Err(fault),
            // Ignore other failures: many servers have no subscriptions, and some notify without
            // one.
            _ => Ok((connection, changes)),
        }
    }
}
