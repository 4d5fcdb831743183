//! One agent's context: what its next request is made of, and how large that is.

use std::sync::Arc;

use planck_ai::{Content, Image, Message, Reply, Request, ToolCall, ToolSpec};
use serde_json::{Map, Value};

use crate::record::{Briefings, Entry, InputMessage, Prefix, TodoItem};
use crate::tool_list::ToolList;

const DROPPED_IMAGE: &str = "[an image that the model's provider refused]";
const OLD_IMAGE: &str = "[an older image, removed to make room for newer ones]";
const CLEARED_RESULT: &str = "[Old result cleared to save room. Repeat the call if you need it]";
const RETRACTED: &str = "[A message that was too long for your window stood here]";
/// Tools whose results cannot be had again by repeating the call. Compaction never clears these
/// results, and the summariser reads them whole.
pub(crate) const UNREPEATABLE: [&str; 3] = ["ask_user", "call_agent", "subagent"];
/// The upper limit of `History::token_ratio`. Text that is mostly digits comes close to it.
const MAX_TOKEN_RATIO: f64 = 4.0;

/// Changed only by entries that are in the log, so that a restart rebuilds it exactly.
#[derive(Debug, Default)]
pub(crate) struct History {
    prefix: Option<Prefix>,
    /// The tools of the prefix that its model's provider has refused.
    refused_tools: Vec<ToolSpec>,
    /// The tools of the prefix without those, if there are any.
    accepted_tools: Option<ToolList>,
    messages: Vec<Message>,
    /// For each message, whether it is a result that repeating the call would bring back.
    repeatable: Vec<bool>,
    /// The estimated tokens of the system prompt and tools.
    prefix_tokens: u64,
    /// The estimated tokens of the messages.
    message_tokens: u64,
    /// The provider's last token count, and our estimate for the same messages.
    counted: Option<(u64, u64)>,
    /// The provider's last token count divided by our estimate. Kept when the history is rewritten.
    token_ratio: f64,
    /// How many replies the agent has ever had, including compacted and cleared ones.
    replies: u64,
    /// How many times earlier messages or the prefix have been changed.
    pub rewrites: u32,
    pub known: Value,
    pub notes: Arc<Map<String, Value>>,
    pub briefings: Briefings,
    /// The agent's latest instruction, and the index of its message. The index is `None` once that
    /// message has been summarised.
    pub task: Option<(Option<usize>, String)>,
    /// The person's prompts that the context still has word for word, oldest first.
    pub prompts: Vec<String>,
    pub todo: Vec<TodoItem>,
    pub replies_since_todo: u32,
    pub compaction_asked: bool,
    pub has_cleared_results: bool,
    /// The index of the current turn's first message. A restart forgets it.
    turn_start: usize,
    /// How many tool results the current turn has had. A restart forgets it.
    turn_results: usize,
}

impl History {
    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Input(message) if message.is_hidden_from_model => {}
            Entry::Input(message) => self.push_input(message),
            Entry::Images(images) => self.attach_images(images),
            Entry::Reply(reply) => self.push_reply(reply),
            Entry::Result { name, result, .. } => {
                self.turn_results += 1;
                self.push(Message::ToolResult(result), !UNREPEATABLE.contains(&name.as_str()))
            }
            Entry::Prefix(prefix) => self.rewrite(|history| {
                let is_same = history.prefix.as_ref().is_some_and(|it| it.origin == prefix.origin);
                history.refused_tools.retain(|tool| is_same && prefix.tools.contains(tool));
                (history.prefix, history.known) = (Some(prefix), Value::Null);
                history.refuse_tools(&[]);
                history.briefings.clear();
            }),
            Entry::Briefed(briefings) => self.briefings = briefings,
            Entry::HostState(known) => self.known = known,
            Entry::NotesUpdated(notes) => Arc::make_mut(&mut self.notes).extend(notes),
            Entry::Todo(items) => (self.todo, self.replies_since_todo) = (items, 0),
            Entry::CompactionAsked(asked) => self.compaction_asked = asked,
            Entry::ResultsCleared { before } => self.rewrite(|history| {
                history.has_cleared_results = true;
                let old = history.messages.iter_mut().zip(&history.repeatable).take(before);
                old.filter(|(_, repeatable)| **repeatable)
                    .for_each(|(message, _)| clear_result(message));
            }),
            Entry::Summarized { summary, keep_from } => self.rewrite(|history| {
                let end = keep_from.min(history.messages.len());
                let tail = &history.messages[end..];
                history.prompts.retain(|it| summary.contains(it) || has_prompt(tail, it));
                history.messages.splice(..end, [Message::user(summary)]);
                history.repeatable.splice(..end, [false]);
                history.turn_start = (history.turn_start + 1).saturating_sub(end);
                if let Some((at, _)) = &mut history.task {
                    *at = at.and_then(|at| Some(at.checked_sub(end)? + 1));
                }
            }),
            Entry::Retracted => self.rewrite(|history| {
                let retracted = history.task.take().map(|(_, task)| task);
                history.prompts.retain(|prompt| Some(prompt) != retracted.as_ref());
                history
                    .messages
                    .last_mut()
                    .into_iter()
                    .for_each(|last| *last = Message::user(RETRACTED));
            }),
            Entry::Unsealed => self.rewrite(|_| {}),
            Entry::ImagesDropped => self.rewrite(|history| drop_images(&mut history.messages, 0)),
            Entry::OldImagesDropped { keep } => {
                self.rewrite(|history| drop_images(&mut history.messages, keep))
            }
            Entry::ToolsRefused(names) => self.rewrite(|history| history.refuse_tools(&names)),
            Entry::Cleared => *self = Self { replies: self.replies, ..Self::default() },
            Entry::Failed { .. } | Entry::Shown { .. } | Entry::KeyUsed(_) => {}
        }
    }

    pub fn begin_turn(&mut self) {
        self.turn_start = self.messages.len();
        self.turn_results = 0;
    }

    /// The messages of the current turn, and how many tools it has called.
    pub fn this_turn(&self) -> (&[Message], usize) {
        (&self.messages[self.turn_start.min(self.messages.len())..], self.turn_results)
    }

    pub fn prefix(&self) -> Option<&Prefix> {
        self.prefix.as_ref()
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn request(&self) -> Request<'_> {
        match &self.prefix {
            Some(prefix) => {
                let tools = self.accepted_tools.as_ref().unwrap_or(&prefix.tools);
                Request::new(&prefix.system, tools, &self.messages)
            }
            None => Request::new("", &[], &self.messages),
        }
    }

    /// A history whose request is the one that this would give after `entries`.
    pub fn after(&self, entries: Vec<Entry>) -> Self {
        let mut copy = Self {
            prefix: self.prefix.clone(),
            refused_tools: self.refused_tools.clone(),
            accepted_tools: self.accepted_tools.clone(),
            messages: self.messages.clone(),
            ..Self::default()
        };
        entries.into_iter().for_each(|entry| copy.apply(entry));
        copy
    }

    pub fn count_images(&self) -> usize {
        let parts = self.messages.iter().flat_map(Message::content);
        parts.filter(|part| matches!(part, Content::Image(_))).count()
    }

    /// The estimated tokens of the system prompt and tools.
    pub fn prefix_estimate(&self) -> u64 {
        self.prefix_tokens
    }

    /// The estimated tokens of the messages.
    pub fn estimate(&self) -> u64 {
        self.message_tokens
    }

    /// The tokens of the next request: the provider's last count plus what has come since, and
    /// never less than the estimate.
    pub fn size(&self) -> u64 {
        let estimate = self.prefix_tokens + self.message_tokens;
        let (count, estimated_then) = self.counted.unwrap_or_default();
        count.saturating_add(self.scaled(estimate - estimated_then)).max(estimate)
    }

    /// An estimate, corrected by what the provider has counted so far.
    pub fn scaled(&self, estimate: u64) -> u64 {
        (estimate as f64 * self.token_ratio.max(1.0)) as u64
    }

    /// The estimated tokens that clearing the results before this message would free.
    pub fn clearable(&self, before: usize) -> u64 {
        let old = self.messages.iter().zip(&self.repeatable).take(before);
        old.filter(|(_, repeatable)| **repeatable)
            .map(|(message, _)| tokens_saved_by_clearing(message))
            .sum()
    }

    /// The reply that ends the history, if nothing has been said to the agent since.
    pub fn final_reply(&self) -> Option<&Reply> {
        match self.messages.last() {
            Some(Message::Assistant(reply)) => Some(reply),
            _ => None,
        }
    }

    /// The calls of the last reply that have no result yet.
    pub fn open_calls(&self) -> Vec<ToolCall> {
        let mut answered = Vec::new();
        for message in self.messages.iter().rev() {
            match message {
                Message::ToolResult(result) => answered.push(&result.call_id),
                Message::Assistant(reply) => {
                    return reply
                        .calls()
                        .filter(|call| !answered.contains(&&call.id))
                        .cloned()
                        .collect();
                }
                _ => break,
            }
        }
        Vec::new()
    }

    /// A key for a call of the last reply, unique among all the calls that this agent has made.
    pub fn key(&self, call: &ToolCall) -> String {
        format!("{}:{}", self.replies, call.id)
    }

    fn refuse_tools(&mut self, names: &[String]) {
        let Some(Prefix { tools, .. }) = &self.prefix else { return };
        self.refused_tools.extend(tools.iter().filter(|tool| names.contains(&tool.name)).cloned());
        let accepted = tools.iter().filter(|tool| !self.refused_tools.contains(tool));
        self.accepted_tools = (!self.refused_tools.is_empty()).then(|| ToolList::of(accepted));
    }

    fn push_input(&mut self, message: InputMessage) {
        let (is_task, is_from_person, text) =
            (message.is_task, message.from.is_none(), message.text_for_model());
        if is_task && is_from_person {
            self.prompts.retain(|earlier| *earlier != text);
            self.prompts.push(text.clone());
        }
        if is_task {
            self.task = Some((Some(self.messages.len()), text.clone()));
        }
        self.push(Message::user(text), false);
    }

    fn attach_images(&mut self, images: Vec<Image>) {
        let Some(last) = self.messages.last_mut() else { return };
        self.message_tokens -= last.estimate_tokens();
        if let Message::User(content) = last {
            content.extend(images.into_iter().map(Content::Image));
        }
        self.message_tokens += last.estimate_tokens();
    }

    fn push_reply(&mut self, reply: Reply) {
        let (usage, sent) = (reply.usage, self.prefix_tokens + self.message_tokens);
        self.replies += 1;
        self.replies_since_todo += 1;
        self.push(Message::Assistant(reply), false);
        if usage.input_tokens > 0 && !usage.estimated_tokens {
            self.token_ratio =
                (usage.input_tokens as f64 / sent.max(1) as f64).min(MAX_TOKEN_RATIO);
            self.counted = Some((
                usage.input_tokens + usage.output_tokens,
                self.prefix_tokens + self.message_tokens,
            ));
        }
    }

    fn push(&mut self, message: Message, repeatable: bool) {
        self.repeatable.push(repeatable);
        self.message_tokens += message.estimate_tokens();
        self.messages.push(message);
    }

    /// Applies a change to earlier messages. A provider's signature on reasoning covers everything
    /// before it, so this also drops every signature.
    fn rewrite(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        self.messages.iter_mut().for_each(Message::unseal);
        let mut prefix = self.request();
        prefix.messages = &[];
        self.prefix_tokens = prefix.estimate_tokens();
        self.message_tokens = self.messages.iter().map(Message::estimate_tokens).sum();
        self.counted = None;
        self.rewrites += 1;
    }
}

pub(crate) fn has_prompt(messages: &[Message], prompt: &str) -> bool {
    let mut parts = messages.iter().flat_map(Message::content);
    parts.any(|part| matches!(part, Content::Text(text) if text == prompt))
}

fn tokens_saved_by_clearing(result: &Message) -> u64 {
    result.estimate_tokens().saturating_sub(Message::user(CLEARED_RESULT).estimate_tokens())
}

/// Replaces a tool result with a short note. The call's arguments stay, because a model that saw
/// its own arguments shortened would imitate that.
fn clear_result(message: &mut Message) {
    if tokens_saved_by_clearing(message) > 0
        && let Message::ToolResult(result) = message
    {
        result.content = vec![Content::Text(CLEARED_RESULT.to_owned())];
    }
}

/// Replaces all but the newest `keep` images with a note.
fn drop_images(messages: &mut [Message], keep: usize) {
    let parts = messages.iter_mut().flat_map(|message| match message {
        Message::User(content) => content.iter_mut(),
        Message::ToolResult(result) => result.content.iter_mut(),
        _ => Default::default(),
    });
    let note = if keep == 0 { DROPPED_IMAGE } else { OLD_IMAGE };
    for image in parts.rev().filter(|part| matches!(part, Content::Image(_))).skip(keep) {
        *image = Content::Text(note.to_owned());
    }
}
