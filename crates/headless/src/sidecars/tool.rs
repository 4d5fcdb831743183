//! Sidecars' tools, as agents call them.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::{AgentSpec, Caller, Tool, ToolContext, ToolOutput};
use planck_ai::{Content, ToolSpec, nests_too_deeply};
use rmcp::model::CallToolResult;
use serde_json::{Value, json};

use super::Scope;
use super::catalog::{Offer, portable_name, widget_uri};
use super::connection::Fault;
use super::supervisor::Sidecar;
use crate::config::BUNDLED;
use crate::config::permissions::Level;
use crate::planck::Core;
use crate::tools::mcp;

/// A widget's data is stored with the result, and sent with its event.
const MAX_WIDGET_DATA_BYTES: usize = 64_000;

impl Core {
    /// Each tool under the name that models know it by. Where two of the user's share a name, the
    /// later one has its sidecar's before it.
    fn named_sidecar_tools(&self) -> Vec<(Arc<Sidecar>, Arc<Offer>, ToolSpec)> {
        let (shelf, mut tools) = (self.library.current(), Vec::new());
        let (mut taken, mut follows_unlisted) = (HashSet::new(), false);
        for sidecar in self.sidecars.all() {
            // In this order, as it may come up in between.
            let (has_listed, offers) = (sidecar.has_listed(), sidecar.offers());
            let long = |name: &str| portable_name(&format!("{}_{name}", sidecar.name));
            for offer in &offers {
                let Some(mut spec) = offer.spec.clone() else { continue };
                // The plain name may be that of a sidecar that is down, and the guard this one's.
                if follows_unlisted
                    && shelf.config.permissions.singles_out(&long(&spec.name), &spec.name)
                {
                    spec.name = long(&spec.name);
                }
                while sidecar.name != BUNDLED && !taken.insert(spec.name.clone()) {
                    spec.name = long(&spec.name);
                }
                tools.push((sidecar.clone(), offer.clone(), spec));
            }
            follows_unlisted |= !has_listed && sidecar.name != BUNDLED;
        }
        tools
    }

    pub fn sidecar_tool_names(&self) -> Vec<String> {
        self.named_sidecar_tools().into_iter().map(|(_, _, spec)| spec.name).collect()
    }

    /// Those of the servers that the user has added.
    pub fn users_sidecar_tool_names(&self) -> Vec<String> {
        let tools = self.named_sidecar_tools().into_iter();
        tools.filter(|(sidecar, ..)| sidecar.name != BUNDLED).map(|(.., spec)| spec.name).collect()
    }

    /// `tools`, with the sidecars' added or put in their place. A side agent gets only its `owner`'s.
    pub fn with_sidecar_tools(
        self: &Arc<Self>,
        mut tools: Vec<Arc<dyn Tool>>,
        team: &str,
        owner: Option<&str>,
    ) -> Vec<Arc<dyn Tool>> {
        for (sidecar, offer, spec) in self.named_sidecar_tools() {
            if owner.is_none_or(|owner| owner == sidecar.name) {
                let shadowed = tools.extract_if(.., |tool| tool.spec().name == spec.name).next();
                let (core, team, sidecar) = (self.clone(), team.to_owned(), sidecar.name.clone());
                let is_aside = owner.is_some();
                tools.push(Arc::new(SidecarTool {
                    core,
                    team,
                    sidecar,
                    offer,
                    spec,
                    shadowed,
                    is_aside,
                }));
            }
        }
        tools
    }

    /// A call's `planck/call`.
    pub(super) fn about(&self, team: &str, caller: &Caller) -> Value {
        json!({
            "session": caller.session,
            "team": team,
            "agent": caller.name,
            "agent_id": caller.agent_id,
            "role": caller.role,
            "root": caller.root.as_deref().map_or_else(|| self.workspace.root().to_string_lossy(), Into::into),
        })
    }
}

struct SidecarTool {
    core: Arc<Core>,
    team: String,
    /// By name, since a change of its configuration replaces it.
    sidecar: String,
    offer: Arc<Offer>,
    spec: ToolSpec,
    shadowed: Option<Arc<dyn Tool>>,
    /// It is a side agent's, which leads a team of its own but not the session's.
    is_aside: bool,
}

#[async_trait]
impl Tool for SidecarTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// A tool that replaces `edit` must keep its place in the order of calls.
    fn is_ordered(&self) -> bool {
        self.offer.ordered || self.shadowed.as_ref().is_some_and(|tool| tool.is_ordered())
    }

    fn is_read_only(&self) -> bool {
        self.offer.read_only && self.shadowed.as_ref().is_none_or(|tool| tool.is_read_only())
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput {
        let kept = self.shadowed.as_ref().map(|tool| (tool, arguments.clone()));
        let answer = tokio::select! {
            answer = self.ask(arguments, &context) => answer,
            () = context.interrupted() => {
                return ToolOutput::error("Interrupted while running. It may have had effects.");
            }
        };
        match (answer, kept) {
            (Ok((result, _)), Some((tool, arguments)))
                if mcp::meta(&result, "planck/pass").is_some() =>
            {
                tool.call(arguments, context).await
            }
            (Ok((mut result, is_informed)), _) => {
                let ui = self.widget(&result);
                // A widget's data is for the person, unless there is nothing else.
                let is_shown = ui.as_ref().is_some_and(|ui| ui.get("data").is_some());
                if is_shown && !result.content.is_empty() {
                    result.structured_content = None;
                }
                let mut output = mcp::output(result, context.takes_images);
                let partial =
                    "[This may be partial: not every stored message has reached the tool yet.]";
                output.content.extend((!is_informed).then(|| Content::Text(partial.to_owned())));
                output.ui = ui;
                output
            }
            // The bundled `read` only adds documents, and text must not wait for its container.
            (Err(Fault::NotRunning | Fault::Died), Some((tool, arguments)))
                if self.sidecar == BUNDLED =>
            {
                let mut output = tool.call(arguments, context).await;
                let note = "[The sidecar is not running, so no document can be read until it is.]";
                output.content.extend(output.is_error.then(|| Content::Text(note.to_owned())));
                output
            }
            (Err(fault), _) => ToolOutput::error(self.explain(&fault)),
        }
    }
}

impl SidecarTool {
    /// Also says whether the sidecar had all the stored messages that the tool needs.
    async fn ask(
        &self,
        arguments: Value,
        context: &ToolContext,
    ) -> Result<(CallToolResult, bool), Fault> {
        let sidecar = self.core.sidecars.named(&self.sidecar).ok_or(Fault::NotRunning)?;
        let is_informed = !self.offer.after_persistence
            || self.core.deliver_now(Scope::Of(self.sidecar.clone())).await;
        let mut about = self.core.about(&self.team, &context.caller);
        about["max_bytes"] = context.max_bytes.into();
        about["images"] = context.takes_images.into();
        about["shadows"] = self.shadowed.is_some().into();
        about["leads"] = (!self.is_aside && context.caller.role == AgentSpec::ORCHESTRATOR).into();
        if self.spec.name.starts_with("bd_") {
            self.add_standing(&mut about, context).await;
        }
        Ok((
            sidecar.call(&self.offer, arguments, about, sidecar.config.timeout).await?,
            is_informed,
        ))
    }

    /// What the board's rules ask of a caller.
    async fn add_standing(&self, about: &mut Value, context: &ToolContext) {
        let (standing, config) =
            (context.standing().await, self.core.library.current().config.clone());
        let is_open = config.allows("bash") && config.permissions.level("bash") != Level::Deny;
        about["may_run"] = (is_open && standing.tools.iter().any(|tool| tool == "bash")).into();
        if self.spec.name == "bd_done" {
            about["task"] = standing.task.into();
            about["task_cost"] = standing.task_cost.into();
        }
    }

    fn widget(&self, result: &CallToolResult) -> Option<Value> {
        let meta = json!(result.meta);
        let uri = widget_uri(&meta).or_else(|| self.offer.widget.clone());
        let uri = uri.filter(|_| result.is_error != Some(true))?;
        let label =
            meta["ui"]["label"].as_str().or(self.offer.title.as_deref()).unwrap_or(&self.spec.name);
        let mut ui = json!({"sidecar": self.sidecar, "uri": uri, "label": format!("{label:.200}")});
        let fits = |data: &&Value| {
            !nests_too_deeply(data) && data.to_string().len() <= MAX_WIDGET_DATA_BYTES
        };
        if let Some(data) = result.structured_content.as_ref().filter(fits) {
            ui["data"] = data.clone();
        }
        Some(ui)
    }

    fn explain(&self, fault: &Fault) -> String {
        let advice = match fault {
            Fault::NotRunning | Fault::Restarted => {
                ". The call was not made. Go on without this tool, and tell the user."
            }
            Fault::Died => ", which may have had effects. The next call starts it again.",
            Fault::Late(_) => ". The call was cancelled, and may have had effects.",
            Fault::Refused(_) => "",
        };
        format!("The sidecar `{}` {fault}{advice}", self.sidecar)
    }
}
