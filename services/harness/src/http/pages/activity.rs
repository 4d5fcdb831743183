//! What each agent is at, and recent warnings: the news that only events carry.

use std::collections::HashMap;

use askama::Template;
use planck_headless::agent::{AgentState, AgentStatus, Event, EventKind, TurnOutcome};

use super::calls::phrase;
use super::scene::Scene;

const MAX_NOTES: usize = 5;

#[derive(Default)]
pub struct Activity {
    doings: HashMap<String, Doing>,
    /// Since the start of the watched agent's turn.
    notes: Vec<String>,
    was_stopped: bool,
}

#[derive(PartialEq)]
enum Doing {
    Thinking,
    Writing,
    Calling(String),
    Compacting,
    Retrying(String),
}

#[derive(Template)]
#[template(path = "chat/activity.html")]
pub struct ActivityView<'a> {
    pub scene: &'a Scene,
    pub activity: &'a Activity,
}

impl Activity {
    /// Gives whether an agent has turned to something else.
    pub fn hear(&mut self, event: &Event, scene: &Scene) -> bool {
        let is_watched = event.agent_id == scene.agent;
        let doing = match &event.kind {
            EventKind::TurnStart { .. } => {
                if is_watched {
                    (self.notes, self.was_stopped) = Default::default();
                }
                Doing::Thinking
            }
            EventKind::TurnEnd { outcome, .. } => {
                self.was_stopped |= is_watched && *outcome == TurnOutcome::Interrupted;
                return self.doings.remove(&event.agent_id).is_some();
            }
            EventKind::Notice { text, .. } => {
                let name = scene.name_of(&event.agent_id);
                let note = if is_watched { text.clone() } else { format!("{name}: {text}") };
                self.notes.retain(|known| *known != note);
                self.notes.push(note);
                self.notes.drain(..self.notes.len().saturating_sub(MAX_NOTES));
                return false;
            }
            EventKind::TextDelta { .. } => Doing::Writing,
            EventKind::ThinkingDelta { .. }
            | EventKind::ToolEnd { .. }
            | EventKind::Compacted { .. } => Doing::Thinking,
            EventKind::ToolStart { name, args, .. } => {
                let (verb, subject) = phrase(name, args);
                Doing::Calling(format!("{verb} {subject}"))
            }
            EventKind::Compacting { .. } => Doing::Compacting,
            EventKind::Retry { attempt, wait_ms, reason, .. } => {
                let pause = match wait_ms.div_ceil(1_000) {
                    0 => String::new(),
                    seconds => format!(" after {seconds} s"),
                };
                Doing::Retrying(format!("Trying again{pause} (retry {attempt}). {reason}"))
            }
            _ => return false,
        };
        let is_new = self.doings.get(&event.agent_id) != Some(&doing);
        self.doings.insert(event.agent_id.clone(), doing);
        is_new
    }
}

impl ActivityView<'_> {
    /// The whole team's work under the lead's conversation, and a worker's own under its own.
    fn at_work(&self) -> impl Iterator<Item = &AgentState> {
        self.scene.state.agents.iter().filter(|agent| {
            agent.status == AgentStatus::Working
                && (self.scene.is_of_lead() || agent.id == self.scene.agent)
        })
    }

    fn words(&self, agent: &AgentState) -> &str {
        match self.activity.doings.get(&agent.id) {
            Some(Doing::Thinking) => "Thinking",
            Some(Doing::Writing) => "Writing",
            Some(Doing::Compacting) => "Making room: summarising older messages",
            Some(Doing::Retrying(words)) => words,
            // The watched agent's calls are in view already.
            Some(Doing::Calling(words)) if agent.id != self.scene.agent => words,
            _ => "Working",
        }
    }

    fn is_retrying(&self, agent: &AgentState) -> bool {
        matches!(self.activity.doings.get(&agent.id), Some(Doing::Retrying(_)))
    }
}
