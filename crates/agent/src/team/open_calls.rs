//! What a tool can tell or ask a person while its call is open.

use super::Coordinator;
use crate::record::Question;
use crate::{EventKind, ToolContext};

/// The answer that a host gives for a person who has gone away.
pub const NO_ANSWER: &str = "The user has left without answering.";

impl ToolContext {
    /// Sends the team's listeners a `tool_progress` event. No model sees it.
    pub async fn report_progress(&self, text: &str) {
        let (agent, id) = (self.caller.agent_id.clone(), self.call_id.clone());
        let event = EventKind::ToolProgress { id, text: self.resources.mask(text).into_owned() };
        let _ = self.link.tell(move |team| team.emit(&agent, event)).await;
    }

    /// Asks a person, who is shown `text` as plain text and `link` as an address to open. None if
    /// nobody answers. Unlike a question of `ask_user`, this one ends with the call.
    pub async fn ask_person(
        &self,
        text: &str,
        options: Vec<String>,
        link: Option<String>,
    ) -> Option<String> {
        self.resources.is_attended().then_some(())?;
        let (agent, key) = (self.caller.agent_id.clone(), self.key.clone());
        let (text, during) = (self.resources.mask(text).into_owned(), Some(self.call_id.clone()));
        let asked = self.link.ask(move |team| {
            // Under the call's own key, a restart would take the answer for the call's result.
            let call = format!("{key} question {}", team.ledger.last_id + 1);
            let question = Question { call: call.clone(), text, options, during, link };
            team.ask_person(&agent, question).ok()?;
            team.outcome_of(&agent, &call)
        });
        let answer = self.guard.release_during(asked.await.ok()??).await.ok()?.ok();
        answer.filter(|answer| answer != NO_ANSWER)
    }

    /// The bead that the caller works on, for autopilot or for an agent that does.
    pub async fn bead(&self) -> Option<String> {
        let agent = self.caller.agent_id.clone();
        let bead = move |team: &mut Coordinator| {
            team.ledger.current_assignment(&agent).map(|assignment| assignment.bead.clone())
        };
        self.link.ask(bead).await.ok()?
    }

    /// Leaves a question of up to 2,000 bytes on the card of the caller's [`bead`](Self::bead),
    /// which ends the work on that after this round. False if the card has a question already.
    pub async fn ask_on_card(&self, question: String) -> bool {
        let agent = self.caller.agent_id.clone();
        let asked = self.link.ask(move |team| {
            team.ledger.current_assignment(&agent).is_some_and(|it| it.question.is_none())
                && team.ask_on_card(&agent, &question)
        });
        asked.await.unwrap_or(false)
    }
}
