//! Who is on a team.

use planck_ai::Effort;
use serde_json::{Value, json};

use super::ledger::Ledger;
use super::{Coordinator, DelegationRequest};
use crate::history::History;
use crate::record::{Body, Change, InputMessage};
use crate::spec::AgentKind;
use crate::text::comma_list;
use crate::{AgentSpec, CallerInfo, EventKind, ModelChoice, Record, SEARCH_TOOLS, ToolRole, tools};

const MAX_AGENTS: usize = 64;
const MAX_NAME_CHARS: usize = 64;

pub(super) fn founding_records(
    members: &[AgentSpec],
    default_model: Option<&str>,
    default_effort: Option<Effort>,
) -> Result<Vec<Record>, String> {
    let leads = members.iter().filter(|member| member.is_lead()).count();
    if leads != 1 {
        return Err(format!(
            "a team needs exactly one member of type `orchestrator`, and has {leads}"
        ));
    }
    let (mut ledger, mut records) = (Ledger::default(), Vec::new());
    for spec in members {
        let agent = ledger.new_agent_id(spec)?;
        let model = default_model.map(|id| Change::DefaultModel(id.to_owned()));
        let default = model.into_iter().chain(default_effort.map(Change::DefaultEffort));
        let default = default.filter(|_| spec.is_lead());
        for change in [Change::Joined(spec.clone().into())].into_iter().chain(default) {
            let record = Record { agent: agent.clone(), body: Body::Team(change), actor: None };
            ledger.apply(&record);
            records.push(record);
        }
    }
    Ok(records)
}

impl Ledger {
    /// Checks that `spec` can join, and returns a new id for it.
    fn new_agent_id(&self, spec: &AgentSpec) -> Result<String, String> {
        let name = &spec.name;
        for (field, value) in [("type", &spec.role), ("name", name)] {
            if value.trim().is_empty()
                || value.chars().count() > MAX_NAME_CHARS
                || value.contains(char::is_control)
            {
                return Err(format!(
                    "an agent's `{field}` must be one line of 1 to {MAX_NAME_CHARS} characters"
                ));
            }
        }
        if self.present().count() >= MAX_AGENTS {
            return Err(format!("a team has at most {MAX_AGENTS} agents"));
        }
        if self.named(name).is_some() || name == InputMessage::HARNESS {
            return Err(format!("the name `{name}` is taken; give each agent a `name` of its own"));
        }
        let random = getrandom::u64().map_err(|error| format!("no random numbers: {error}"))?;
        Ok(format!("{:012x}", random >> 16))
    }

    pub(super) fn named(&self, name: &str) -> Option<&String> {
        let name = name.trim().to_lowercase();
        self.present()
            .find(|(id, m)| **id == name || m.spec.name.trim().to_lowercase() == name)
            .map(|(id, _)| id)
    }
}

impl Coordinator {
    /// The agent, other than `asker`, with this id or name, or the only one of this type.
    pub fn teammate(&self, asker: &str, wanted: &str) -> Result<String, String> {
        let mut of_type = self.ledger.teammates().filter(|(_, member)| member.spec.role == wanted);
        let only_of_type = of_type.next().filter(|_| of_type.next().is_none()).map(|(id, _)| id);
        let named = self
            .ledger
            .named(wanted)
            .filter(|id| self.ledger.members[*id].spec.kind != AgentKind::Subagent);
        match named.or(only_of_type) {
            Some(id) if id == asker => Err("That is you. Name another agent.".to_owned()),
            Some(id) => Ok(id.clone()),
            None => {
                let others = self.ledger.teammates().filter(|(id, _)| *id != asker);
                let names = comma_list(others.map(|(_, member)| member.spec.name.as_str()));
                Err(format!("There is no agent `{wanted}`. The teammates are: {names}."))
            }
        }
    }

    /// The tools that `agent` may give to one that it starts.
    pub(super) fn grantable(&self, agent: &str) -> Vec<String> {
        let spec = &self.ledger.members[agent].spec;
        spec.may_grant
            .clone()
            .unwrap_or_else(|| [spec.tools.clone(), self.resources.implied_tools(spec)].concat())
    }

    pub fn caller_info(&self, agent: &str) -> CallerInfo {
        let ledger = &self.ledger;
        let (member, begun) = (&ledger.members[agent], |id: &u64| ledger.has_begun(*id));
        let open = ledger.delegations_where(|open| open.to == agent).into_iter().filter(begun);
        let tasks: Vec<_> = open.map(|id| &ledger.delegations[&id]).collect();
        let texts: Vec<_> = tasks.iter().filter_map(|open| open.task.as_deref()).collect();
        let may_start =
            member.spec.is_lead() || member.spec.tools.iter().any(|it| it == "subagent");
        let grantable = if may_start { self.grantable(agent) } else { Vec::new() };
        CallerInfo {
            tools: [member.spec.tools.clone(), grantable].concat(),
            task: texts.join("\n"),
            task_cost: ledger.task_cost(agent),
            assignment: ledger.assignment(agent).filter(|assignment| assignment.briefed).cloned(),
            branch: ledger.autopilot.as_ref().and_then(|run| run.branch.clone()),
        }
    }

    pub fn take_task_cost(&mut self, agent: &str) -> f64 {
        let cost = self.ledger.task_cost(agent);
        if cost > 0.0 {
            self.record_change(agent, Change::CostTaken);
        }
        cost
    }

    /// The members of the team's definition, each with the model that it uses.
    pub fn defined_members(&self) -> Vec<AgentSpec> {
        let members = self.ledger.present().map(|(_, member)| member);
        let defined = members.filter(|it| it.spec.kind == AgentKind::Member).map(|it| AgentSpec {
            model: self.ledger.model_choice(&it.spec).with_effort(self.ledger.effort_of(it)),
            ..it.spec.clone()
        });
        defined.collect()
    }

    pub fn spawn_worker(&mut self, by: &str, mut spec: AgentSpec) -> Result<String, String> {
        if spec.is_lead() {
            return Err("The team already has its orchestrator. Choose another `type`.".to_owned());
        }
        let (grantable, implied) = (self.grantable(by), self.resources.implied_tools(&spec));
        // The search tools stand for all that they find, since a lead cannot name hundreds.
        if spec.tools.extract_if(.., |tool| SEARCH_TOOLS.contains(&tool.as_str())).count() > 0 {
            let found = self.resources.tool_groups().into_iter().flat_map(|group| group.tools);
            spec.tools.extend(found.filter(|tool| grantable.contains(tool)));
        }
        let allowed = |tool: &String| {
            grantable.contains(tool)
                || implied.contains(tool)
                || tools::DELEGATION.contains(&tool.as_str())
                || self.resources.tool_role(tool).is_always_grantable()
        };
        let refused: Vec<_> =
            spec.tools.iter().filter(|tool| !allowed(tool)).map(String::as_str).collect();
        if !refused.is_empty() {
            let allowed = comma_list(grantable.iter().map(String::as_str));
            return Err(format!(
                "You may not grant {}. You may grant: {allowed}.",
                comma_list(refused)
            ));
        }
        if spec.model != ModelChoice::default() {
            self.resources.model_for_spawn(&spec.model)?;
        }
        let id = self.join(spec)?;
        Ok(json!({"id": id, "name": self.ledger.name(&id)}).to_string())
    }

    /// Those of the tools that `by` may grant that are `wanted`, and are not kept for some role.
    pub fn ordinary_tools(&self, by: &str, wanted: impl Fn(&String) -> bool) -> Vec<String> {
        let tools = self.grantable(by).into_iter().filter(wanted);
        tools.filter(|tool| self.resources.tool_role(tool) == ToolRole::Ordinary).collect()
    }

    /// Starts a subagent with the prompt and skills of `defined`, and those of the caller's
    /// grantable tools that are `wanted`. It has the caller's model, unless `defined` names one.
    pub fn start_subagent(
        &mut self,
        by: &str,
        defined: AgentSpec,
        wanted: impl Fn(&String) -> bool,
        request: DelegationRequest,
    ) -> Result<(), String> {
        let callers = self.ledger.model_of(&self.ledger.members[by]);
        let has_own_model = defined.model != ModelChoice::default();
        let model = if has_own_model { callers.for_side_work(&defined.model) } else { &callers };
        let spec = AgentSpec {
            name: format!("subagent-{}", self.ledger.last_id + 1),
            tools: self.ordinary_tools(by, wanted),
            model: model.clone(),
            skills: defined.skills.clone(),
            max_rounds: defined.max_rounds,
            kind: AgentKind::Subagent,
            ..AgentSpec::new("subagent", &defined.system_prompt)
        };
        let id = self.join(spec)?;
        let delegated = self.delegate(by, &id, request);
        self.record_change(&id, Change::Retiring);
        delegated.map(drop)
    }

    pub(super) fn join(&mut self, spec: AgentSpec) -> Result<String, String> {
        let id = self.ledger.new_agent_id(&spec)?;
        self.emit(
            &id,
            EventKind::WorkerSpawned { name: spec.name.clone(), role: spec.role.clone() },
        );
        self.record_change(&id, Change::Joined(spec.into()));
        self.seat(&id, History::default());
        Ok(id)
    }

    /// Applies a changed team definition. A system prompt cannot change during a context, so each
    /// agent is told of new or departed members in a notice.
    pub(super) fn redefine(&mut self, specs: Vec<AgentSpec>) {
        let before = self.staying();
        self.match_definition(specs);
        let after = self.staying();
        if after != before {
            let names = comma_list(after.iter().map(|id| self.ledger.name(id)));
            for agent in after.iter().filter(|id| before.contains(id)) {
                self.tell(agent, format!("The team has changed, and is now: {names}."), false);
            }
        }
    }

    fn staying(&self) -> Vec<String> {
        self.ledger
            .teammates()
            .filter(|(_, member)| !member.retiring)
            .map(|(id, _)| id.clone())
            .collect()
    }

    fn match_definition(&mut self, mut specs: Vec<AgentSpec>) {
        let defined =
            self.ledger.members.iter().filter(|(_, member)| member.spec.kind == AgentKind::Member);
        for id in defined.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let member = &self.ledger.members[&id];
            // A member that the lead has destroyed still uses up its spec, or it would join again
            // below.
            let same = |spec: &mut AgentSpec| {
                spec.is_lead() == member.spec.is_lead()
                    && (spec.is_lead() || spec.name == member.spec.name)
            };
            let spec = specs.extract_if(.., same).next();
            match spec {
                _ if member.has_left || member.retiring => {}
                Some(spec) if spec != member.spec => {
                    self.record_change(&id, Change::Joined(spec.into()))
                }
                None if id != self.lead => {
                    // Marked as spawned, so that a later definition can use its name again.
                    self.record_change(
                        &id,
                        Change::Joined(
                            AgentSpec { kind: AgentKind::Spawned, ..member.spec.clone() }.into(),
                        ),
                    );
                    self.record_change(&id, Change::Retiring);
                }
                _ => {}
            }
        }
        for spec in specs.into_iter().filter(|spec| !spec.is_lead()) {
            if let Err(problem) = self.join(spec) {
                self.emit(
                    &self.lead.clone(),
                    EventKind::Notice { text: format!("a new member cannot join: {problem}") },
                );
            }
        }
    }

    pub(super) fn set_model(&mut self, wanted: &str, model: String) -> Result<(), String> {
        let id = self.teammate("", wanted)?;
        self.record_change(&id, Change::ModelSet(model));
        Ok(())
    }

    pub(super) fn set_effort(
        &mut self,
        wanted: &str,
        effort: Option<Effort>,
    ) -> Result<(), String> {
        let id = self.teammate("", wanted)?;
        self.record_change(&id, Change::EffortSet(effort));
        Ok(())
    }

    pub(super) fn set_default_effort(&mut self, effort: Effort) {
        self.record_change(&self.lead.clone(), Change::DefaultEffort(effort));
    }

    pub fn destroy_worker(
        &mut self,
        by: &str,
        wanted: &str,
        graceful: bool,
    ) -> Result<String, String> {
        let id = self.teammate(by, wanted)?;
        if graceful {
            self.record_change(&id, Change::Retiring);
            return Ok(format!(
                "{} takes no new work, and leaves when it has finished.",
                self.ledger.name(&id)
            ));
        }
        self.stop_all_work(&id, "was removed from the team");
        self.leave(&id);
        Ok(format!("{} has left the team.", self.ledger.name(&id)))
    }

    pub(super) fn release_retired(&mut self) {
        let has_no_work = |id: &String| {
            self.ledger.delegations.values().all(|open| open.to != *id)
                && self.ledger.assignment(id).is_none()
        };
        let done = self
            .ledger
            .present()
            .filter(|(id, member)| member.retiring && member.turn.is_none() && has_no_work(id));
        for id in done.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.leave(&id);
        }
    }

    pub(super) fn leave(&mut self, id: &str) {
        self.record_change(id, Change::Left);
        self.emit(id, EventKind::WorkerExit { name: self.ledger.name(id).to_owned() });
        // An agent that is in a turn keeps its seat until it has closed its open calls.
        if self.ledger.members[id].turn.is_none() {
            self.seats.remove(id);
        }
    }

    pub fn interrupt_worker(&mut self, by: &str, wanted: &str) -> Result<String, String> {
        let id = self.teammate(by, wanted)?;
        self.stop_all_work(&id, "was interrupted");
        // Replies that it has not read would wake it again at once.
        self.mute_all(&id);
        Ok(format!("{} was interrupted, and is idle.", self.ledger.name(&id)))
    }

    pub fn describe_team(&self, verbose: bool) -> String {
        let members = self.ledger.teammates().map(|(id, member)| {
            let AgentSpec { name, role, description, tools, .. } = &member.spec;
            let status = self.ledger.status(id);
            let mut row = json!({"id": id, "name": name, "type": role, "description": description, "status": status});
            if verbose {
                let model = self.resources.model(&self.ledger.model_of(member));
                row["model"] = model.map_or(Value::Null, |entry| entry.id.into());
                row["tools"] = json!(tools);
            }
            row
        });
        Value::from_iter(members).to_string()
    }
}
