//! A reply while it is being put together from events.

use std::collections::{HashSet, VecDeque};

use serde_json::Value;

use super::arguments;
use super::think_tags::ThinkTags;
use crate::nesting::nests_too_deeply;
use crate::{Block, Event, Model, Reply, Seal, Stop, ToolCall, Usage, tokens};

/// The prefix of the id that we give a call whose own id is missing or already taken.
pub(crate) const GENERATED_ID_PREFIX: &str = "planck_";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Progress {
    #[default]
    Open,
    /// The content is complete; usage or an error may still follow.
    Complete,
    /// The terminal marker has come.
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Thinking,
    Call,
}

#[derive(Debug)]
pub(super) struct Piece {
    pub kind: Kind,
    /// The index by which later events name it.
    pub index: Option<u64>,
    /// Its words, or the arguments of a call.
    pub text: String,
    pub id: String,
    pub name: String,
    pub seal: Option<Value>,
}

#[derive(Debug, Default)]
pub(crate) struct Draft {
    pub events: VecDeque<Event>,
    pub progress: Progress,
    pub(super) pieces: Vec<Piece>,
    pub(super) tags: ThinkTags,
    pub(super) stop: Stop,
    pub(super) usage: Usage,
    /// The cost, where the provider states it.
    pub(super) billed: Option<f64>,
    /// The service tier, where the provider names it.
    pub(super) tier: String,
    /// The model's words are a refusal, whatever reason the reply ends with.
    pub(super) refuses: bool,
    /// A token that makes Gemini continue this reply when it is sent with the same request.
    pub continuation: Option<String>,
    /// Whether content has arrived since this flag was last cleared. Pings are not content.
    pub has_new_content: bool,
    /// The estimated tokens of the pieces that earlier requests for this reply gave.
    earlier_output: u64,
}

impl Draft {
    pub fn restart(&mut self) {
        *self = Self::default();
    }

    /// Starts a piece and gives its position.
    pub(super) fn open(&mut self, kind: Kind, index: Option<u64>) -> usize {
        self.has_new_content = true;
        self.pieces.push(Piece {
            kind,
            index,
            text: String::new(),
            id: String::new(),
            name: String::new(),
            seal: None,
        });
        self.pieces.len() - 1
    }

    /// The position of the piece that `index` names, which is started if it is new.
    pub(super) fn at(&mut self, kind: Kind, index: Option<u64>) -> usize {
        self.find(kind, index).unwrap_or_else(|| self.open(kind, index))
    }

    pub(super) fn find(&self, kind: Kind, index: Option<u64>) -> Option<usize> {
        self.pieces.iter().rposition(|piece| piece.kind == kind && piece.index == index)
    }

    pub(super) fn append(&mut self, at: usize, text: &str) {
        let piece = &mut self.pieces[at];
        piece.text.push_str(text);
        self.has_new_content |= !text.is_empty();
        match piece.kind {
            Kind::Text if !text.is_empty() => self.events.push_back(Event::Text(text.into())),
            Kind::Thinking if !text.is_empty() => {
                self.events.push_back(Event::Thinking(text.into()))
            }
            _ => {}
        }
    }

    /// Adds `text`, if there is any, to the piece that `index` names.
    pub(super) fn extend(&mut self, kind: Kind, index: Option<u64>, text: &str) {
        if !text.is_empty() {
            let at = self.at(kind, index);
            self.append(at, text);
        }
    }

    pub(super) fn note_tier(&mut self, tier: &Value) {
        if let Some(tier) = tier.as_str().filter(|tier| !tier.eq_ignore_ascii_case(&self.tier)) {
            self.tier = tier.to_lowercase();
        }
    }

    /// Whether the model is known to have worked on the request.
    pub fn has_begun(&self) -> bool {
        !self.pieces.is_empty() || self.usage.input_tokens > 0
    }

    /// Takes what the latest request used. `sent` estimates its input, for a server that gives no
    /// count.
    pub fn take_usage(&mut self, model: &Model, sent: u64) -> Usage {
        let mut usage = std::mem::take(&mut self.usage);
        let output: u64 = self.pieces.iter().map(|piece| tokens::text(&piece.text)).sum();
        let written = output.saturating_sub(std::mem::replace(&mut self.earlier_output, output));
        // An unfinished stream has reported only the output up to its last count, so estimate the
        // rest.
        let lacks_output = usage.input_tokens == 0 || self.progress == Progress::Open;
        if usage.input_tokens == 0 {
            (usage.input_tokens, usage.estimated_tokens) = (sent, true);
        }
        if lacks_output && written > usage.output_tokens {
            (usage.output_tokens, usage.estimated_tokens) = (written, true);
        }
        model.priced(usage, self.billed.take(), &self.tier)
    }

    pub fn finish(mut self, model: &Model, whole: bool, usage: Usage) -> Reply {
        self.split_unopened_thought(model);
        if !whole {
            self.stop = Stop::Interrupted;
        } else if self.refuses {
            self.stop = Stop::Refused("refusal".to_owned());
        }
        if matches!(self.stop, Stop::Interrupted | Stop::Refused(_)) {
            self.pieces.retain(|piece| piece.kind == Kind::Text);
            self.pieces.iter_mut().for_each(|piece| piece.seal = None);
        }
        self.pieces.retain(|p| p.kind == Kind::Call || !p.text.is_empty() || p.seal.is_some());
        let last_call = self.pieces.iter().rposition(|piece| piece.kind == Kind::Call);
        let stopped_short = self.stop == Stop::Length;
        let mut ids = HashSet::new();
        let blocks = self.pieces.into_iter().enumerate().map(|(at, piece)| {
            let Piece { kind, text, mut id, name, seal, .. } = piece;
            let seal = seal.filter(|seal| !nests_too_deeply(seal)).map(Seal);
            match kind {
                Kind::Text => Block::Text { text, seal },
                Kind::Thinking => Block::Thinking { text, seal },
                Kind::Call => {
                    if id.is_empty() || !ids.insert(id.clone()) {
                        id = format!(
                            "{GENERATED_ID_PREFIX}{:08x}{at}",
                            getrandom::u32().unwrap_or(0)
                        );
                    }
                    let arguments = arguments::parse(&text, stopped_short && last_call == Some(at));
                    Block::ToolCall { call: ToolCall::new(id, name, arguments), seal }
                }
            }
        });
        let blocks = blocks.collect();
        Reply { origin: model.origin().to_owned(), blocks, stop: self.stop, usage }
    }
}
