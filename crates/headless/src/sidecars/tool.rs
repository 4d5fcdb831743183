//! Sidecars' tools, as agents call them.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::{AgentSpec, Caller, SEARCH_TOOLS, Tool, ToolContext, ToolOutput};
use planck_ai::{Content, ToolSpec, nests_too_deeply};
use planck_config::{BUNDLED, Level, lock};
use planck_protocol::board::BoardService;
use planck_protocol::call::SidecarCall;
use planck_protocol::{keys, patch};
use planck_sandbox::mcp;
use rmcp::model::CallToolResult;
use serde_json::{Map, Value, json};

use super::card_answers::CardAnswers;
use super::catalog::{ListedTool, portable_name, widget_uri};
use super::client::Job;
use super::connection::CallError;
use super::elicitation::Asker;
use super::instructions::ABSOLUTE_PATHS;
use super::supervisor::Sidecar;
use super::{BoardStorage, Scope, Sidecars};

/// A widget's data is stored with the result, and sent with its event.
const MAX_WIDGET_DATA_BYTES: usize = 64_000;

impl Sidecars {
    /// Each tool under the name that models see. If two of the user's sidecars share a tool name,
    /// the later one's is prefixed with its sidecar's name.
    fn named_tools(&self) -> Vec<(Arc<Sidecar>, Arc<ListedTool>, ToolSpec)> {
        let (config, mut tools) = (self.project.config(), Vec::new());
        let (mut taken, mut follows_unlisted) =
            (HashSet::from(SEARCH_TOOLS.map(str::to_owned)), false);
        for sidecar in self.all() {
            // Read `has_listed` first, as the sidecar may come up between the two calls.
            let (has_listed, listed_tools) = (sidecar.has_listed(), sidecar.listed_tools());
            let long = |name: &str| portable_name(&format!("{}_{name}", sidecar.name));
            // Whether the user has turned off or denied each of the server's own tools so far.
            let mut is_shut_out = sidecar.has_own_tools();
            for listed_tool in &listed_tools {
                let Some(mut spec) = listed_tool.spec.clone() else { continue };
                // A sidecar before this one is down, and may have a tool of the same name. If
                // `permissions` has a rule for the long name, use that name, so that the rule applies.
                if follows_unlisted
                    && config.permissions.is_stricter_for(&long(&spec.name), &spec.name)
                {
                    spec.name = long(&spec.name);
                }
                while sidecar.name != BUNDLED && !taken.insert(spec.name.clone()) {
                    spec.name = long(&spec.name);
                }
                // The tool for resources comes last. It must not open a server that is shut out.
                if listed_tool.reads_resources
                    && is_shut_out
                    && !config.permissions.names(&spec.name.to_ascii_lowercase())
                    && !sidecar.config.tools.enables_by_name(&listed_tool.name)
                {
                    continue;
                }
                is_shut_out &= config.permissions.level(&spec.name) == Level::Deny;
                tools.push((sidecar.clone(), listed_tool.clone(), spec));
            }
            follows_unlisted |= !has_listed && sidecar.name != BUNDLED;
        }
        tools
    }

    pub fn bundled_tool_names(&self) -> Vec<String> {
        let tools = self.named_tools().into_iter();
        tools.filter(|(sidecar, ..)| sidecar.name == BUNDLED).map(|(.., spec)| spec.name).collect()
    }

    /// Those of the servers that the user has added.
    pub fn user_tool_names(&self) -> Vec<String> {
        self.user_tools().into_iter().map(|(_, name)| name).collect()
    }

    pub(super) fn user_tools(&self) -> Vec<(Arc<Sidecar>, String)> {
        let tools = self.named_tools().into_iter().filter(|(sidecar, ..)| sidecar.name != BUNDLED);
        tools.map(|(sidecar, _, spec)| (sidecar, spec.name)).collect()
    }

    /// The same tools, each with its server and the server's own name for it.
    pub fn tool_origins(&self) -> Vec<(String, (String, String))> {
        let tools = self.named_tools().into_iter().filter(|(sidecar, ..)| sidecar.name != BUNDLED);
        tools
            .map(|(it, listed, spec)| (spec.name, (it.name.clone(), listed.name.clone())))
            .collect()
    }

    /// `tools`, with the sidecars' added or put in their place. A side agent gets only its `owner`'s.
    pub fn add_tools(
        self: &Arc<Self>,
        mut tools: Vec<Arc<dyn Tool>>,
        team: &str,
        owner: Option<&str>,
    ) -> Vec<Arc<dyn Tool>> {
        for (sidecar, listed_tool, spec) in self.named_tools() {
            if owner.is_none_or(|owner| owner == sidecar.name) {
                let shadowed = tools.extract_if(.., |tool| tool.spec().name == spec.name).next();
                let sidecars = self.clone();
                let team = team.to_owned();
                let sidecar = sidecar.name.clone();
                let is_for_side_agent = owner.is_some();
                tools.push(Arc::new(SidecarTool {
                    sidecars,
                    team,
                    sidecar,
                    listed_tool,
                    spec,
                    shadowed,
                    is_for_side_agent,
                }));
            }
        }
        tools
    }

    /// A call's `planck/call`.
    pub(super) fn describe_call(&self, team: &str, caller: &Caller) -> SidecarCall {
        let workspace = || self.host.workspace.root().to_string_lossy().into_owned();
        SidecarCall {
            session: Some(caller.session.clone()),
            team: Some(team.to_owned()),
            agent: Some(caller.name.clone()),
            agent_id: Some(caller.agent_id.clone()),
            role: Some(caller.role.clone()),
            root: Some(caller.root.clone().unwrap_or_else(workspace)),
            ..SidecarCall::default()
        }
    }
}

struct SidecarTool {
    sidecars: Arc<Sidecars>,
    team: String,
    /// By name, since a change of its configuration replaces it.
    sidecar: String,
    listed_tool: Arc<ListedTool>,
    spec: ToolSpec,
    shadowed: Option<Arc<dyn Tool>>,
    /// The tool belongs to a side agent, which leads its own team but not the session's.
    is_for_side_agent: bool,
}

#[async_trait]
impl Tool for SidecarTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// A tool that replaces `edit` must keep its place in the order of calls.
    fn is_ordered(&self) -> bool {
        self.listed_tool.ordered || self.shadowed.as_ref().is_some_and(|tool| tool.is_ordered())
    }

    fn is_read_only(&self) -> bool {
        self.listed_tool.read_only && self.shadowed.as_ref().is_none_or(|tool| tool.is_read_only())
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput {
        // A replacement for `edit` or `write` that checks `path` would see none in a patch.
        let is_declared = self.spec.parameters["properties"].get(patch::FIELD).is_some();
        if self.shadowed.is_some() && arguments.get(patch::FIELD).is_some() && !is_declared {
            return ToolOutput::error("Not run: this tool takes no patch. Use its own arguments.");
        }
        let Some(sidecar) = self.sidecars.named(&self.sidecar) else {
            return ToolOutput::error(self.explain(&CallError::NotRunning));
        };
        let job = Job::new(sidecar.config.timeout, self.asker(&sidecar, &arguments, &context));
        let is_misled = sidecar.starts_elsewhere() && has_relative_path(&arguments);
        let mut output = tokio::select! {
            biased;
            never = job.show_progress() => never,
            output = self.run(&sidecar, arguments, context, &job) => output,
        };
        let notes = job.asker.iter().flat_map(|asker| std::mem::take(&mut *lock(&asker.notes)));
        let advice = (is_misled && output.is_error).then(|| format!("[{ABSOLUTE_PATHS}]"));
        output.content.extend(notes.chain(advice).map(Content::Text));
        output
    }
}

impl SidecarTool {
    /// None for the bundled sidecar, which neither asks nor reports progress.
    fn asker(&self, sidecar: &Sidecar, arguments: &Value, context: &ToolContext) -> Option<Asker> {
        (sidecar.name != BUNDLED).then_some(())?;
        let board =
            BoardStorage::of(&self.sidecars).map(|it| Box::new(it) as Box<dyn BoardService>);
        // Sorted, since a later worker may give the same arguments in another order.
        let mut arguments = arguments.clone();
        arguments.sort_all_objects();
        Some(Asker {
            context: context.clone(),
            server: sidecar.name.clone(),
            secrets: sidecar.config.secrets.clone(),
            call: format!("{} {arguments}", self.spec.name),
            card_answers: CardAnswers::new(self.sidecars.project.clone(), board),
            notes: Default::default(),
        })
    }

    async fn run(
        &self,
        sidecar: &Arc<Sidecar>,
        arguments: Value,
        context: ToolContext,
        job: &Arc<Job>,
    ) -> ToolOutput {
        let kept = self.shadowed.as_ref().map(|tool| (tool, arguments.clone()));
        let answer = tokio::select! {
            answer = Box::pin(self.ask(sidecar, arguments, &context, job)) => answer,
            () = context.interrupted() => {
                return ToolOutput::error("Interrupted while running. It may have had effects.");
            }
        };
        match (answer, kept) {
            (Ok((result, _)), Some((tool, arguments)))
                if mcp::meta(&result, keys::PASS).is_some() =>
            {
                tool.call(arguments, context).await
            }
            (Ok((mut result, is_caught_up)), kept) => {
                let kept = kept.filter(|_| self.sidecar == BUNDLED);
                let seen = kept.map(|(_, arguments)| seen_files(&result, &arguments, &context));
                let ui = self.widget(&result);
                // A widget's data is for the person, unless there is nothing else.
                let is_shown = ui.as_ref().is_some_and(|ui| ui.get("data").is_some());
                if is_shown && !result.content.is_empty() {
                    result.structured_content = None;
                }
                let mut output = mcp::output(result, context.takes_images);
                let partial =
                    "[This may be partial: not every stored message has reached the tool yet.]";
                output.content.extend((!is_caught_up).then(|| Content::Text(partial.to_owned())));
                output.ui = ui;
                output.with_notes(seen.unwrap_or_default())
            }
            // The bundled `read` only adds documents, and text must not wait for its container.
            (Err(CallError::NotRunning | CallError::Died), Some((tool, arguments)))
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

    /// Also says whether the sidecar had all the stored messages that the tool needs.
    async fn ask(
        &self,
        sidecar: &Arc<Sidecar>,
        arguments: Value,
        context: &ToolContext,
        job: &Arc<Job>,
    ) -> Result<(CallToolResult, bool), CallError> {
        let is_caught_up = !self.listed_tool.after_persistence
            || self.sidecars.deliver_now(Scope::Of(self.sidecar.clone())).await;
        // The wait for those messages does not count against the call.
        job.deadline.extend();
        let mut call_meta = SidecarCall {
            max_bytes: Some(context.max_bytes),
            images: Some(context.takes_images),
            shadows: Some(self.shadowed.is_some()),
            leads: Some(!self.is_for_side_agent && context.caller.role == AgentSpec::ORCHESTRATOR),
            ..self.sidecars.describe_call(&self.team, &context.caller)
        };
        // A user's replacement for a built-in may need what the built-in can ask of the team.
        if self.shadowed.is_some() && self.sidecar != BUNDLED {
            let info = context.caller_info().await;
            call_meta.may_run = Some(self.sidecars.project.config().may_run_commands(&info.tools));
            (call_meta.task, call_meta.task_cost) = (Some(info.task), Some(info.task_cost));
        }
        Ok((sidecar.call(&self.listed_tool, arguments, call_meta, job).await?, is_caught_up))
    }

    fn widget(&self, result: &CallToolResult) -> Option<Value> {
        let meta = json!(result.meta);
        let uri = widget_uri(&meta).or_else(|| self.listed_tool.widget.clone());
        let uri = uri.filter(|_| result.is_error != Some(true))?;
        let label = meta["ui"]["label"]
            .as_str()
            .or(self.listed_tool.title.as_deref())
            .unwrap_or(&self.spec.name);
        let mut ui = json!({"sidecar": self.sidecar, "uri": uri, "label": format!("{label:.200}")});
        let fits = |data: &&Value| {
            !nests_too_deeply(data) && data.to_string().len() <= MAX_WIDGET_DATA_BYTES
        };
        if let Some(data) = result.structured_content.as_ref().filter(fits) {
            ui["data"] = data.clone();
        }
        Some(ui)
    }

    fn explain(&self, fault: &CallError) -> String {
        let advice = match fault {
            CallError::NotRunning | CallError::Restarted => {
                ". The call was not made. Go on without this tool, and tell the user."
            }
            CallError::Died => ", which may have had effects. The next call starts it again.",
            CallError::TimedOut(_) => ". The call was cancelled, and may have had effects.",
            CallError::Refused(_) => "",
        };
        format!("The sidecar `{}` {fault}{advice}", self.sidecar)
    }
}

/// The version of the document that the bundled `read` has shown, which `write` will compare. A
/// partial read keeps an earlier version, since it does not show changes in the rest of the file.
fn seen_files(
    result: &CallToolResult,
    arguments: &Value,
    context: &ToolContext,
) -> Map<String, Value> {
    let is_past_start = |name: &&str| arguments[*name].as_f64().is_some_and(|it| it > 1.0);
    let is_part = ["offset", "column"].iter().any(is_past_start) || arguments["limit"].is_number();
    let files = mcp::meta(result, keys::FILES).and_then(Value::as_object);
    let mut files = files.cloned().unwrap_or_default();
    files.retain(|path, _| !is_part || !context.notes().contains_key(path));
    files
}

fn has_relative_path(arguments: &Value) -> bool {
    let mut texts = arguments.as_object().into_iter().flatten().filter_map(|(_, it)| it.as_str());
    texts.any(|text| text == "." || text.starts_with("./") || text.starts_with("../"))
}
