//! Tells reasoning from the answer where a server leaves both in the content, as
//! `<think>reasoning</think>answer`. Only a tag that opens the reply counts.

use super::draft::{Draft, Kind};
use crate::lineage::Lineage;
use crate::message::PlainReasoning;
use crate::{Model, Protocol, Stop};

pub(super) const OPEN: &str = "<think>";
pub(super) const CLOSE: &str = "</think>";
/// Models whose template may put the opening tag in the prompt.
const OPENED_BY_TEMPLATE: [&str; 7] =
    ["deepseek", "qwq", "qwen", "glm", "minimax", "nemotron", "think"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Inside,
    /// In the white space after the closing tag.
    After,
    Answer,
}

#[derive(Debug, Default)]
pub(super) struct ThinkTags {
    place: Place,
    /// Text that may be the start of a tag.
    held: String,
}

impl Draft {
    /// Adds content of a chat completion.
    pub(super) fn extend_content(&mut self, more: &str) {
        if self.tags.place == Place::Answer || more.is_empty() {
            return self.extend(Kind::Text, None, more);
        }
        self.has_new_content = true;
        let text = std::mem::take(&mut self.tags.held) + more;
        let mut rest = text.as_str();
        if self.tags.place == Place::Start {
            match rest.trim_start().strip_prefix(OPEN) {
                // A server that sends reasoning apart has taken the real tags out already.
                _ if self.find(Kind::Thinking, None).is_some() => self.tags.place = Place::Answer,
                Some(inside) => (self.tags.place, rest) = (Place::Inside, inside),
                None if OPEN.starts_with(rest.trim_start()) => return self.tags.held = text,
                None => self.tags.place = Place::Answer,
            }
        }
        if self.tags.place == Place::Inside {
            let Some((thought, after)) = rest.split_once(CLOSE) else {
                let tag_start = rest.rfind('<').filter(|at| CLOSE.starts_with(&rest[*at..]));
                let (thought, held) = rest.split_at(tag_start.unwrap_or(rest.len()));
                self.tags.held = held.to_owned();
                return self.extend_thought(thought);
            };
            self.extend_thought(thought);
            (self.tags.place, rest) = (Place::After, after);
        }
        if self.tags.place == Place::After {
            rest = rest.trim_start();
            self.tags.place = if rest.is_empty() { Place::After } else { Place::Answer };
        }
        self.extend(Kind::Text, None, rest);
    }

    /// Ends the content. A finished reply whose tag never closed was an answer about the tag.
    pub(super) fn end_content(&mut self) {
        let held = std::mem::take(&mut self.tags.held);
        if std::mem::replace(&mut self.tags.place, Place::Answer) != Place::Inside {
            return self.extend(Kind::Text, None, &held);
        }
        self.extend_thought(&held);
        if self.stop == Stop::End && !self.has_calls() {
            let thought = self.find(Kind::Thinking, None).map(|at| self.pieces.remove(at).text);
            self.extend(Kind::Text, None, &format!("{OPEN}{}", thought.unwrap_or_default()));
        }
    }

    /// Finds reasoning that has only its closing tag. That cannot be known until the tag comes, so
    /// it has been streamed as text.
    pub(super) fn split_unopened_thought(&mut self, model: &Model) {
        let is_plain = model.provider().protocol() == Protocol::Chat
            && self.find(Kind::Thinking, None).is_none();
        let Some(at) = self.find(Kind::Text, None).filter(|_| is_plain) else { return };
        let text = std::mem::take(&mut self.pieces[at].text);
        let parts = text.split_once(CLOSE).filter(|(thought, answer)| {
            let name = Lineage::of(model).name;
            OPENED_BY_TEMPLATE.iter().any(|family| name.contains(family))
                && is_unquoted(thought, answer)
                && (self.has_calls() || !answer.trim().is_empty())
        });
        let Some((thought, answer)) = parts else { return self.pieces[at].text = text };
        self.pieces[at].text = answer.trim_start().to_owned();
        self.extend_thought(thought);
        self.pieces.rotate_right(usize::from(!thought.is_empty()));
    }

    fn extend_thought(&mut self, text: &str) {
        if !text.is_empty() {
            let at = self.at(Kind::Thinking, None);
            self.append(at, text);
            self.pieces[at].seal.get_or_insert(PlainReasoning::Tags.seal());
        }
    }

    fn has_calls(&self) -> bool {
        self.pieces.iter().any(|piece| piece.kind == Kind::Call)
    }
}

/// Whether a closing tag between these texts has a line of its own, is outside any block of code,
/// and has no opening tag to belong to.
fn is_unquoted(before: &str, after: &str) -> bool {
    before.ends_with('\n')
        && (after.is_empty() || after.starts_with(['\r', '\n']))
        && before.matches("```").count().is_multiple_of(2)
        && !before.contains(OPEN)
}
