//! Autopilot's pauses. While a model takes no requests, the agents that need it wait in their
//! turns, and one at a time tries again. The log has each pause, so a restart keeps it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Coordinator;
use crate::record::AutopilotStep;
use crate::{EventKind, ModelChoice, Pause};

const MAX_OUTAGE_HOURS: u64 = 12;
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

/// What the pauses need beside the ledger.
pub(super) struct Pauses {
    /// By the model's origin.
    gates: HashMap<String, PauseGate>,
    started: (Timestamp, Instant),
}

/// Where the agents that wait for one model line up.
#[derive(Clone, Default)]
pub(crate) struct PauseGate {
    /// Held by the one agent that may try the model. The lock is fair, so they take turns, and one
    /// request that always fails cannot hide that the model is back.
    pub probe: Arc<Mutex<()>>,
    /// Cancelled when the run stops waiting.
    pub given_up: CancellationToken,
}

pub(crate) struct PauseState {
    pub gate: PauseGate,
    pub time_left: Duration,
    pub reason: String,
}

impl Pauses {
    pub fn new() -> Self {
        Self { gates: HashMap::new(), started: (Timestamp::now(), Instant::now()) }
    }

    /// The time of day, but never behind Tokio's timers, which end the waits. A clock that is set
    /// back would otherwise make a pause longer.
    fn now(&self) -> Timestamp {
        let (time, instant) = self.started;
        later_by(time, instant.elapsed()).max(Timestamp::now())
    }
}

impl Coordinator {
    /// Whether an outage is waited out. Without autopilot, it fails the turn.
    pub fn has_autopilot(&self) -> bool {
        self.ledger.autopilot.is_some()
    }

    /// None unless the model is paused.
    pub fn pause_state(&mut self, model: &ModelChoice) -> Option<PauseState> {
        let Pause { model, until, reason, .. } = self.pause_of(model)?.clone();
        let time_left = until.duration_since(self.pauses.now()).try_into().unwrap_or_default();
        let gate = self.pauses.gates.entry(model).or_default().clone();
        Some(PauseState { gate, time_left, reason })
    }

    /// Pauses the model, or makes its pause longer. False if the run does not wait for it, and
    /// gives its beads back instead.
    pub fn pause(&mut self, model: &ModelChoice, error: &str, asked: Option<Duration>) -> bool {
        let (Some(run), Some(origin)) = (&self.ledger.autopilot, self.origin_of(model)) else {
            return false;
        };
        let (now, reason) = (self.pauses.now(), self.resources.mask(error).into_owned());
        if !run.enabled {
            self.switch_off(run.reason.clone().unwrap_or(reason), true);
            return false;
        }
        let known = self.pause_of(model).map(|pause| (pause.since, pause.until));
        let (since, earlier_end) = known.unwrap_or((now, now));
        let limit = later_by(since, Duration::from_secs(MAX_OUTAGE_HOURS * 3_600));
        let allowed = later_by(now, asked.unwrap_or_default());
        if allowed >= limit {
            let why = format!("the outage lasts over {MAX_OUTAGE_HOURS} hours: {reason}");
            self.switch_off(why, true);
            return false;
        }
        let wait = backoff(now.duration_since(since), asked.is_some());
        let until = whole_second(later_by(now, wait).min(limit).max(allowed));
        if until > earlier_end {
            let (lead, pause) =
                (self.lead.clone(), Pause { model: origin, since, until, reason: reason.clone() });
            self.record_step(&lead, AutopilotStep::OutageSeen(pause));
            self.emit(&lead, EventKind::AutopilotPaused { until, reason });
        }
        true
    }

    /// Ends the model's pause, if it has one.
    pub fn resume(&mut self, model: &ModelChoice) {
        if let Some(origin) = self.pause_of(model).map(|pause| pause.model.clone()) {
            self.end_pause(origin);
        }
    }

    /// With no turn left, nobody would try the models again, and the run would look paused for good.
    pub(super) fn end_unused_pauses(&mut self) {
        while !self.ledger.has_turns()
            && let Some(pause) = self.current_pauses().first()
        {
            self.end_pause(pause.model.clone());
        }
    }

    /// Fails the turns that wait, because the run no longer does.
    pub(super) fn wake_paused_agents(&mut self) {
        let gates = std::mem::take(&mut self.pauses.gates);
        self.once_stored(move || gates.values().for_each(|gate| gate.given_up.cancel()));
    }

    fn end_pause(&mut self, origin: String) {
        let lead = self.lead.clone();
        self.record_step(&lead, AutopilotStep::OutageOver(origin));
        if self.current_pauses().is_empty() {
            self.emit(&lead, EventKind::AutopilotResumed {});
        }
    }

    fn current_pauses(&self) -> &[Pause] {
        self.ledger.autopilot.as_ref().map_or(&[], |run| &run.pauses)
    }

    fn pause_of(&self, model: &ModelChoice) -> Option<&Pause> {
        let is_its = |pause: &&Pause| self.origin_of(model).as_ref() == Some(&pause.model);
        self.current_pauses().iter().find(is_its)
    }

    fn origin_of(&self, model: &ModelChoice) -> Option<String> {
        Some(self.resources.model(model).ok()?.model.origin().to_owned())
    }
}

/// The waits grow with the outage. A provider that names a time may be asked again that soon.
fn backoff(outage: SignedDuration, names_a_time: bool) -> Duration {
    let shortest = if names_a_time { Duration::from_secs(1) } else { FIRST_WAIT };
    (outage.unsigned_abs() / 4).clamp(shortest, LONGEST_BACKOFF)
}

fn later_by(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// Rounds up, so that the time is easy to read and no request is early.
fn whole_second(time: Timestamp) -> Timestamp {
    let second = time.as_second() + i64::from(time.subsec_nanosecond() > 0);
    Timestamp::from_second(second).unwrap_or(time)
}
