//! Requests to a sidecar that come from Planck itself, and not from an agent.

use std::sync::Arc;
use std::time::Duration;

use planck_config::Error;
use planck_protocol::call::SidecarCall;
use rmcp::model::{CallToolResult, SubscribeRequestParams};
use serde_json::Value;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Sidecars;
use super::catalog::ListedTool;
use super::client::Job;
use super::connection::{CallError, Connection};
use super::supervisor::Sidecar;

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(30);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// A sidecar by its name. It stays valid when a change of configuration replaces the sidecar.
#[derive(Clone)]
pub(super) struct SidecarHandle {
    pub sidecars: Arc<Sidecars>,
    pub name: String,
}

/// Tells when a sidecar reports one of its resources as updated.
pub(crate) struct ResourceChanges {
    sidecar: SidecarHandle,
    uri: String,
    subscription: Option<(Arc<Connection>, Receiver<String>)>,
    listening: Option<AbortOnDropHandle<()>>,
}

impl SidecarHandle {
    pub fn new(sidecars: &Arc<Sidecars>, name: &str) -> Self {
        Self { sidecars: sidecars.clone(), name: name.to_owned() }
    }

    /// None if the sidecar has no such tool.
    pub async fn tool(&self, name: &str) -> Result<Option<Arc<ListedTool>>, Error> {
        let sidecar = self.current()?;
        sidecar.ready().await;
        // A sidecar that has never started has listed no tools, so start it before looking.
        if sidecar.listed_tools().is_empty() {
            let started = sidecar.ask(TIME_LIMIT, true, |_| async { Ok(()) }).await;
            started.map_err(|fault| self.failure(fault))?;
        }
        Ok(sidecar.listed_tools().into_iter().find(|tool| tool.name == name))
    }

    /// Calls `tool` with a person's rights.
    pub async fn call(
        &self,
        tool: &Arc<ListedTool>,
        arguments: Value,
    ) -> Result<CallToolResult, Error> {
        let sidecar = self.current()?;
        let root = Some(self.sidecars.host.workspace.root().to_string_lossy().into_owned());
        let call_meta = SidecarCall { root, may_run: Some(true), ..SidecarCall::default() };
        let job = Job::new(sidecar.config.timeout, None);
        let result = sidecar.call(tool, arguments, call_meta, &job).await;
        result.map_err(|fault| self.failure(fault))
    }

    /// Subscribes to the resource with this URI.
    pub fn changes(&self, uri: &str) -> ResourceChanges {
        ResourceChanges {
            sidecar: self.clone(),
            uri: uri.to_owned(),
            subscription: None,
            listening: None,
        }
    }

    pub fn current(&self) -> Result<Arc<Sidecar>, Error> {
        let found = self.sidecars.configured().into_iter().find(|it| it.name == self.name);
        found.ok_or_else(|| Error::NotFound(format!("there is no sidecar `{}`", self.name)))
    }

    pub fn failure(&self, fault: CallError) -> Error {
        let text = format!("sidecar `{}` {fault}", self.name);
        if matches!(fault, CallError::Refused(_)) {
            Error::Invalid(text)
        } else {
            Error::Failed(text)
        }
    }
}

impl ResourceChanges {
    /// Waits until the resource may have changed. Every connection to the sidecar, including the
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
            let sidecar = self.sidecar.current()?;
            match self.subscribe(sidecar).await {
                Ok(subscription) => self.subscription = Some(subscription),
                Err(_) => sleep(RECONNECT_PAUSE).await,
            }
        }
        Ok(())
    }

    async fn subscribe(
        &mut self,
        sidecar: Arc<Sidecar>,
    ) -> Result<(Arc<Connection>, Receiver<String>), CallError> {
        let connection = sidecar.connection(false).await?;
        let changes = connection.changes();
        if connection.needs_listening() {
            let (listener, uri) = (connection.clone(), self.uri.clone());
            let listening = tokio::spawn(async move { listener.listen(Some(&uri)).await });
            self.listening = Some(AbortOnDropHandle::new(listening));
            return Ok((connection, changes));
        }
        #[allow(deprecated, reason = "it is how MCP subscribes before 2026-07-28")]
        let asked = connection.peer.subscribe(SubscribeRequestParams::new(&self.uri));
        match timeout(TIME_LIMIT, connection.answer(asked)).await {
            Ok(Err(fault @ (CallError::Died | CallError::Restarted))) => Err(fault),
            // Ignore other failures: many servers have no subscriptions, and some notify without
            // one.
            _ => Ok((connection, changes)),
        }
    }
}
