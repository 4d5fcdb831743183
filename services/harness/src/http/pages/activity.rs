//! What each agent is doing, and recent warnings. Neither is in the team's state, so both are built
//! from events.

use std::collections::HashMap;

use askama::Template;
use planck_headless::agent::{AgentState, AgentStatus, Event, EventKind, TurnOutcome};

use super::calls::describe_call;
use super::context::ChatContext;

const MAX_WARNINGS: usize = 5;

#[derive(Default)]
pub struct Activity {
    by_agent: HashMap<String, AgentActivity>,
    /// Since the start of the watched agent's turn.
    warnings: Vec<String>,
    was_stopped: bool,
}

#[derive(PartialEq)]
enum AgentActivity {
    Thinking,
    Writing,
    Calling(String),
    Reporting(String),
    Compacting,
    Retrying(String),
}

#[derive(Template)]
#[template(path = "chat/activity.html")]
pub struct ActivityView<'a> {
    pub context: &'a ChatContext,
    pub activity: &'a Activity,
}

impl Activity {
    /// Returns whether an agent's activity has changed.
    pub fn record(&mut self, event: &Event, context: &ChatContext) -> bool {
        let is_watched = event.agent_id == context.agent;
        let activity = match &event.kind {
            EventKind::TurnStart { .. } => {
                if is_watched {
                    self.warnings.clear();
                    self.was_stopped = false;
                }
                AgentActivity::Thinking
            }
            EventKind::TurnEnd { outcome, .. } => {
                self.was_stopped |= is_watched && *outcome == TurnOutcome::Interrupted;
                return self.by_agent.remove(&event.agent_id).is_some();
            }
            EventKind::Notice { text, .. } => {
                let name = context.name_of(&event.agent_id);
                let warning = if is_watched { text.clone() } else { format!("{name}: {text}") };
                self.warnings.retain(|known| *known != warning);
                self.warnings.push(warning);
                self.warnings.drain(..self.warnings.len().saturating_sub(MAX_WARNINGS));
                return false;
            }
            EventKind::TextDelta { .. } => AgentActivity::Writing,
            EventKind::ThinkingDelta { .. }
            | EventKind::ToolEnd { .. }
            | EventKind::Compacted { .. } => AgentActivity::Thinking,
            EventKind::ToolStart { name, args, .. } => {
                let (verb, subject) = describe_call(name, args);
                AgentActivity::Calling(format!("{verb} {subject}"))
            }
            EventKind::ToolProgress { text, .. } => AgentActivity::Reporting(text.clone()),
            EventKind::Compacting { .. } => AgentActivity::Compacting,
            EventKind::Retry { attempt, wait_ms, reason, .. } => {
                let pause = match wait_ms.div_ceil(1_000) {
                    0 => String::new(),
                    seconds => format!(" after {seconds} s"),
                };
                AgentActivity::Retrying(format!("Trying again{pause} (retry {attempt}). {reason}"))
            }
            _ => return false,
        };
        let is_new = self.by_agent.get(&event.agent_id) != Some(&activity);
        self.by_agent.insert(event.agent_id.clone(), activity);
        is_new
    }
}

impl ActivityView<'_> {
    /// What autopilot waits for, if it is not at work.
    fn autopilot_wait(&self) -> Option<String> {
        let run = self.context.state.autopilot.as_ref()?;
        let paused = run.next_pause_to_end().map(|pause| {
            let until = pause.until.strftime("%T UTC");
            format!("Autopilot is paused until {until}, and goes on by itself. {}", pause.reason)
        });
        let is_resting = run.enabled && run.stays_on && run.assignments.is_empty();
        paused.or(is_resting.then(|| "Autopilot is on, and waits for cards.".to_owned()))
    }

    /// The lead's page lists every working agent. A worker's page lists only that worker.
    fn working_agents(&self) -> impl Iterator<Item = &AgentState> {
        self.context.state.agents.iter().filter(|agent| {
            agent.status == AgentStatus::Working
                && (self.context.is_lead() || agent.id == self.context.agent)
        })
    }

    fn label(&self, agent: &AgentState) -> &str {
        match self.activity.by_agent.get(&agent.id) {
            Some(AgentActivity::Thinking) => "Thinking",
            Some(AgentActivity::Writing) => "Writing",
            Some(AgentActivity::Compacting) => "Making room: summarising older messages",
            Some(AgentActivity::Retrying(label) | AgentActivity::Reporting(label)) => label,
            // The watched agent's calls are in view already.
            Some(AgentActivity::Calling(label)) if agent.id != self.context.agent => label,
            _ => "Working",
        }
    }

    fn is_retrying(&self, agent: &AgentState) -> bool {
        matches!(self.activity.by_agent.get(&agent.id), Some(AgentActivity::Retrying(_)))
    }
}
