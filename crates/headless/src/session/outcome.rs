//! How a session's latest work ended, for a caller that was not there to see it.

use planck_agent::{EventKind, TeamState, TurnOutcome};
use planck_config::Error;

use super::Session;

/// The end of the lead's last turn.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conclusion {
    /// How it ended.
    pub outcome: TurnOutcome,
    /// The last thing that the lead has said since the team was last at rest.
    pub answer: String,
    /// Why it failed, if it did.
    pub error: Option<String>,
}

impl Session {
    /// How its latest work ended; `None` if it has had none, or that has been taken back.
    pub async fn conclusion(&self) -> Result<Option<Conclusion>, Error> {
        let state = self.state().await?;
        let database = self.database();
        let Some(lead) = state.lead() else { return Ok(None) };
        let mut through = u64::MAX;
        let mut found = None::<Conclusion>;
        let mut redone = 0;
        loop {
            let events = database.events_through(self.slot.key, through).await?;
            let Some(first) = events.first() else { return Ok(found) };
            through = first.id.saturating_sub(1);
            for event in events.into_iter().rev().filter(|event| event.agent_id == lead.id) {
                match (event.kind, &mut found) {
                    (EventKind::TurnEnd { outcome, text, .. }, None) => {
                        found = Some(Conclusion { outcome, answer: text, error: None })
                    }
                    (EventKind::TurnEnd { text, .. }, Some(last)) => last.answer = text,
                    (EventKind::Error { reason, .. }, Some(last)) if last.lacks_error() => {
                        last.error = Some(reason)
                    }
                    (EventKind::Redone { .. }, _) => redone += 1,
                    (EventKind::Rewound { .. }, _) if redone > 0 => redone -= 1,
                    (EventKind::Idle { .. }, Some(_)) | (EventKind::Rewound { .. }, _) => {
                        return Ok(found);
                    }
                    _ => {}
                }
                if found.as_ref().is_some_and(|it| !it.answer.is_empty() && !it.lacks_error()) {
                    return Ok(found);
                }
            }
        }
    }

    /// Whether it has a turn that has not ended, even if no process is working on that.
    pub async fn is_unfinished(&self) -> Result<bool, Error> {
        Ok(TeamState::of(&self.database().team_records(self.slot.key, u64::MAX).await?).busy)
    }

    /// Goes on with a turn that a stopped process has left, if there is one.
    pub async fn carry_on(&self) -> Result<(), Error> {
        if !self.is_unfinished().await? {
            return Ok(());
        }
        match self.resume().await {
            Err(Error::InUse(_)) => Ok(()),
            resumed => resumed,
        }
    }
}

impl Conclusion {
    fn lacks_error(&self) -> bool {
        self.outcome == TurnOutcome::Failed && self.error.is_none()
    }
}
