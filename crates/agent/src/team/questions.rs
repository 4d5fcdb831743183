//! Questions that wait for a person. They are in the log, so they outlive a restart.

use super::Coordinator;
use crate::EventKind;
use crate::masking::mask;
use crate::record::{CallOutcome, Change, Question};

const WITHDRAWN: &str = "Interrupted before the user answered.";

impl Coordinator {
    pub fn ask_person(&mut self, agent: &str, question: Question) -> Result<(), String> {
        if self.is_interrupted(agent) {
            return Err(WITHDRAWN.to_owned());
        }
        let id = self.ledger.last_id + 1;
        let Question { text, options, .. } = question.clone();
        self.record_change(agent, Change::Asked { id, question });
        self.emit(agent, EventKind::Question { id: id.to_string(), question: text, options });
        Ok(())
    }

    /// Answers the question `wanted`, or the oldest, and returns its id. `None` if no such question
    /// is open.
    pub(super) fn answer(&mut self, wanted: Option<&str>, mut text: String) -> Option<u64> {
        let mut open = self.ledger.questions.keys().copied();
        let id = open.find(|id| wanted.is_none_or(|wanted| wanted == id.to_string()))?;
        mask(&*self.resources, &mut text);
        self.close_question(id, Ok(text));
        Some(id)
    }

    pub(super) fn withdraw_questions(&mut self, agent: &str) {
        let asked = self.ledger.questions.iter().filter(|(_, (asker, _))| asker == agent);
        for id in asked.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.close_question(id, Err(WITHDRAWN.to_owned()));
        }
    }

    /// Withdraws the questions that a tool has asked in the middle of this call.
    pub(super) fn withdraw_questions_during(&mut self, agent: &str, call_id: &str) {
        let asked = self.ledger.questions.iter().filter(|(_, (asker, question))| {
            asker == agent && question.during.as_deref() == Some(call_id)
        });
        for id in asked.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.close_question(id, Err(WITHDRAWN.to_owned()));
        }
    }

    fn close_question(&mut self, id: u64, result: CallOutcome) {
        let (agent, question) = self.ledger.questions[&id].clone();
        self.record_change(&agent, Change::Answered { id, result: result.clone() });
        self.emit(&agent, EventKind::QuestionClosed { id: id.to_string() });
        self.deliver(agent, question.call, result);
    }
}
