//! What has been done for a bead.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Proof;

/// What has been done for a bead. It is a stored format: `planck_work` in the bead's metadata.
///
/// Any client of Beads can write there, so any object can be read as one. Unknown fields, and
/// fields of the wrong type, are kept in `other`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Map<String, Value>")]
pub struct Work {
    /// The fields that could not be read. They are written first, so that a field below replaces
    /// one of its name.
    #[serde(flatten)]
    pub other: Map<String, Value>,
    /// The session in which the bead was last worked on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The name of the agent that worked on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// That agent's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    /// The name of the orchestrator that claimed or assigned it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lead: Option<String>,
    /// In dollars.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: f64,
    /// Whether autopilot has given it to a worker, which is still on it.
    #[serde(skip_serializing_if = "is_default")]
    pub autopilot: bool,
    /// Whether its worker waits for a verdict.
    #[serde(skip_serializing_if = "is_default")]
    pub is_verifying: bool,
    /// The beads that it depended on when it landed. The board forgets a link to a deleted bead.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub built_on: Vec<String>,
    /// What its worker said of the work when it submitted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// The branch that has the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The commit from which the work started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// The commit that has the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Such as `3 files, +10 -2`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff_summary: Option<String>,
    /// How many tries have failed. None before the first try begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// How many turns of its latest worker `attempts` takes into account, so that none counts twice.
    #[serde(skip_serializing_if = "is_default")]
    pub turns_counted: u32,
    /// Why it waits for a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_person: Option<String>,
    /// What its worker has asked a person, until that is answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// The answers to MCP servers' questions that no call has used yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub server_answers: Vec<ServerAnswer>,
    /// The last thing that its worker said before leaving it unfinished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_words: Option<String>,
    /// What was wrong with the last try that failed. The next worker is told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// The one of `autopilot.models` that is to work on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Its `cost` when a person last reopened it. `autopilot.bead_usd` counts from there.
    #[serde(skip_serializing_if = "is_default")]
    pub cost_at_reopening: f64,
    /// The check that it had before an agent changed that. It stays until a person sets the check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced_check: Option<String>,
    /// The latest verdict on the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
}

/// A person's answer to a question that an MCP server asked during a worker's call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerAnswer {
    /// As the card showed it.
    pub question: String,
    /// As the person typed it.
    pub answer: String,
}

impl Work {
    /// How a server's question starts.
    pub const FROM_SERVER: &str = "The MCP server ";
    const MAX_SERVER_ANSWERS: usize = 10;

    /// Takes the question that `answer` settles. A server's is kept, for the call that asks again.
    pub fn take_question(&mut self, answer: &str) -> Option<String> {
        let question = self.question.take()?;
        if question.starts_with(Self::FROM_SERVER) {
            let answers = &mut self.server_answers;
            answers.push(ServerAnswer { question: question.clone(), answer: answer.to_owned() });
            answers.drain(..answers.len().saturating_sub(Self::MAX_SERVER_ANSWERS));
        }
        Some(question)
    }

    /// As it is once its bead is reopened: free for any worker, with all its tries.
    pub fn reopened(&self) -> Self {
        // The receipt stays to be read, but no longer vouches for a commit.
        let proof = self.proof.clone().map(|proof| Proof { commit: None, ..proof });
        Self { attempts: None, autopilot: false, needs_person: None, proof, ..self.clone() }
    }
}

impl From<Map<String, Value>> for Work {
    fn from(mut fields: Map<String, Value>) -> Self {
        Self {
            session: take(&mut fields, "session"),
            agent: take(&mut fields, "agent"),
            agent_id: take(&mut fields, "agent_id"),
            lead: take(&mut fields, "lead"),
            cost: take(&mut fields, "cost"),
            autopilot: take(&mut fields, "autopilot"),
            is_verifying: take(&mut fields, "is_verifying"),
            built_on: take(&mut fields, "built_on"),
            summary: take(&mut fields, "summary"),
            branch: take(&mut fields, "branch"),
            base: take(&mut fields, "base"),
            commit: take(&mut fields, "commit"),
            diff_summary: take(&mut fields, "diff_summary"),
            attempts: take(&mut fields, "attempts"),
            turns_counted: take(&mut fields, "turns_counted"),
            needs_person: take(&mut fields, "needs_person"),
            question: take(&mut fields, "question"),
            server_answers: take(&mut fields, "server_answers"),
            last_words: take(&mut fields, "last_words"),
            failure: take(&mut fields, "failure"),
            model: take(&mut fields, "model"),
            cost_at_reopening: take(&mut fields, "cost_at_reopening"),
            replaced_check: take(&mut fields, "replaced_check"),
            proof: take(&mut fields, "proof"),
            other: fields,
        }
    }
}

/// Removes the field and returns its value. A field of another type stays where it is.
fn take<T: Default + DeserializeOwned>(fields: &mut Map<String, Value>, name: &str) -> T {
    let Some(Ok(value)) = fields.get(name).map(T::deserialize) else { return T::default() };
    fields.shift_remove(name);
    value
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_that_cannot_be_read_are_kept_until_they_are_set() {
        let stored = json!({"cost": "a lot", "agent": "ann", "reviewer": {"name": "bob"}});
        let mut work = Work::deserialize(&stored).unwrap();
        assert_eq!((work.cost, work.agent.as_deref()), (0.0, Some("ann")));
        assert_eq!(json!(work), stored);

        work.cost = 1.5;
        assert_eq!(json!(work)["cost"], 1.5);
        let sent = serde_json::to_string(&work).unwrap();
        assert_eq!(serde_json::from_str::<Work>(&sent).unwrap().cost, 1.5);
    }
}
