//! The bundled sidecar's tools, for an outside agent that is in none of Planck's teams.

use std::sync::Arc;

use planck_ai::ToolSpec;
use planck_config::{BUNDLED, Error};
use planck_protocol::call::SidecarCall;
use planck_sandbox::mcp;
use serde_json::Value;

use super::client::Job;
use super::supervisor::Sidecar;
use super::{Scope, Sidecars};
use crate::sessionless_usage::collect_embeddings;

impl Sidecars {
    /// None if the program has no bundled sidecar.
    pub async fn bundled_specs(&self) -> Option<Vec<ToolSpec>> {
        Some(self.bundled().await?.listed_tools().iter().filter_map(|it| it.spec.clone()).collect())
    }

    /// Calls a bundled tool as the agent `caller`, without checking permissions. Masks the result
    /// or error.
    pub async fn call_bundled(
        self: &Arc<Self>,
        caller: &str,
        tool: &str,
        arguments: Value,
    ) -> Result<String, Error> {
        let unknown = || Error::NotFound(format!("there is no tool `{tool}`"));
        let sidecar = self.bundled().await.ok_or_else(unknown)?;
        let mut listed_tools = sidecar.listed_tools().into_iter();
        let listed_tool =
            listed_tools.find(|it| it.spec.is_some() && it.name == tool).ok_or_else(unknown)?;
        // A search may embed, and no session has checked the budget for this caller.
        collect_embeddings(&self.project, &self.database).await;
        let is_caught_up =
            !listed_tool.after_persistence || self.deliver_now(Scope::Of(BUNDLED.to_owned())).await;
        let call_meta = SidecarCall {
            agent: Some(caller.to_owned()),
            leads: Some(true),
            ..SidecarCall::default()
        };
        let job = Job::new(sidecar.config.timeout, None);
        let called = sidecar.call(&listed_tool, arguments, call_meta, &job).await;
        let result = called.map_err(|fault| Error::Failed(format!("the sidecar {fault}")))?;
        let text = self.project.mask(&mcp::text(&result)).into_owned();
        match result.is_error {
            Some(true) => Err(Error::Failed(text)),
            _ if is_caught_up => Ok(text),
            _ => Ok(text + "\n[This may be partial: the latest messages are not indexed yet.]"),
        }
    }

    async fn bundled(&self) -> Option<Arc<Sidecar>> {
        let sidecar = self.configured().into_iter().find(|sidecar| sidecar.name == BUNDLED)?;
        sidecar.ready().await;
        Some(sidecar)
    }
}
