//! Converts a history, which may come from any models, to a form that one model accepts.
//!
//! Each decision depends only on earlier messages, so the request for a longer history extends the
//! request for a shorter one.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;

use crate::request::is_name_char;
use crate::{Block, Content, Image, Message, Model, Protocol, Reply, ToolResult};

/// Introduces the images of results, where a result cannot hold them.
pub(crate) const IMAGES_FOLLOW: &str = "Images from those results:";
const EMPTY_RESULT: &str = "(no output)";
const MISSING_RESULT: &str = "This call has no result. It may or may not have had effects.";
const UNSEEN_IMAGE: &str = "[an image that this model cannot see]";

pub(crate) enum Turn<'a> {
    User(Vec<Part<'a>>),
    Assistant(Vec<ReplyPart<'a>>),
    /// One result for each call of the turn before, in the order of the calls.
    Results(Vec<CallResult<'a>>),
}

#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Text(&'a str),
    Image(&'a Image),
}

/// A part of a reply. It has a seal only if the model being asked issued that seal.
pub(crate) enum ReplyPart<'a> {
    Text(&'a str, Option<&'a Value>),
    Thinking(&'a str, &'a Value),
    Call(Call<'a>, Option<&'a Value>),
}

#[derive(Clone)]
pub(crate) struct Call<'a> {
    pub id: Cow<'a, str>,
    /// The id is the provider's own, not one made here.
    pub from_provider: bool,
    pub name: Cow<'a, str>,
    pub arguments: &'a Value,
}

pub(crate) struct CallResult<'a> {
    pub call: Call<'a>,
    /// Never blank.
    pub text: Cow<'a, str>,
    pub images: Vec<&'a Image>,
    pub is_error: bool,
}

pub(crate) fn turns<'a>(model: &Model, messages: &'a [Message]) -> Vec<Turn<'a>> {
    let mut replay = Replay {
        model,
        turns: Vec::with_capacity(messages.len()),
        ids: HashSet::with_capacity(messages.len()),
    };
    for (at, message) in messages.iter().enumerate() {
        match message {
            Message::User(content) => replay.user(content),
            Message::Assistant(reply) => replay.assistant(reply, &messages[at + 1..]),
            Message::ToolResult(_) => {}
        }
    }
    replay.turns
}

struct Replay<'a, 'm> {
    model: &'m Model,
    turns: Vec<Turn<'a>>,
    ids: HashSet<Cow<'a, str>>,
}

impl<'a> Replay<'a, '_> {
    fn user(&mut self, content: &'a [Content]) {
        let parts: Vec<_> = self.parts(content).collect();
        if !parts.is_empty() {
            self.turns.push(Turn::User(parts));
        }
    }

    fn assistant(&mut self, reply: &'a Reply, later: &'a [Message]) {
        let own = reply.origin == self.model.origin();
        let result_of = |id: &str| {
            let mut round =
                later.iter().take_while(|message| !matches!(message, Message::Assistant(_)));
            round.find_map(|message| match message {
                Message::ToolResult(result) if result.call_id == id => Some(result),
                _ => None,
            })
        };
        let mut said = Vec::with_capacity(reply.blocks.len());
        let (mut answers, mut has_text) = (Vec::with_capacity(reply.calls().count()), false);
        for block in &reply.blocks {
            let (Block::Text { seal, .. }
            | Block::Thinking { seal, .. }
            | Block::ToolCall { seal, .. }) = block;
            let seal = seal.as_ref().filter(|_| own).map(|seal| &seal.0);
            match block {
                Block::Text { text, .. } => {
                    let blank = text.trim().is_empty();
                    // Gemini can put its signature on an empty part.
                    if !blank
                        || (seal.is_some() && self.model.provider().protocol() == Protocol::Gemini)
                    {
                        said.push(ReplyPart::Text(text, seal));
                    }
                    has_text |= !blank;
                }
                Block::Thinking { text, .. } => {
                    said.extend(seal.map(|s| ReplyPart::Thinking(text, s)))
                }
                Block::ToolCall { call, .. } => {
                    let (id, from_provider) = self.wire_id(&call.id, own);
                    let (name, arguments) = call.as_written();
                    let wire = Call { id, from_provider, name: legal_name(name), arguments };
                    answers.push(self.answer(wire.clone(), result_of(&call.id)));
                    said.push(ReplyPart::Call(wire, seal));
                }
            }
        }
        // Providers refuse a reply that ends with reasoning.
        while matches!(said.last(), Some(ReplyPart::Thinking(..))) {
            said.pop();
        }
        if has_text || !answers.is_empty() {
            self.turns.push(Turn::Assistant(said));
        }
        if !answers.is_empty() {
            self.turns.push(Turn::Results(answers));
        }
    }

    fn parts(&self, content: &'a [Content]) -> impl Iterator<Item = Part<'a>> + use<'a> {
        let text_only = !self.model.takes_images();
        content.iter().filter_map(move |part| match part {
            Content::Text(text) if text.trim().is_empty() => None,
            Content::Text(text) => Some(Part::Text(text)),
            Content::Image(_) if text_only => Some(Part::Text(UNSEEN_IMAGE)),
            Content::Image(image) => Some(Part::Image(image)),
        })
    }

    fn answer(&self, call: Call<'a>, result: Option<&'a ToolResult>) -> CallResult<'a> {
        let Some(result) = result else {
            return CallResult {
                call,
                text: MISSING_RESULT.into(),
                images: vec![],
                is_error: true,
            };
        };
        let (mut text, mut images) = (Cow::Borrowed(""), Vec::new());
        for part in self.parts(&result.content) {
            match part {
                Part::Text(first) if text.is_empty() => text = first.into(),
                Part::Text(more) => text = format!("{text}\n{more}").into(),
                Part::Image(image) => images.push(image),
            }
        }
        if text.is_empty() {
            text = if images.is_empty() { EMPTY_RESULT } else { "(image)" }.into();
        }
        CallResult { call, text, images, is_error: result.is_error }
    }

    /// The id to send for a call, and whether it is the provider's own. A model gets its own ids
    /// back. Any other id is replaced by nine letters and digits, which every server accepts,
    /// including Mistral.
    fn wire_id(&mut self, id: &'a str, own: bool) -> (Cow<'a, str>, bool) {
        let legal =
            self.model.provider().protocol() != Protocol::Anthropic || id.chars().all(is_name_char);
        let from_provider = own && legal && !id.starts_with(crate::protocol::GENERATED_ID_PREFIX);
        if from_provider && self.ids.insert(id.into()) {
            return (id.into(), true);
        }
        let mut number = self.ids.len();
        loop {
            let made = format!("call{number:05x}");
            if self.ids.insert(made.clone().into()) {
                return (made.into(), false);
            }
            number += 1;
        }
    }
}

/// Models invent names, such as `functions.read`, that providers then refuse in the history.
fn legal_name(name: &str) -> Cow<'_, str> {
    if name.is_empty() {
        "unnamed".into()
    } else if name.len() <= 64 && name.chars().all(is_name_char) {
        name.into()
    } else {
        name.chars().take(64).map(|c| if is_name_char(c) { c } else { '_' }).collect()
    }
}
