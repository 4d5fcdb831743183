//! Sees that a turn ends with a whole answer: a cut or empty one is continued, or the turn fails.

use planck_ai::{Content, Message, Reply, Stop};

use super::{Agent, Halt, Turn};

const MAX_CONTINUATIONS: u32 = 3;
const REPORTS: [&str; 2] = ["respond_agent", "bd_done"];
const CONTINUE: &str = "Your reply was cut off. Continue from its last character, with no \
    preamble, and repeat nothing.";
const ANSWER: &str =
    "Your reply was empty. Go on with the work, or if it is done, give your final answer.";

/// The replies in a row that were cut or empty.
#[derive(Default)]
pub(super) struct Unfinished {
    /// What they said, which the next reply continues.
    text: String,
    cuts: u32,
    was_empty: bool,
}

impl Agent {
    /// Notes what `reply` says. Gives what to tell the model, if it must be asked for more.
    pub(super) fn judge(
        &mut self,
        reply: &Reply,
        turn: &mut Turn,
    ) -> Result<Option<&'static str>, Halt> {
        let (earlier, said) = (std::mem::take(&mut turn.unfinished), reply.text());
        let speaks = !said.trim().is_empty();
        if speaks {
            self.last_words = format!("{}{said}", earlier.text);
        }
        let failure = match &reply.stop {
            Stop::Interrupted => return Err(Halt::Interrupted),
            Stop::Refused(reason) => format!("the model refused to go on ({reason})"),
            _ if reply.calls().next().is_some() => return Ok(None),
            Stop::Length if speaks && earlier.cuts < MAX_CONTINUATIONS => {
                let (text, cuts) = (self.last_words.clone(), earlier.cuts + 1);
                turn.unfinished = Unfinished { text, cuts, ..earlier };
                return Ok(Some(CONTINUE));
            }
            Stop::Length => format!(
                "the reply was cut off at the output limit; raise `max_tokens` for {}",
                turn.model.id
            ),
            _ if speaks => return Ok(None),
            Stop::Other(reason) => format!("the model stopped with `{reason}`"),
            _ if self.has_reported() => return Ok(None),
            _ if earlier.was_empty && (turn.start.spec.is_lead() || earlier.cuts > 0) => {
                "the model gave an empty reply twice".to_owned()
            }
            _ if earlier.was_empty => {
                // Whoever asked is told that there was no answer, and not given an earlier remark.
                self.last_words.clear();
                return Ok(None);
            }
            _ => {
                turn.unfinished = Unfinished { was_empty: true, ..earlier };
                return Ok(Some(ANSWER));
            }
        };
        Err(Halt::Failed(failure))
    }

    /// Whether its last reply gave its answer through a tool, so that it has nothing left to say.
    fn has_reported(&self) -> bool {
        let last = self.history.this_turn().0.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => Some(reply),
            _ => None,
        });
        last.is_some_and(|reply| reply.calls().any(|call| REPORTS.contains(&call.name.as_str())))
    }

    /// After a restart, finds the answer that the history ends with, or the start of one.
    pub(super) fn recover_answer(&mut self, turn: &mut Turn) {
        let last = self.history.final_reply();
        let messages = self.history.messages();
        let pairs = messages[..messages.len() - usize::from(last.is_some())].rchunks(2);
        let parts = pairs.map_while(|pair| match pair {
            [Message::Assistant(cut), Message::User(told)] => {
                let told = Content::to_text(told);
                (told.ends_with(CONTINUE) || told.ends_with(ANSWER)).then(|| cut.text())
            }
            _ => None,
        });
        let start = parts.fold(String::new(), |later, part| part + &later);
        self.last_words = format!("{start}{}", last.map(Reply::text).unwrap_or_default());
        if last.is_none() {
            turn.unfinished.text = start;
        }
    }
}
