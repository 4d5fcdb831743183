//! What waits for an agent: prompts, commands, delegations, replies and notices.

use planck_ai::Image;

use super::delegation::MAX_WAKES_PER_PROMPT;
use super::ledger::Member;
use super::{Coordinator, TeamError};
use crate::masking::mask;
use crate::record::{Change, Command, Entry, Input, InputMessage, Source};
use crate::{EventKind, ModelChoice, Prompt};

const MAX_QUEUED: usize = 100;
const MAX_QUEUED_BYTES: usize = 16 << 20;

impl Coordinator {
    pub(super) fn prompt(&mut self, prompt: Prompt) -> Result<String, TeamError> {
        if prompt.key.as_ref().is_some_and(|key| self.ledger.has_key(key)) {
            return Ok(Prompt::REPEATED.to_owned());
        }
        // While a question is open, a prompt is its answer. If it were queued, it would wait for a
        // turn that is itself waiting for this person.
        let Some(question) = self.answer(None, prompt.message().text_for_model()) else {
            return self.submit(Source::Person, prompt);
        };
        if let Some(key) = prompt.key {
            self.record_entry(&self.lead.clone(), Entry::KeyUsed(key));
        }
        Ok(question.to_string())
    }

    pub(super) fn use_key(&mut self, key: String) {
        self.record_change(&self.lead.clone(), Change::KeyUsed(key));
    }

    pub(super) fn submit(
        &mut self,
        mut source: Source,
        mut prompt: Prompt,
    ) -> Result<String, TeamError> {
        mask(&*self.resources, &mut prompt.text);
        if let Source::Command(Command::Compact(text) | Command::Show(text)) = &mut source {
            mask(&*self.resources, text);
        }
        let (lead, message) = (self.lead.clone(), prompt.message());
        let Prompt { text, images, key, .. } = prompt;
        let Member { inbox, turn, .. } = &self.ledger.members[&lead];
        let waiting = inbox.iter().map(|input| size(&input.message.text, &input.images));
        let bytes = waiting.sum::<usize>() + size(&text, &images);
        if turn.is_some() && (inbox.len() >= MAX_QUEUED || bytes > MAX_QUEUED_BYTES) {
            return Err(TeamError::QueueFull);
        }
        if let (Some(_), Source::Command(Command::Show(text))) = (turn, &source) {
            // No model sees this text, so it is shown at once and holds up no later input.
            self.record_entry(&lead, Entry::Shown { text: text.clone() });
            self.emit(&lead, EventKind::Notice { text: text.clone() });
            return Ok(String::new());
        }
        let id = self.ledger.last_id + 1;
        let input = Input { key, ..Input::new(id, source, message) };
        self.record_change(&lead, Change::Queued(input));
        if !images.is_empty() {
            self.record_change(&lead, Change::ImagesQueued { id, images });
        }
        let id = id.to_string();
        if self.ledger.members[&lead].turn.is_some() {
            self.emit(&lead, EventKind::MessageQueued { id: id.clone(), text });
        } else {
            self.begin_turn(&lead, Some(&id));
        }
        Ok(id)
    }

    pub(super) fn cancel_prompt(&mut self, id: &str) -> bool {
        let lead = self.lead.clone();
        let mut prompts =
            self.ledger.members[&lead].inbox.iter().filter(|i| i.source.is_from_person());
        let Some(input) = prompts.find(|input| input.id.to_string() == id) else { return false };
        self.record_change(&lead, Change::Dequeued(vec![input.id]));
        self.emit(&lead, EventKind::MessageCancelled { id: id.to_owned() });
        true
    }

    /// Queues a notice for the agent, or for the lead if the agent has left or is leaving.
    pub(super) fn tell(&mut self, agent: &str, text: String, wake: bool) {
        let present = self
            .ledger
            .members
            .get(agent)
            .is_some_and(|member| !member.has_left && !member.retiring);
        let agent = if present { agent.to_owned() } else { self.lead.clone() };
        let quiet = !wake || self.ledger.wakes_since_prompt >= MAX_WAKES_PER_PROMPT;
        self.queue(&agent, Source::Notice, InputMessage::notice(self.resources.mask(&text)), quiet);
    }

    pub(super) fn queue(
        &mut self,
        agent: &str,
        source: Source,
        message: InputMessage,
        quiet: bool,
    ) -> u64 {
        let id = self.ledger.last_id + 1;
        let input = Input { quiet, ..Input::new(id, source, message) };
        self.record_change(agent, Change::Queued(input));
        id
    }

    /// Moves the prompts, replies and notices that wait for a running agent into its conversation.
    /// If the agent has `finished` its answer, this happens only when one of them is not quiet.
    /// Also returns the agent's model, which a person may have changed.
    pub fn admit(&mut self, agent: &str, finished: bool) -> (Vec<Entry>, ModelChoice) {
        self.stop_if_asked(agent);
        let member = &self.ledger.members[agent];
        let model = self.ledger.model_of(member);
        let admits_nothing = self.is_interrupted(agent)
            || (finished && self.ledger.inputs_for_turn(agent).all(|input| input.quiet));
        let entries = if admits_nothing { Vec::new() } else { self.take_inputs(agent, None) };
        (entries, model)
    }

    /// Moves the inputs that can join the agent's turn from its inbox into its conversation, each
    /// under the actor that sent it. Returns the new entries.
    pub(super) fn take_inputs(&mut self, agent: &str, unannounced: Option<&str>) -> Vec<Entry> {
        let inputs: Vec<_> = self.ledger.inputs_for_turn(agent).cloned().collect();
        if !inputs.is_empty() {
            self.dequeue(agent, &inputs, unannounced);
        }
        let mut entries = Vec::new();
        for Input { message, images, key, actor, .. } in inputs {
            let images = (!images.is_empty()).then_some(Entry::Images(images));
            let parts = [Some(Entry::Input(message)), images, key.map(Entry::KeyUsed)];
            for entry in parts.into_iter().flatten() {
                self.acting_as(actor.clone(), |team| team.record_entry(agent, entry.clone()));
                entries.push(entry);
            }
        }
        entries
    }

    pub(super) fn dequeue(&mut self, agent: &str, inputs: &[Input], unannounced: Option<&str>) {
        self.record_change(agent, Change::Dequeued(inputs.iter().map(|input| input.id).collect()));
        let prompts = inputs.iter().filter(|input| input.source.is_from_person());
        let ids: Vec<_> =
            prompts.map(|i| i.id.to_string()).filter(|id| Some(&**id) != unannounced).collect();
        if !ids.is_empty() {
            self.emit(agent, EventKind::MessagesFlushed { ids });
        }
    }

    pub(super) fn mute_all(&mut self, agent: &str) {
        let waking = self.ledger.members[agent].inbox.iter().filter(|input| !input.quiet);
        self.mute(agent, waking.map(|input| input.id).collect());
    }

    pub(super) fn mute(&mut self, agent: &str, inputs: Vec<u64>) {
        if !inputs.is_empty() {
            self.record_change(agent, Change::Muted(inputs));
        }
    }

    /// Discards the agent's inputs, except those from a person with an id of `keep_from` or more.
    pub(super) fn discard_inputs(&mut self, agent: &str, keep_from: u64) {
        let inbox = self.ledger.members[agent].inbox.iter();
        let stale = inbox.filter(|input| input.id < keep_from || !input.source.is_from_person());
        for id in stale.map(|input| input.id).collect::<Vec<_>>() {
            if !self.cancel_prompt(&id.to_string()) {
                self.record_change(agent, Change::Dequeued(vec![id]));
            }
        }
    }
}

fn size(text: &str, images: &[Image]) -> usize {
    text.len() + images.iter().map(|image| image.base64.len()).sum::<usize>()
}
