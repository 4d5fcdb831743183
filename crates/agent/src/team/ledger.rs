//! The state that a team shares. It changes only by records, live and after a restart alike.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use planck_ai::Usage;

use crate::record::{Body, Change, Delegation, Input, Outcome, Source};
use crate::{AgentSpec, ModelChoice, Record};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// In order of joining, those who have left included.
    pub members: IndexMap<String, Member>,
    /// Delegations that have no outcome yet.
    pub duties: BTreeMap<u64, Duty>,
    pub default_model: Option<String>,
    /// The highest id given to an input so far.
    pub last_id: u64,
    pub delegations_since_prompt: u32,
    pub spent: f64,
}

#[derive(Debug, Default)]
pub(super) struct Member {
    pub spec: AgentSpec,
    pub gone: bool,
    pub inbox: Vec<Input>,
    pub turn: Option<Turn>,
    pub usage: Usage,
}

#[derive(Debug, Default)]
pub(super) struct Turn {
    /// The delegation that it serves.
    pub duty: Option<u64>,
    pub interrupted: bool,
    /// Outcomes of its calls, by key, in case a crash comes before they are stored as results.
    pub outcomes: BTreeMap<String, Outcome>,
}

#[derive(Debug)]
pub(super) struct Duty {
    pub to: String,
    pub terms: Delegation,
    pub response: Option<String>,
}

impl Ledger {
    pub fn apply(&mut self, record: &Record) {
        let Body::Team(change) = &record.body else { return };
        if let Change::Joined(spec) = change {
            self.members.entry(record.agent.clone()).or_default().spec = spec.clone();
        }
        let Some(member) = self.members.get_mut(&record.agent) else { return };
        match change {
            Change::Joined(_) => {}
            Change::Left => (member.gone, member.inbox) = (true, Vec::new()),
            Change::DefaultModel(model) => self.default_model = Some(model.clone()),
            Change::Queued(input) => {
                self.last_id = self.last_id.max(input.id);
                if input.source == Source::Person {
                    self.delegations_since_prompt = 0;
                }
                member.inbox.push(input.clone());
            }
            Change::Dequeued(ids) => member.inbox.retain(|input| !ids.contains(&input.id)),
            Change::Hushed => member.inbox.iter_mut().for_each(|input| input.quiet = true),
            Change::TurnStarted { duty } => {
                member.turn = Some(Turn { duty: *duty, ..Turn::default() })
            }
            Change::Interrupted => member.turn.iter_mut().for_each(|turn| turn.interrupted = true),
            Change::TurnEnded => member.turn = None,
            Change::Delegated { id, delegation } => {
                self.delegations_since_prompt += 1;
                let duty =
                    Duty { to: record.agent.clone(), terms: delegation.clone(), response: None };
                self.duties.insert(*id, duty);
            }
            Change::Responded { id, text } => {
                self.duties.entry(*id).and_modify(|duty| duty.response = Some(text.clone()));
            }
            Change::Settled { id, result } => {
                member.inbox.retain(|input| input.id != *id);
                if let Some(Duty { terms, .. }) = self.duties.remove(id)
                    && let (Some(key), Some(result)) = (terms.call, result)
                    && let Some(turn) = &mut self.members[&terms.from].turn
                {
                    turn.outcomes.insert(key, result.clone());
                }
            }
            Change::Spent { usage, .. } => {
                member.usage += *usage;
                self.spent += usage.cost;
            }
        }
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
        self.members.values().any(|member| member.turn.is_some())
    }

    pub fn model_choice(&self, spec: &AgentSpec) -> ModelChoice {
        let mut choice = spec.model.clone();
        if choice.provider.is_none() && choice.model_id.is_none() {
            choice.model_id.clone_from(&self.default_model);
        }
        choice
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

    /// The agents that `agent` waits for in `call_agent`.
    pub fn awaited_by<'a>(&'a self, agent: &'a str) -> impl Iterator<Item = &'a str> {
        let calls = self.duties.values().filter(|duty| duty.terms.call.is_some());
        calls.filter(move |duty| duty.terms.from == agent).map(|duty| duty.to.as_str())
    }
}
