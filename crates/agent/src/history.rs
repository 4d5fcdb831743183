//! One agent's context: what its next request is made of.

use planck_ai::{Content, Message, Reply, Request, ToolCall};

use crate::record::{Entry, Prefix};

const DROPPED_IMAGE: &str = "[an image that the model's provider refused]";

/// Changed only by entries that are in the log, so that a restart rebuilds it exactly.
#[derive(Debug, Default)]
pub(crate) struct History {
    prefix: Option<Prefix>,
    messages: Vec<Message>,
    /// The estimated tokens of `messages`.
    estimate: u64,
    /// Every reply ever, compacted and cleared ones too.
    replies: u64,
}

impl History {
    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Input(words) => self.push(Message::user(match words.heading {
                Some(heading) => format!("{heading}\n{}", words.text),
                None => words.text,
            })),
            Entry::Reply(reply) => {
                self.replies += 1;
                self.push(Message::Assistant(reply));
            }
            Entry::Result { result, .. } => self.push(Message::ToolResult(result)),
            Entry::Prefix(prefix) => self.rewrite(|history| history.prefix = Some(prefix)),
            Entry::Summarized { summary, keep_from } => self.rewrite(|history| {
                let end = keep_from.min(history.messages.len());
                history.messages.splice(..end, [Message::user(summary)]);
            }),
            Entry::Unsealed => self.rewrite(|_| {}),
            Entry::ImagesDropped => {
                self.rewrite(|history| history.messages.iter_mut().for_each(drop_images))
            }
            Entry::Cleared => *self = Self { replies: self.replies, ..Self::default() },
            Entry::Failed { .. } => {}
        }
    }

    pub fn prefix(&self) -> Option<&Prefix> {
        self.prefix.as_ref()
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn request(&self) -> Request<'_> {
        match &self.prefix {
            Some(prefix) => Request::new(&prefix.system, &prefix.tools, &self.messages),
            None => Request::new("", &[], &self.messages),
        }
    }

    /// The estimated tokens of the messages, without prompt and tools.
    pub fn estimate(&self) -> u64 {
        self.estimate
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

    /// Names a call of the last reply among all that this agent has made.
    pub fn key(&self, call: &ToolCall) -> String {
        format!("{}:{}", self.replies, call.id)
    }

    fn push(&mut self, message: Message) {
        self.estimate += message.estimate_tokens();
        self.messages.push(message);
    }

    /// Providers bind signed reasoning to all that precedes it, so any rewrite voids it for good.
    fn rewrite(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        self.messages.iter_mut().for_each(Message::unseal);
        self.estimate = self.messages.iter().map(Message::estimate_tokens).sum();
    }
}

fn drop_images(message: &mut Message) {
    let content = match message {
        Message::User(content) => content,
        Message::ToolResult(result) => &mut result.content,
        _ => return,
    };
    for image in content.iter_mut().filter(|part| matches!(part, Content::Image(_))) {
        *image = Content::Text(DROPPED_IMAGE.to_owned());
    }
}
