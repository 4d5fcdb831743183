//! A run's budget and deadline, and what a run says of itself when it stops or runs out of beads.

use jiff::{SignedDuration, Timestamp};

use super::Coordinator;
use crate::record::AutopilotStep;
use crate::{Autopilot, EventKind, RunSummary};

/// Cards that are added one by one would otherwise be announced one by one.
const BETWEEN_ANNOUNCEMENTS: SignedDuration = SignedDuration::from_hours(1);

impl Coordinator {
    /// At the budget, work that is in its checks may still land, since that costs nothing. At the
    /// deadline every bead is given back, as a command or an approval could take hours.
    pub fn stop_at_limits(&mut self) -> bool {
        let Some(run) = &self.ledger.autopilot else { return false };
        let Err(reason) = run.check_limits() else { return false };
        let abort = run.passed_deadline().is_some() && !run.assignments.is_empty() && !run.aborted;
        let (is_step, lead) = (run.enabled || abort, self.lead.clone());
        // The lead's work on the run's prompt would go on after the run, where no limit holds.
        let stops_lead =
            run.prompted_at.is_some() && (run.enabled || self.ledger.is_occupied(&lead));
        self.switch_off(reason, abort);
        if stops_lead {
            self.cancel_sent_delegations(&lead);
            self.interrupt(&lead);
            self.mute_all(&lead);
        }
        is_step
    }

    /// Fails if a run has reached a limit, and then stops that run.
    pub(super) fn check_run_limits(&mut self) -> Result<(), String> {
        self.stop_at_limits();
        self.ledger.autopilot.as_ref().map_or(Ok(()), Autopilot::check_limits)
    }

    pub fn announce_wait(&mut self) {
        let Some(run) = &self.ledger.autopilot else { return };
        let now = Timestamp::now();
        let is_due = run.last_wait.map_or(!run.closed.is_empty(), |(at, closed)| {
            run.closed.len() > closed && now.duration_since(at).abs() >= BETWEEN_ANNOUNCEMENTS
        });
        if is_due {
            let (lead, summary) = (self.lead.clone(), self.masked_summary(run));
            self.record_step(&lead, AutopilotStep::WaitAnnounced(now));
            self.emit(&lead, EventKind::AutopilotWaiting { summary });
        }
    }

    pub(super) fn masked_summary(&self, run: &Autopilot) -> RunSummary {
        let summary = run.summary();
        RunSummary { reason: self.resources.mask(&summary.reason).into_owned(), ..summary }
    }
}
