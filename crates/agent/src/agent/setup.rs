//! Gives a turn its model and tools, and starts a new context if they have changed.

use std::fmt::Write;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;

use super::granted::GrantedTools;
use super::{Agent, Turn, TurnError};
use crate::record::{Briefings, Entry, InputMessage, Prefix};
use crate::spec::AgentKind;
use crate::text::head_and_tail;
use crate::tool_list::ToolList;
use crate::{ModelEntry, Tool, ToolRole, TurnStart, tools};

const MAX_NEW_NAMES_BYTES: usize = 1_000;

impl Agent {
    pub(super) async fn prepare_turn(&mut self, start: TurnStart) -> Result<Turn, TurnError> {
        let model = self.resources.model(&start.spec.model).map_err(TurnError::Failed)?;
        let tools = self.current_tools(&start).await?;
        let mut turn = Turn {
            start,
            model,
            tools,
            began: SystemTime::now(),
            began_context: false,
            unfinished: Default::default(),
        };
        turn.began_context = self.keep_or_renew_prefix(&turn).await?;
        Ok(turn)
    }

    /// Takes up a change to the host's tools between two rounds. A new context starts only if the
    /// listed tools differ.
    pub(super) async fn refresh_tools(&mut self, turn: &mut Turn) -> Result<(), TurnError> {
        let revision = turn.start.cancel.run_until_cancelled(self.resources.tools_revision()).await;
        if revision.ok_or(TurnError::Interrupted)? == turn.tools.revision {
            return Ok(());
        }
        let tools = self.current_tools(&turn.start).await?;
        let new = Vec::from_iter(tools.unlisted_since(&turn.tools)).join(", ");
        turn.tools = tools;
        self.keep_or_renew_prefix(turn).await?;
        if !new.is_empty() {
            let new = head_and_tail(&new, MAX_NEW_NAMES_BYTES, "");
            let notice = InputMessage::notice(format!("find_tools now also finds: {new}."));
            self.record(Entry::Input(notice)).await?;
        }
        Ok(())
    }

    /// Also shows the warnings that are new.
    async fn current_tools(&self, start: &TurnStart) -> Result<GrantedTools, TurnError> {
        let asked = async { (self.resources.tools_revision().await, self.resources.tools().await) };
        let asked = start.cancel.run_until_cancelled(asked).await;
        let (revision, available) = asked.ok_or(TurnError::Interrupted)?;
        let (mut tools, warnings) = self.grant(start, &available.map_err(TurnError::Failed)?);
        tools.revision = revision;
        tools.search_if_many(self.resources.tool_groups());
        let are_new = self.history.prefix().is_none_or(|prefix| tools.listed().ne(&*prefix.tools));
        let warnings = warnings.into_iter().filter(|_| are_new);
        for warning in self.resources.warnings(&start.spec).into_iter().chain(warnings) {
            self.notify(warning).await?;
        }
        Ok(tools)
    }

    pub(super) async fn switch_model(
        &mut self,
        turn: &mut Turn,
        model: ModelEntry,
    ) -> Result<(), TurnError> {
        turn.model = model;
        self.keep_or_renew_prefix(turn).await.map(drop)
    }

    /// Starts a new context if the model or the tools have changed, and returns whether it did.
    async fn keep_or_renew_prefix(&mut self, turn: &Turn) -> Result<bool, TurnError> {
        let holds = |prefix: &Prefix| {
            prefix.origin == turn.model.model.origin() && turn.tools.listed().eq(&*prefix.tools)
        };
        if self.history.prefix().is_some_and(holds) {
            return Ok(false);
        }
        let entries = self.fresh_prefix(turn).await?;
        Ok(self.record_all(entries).await.map(|()| true)?)
    }

    /// The entries that start a context.
    pub(super) async fn fresh_prefix(&self, turn: &Turn) -> Result<Vec<Entry>, TurnError> {
        let (spec, tools) = (&turn.start.spec, turn.tools.names());
        let asked = match turn.start.caller.root.as_ref().filter(|_| !turn.start.is_delegated) {
            Some(root) => self.resources.instructions_at(spec, &tools, root),
            None => self.resources.instructions(spec, &tools),
        };
        let instructions = turn.start.cancel.run_until_cancelled(asked).await;
        let instructions = instructions.ok_or(TurnError::Interrupted)?;
        let briefings = self.briefings(turn, Briefings::new()).await?;
        let system = system_prompt(&turn.start, &instructions, &briefings);
        let (origin, tools) =
            (turn.model.model.origin().to_owned(), ToolList::of(turn.tools.listed()));
        let mut known = Value::Null;
        self.resources.news(&turn.tools.names(), &mut known).await;
        let mut entries =
            vec![Entry::Prefix(Prefix { origin, system, tools }), Entry::HostState(known)];
        entries.extend((!briefings.is_empty()).then_some(Entry::Briefed(briefings)));
        Ok(entries)
    }

    /// Appends what has changed since the context started. Editing the system prompt instead would
    /// invalidate the provider's cache.
    pub(super) async fn append_updates(&mut self, turn: &Turn) -> Result<(), TurnError> {
        let mut known = self.history.known.clone();
        let news = self.resources.news(&turn.tools.names(), &mut known).await;
        if known != self.history.known {
            let notice = news.map(|text| Entry::Input(InputMessage::notice(text)));
            self.record_all(notice.into_iter().chain([Entry::HostState(known)]).collect()).await?;
        }
        if turn.began_context { Ok(()) } else { self.append_changed_briefings(turn).await }
    }

    /// The agent's tools, and a warning for each tool that it lists but cannot have.
    fn grant(&self, start: &TurnStart, available: &[Arc<dyn Tool>]) -> (GrantedTools, Vec<String>) {
        let spec = &start.spec;
        let by_role = match spec.kind {
            AgentKind::Subagent => Vec::new(),
            _ if spec.is_lead() => [tools::DELEGATION, tools::ORCHESTRATION].concat(),
            _ if start.has_bead => [&tools::DELEGATION[..], &["ask_user"]].concat(),
            _ => tools::DELEGATION.to_vec(),
        };
        let implied = if spec.kind == AgentKind::Subagent {
            Vec::new()
        } else {
            self.resources.implied_tools(spec)
        };
        let listed = spec
            .tools
            .iter()
            .chain(&implied)
            .map(String::as_str)
            .filter(|name| !by_role.contains(name));
        let (mut granted, mut warnings) = (GrantedTools::default(), Vec::new());
        for name in listed.chain(by_role.iter().copied()).filter(|name| self.resources.allows(name))
        {
            let found = available.iter().chain(&*tools::CORE).find(|tool| tool.spec().name == name);
            let problem = match found.map(|tool| (tool, tool.spec().portability_problem())) {
                _ if !spec.is_lead()
                    && (tools::ORCHESTRATION.contains(&name)
                        || self.resources.tool_role(name) == ToolRole::LeadOnly) =>
                {
                    "only the orchestrator may have it"
                }
                None => "there is no such tool",
                Some((_, Some(problem))) => problem,
                Some((tool, None)) => {
                    granted.add(tool);
                    continue;
                }
            };
            warnings.push(format!("{} goes without `{name}`: {problem}", spec.name));
        }
        (granted, warnings)
    }
}

fn system_prompt(start: &TurnStart, instructions: &str, briefings: &Briefings) -> String {
    let mut team = String::new();
    if !start.teammates.is_empty() {
        team = format!("Your name is {}. Your teammates:", start.spec.name);
    }
    for (name, description) in &start.teammates {
        let colon = if description.is_empty() { "" } else { ": " };
        let _ = write!(team, "\n- {name}{colon}{description}");
    }
    let sections = [start.spec.system_prompt.trim(), &team, instructions.trim()];
    let sections = sections.into_iter().chain(briefings.values().map(String::as_str));
    sections.filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
}
