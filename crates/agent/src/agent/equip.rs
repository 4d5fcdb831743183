//! Gives a turn its model and tools, and starts a new context if they have changed.

use std::fmt::Write;
use std::sync::Arc;
use std::time::SystemTime;

use planck_ai::ToolSpec;
use serde_json::Value;

use super::{Agent, Halt, Turn};
use crate::record::{Briefings, Entry, Prefix, Words};
use crate::spec::Kind;
use crate::team::Start;
use crate::tool_list::ToolList;
use crate::{AgentSpec, ModelEntry, Tool, tools};

/// The tools that an agent has been granted. Nothing else can be called.
pub(super) struct Toolbox(Vec<Arc<dyn Tool>>);

impl Toolbox {
    pub fn get(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        self.0.iter().find(|tool| tool.spec().name == name)
    }

    pub fn names(&self) -> Vec<&str> {
        self.specs().map(|spec| spec.name.as_str()).collect()
    }

    pub fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.0.iter().map(|tool| tool.spec())
    }
}

impl Agent {
    pub(super) async fn equip(&mut self, start: Start) -> Result<Turn, Halt> {
        let model = self.resources.model(&start.spec.model).map_err(Halt::Failed)?;
        let available = start.cancel.run_until_cancelled(self.resources.tools()).await;
        let available = available.ok_or(Halt::Interrupted)?.map_err(Halt::Failed)?;
        let (tools, warnings) = self.grant(&start.spec, &available);
        let are_new = self.history.prefix().is_none_or(|prefix| tools.specs().ne(&*prefix.tools));
        let warnings = warnings.into_iter().filter(|_| are_new);
        for warning in self.resources.warnings(&start.spec).into_iter().chain(warnings) {
            self.notify(warning).await?;
        }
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

    pub(super) async fn switch_model(
        &mut self,
        turn: &mut Turn,
        model: ModelEntry,
    ) -> Result<(), Halt> {
        turn.model = model;
        self.keep_or_renew_prefix(turn).await.map(drop)
    }

    /// Whether it was renewed.
    async fn keep_or_renew_prefix(&mut self, turn: &Turn) -> Result<bool, Halt> {
        let holds = |prefix: &Prefix| {
            prefix.origin == turn.model.model.origin() && turn.tools.specs().eq(&*prefix.tools)
        };
        if self.history.prefix().is_some_and(holds) {
            return Ok(false);
        }
        let entries = self.fresh_prefix(turn).await?;
        Ok(self.record_all(entries).await.map(|()| true)?)
    }

    /// The entries that start a context.
    pub(super) async fn fresh_prefix(&self, turn: &Turn) -> Result<Vec<Entry>, Halt> {
        let (spec, tools) = (&turn.start.spec, turn.tools.names());
        let instructions = match self.root.as_ref().filter(|_| !turn.start.is_visiting) {
            Some(root) => self.resources.instructions_at(spec, &tools, root).await,
            None => self.resources.instructions(spec, &tools).await,
        };
        let briefings = self.briefings(turn, Briefings::new()).await?;
        let system = system_prompt(&turn.start, &instructions, &briefings);
        let (origin, tools) =
            (turn.model.model.origin().to_owned(), ToolList::of(turn.tools.specs()));
        let mut known = Value::Null;
        self.resources.news(&turn.tools.names(), &mut known).await;
        let mut entries =
            vec![Entry::Prefix(Prefix { origin, system, tools }), Entry::Known(known)];
        entries.extend((!briefings.is_empty()).then_some(Entry::Briefed(briefings)));
        Ok(entries)
    }

    /// What has changed since the context started is appended, and never written into its prefix.
    pub(super) async fn catch_up(&mut self, turn: &Turn) -> Result<(), Halt> {
        let mut known = self.history.known.clone();
        let news = self.resources.news(&turn.tools.names(), &mut known).await;
        if known != self.history.known {
            let notice = news.map(|text| Entry::Input(Words::notice(text)));
            self.record_all(notice.into_iter().chain([Entry::Known(known)]).collect()).await?;
        }
        if turn.began_context { Ok(()) } else { self.brief_again(turn).await }
    }

    /// The agent's tools, and why any that it lists is not among them.
    fn grant(&self, spec: &AgentSpec, available: &[Arc<dyn Tool>]) -> (Toolbox, Vec<String>) {
        let by_role = match spec.kind {
            Kind::Subagent => Vec::new(),
            _ if spec.is_lead() => [tools::DELEGATION, tools::ORCHESTRATION].concat(),
            _ => tools::DELEGATION.to_vec(),
        };
        let implied = if spec.kind == Kind::Subagent {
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
        let (mut granted, mut warnings) = (Toolbox(Vec::new()), Vec::new());
        for name in listed.chain(by_role.iter().copied()).filter(|name| self.resources.allows(name))
        {
            let found = available.iter().chain(&*tools::CORE).find(|tool| tool.spec().name == name);
            let problem = match found.map(|tool| (tool, tool.spec().unportable())) {
                _ if !spec.is_lead() && tools::is_the_leads(name) => {
                    "only the orchestrator may have it"
                }
                None => "there is no such tool",
                Some((_, Some(problem))) => problem,
                Some((tool, None)) => {
                    granted.0.extend(granted.get(name).is_none().then(|| tool.clone()));
                    continue;
                }
            };
            warnings.push(format!("{} goes without `{name}`: {problem}", spec.name));
        }
        (granted, warnings)
    }
}

fn system_prompt(start: &Start, instructions: &str, briefings: &Briefings) -> String {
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
