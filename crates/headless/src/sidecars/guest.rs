//! The bundled sidecar's tools, for an agent that is in none of Planck's teams.

use std::sync::Arc;

use planck_agent::Permission;
use planck_ai::ToolSpec;
use serde_json::{Value, json};

use super::Scope;
use super::supervisor::Sidecar;
use crate::config::BUNDLED;
use crate::tools::mcp;
use crate::{Error, Planck};

impl Planck {
    /// The batteries' tools that `PLANCK_TOOLS` leaves.
    pub async fn battery_tools(&self) -> Vec<ToolSpec> {
        let config = self.0.library.refresh().await.config.clone();
        let offers = self.bundled().await.into_iter().flat_map(|sidecar| sidecar.offers());
        offers.filter_map(|it| it.spec.clone()).filter(|spec| config.allows(&spec.name)).collect()
    }

    /// Calls one of [`battery_tools`](Self::battery_tools) for the outside agent named `caller`. It
    /// has an orchestrator's rights on the board, and `permissions` binds it as it does any agent,
    /// with nobody to ask.
    pub async fn call_battery(
        &self,
        caller: &str,
        tool: &str,
        arguments: Value,
    ) -> Result<String, Error> {
        let unknown = || Error::NotFound(format!("there is no tool `{tool}`"));
        self.0.library.refresh().await;
        let sidecar = self.bundled().await.ok_or_else(unknown)?;
        let mut offers = sidecar.offers().into_iter();
        let offer = offers.find(|it| it.spec.is_some() && it.name == tool).ok_or_else(unknown)?;
        self.clear_for_guest(tool).await?;
        let is_informed =
            !offer.after_persistence || self.0.deliver_now(Scope::Of(BUNDLED.to_owned())).await;
        let may_run = !arguments["check"].is_null() && self.clear_for_guest("bash").await.is_ok();
        let about = json!({"agent": caller, "leads": true, "may_run": may_run});
        let called = sidecar.call(&offer, arguments, about, sidecar.config.timeout).await;
        let result = called.map_err(|fault| Error::Failed(format!("the sidecar {fault}")))?;
        let text = self.0.mask(&mcp::text(&result)).into_owned();
        match result.is_error {
            Some(true) => Err(Error::Failed(text)),
            _ if is_informed => Ok(text),
            _ => Ok(text + "\n[This may be partial: the latest messages are not indexed yet.]"),
        }
    }

    async fn clear_for_guest(&self, tool: &str) -> Result<(), Error> {
        let why = match self.0.permission(tool).await {
            _ if !self.0.library.current().config.allows(tool) => {
                format!("PLANCK_TOOLS leaves out `{tool}`")
            }
            Permission::Allow => return Ok(()),
            Permission::Ask(why) => format!("{why}, and only a person may approve"),
            _ => format!("`permissions` in config.json denies `{tool}`"),
        };
        Err(Error::Invalid(format!("not run: {why}")))
    }

    async fn bundled(&self) -> Option<Arc<Sidecar>> {
        let mut sidecars = self.0.configured_sidecars().into_iter();
        let sidecar = sidecars.find(|sidecar| sidecar.name == BUNDLED)?;
        sidecar.ready().await;
        Some(sidecar)
    }
}
