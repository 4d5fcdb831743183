//! Events as lines for a person who watches `planck run`.

use std::collections::HashMap;

use planck_headless::agent::{BeadOutcome, Event, EventKind, TeamState, TurnOutcome};
use serde_json::Value;

use crate::terminal;

const BRIEF_CHARS: usize = 120;

pub struct Progress {
    names: HashMap<String, String>,
    lead: Option<String>,
    /// The lead's last error. It is shown only if another turn starts, since otherwise the run ends
    /// and reports it.
    lead_failure: Option<String>,
    input_tokens: u64,
    output_tokens: u64,
    cost: f64,
}

impl Progress {
    pub fn new(state: &TeamState) -> Self {
        let names =
            state.agents.iter().map(|agent| (agent.id.clone(), agent.name.clone())).collect();
        Self {
            names,
            lead: state.lead().map(|lead| lead.id.clone()),
            lead_failure: None,
            input_tokens: 0,
            output_tokens: 0,
            cost: 0.0,
        }
    }

    pub fn show(&mut self, event: &Event) {
        let is_lead = self.lead.as_ref() == Some(&event.agent_id);
        let line = match &event.kind {
            EventKind::ToolStart { name, args, .. } => {
                format!("{name} {}", brief(&arguments(args)))
            }
            EventKind::ToolProgress { text, .. } => format!("progress: {}", brief(text)),
            EventKind::ToolEnd { name, result, error: true, .. } => {
                format!("{name} failed: {}", brief(&terminal::without_escapes(result)))
            }
            EventKind::Retry { wait_ms, reason, .. } => {
                format!("retrying in {:.1} s: {reason}", *wait_ms as f64 / 1e3)
            }
            EventKind::Notice { text, .. } => format!("warning: {text}"),
            EventKind::Error { reason, .. } if is_lead => {
                return self.lead_failure = Some(reason.clone());
            }
            EventKind::Error { reason, .. } => format!("failed: {reason}"),
            EventKind::TurnStart { .. }
                if is_lead && let Some(reason) = self.lead_failure.take() =>
            {
                format!("failed: {reason}")
            }
            EventKind::TurnEnd { outcome: TurnOutcome::Done, text, .. } if !is_lead => {
                format!("done: {}", brief(text))
            }
            EventKind::AutopilotPaused { until, reason, .. } => {
                format!("autopilot is paused until {}: {reason}", until.strftime("%T UTC"))
            }
            EventKind::AutopilotResumed { .. } => "autopilot goes on".to_owned(),
            EventKind::BeadAssigned { bead, title, model, .. } => {
                let on = model.as_ref().map(|model| format!(" on {model}")).unwrap_or_default();
                format!("takes {bead}{on}: {}", brief(title))
            }
            EventKind::BeadReleased { bead, outcome, .. } => match outcome {
                BeadOutcome::Closed => format!("has closed {bead}"),
                BeadOutcome::NeedsPerson => format!("leaves {bead} to a person"),
                _ => format!("gives {bead} back"),
            },
            EventKind::Compacting { .. } => "compacting its context".to_owned(),
            EventKind::WorkerSpawned { name, .. } => {
                self.names.insert(event.agent_id.clone(), name.clone());
                "joined the team".to_owned()
            }
            EventKind::WorkerExit { .. } => "left the team".to_owned(),
            EventKind::UsageDelta { delta, .. } | EventKind::SideUsage { usage: delta, .. } => {
                self.input_tokens += delta.input_tokens;
                self.output_tokens += delta.output_tokens;
                return self.cost += delta.cost;
            }
            _ => return,
        };
        terminal::eprintln(&format!(
            "[{}] {line}",
            self.names.get(&event.agent_id).unwrap_or(&event.agent_id)
        ));
    }

    pub fn finish(&self, session: &str) {
        let (input, output) = (self.input_tokens, self.output_tokens);
        let cost = if self.cost > 0.0 { format!(", ${:.4}", self.cost) } else { String::new() };
        terminal::eprintln(&format!("session {session}: {input} tokens in, {output} out{cost}"));
    }
}

fn arguments(args: &Value) -> String {
    let values = args.as_object().into_iter().flatten().map(|(name, value)| match value {
        Value::String(text) => text.clone(),
        other => format!("{name}={other}"),
    });
    values.collect::<Vec<_>>().join(" ")
}

fn brief(text: &str) -> String {
    let line = text.split_whitespace().take(BRIEF_CHARS).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(BRIEF_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
