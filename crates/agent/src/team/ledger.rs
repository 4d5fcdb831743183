//! The state that a team shares. It changes only by records, live and after a restart alike.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use planck_ai::Usage;

use crate::record::{
    Approval, Body, Change, Command, Delegation, Input, Outcome, Question, Source,
};
use crate::spec::Kind;
use crate::{AgentSpec, Autopilot, Decision, ModelChoice, Record};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// In order of joining, those who have left included.
    pub members: IndexMap<String, Member>,
    /// Delegations that have no outcome yet.
    pub duties: BTreeMap<u64, Duty>,
    /// Questions that wait for a person, with the agent that asks.
    pub questions: BTreeMap<u64, (String, Question)>,
    /// Calls that wait for approval, with the agent that makes them.
    pub approvals: BTreeMap<u64, (String, Approval)>,
    /// The tools that a person has allowed for the session.
    pub approved_tools: BTreeSet<String>,
    /// Of the prompts that have left the inbox for the conversation.
    pub prompt_keys: BTreeSet<String>,
    pub default_model: Option<String>,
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
    pub model: Option<String>,
    pub retiring: bool,
    pub gone: bool,
    pub reset_due: bool,
    /// The lead has been given its plan, which it can now approve.
    pub has_plan: bool,
    pub inbox: Vec<Input>,
    pub turn: Option<Turn>,
    pub usage: Usage,
    pub context_tokens: u64,
}

#[derive(Debug, Default)]
pub(super) struct Turn {
    /// The delegation that it serves.
    pub duty: Option<u64>,
    pub command: Option<Command>,
    pub planning: bool,
    pub interrupted: bool,
    /// Outcomes of its calls, by key, in case a crash comes before they are stored as results.
    pub outcomes: BTreeMap<String, Outcome>,
    /// The verdicts on those of its calls that asked for approval and have not started, by key.
    pub verdicts: BTreeMap<String, Outcome>,
}

#[derive(Debug)]
pub(super) struct Duty {
    pub to: String,
    pub terms: Delegation,
    pub response: Option<String>,
    /// What was asked, if the lead asked it.
    pub task: Option<String>,
    /// The dollars that its target has spent on it.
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
            Change::Joined(_) | Change::Keyed(_) => {}
            Change::Autopilot(step) => self.take_step(&record.agent, step),
            Change::Retiring => member.retiring = true,
            Change::Left => (member.gone, member.inbox) = (true, Vec::new()),
            Change::Rejoined => member.gone = false,
            Change::ModelSet(model) => member.model = Some(model.clone()),
            Change::ResetDue => (member.reset_due, member.context_tokens) = (true, 0),
            Change::Measured(tokens) => member.context_tokens = *tokens,
            Change::Rewound(_) => self.members.values_mut().for_each(|each| each.has_plan = false),
            Change::DefaultModel(model) => self.default_model = Some(model.clone()),
            Change::Queued(input) => {
                self.last_id = self.last_id.max(input.id);
                self.wakes_since_prompt = match input.source {
                    Source::Person | Source::Command(_) => 0,
                    Source::Reply { .. } => self.wakes_since_prompt,
                    Source::Delegation { .. } | Source::Notice => self.wakes_since_prompt + 1,
                };
                member.inbox.push(input.clone());
            }
            Change::ImagesQueued { id, images } => {
                let queued = member.inbox.iter_mut().filter(|input| input.id == *id);
                queued.for_each(|input| input.images.clone_from(images));
            }
            Change::Dequeued(ids) => member.inbox.retain(|input| !ids.contains(&input.id)),
            Change::Hushed(ids) => {
                member.inbox.iter_mut().for_each(|input| input.quiet |= ids.contains(&input.id))
            }
            Change::TurnStarted { duty, command } => {
                let served = duty.and_then(|id| self.duties.get(&id));
                let planning = served
                    .map_or(member.spec.plan_approval && !member.spec.is_lead(), |duty| {
                        duty.terms.planning
                    });
                member.turn = Some(Turn {
                    duty: *duty,
                    command: command.clone(),
                    planning,
                    ..Turn::default()
                });
                member.reset_due = false;
            }
            Change::Interrupted => member.turn.iter_mut().for_each(|turn| turn.interrupted = true),
            Change::TurnEnded => member.turn = None,
            Change::Delegated { id, delegation } => self.open_duty(*id, &record.agent, delegation),
            Change::Responded { id, text } => {
                self.duties.entry(*id).and_modify(|duty| duty.response = Some(text.clone()));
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
                let served = member.turn.as_ref().and_then(|turn| self.duties.get_mut(&turn.duty?));
                served.into_iter().for_each(|duty| duty.cost += usage.cost);
                self.charge_bead(&record.agent, usage.cost);
                self.spent += usage.cost;
            }
        }
    }

    /// Whether a prompt with this key is in the conversation, or waits to join it.
    pub fn has_key(&self, key: &str) -> bool {
        let mut waiting = self.members.values().flat_map(|member| &member.inbox);
        self.prompt_keys.contains(key) || waiting.any(|input| input.key.as_deref() == Some(key))
    }

    fn open_duty(&mut self, id: u64, to: &str, terms: &Delegation) {
        let from_lead = self.members[&terms.from].spec.is_lead();
        let worker = &mut self.members[to];
        // One approval is for one task.
        worker.has_plan &= terms.planning;
        let input = worker.inbox.iter().find(|input| input.id == id && from_lead);
        let (task, terms) = (input.map(|input| input.words.text.clone()), terms.clone());
        self.duties.insert(id, Duty { to: to.to_owned(), terms, response: None, task, cost: 0.0 });
    }

    fn close_approval(&mut self, id: u64, decision: Decision, verdict: &Outcome) {
        let Some((agent, approval)) = self.approvals.remove(&id) else { return };
        if decision == Decision::AllowSession {
            self.approved_tools.insert(approval.name);
        }
        if let Some(turn) = &mut self.members[&agent].turn {
            turn.verdicts.insert(approval.call, verdict.clone());
        }
    }

    fn return_call(&mut self, id: u64, result: &Outcome) {
        let Some(Duty { terms, .. }) = self.duties.get_mut(&id) else { return };
        if let (Some(key), Some(turn)) = (terms.call.take(), &mut self.members[&terms.from].turn) {
            turn.outcomes.insert(key, result.clone());
        }
    }

    fn settle(&mut self, id: u64, done: bool) {
        let Some(Duty { to, terms, .. }) = self.duties.remove(&id) else { return };
        let for_lead = self.members[&terms.from].spec.is_lead();
        let worker = &mut self.members[&to];
        worker.inbox.retain(|input| input.id != id);
        if for_lead {
            worker.has_plan = done && terms.planning;
        }
    }

    /// Those that other agents can see and address: everyone present but subagents.
    pub fn teammates(&self) -> impl Iterator<Item = (&String, &Member)> {
        self.present().filter(|(_, member)| member.spec.kind != Kind::Subagent)
    }

    pub fn present(&self) -> impl Iterator<Item = (&String, &Member)> {
        self.members.iter().filter(|(_, member)| !member.gone)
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
        member.model.as_deref().map_or_else(|| self.model_choice(&member.spec), ModelChoice::named)
    }

    /// The ids of the open delegations that `wanted` picks.
    pub fn duties_where(&self, wanted: impl Fn(&Duty) -> bool) -> Vec<u64> {
        self.duties.iter().filter(|(_, duty)| wanted(duty)).map(|(id, _)| *id).collect()
    }

    /// Whether its target has been shown this delegation.
    pub fn has_begun(&self, id: u64) -> bool {
        let duty = self.duties.get(&id);
        duty.is_some_and(|duty| self.members[&duty.to].inbox.iter().all(|input| input.id != id))
    }

    /// The inputs that can join the agent's turn: none past a command, and none that belongs to
    /// another delegation, which would get this turn's answer.
    pub fn joining(&self, agent: &str) -> impl Iterator<Item = &Input> {
        let member = &self.members[agent];
        let served = member.turn.as_ref().and_then(|turn| turn.duty);
        let in_order =
            member.inbox.iter().take_while(|input| !matches!(input.source, Source::Command(_)));
        in_order.filter(move |input| match input.source {
            Source::Delegation { .. } => served == Some(input.id),
            Source::Reply { duty: Some(id) } => {
                served == Some(id) || !self.duties.contains_key(&id)
            }
            _ => true,
        })
    }

    /// The agents that `agent` waits for in `call_agent`.
    pub fn awaited_by<'a>(&'a self, agent: &'a str) -> impl Iterator<Item = &'a str> {
        let calls = self.duties.values().filter(|duty| duty.terms.call.is_some());
        calls.filter(move |duty| duty.terms.from == agent).map(|duty| duty.to.as_str())
    }
}
