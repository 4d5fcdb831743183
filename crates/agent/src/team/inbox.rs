//! What waits for an agent: prompts, commands, delegations, replies and notices.

use planck_ai::Image;

use super::delegation::MAX_WAKES_PER_PROMPT;
use super::ledger::Member;
use super::{Coordinator, TeamError};
use crate::masking::mask;
use crate::record::{Change, Command, Entry, Input, Source, Words};
use crate::{EventKind, ModelChoice, Prompt};

const MAX_QUEUED: usize = 100;
const MAX_QUEUED_BYTES: usize = 16 << 20;

impl Coordinator {
    pub(super) fn prompt(&mut self, prompt: Prompt) -> Result<String, TeamError> {
        if prompt.key.as_ref().is_some_and(|key| self.ledger.has_key(key)) {
            return Ok(Prompt::REPEATED.to_owned());
        }
        // Queued behind a turn that waits for the same person, it would never be read.
        let Ok(question) = self.answer(None, prompt.words().headed()) else {
            return self.submit(Source::Person, prompt);
        };
        if let Some(key) = prompt.key {
            self.enter(&self.lead.clone(), Entry::Keyed(key));
        }
        Ok(question.to_string())
    }

    pub(super) fn use_key(&mut self, key: String) {
        self.change(&self.lead.clone(), Change::Keyed(key));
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
        let (lead, words) = (self.lead.clone(), prompt.words());
        let Prompt { text, images, key, .. } = prompt;
        let Member { inbox, turn, .. } = &self.ledger.members[&lead];
        let waiting = inbox.iter().map(|input| size(&input.words.text, &input.images));
        let bytes = waiting.sum::<usize>() + size(&text, &images);
        if turn.is_some() && (inbox.len() >= MAX_QUEUED || bytes > MAX_QUEUED_BYTES) {
            return Err(TeamError::QueueFull);
        }
        if let (Some(_), Source::Command(Command::Show(text))) = (turn, &source) {
            // No model sees it, so it has no reason to wait, or to hold back what follows.
            self.enter(&lead, Entry::Shown { text: text.clone() });
            self.emit(&lead, EventKind::Notice { text: text.clone() });
            return Ok(String::new());
        }
        let id = self.ledger.last_id + 1;
        let input = Input { id, source, words, quiet: false, key, images: Vec::new() };
        self.change(&lead, Change::Queued(input));
        if !images.is_empty() {
            self.change(&lead, Change::ImagesQueued { id, images });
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
        self.change(&lead, Change::Dequeued(vec![input.id]));
        self.emit(&lead, EventKind::MessageCancelled { id: id.to_owned() });
        true
    }

    /// What is meant for an agent that has left goes to the lead.
    pub(super) fn tell(&mut self, agent: &str, text: String, wake: bool) {
        let present =
            self.ledger.members.get(agent).is_some_and(|member| !member.gone && !member.retiring);
        let agent = if present { agent.to_owned() } else { self.lead.clone() };
        let quiet = !wake || self.ledger.wakes_since_prompt >= MAX_WAKES_PER_PROMPT;
        self.queue(&agent, Source::Notice, Words::notice(self.resources.mask(&text)), quiet);
    }

    pub(super) fn queue(&mut self, agent: &str, source: Source, words: Words, quiet: bool) -> u64 {
        let id = self.ledger.last_id + 1;
        let input = Input { id, source, words, quiet, key: None, images: Vec::new() };
        self.change(agent, Change::Queued(input));
        id
    }

    /// Moves the prompts, replies and notices that wait for a running agent into its conversation.
    /// If it has `finished`, only those that would have woken it give it a reason to go on.
    /// Also gives its model, which a person may have changed.
    pub fn admit(&mut self, agent: &str, finished: bool) -> (Vec<Entry>, ModelChoice) {
        let member = &self.ledger.members[agent];
        let model = self.ledger.model_of(member);
        let stays_shut = self.is_interrupted(agent)
            || (finished && self.ledger.joining(agent).all(|input| input.quiet));
        let entries = if stays_shut { Vec::new() } else { self.take_inputs(agent, None) };
        entries.iter().for_each(|entry| self.enter(agent, entry.clone()));
        (entries, model)
    }

    pub(super) fn take_inputs(&mut self, agent: &str, unannounced: Option<&str>) -> Vec<Entry> {
        let inputs: Vec<_> = self.ledger.joining(agent).cloned().collect();
        if !inputs.is_empty() {
            self.dequeue(agent, &inputs, unannounced);
        }
        let entries = inputs.into_iter().flat_map(|Input { words, images, key, .. }| {
            let images = (!images.is_empty()).then_some(Entry::Images(images));
            [Some(Entry::Input(words)), images, key.map(Entry::Keyed)]
        });
        entries.flatten().collect()
    }

    pub(super) fn dequeue(&mut self, agent: &str, inputs: &[Input], unannounced: Option<&str>) {
        self.change(agent, Change::Dequeued(inputs.iter().map(|input| input.id).collect()));
        let prompts = inputs.iter().filter(|input| input.source.is_from_person());
        let ids: Vec<_> =
            prompts.map(|i| i.id.to_string()).filter(|id| Some(&**id) != unannounced).collect();
        if !ids.is_empty() {
            self.emit(agent, EventKind::MessagesFlushed { ids });
        }
    }

    pub(super) fn hush_all(&mut self, agent: &str) {
        let loud = self.ledger.members[agent].inbox.iter().filter(|input| !input.quiet);
        self.hush(agent, loud.map(|input| input.id).collect());
    }

    pub(super) fn hush(&mut self, agent: &str, inputs: Vec<u64>) {
        if !inputs.is_empty() {
            self.change(agent, Change::Hushed(inputs));
        }
    }

    /// Empties an inbox of all but what a person has sent since the input `keep_from`.
    pub(super) fn discard_inputs(&mut self, agent: &str, keep_from: u64) {
        let inbox = self.ledger.members[agent].inbox.iter();
        let stale = inbox.filter(|input| input.id < keep_from || !input.source.is_from_person());
        for id in stale.map(|input| input.id).collect::<Vec<_>>() {
            if !self.cancel_prompt(&id.to_string()) {
                self.change(agent, Change::Dequeued(vec![id]));
            }
        }
    }
}

fn size(text: &str, images: &[Image]) -> usize {
    text.len() + images.iter().map(|image| image.base64.len()).sum::<usize>()
}
