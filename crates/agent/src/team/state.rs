//! A view of a team at one moment.

use planck_ai::Usage;
use serde::Serialize;

use super::ledger::{Ledger, Member};
use crate::{AgentSpec, Autopilot, ModelChoice, OpenApproval, Record};

/// A team's agents and its queue.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TeamState {
    /// Whether any agent, or autopilot, has work.
    pub busy: bool,
    /// The run of autopilot, if there is one.
    pub autopilot: Option<Autopilot>,
    /// In order of joining.
    pub agents: Vec<AgentState>,
    /// The subagents and workers that have left.
    pub departed: Vec<AgentState>,
    /// Prompts that have not joined the conversation yet.
    pub queued: Vec<QueuedPrompt>,
    /// Questions that wait for a person.
    pub questions: Vec<OpenQuestion>,
    /// Calls that wait for a person.
    pub approvals: Vec<OpenApproval>,
    /// The dollars spent, also by agents that have left.
    pub cost: f64,
    /// The model of the agents that name none.
    #[serde(skip)]
    pub default_model: ModelChoice,
}

/// One agent of a [`TeamState`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AgentState {
    /// What its events carry as `agent_id`.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub role: String,
    /// What it is doing.
    pub status: AgentStatus,
    /// What it has used so far.
    pub usage: Usage,
    /// The size of its context, as of its last reply or the end of its last turn.
    pub context_tokens: u64,
    /// The model that it uses.
    #[serde(skip)]
    pub model: ModelChoice,
}

/// What an agent is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentStatus {
    /// Nothing.
    Idle,
    /// Asking its model, or running tools.
    Working,
    /// Waiting, in its turn, for someone's answer.
    Waiting,
}

/// A prompt that waits for the next round.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct QueuedPrompt {
    /// The id to pass to [`Team::cancel_prompt`](crate::Team::cancel_prompt).
    pub id: String,
    /// The prompt.
    pub text: String,
}

/// A question from `ask_user` or another tool that has no answer yet.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OpenQuestion {
    /// The id to pass to [`Team::answer`](crate::Team::answer).
    pub id: String,
    /// Who asks.
    pub agent_id: String,
    /// The question.
    pub question: String,
    /// Suggested answers. Any other will do too.
    pub options: Vec<String>,
    /// Whether it is plain text from a tool, and not an agent's Markdown.
    pub is_plain: bool,
    /// An address that the person is asked to open. The question names it too.
    pub link: Option<String>,
}

impl TeamState {
    /// The state of the team that `records` describe, without starting it.
    pub fn of(records: &[Record]) -> Self {
        let mut ledger = Ledger::default();
        records.iter().for_each(|record| ledger.apply(record));
        ledger.state()
    }

    /// Whether the cost of any agent's replies rests on an estimate.
    pub fn is_cost_estimated(&self) -> bool {
        self.agents.iter().chain(&self.departed).any(|agent| agent.usage.is_estimated())
    }

    /// The orchestrator.
    pub fn lead(&self) -> Option<&AgentState> {
        self.agents.iter().find(|agent| agent.role == AgentSpec::ORCHESTRATOR)
    }
}

impl Ledger {
    pub fn state(&self) -> TeamState {
        let describe = |(id, member): (&String, &Member)| AgentState {
            id: id.clone(),
            name: member.spec.name.clone(),
            role: member.spec.role.clone(),
            status: self.status(id),
            usage: member.usage,
            context_tokens: member.context_tokens,
            model: self.model_of(member),
        };
        let inputs = self.present().flat_map(|(_, member)| &member.inbox);
        let queued = inputs.filter(|input| input.source.is_from_person()).map(|input| {
            QueuedPrompt { id: input.id.to_string(), text: input.message.text.clone() }
        });
        let questions = self.questions.iter().map(|(id, (agent, question))| OpenQuestion {
            id: id.to_string(),
            agent_id: agent.clone(),
            question: question.text.clone(),
            options: question.options.clone(),
            is_plain: question.during.is_some(),
            link: question.link.clone(),
        });
        let approvals = self.approvals.iter().map(|(id, (agent, approval))| OpenApproval {
            id: id.to_string(),
            agent_id: agent.clone(),
            call_id: approval.call_id.clone(),
            name: approval.name.clone(),
            args: approval.args.clone(),
            reason: approval.reason.clone(),
            bead: self.current_assignment(agent).map(|it| it.bead.clone()),
        });
        TeamState {
            busy: self.is_busy(),
            autopilot: self.autopilot.clone(),
            approvals: approvals.collect(),
            questions: questions.collect(),
            agents: self.present().map(describe).collect(),
            departed: self
                .members
                .iter()
                .filter(|(_, member)| member.has_left)
                .map(describe)
                .collect(),
            queued: queued.collect(),
            cost: self.spent,
            default_model: self.model_choice(&AgentSpec::default()),
        }
    }

    pub fn status(&self, agent: &str) -> AgentStatus {
        match self.members[agent].turn {
            None => AgentStatus::Idle,
            Some(_) if self.awaited_by(agent).next().is_some() => AgentStatus::Waiting,
            Some(_) if self.questions.values().any(|(asker, _)| asker == agent) => {
                AgentStatus::Waiting
            }
            Some(_) if self.approvals.values().any(|(asker, _)| asker == agent) => {
                AgentStatus::Waiting
            }
            Some(_) => AgentStatus::Working,
        }
    }
}
