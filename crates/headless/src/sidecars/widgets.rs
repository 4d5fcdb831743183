//! What a page needs to show a sidecar's widget: its HTML, its actions and word of its changes.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ReadResourceRequestParams, ResourceContents, SubscribeRequestParams};
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{sleep, timeout};

use super::connection::{Connection, Fault};
use super::supervisor::Sidecar;
use crate::Error;
use crate::planck::Core;

pub(super) const MEDIA_TYPE: &str = "text/html;profile=mcp-app";
const TIME_LIMIT: Duration = Duration::from_secs(30);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// An MCP App that a sidecar renders. A `tool_end` event's `ui` names one.
#[derive(Clone)]
pub struct Widget {
    core: Arc<Core>,
    sidecar: String,
    uri: String,
}

/// Tells when a [`Widget`] is to be rendered again.
pub struct WidgetChanges {
    widget: Widget,
    subscription: Option<(Arc<Connection>, Receiver<String>)>,
}

impl Widget {
    pub(crate) fn open(core: &Arc<Core>, sidecar: &str, uri: &str) -> Result<Self, Error> {
        if !uri.starts_with("ui://") {
            return Err(Error::Invalid("a widget's `uri` starts with ui://".to_owned()));
        }
        let widget = Self { core: core.clone(), sidecar: sidecar.to_owned(), uri: uri.to_owned() };
        widget.sidecar().map(|_| widget)
    }

    /// A whole page, which is the sidecar's and not to be trusted: show it only in a sandboxed frame.
    pub async fn html(&self) -> Result<String, Error> {
        let sidecar = self.sidecar()?;
        let reading = sidecar.ask(TIME_LIMIT, true, |connection| async move {
            let request = ReadResourceRequestParams::new(&self.uri);
            connection.answer(connection.peer.read_resource(request)).await
        });
        let read = reading.await;
        match read.map_err(|fault| self.failure(fault))?.contents.into_iter().next() {
            Some(ResourceContents::TextResourceContents { text, .. }) => Ok(text),
            _ => Err(Error::NotFound(format!("`{}` has no text", self.uri))),
        }
    }

    /// Calls a tool that its sidecar has opened to widgets, and gives MCP's result.
    pub async fn act(&self, tool: &str, arguments: Value) -> Result<Value, Error> {
        let sidecar = self.sidecar()?;
        sidecar.ready().await;
        // One that has never started has listed nothing, which does not mean that it lacks the tool.
        if sidecar.offers().is_empty() {
            let started = sidecar.ask(TIME_LIMIT, true, |_| async { Ok(()) }).await;
            started.map_err(|fault| self.failure(fault))?;
        }
        let offer =
            sidecar.offers().into_iter().find(|offer| offer.name == tool && offer.for_widgets);
        let offer = offer.ok_or_else(|| {
            Error::NotFound(format!("sidecar `{}` has no action `{tool}`", self.sidecar))
        })?;
        let about = json!({"root": self.core.workspace.root().to_string_lossy(), "may_run": true});
        let result = sidecar.call(&offer, arguments, about, sidecar.config.timeout).await;
        result.map(|result| json!(result)).map_err(|fault| self.failure(fault))
    }

    /// Starts to follow it.
    pub fn changes(&self) -> WidgetChanges {
        WidgetChanges { widget: self.clone(), subscription: None }
    }

    fn sidecar(&self) -> Result<Arc<Sidecar>, Error> {
        let found = self.core.configured_sidecars().into_iter().find(|it| it.name == self.sidecar);
        found.ok_or_else(|| Error::NotFound(format!("there is no sidecar `{}`", self.sidecar)))
    }

    fn failure(&self, fault: Fault) -> Error {
        let text = format!("sidecar `{}` {fault}", self.sidecar);
        if matches!(fault, Fault::Refused(_)) { Error::Invalid(text) } else { Error::Failed(text) }
    }
}

impl WidgetChanges {
    /// Waits until it may have changed. That includes each time that its sidecar is reached anew,
    /// the first time too, so no change is missed. Fails once the sidecar is no longer configured.
    pub async fn next(&mut self) -> Result<(), Error> {
        while let Some((connection, changes)) = &mut self.subscription {
            let change = tokio::select! {
                change = changes.recv() => change,
                () = connection.lost() => Err(RecvError::Closed),
            };
            match change {
                Ok(uri) if uri != self.widget.uri => {}
                Ok(_) | Err(RecvError::Lagged(_)) => return Ok(()),
                Err(RecvError::Closed) => {
                    self.subscription = None;
                    sleep(RECONNECT_PAUSE).await;
                }
            }
        }
        while self.subscription.is_none() {
            match self.subscribe(self.widget.sidecar()?).await {
                Ok(subscription) => self.subscription = Some(subscription),
                Err(_) => sleep(RECONNECT_PAUSE).await,
            }
        }
        Ok(())
    }

    async fn subscribe(
        &self,
        sidecar: Arc<Sidecar>,
    ) -> Result<(Arc<Connection>, Receiver<String>), Fault> {
        let connection = sidecar.connection(false).await?;
        let changes = connection.changes();
        #[allow(deprecated, reason = "it is how the revision of MCP that we ask for subscribes")]
        let asked = connection.peer.subscribe(SubscribeRequestParams::new(&self.widget.uri));
        match timeout(TIME_LIMIT, connection.answer(asked)).await {
            Ok(Err(fault @ (Fault::Died | Fault::Restarted))) => Err(fault),
            // Many servers have no subscriptions, and some give notice without one.
            _ => Ok((connection, changes)),
        }
    }
}
