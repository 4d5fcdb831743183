//! The state that a team shares. It changes only by records, live and after a restart alike.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use planck_ai::{Effort, Usage};

use crate::record::{
    Approval, Body, CallOutcome, Change, Command, Delegation, Input, Question, Source,
};
use crate::spec::AgentKind;
use crate::{AgentSpec, Autopilot, Decision, ModelChoice, Record};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// By id, in order of joining. Includes the agents that have left.
    pub members: IndexMap<String, Member>,
    /// Delegations that have no outcome yet.
    pub delegations: BTreeMap<u64, OpenDelegation>,
    /// Questions that wait for a person, with the agent that asks.
    pub questions: BTreeMap<u64, (String, Question)>,
    /// Calls that wait for approval, with the agent that makes them.
    pub approvals: BTreeMap<u64, (String, Approval)>,
    /// The tools that a person has allowed for the session.
    pub approved_tools: BTreeSet<String>,
    /// The keys of the prompts that have joined the conversation, and of commands that were carried
    /// out.
    pub prompt_keys: BTreeSet<String>,
    pub default_model: Option<String>,
    pub default_effort: Option<Effort>,
    /// The highest id given to an input, a question or an approval so far.
    pub last_id: u64,
    /// Delegations and notices since a person last spoke.
    pub wakes_since_prompt: u32,
    pub spent: f64,
    pub autopilot: Option<Autopilot>,
    /// Counts the changes that matter to autopilot.
    pub revision: u64,
}

#[derive(Debug, Default)]
pub(super) struct Member {
    pub spec: AgentSpec,
    /// The model that a person chose for it.
    pub model: Option<String>,
    /// The effort that a person chose for it.
    pub effort: Option<Effort>,
    /// The model that autopilot chose for its current bead.
    pub bead_model: Option<String>,
    pub retiring: bool,
    pub has_left: bool,
    pub reset_due: bool,
    /// Whether this member has sent the lead a plan that can now be approved.
    pub has_plan: bool,
    pub inbox: Vec<Input>,
    pub turn: Option<Turn>,
    pub usage: Usage,
    pub context_tokens: u64,
}

#[derive(Debug, Default)]
pub(super) struct Turn {
    /// The delegation that this turn works on.
    pub delegation: Option<u64>,
    pub command: Option<Command>,
    pub planning: bool,
    pub interrupted: bool,
    /// The dollars spent in a turn that has no delegation, and not yet put on a card.
    pub cost: f64,
    /// The outcomes of its calls, by call key. They are needed if a crash comes before the agent
    /// has stored them as results.
    pub outcomes: BTreeMap<String, CallOutcome>,
    /// The verdicts on calls that asked for approval and have not started, by call key.
    pub verdicts: BTreeMap<String, CallOutcome>,
}

#[derive(Debug)]
pub(super) struct OpenDelegation {
    pub to: String,
    pub details: Delegation,
    pub response: Option<String>,
    /// The text of the task, if it came from the lead.
    pub task: Option<String>,
    /// The dollars that the agent `to` has spent on it, and not yet put on a card.
    pub cost: f64,
}

impl Ledger {
    pub fn apply(&mut self, record: &Record) {
        self.prompt_keys.extend(record.used_key().map(str::to_owned));
        let Body::Team(change) = &record.body else { return };
        if let Change::Joined(spec) = change {
            self.members.entry(record.agent.clone()).or_default().spec = AgentSpec::clone(spec);
        }
        self.revision += u64::from(change.concerns_autopilot());
        let Some(member) = self.members.get_mut(&record.agent) else { return };
        match change {
            Change::Joined(_) | Change::KeyUsed(_) => {}
            Change::Autopilot(step) => self.apply_step(&record.agent, step),
            Change::Retiring => member.retiring = true,
            Change::Left => (member.has_left, member.inbox) = (true, Vec::new()),
            Change::Rejoined => member.has_left = false,
            Change::ModelSet(model) => member.model = Some(model.clone()),
            Change::ResetDue => (member.reset_due, member.context_tokens) = (true, 0),
            Change::ContextMeasured(tokens) => member.context_tokens = *tokens,
            Change::Rewound(_) => self.members.values_mut().for_each(|each| each.has_plan = false),
            Change::DefaultModel(model) => self.default_model = Some(model.clone()),
            Change::EffortSet(effort) => member.effort = *effort,
            Change::DefaultEffort(effort) => self.default_effort = Some(*effort),
            Change::Queued(input) => {
                self.last_id = self.last_id.max(input.id);
                self.wakes_since_prompt = match input.source {
                    Source::Person | Source::Command(_) => 0,
                    Source::Reply { .. } => self.wakes_since_prompt,
                    Source::Delegation { .. } | Source::Notice => self.wakes_since_prompt + 1,
                };
                // A reply is a teammate's message, even if someone's abort is what caused it.
                let is_reply = matches!(input.source, Source::Reply { .. });
                let actor = record.actor.clone().filter(|_| !is_reply);
                member.inbox.push(Input { actor, ..input.clone() });
            }
            Change::ImagesQueued { id, images } => {
                let queued = member.inbox.iter_mut().filter(|input| input.id == *id);
                queued.for_each(|input| input.images.clone_from(images));
            }
            Change::Dequeued(ids) => member.inbox.retain(|input| !ids.contains(&input.id)),
            Change::Muted(ids) => {
                member.inbox.iter_mut().for_each(|input| input.quiet |= ids.contains(&input.id))
            }
            Change::TurnStarted { delegation, command } => {
                let current = delegation.and_then(|id| self.delegations.get(&id));
                let planning = current
                    .map_or(member.spec.plan_approval && !member.spec.is_lead(), |open| {
                        open.details.planning
                    });
                member.turn = Some(Turn {
                    delegation: *delegation,
                    command: command.clone(),
                    planning,
                    ..Turn::default()
                });
                member.reset_due = false;
            }
            Change::Interrupted => member.turn.iter_mut().for_each(|turn| turn.interrupted = true),
            Change::TurnEnded => member.turn = None,
            Change::Delegated { id, delegation } => {
                self.open_delegation(*id, &record.agent, delegation)
            }
            Change::Responded { id, text } => {
                self.delegations.entry(*id).and_modify(|open| open.response = Some(text.clone()));
            }
            Change::Returned { id, result } => self.return_call(*id, result),
            Change::Settled { id, done } => self.settle(*id, *done),
            Change::Asked { id, question } => {
                self.last_id = self.last_id.max(*id);
                self.questions.insert(*id, (record.agent.clone(), question.clone()));
            }
            Change::Answered { id, result } => {
                if let (Some((_, question)), Some(turn)) =
                    (self.questions.remove(id), &mut member.turn)
                {
                    turn.outcomes.insert(question.call, result.clone());
                }
            }
            Change::ApprovalAsked { id, approval } => {
                self.last_id = self.last_id.max(*id);
                self.approvals.insert(*id, (record.agent.clone(), approval.clone()));
            }
            Change::ApprovalClosed { id, decision, verdict } => {
                self.close_approval(*id, *decision, verdict)
            }
            Change::CallBegun(key) => {
                member.turn.iter_mut().for_each(|turn| drop(turn.verdicts.remove(key)))
            }
            Change::Spent { usage, purpose, .. } => {
                if purpose.is_none() {
                    member.usage += *usage;
                    if usage.input_tokens > 0 {
                        member.context_tokens = usage.input_tokens + usage.output_tokens;
                    }
                }
                if !self.add_bead_cost(&record.agent, usage.cost) {
                    self.add_task_cost(&record.agent, usage.cost);
                }
                self.spent += usage.cost;
                self.autopilot.iter_mut().for_each(|run| run.spent += usage.cost);
            }
            Change::CostTaken => {
                member.turn.iter_mut().for_each(|turn| turn.cost = 0.0);
                let tasks = self.delegations.values_mut().filter(|open| open.to == record.agent);
                tasks.for_each(|open| open.cost = 0.0);
            }
        }
    }

    /// A subagent closes no bead, so what it spends counts for the agent that started it.
    fn add_task_cost(&mut self, agent: &str, cost: f64) {
        let member = &mut self.members[agent];
        let Some(turn) = &mut member.turn else { return };
        match turn.delegation.and_then(|id| self.delegations.get_mut(&id)) {
            Some(open) if member.spec.kind == AgentKind::Subagent => {
                let caller = open.details.from.clone();
                self.add_task_cost(&caller, cost);
            }
            Some(open) => open.cost += cost,
            None => turn.cost += cost,
        }
    }

    /// What the agent has spent on its open tasks and its turn, and no card shows yet.
    pub fn task_cost(&self, agent: &str) -> f64 {
        let of_turn = self.members[agent].turn.as_ref().map_or(0.0, |turn| turn.cost);
        let tasks = self.delegations.values().filter(|open| open.to == agent);
        tasks.fold(of_turn, |sum, open| sum + open.cost)
    }

    /// Whether a prompt with this key is in the conversation, or waits to join it.
    pub fn has_key(&self, key: &str) -> bool {
        let mut waiting = self.members.values().flat_map(|member| &member.inbox);
        self.prompt_keys.contains(key) || waiting.any(|input| input.key.as_deref() == Some(key))
    }

    fn open_delegation(&mut self, id: u64, to: &str, details: &Delegation) {
        let from_lead = self.members[&details.from].spec.is_lead();
        let worker = &mut self.members[to];
        // An approved plan is good for one task only.
        worker.has_plan &= details.planning;
        let input = worker.inbox.iter().find(|input| input.id == id && from_lead);
        let (task, details) = (input.map(|input| input.message.text.clone()), details.clone());
        self.delegations.insert(
            id,
            OpenDelegation { to: to.to_owned(), details, response: None, task, cost: 0.0 },
        );
    }

    fn close_approval(&mut self, id: u64, decision: Decision, verdict: &CallOutcome) {
        let Some((agent, approval)) = self.approvals.remove(&id) else { return };
        if decision == Decision::AllowSession {
            self.approved_tools.insert(approval.name);
        }
        if let Some(turn) = &mut self.members[&agent].turn {
            turn.verdicts.insert(approval.call, verdict.clone());
        }
    }

    fn return_call(&mut self, id: u64, result: &CallOutcome) {
        let Some(OpenDelegation { details, .. }) = self.delegations.get_mut(&id) else { return };
        if let (Some(key), Some(turn)) =
            (details.call.take(), &mut self.members[&details.from].turn)
        {
            turn.outcomes.insert(key, result.clone());
        }
    }

    fn settle(&mut self, id: u64, done: bool) {
        let Some(OpenDelegation { to, details, .. }) = self.delegations.remove(&id) else { return };
        let for_lead = self.members[&details.from].spec.is_lead();
        let worker = &mut self.members[&to];
        worker.inbox.retain(|input| input.id != id);
        if for_lead {
            worker.has_plan = done && details.planning;
        }
    }

    /// The members that other agents can see and address: everyone present, except subagents.
    pub fn teammates(&self) -> impl Iterator<Item = (&String, &Member)> {
        self.present().filter(|(_, member)| member.spec.kind != AgentKind::Subagent)
    }

    pub fn present(&self) -> impl Iterator<Item = (&String, &Member)> {
        self.members.iter().filter(|(_, member)| !member.has_left)
    }

    pub fn lead(&self) -> Option<&String> {
        self.present().find(|(_, member)| member.spec.is_lead()).map(|(id, _)| id)
    }

    pub fn name(&self, agent: &str) -> &str {
        &self.members[agent].spec.name
    }

    pub fn is_busy(&self) -> bool {
        self.autopilot.is_some() || self.has_turns()
    }

    pub fn has_turns(&self) -> bool {
        self.members.values().any(|member| member.turn.is_some())
    }

    pub fn model_choice(&self, spec: &AgentSpec) -> ModelChoice {
        let mut choice = spec.model.clone();
        if choice.provider.is_none() && choice.model_id.is_none() {
            choice.model_id.clone_from(&self.default_model);
        }
        choice
    }

    pub fn model_of(&self, member: &Member) -> ModelChoice {
        let chosen = member.model.as_deref().or(member.bead_model.as_deref());
        let model = chosen.map_or_else(|| self.model_choice(&member.spec), ModelChoice::named);
        model.with_effort(self.effort_of(member))
    }

    pub fn effort_of(&self, member: &Member) -> Option<Effort> {
        member.effort.or(member.spec.model.effort).or(self.default_effort)
    }

    /// The ids of the open delegations that `wanted` picks.
    pub fn delegations_where(&self, wanted: impl Fn(&OpenDelegation) -> bool) -> Vec<u64> {
        self.delegations.iter().filter(|(_, open)| wanted(open)).map(|(id, _)| *id).collect()
    }

    /// Whether this delegation has left the inbox for its agent's conversation.
    pub fn has_begun(&self, id: u64) -> bool {
        let open = self.delegations.get(&id);
        open.is_some_and(|open| self.members[&open.to].inbox.iter().all(|input| input.id != id))
    }

    /// The inputs that can join the agent's current turn. Inputs queued behind a command cannot.
    /// Nor can those of another delegation, which would then be given this turn's answer.
    pub fn inputs_for_turn(&self, agent: &str) -> impl Iterator<Item = &Input> {
        let member = &self.members[agent];
        let current = member.turn.as_ref().and_then(|turn| turn.delegation);
        let in_order =
            member.inbox.iter().take_while(|input| !matches!(input.source, Source::Command(_)));
        in_order.filter(move |input| match input.source {
            Source::Delegation { .. } => current == Some(input.id),
            Source::Reply { delegation: Some(id) } => {
                current == Some(id) || !self.delegations.contains_key(&id)
            }
            _ => true,
        })
    }

    /// The agents that `agent` waits for in `call_agent`.
    pub fn awaited_by<'a>(&'a self, agent: &'a str) -> impl Iterator<Item = &'a str> {
        let calls = self.delegations.values().filter(|open| open.details.call.is_some());
        calls.filter(move |open| open.details.from == agent).map(|open| open.to.as_str())
    }
}
