//! Typed questions for Typesafe's System One models, and for servers such as decider that speak
//! their protocol. Such a model is set up as one of [`Protocol::Chat`](crate::Protocol) would be.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::attempt::Attempt;
use crate::{Error, ErrorKind, Model, Usage, http, retry, tokens};

/// Typesafe refuses a larger state, and decider silently truncates it.
const MAX_STATE_TOKENS: u64 = 32_000;
const RETRIES: u32 = 2;

/// What is asked about a state.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// The kind of answer.
    #[serde(rename = "type")]
    pub kind: QuestionKind,
    /// The question itself.
    pub instructions: Value,
    /// For a choice, the options: a list, or an object of their descriptions. For a score, the
    /// levels from the lowest. For a boolean, null or descriptions under `true` and `false`.
    #[serde(default)]
    pub criteria: Value,
}

/// The kinds of [`Question`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum QuestionKind {
    /// One of 2 to 255 options.
    #[serde(alias = "Choice")]
    Choice,
    /// A place on a scale of 2 to 10 levels.
    #[serde(alias = "Score")]
    Score,
    /// Yes or no.
    #[serde(alias = "Boolean", alias = "noul")]
    Boolean,
}

/// A calibrated answer. `confidence` runs from 0, for an even spread, to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Answer {
    /// The likeliest option.
    #[non_exhaustive]
    Choice {
        choice: String,
        confidence: Option<f64>,
        #[serde(default)]
        probabilities: BTreeMap<String, f64>,
    },
    /// The mean level, counted from zero.
    #[non_exhaustive]
    Score {
        score: f64,
        confidence: Option<f64>,
        #[serde(default)]
        probabilities: BTreeMap<String, f64>,
    },
    /// The probability of yes.
    #[serde(alias = "noul")]
    #[non_exhaustive]
    Boolean {
        #[serde(alias = "noul")]
        probability: f64,
    },
}

/// The answers to some questions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Classification {
    /// By question. One that the server left out, or answered in an unknown form, is missing.
    pub answers: BTreeMap<String, Answer>,
    /// The tokens and cost of the request.
    pub usage: Usage,
}

impl Question {
    /// A question of this kind.
    pub fn new(kind: QuestionKind, instructions: &str, criteria: Value) -> Self {
        Self { kind, instructions: instructions.into(), criteria }
    }

    /// The question as JSON. It is checked against decider's rules, which are stricter than
    /// Typesafe's.
    fn to_wire(&self) -> Result<Value, &'static str> {
        if self.instructions.is_null()
            || self.instructions.as_str().is_some_and(|text| text.trim().is_empty())
        {
            return Err("needs `instructions`");
        }
        let (kind, criteria) = match (self.kind, &self.criteria) {
            (QuestionKind::Choice, given) => {
                ("choice", options(given).ok_or("needs 2 to 255 options in `criteria`")?)
            }
            (QuestionKind::Score, Value::Array(levels)) if (2..=10).contains(&levels.len()) => {
                ("score", self.criteria.clone())
            }
            (QuestionKind::Score, _) => return Err("needs a list of 2 to 10 levels in `criteria`"),
            (QuestionKind::Boolean, Value::Null) => {
                return Ok(json!({"type": "noul", "instructions": self.instructions}));
            }
            (QuestionKind::Boolean, Value::Object(_)) => ("noul", self.criteria.clone()),
            (QuestionKind::Boolean, _) => {
                return Err("takes only `true` and `false` in `criteria`");
            }
        };
        Ok(json!({"type": kind, "instructions": self.instructions, "criteria": criteria}))
    }
}

fn options(criteria: &Value) -> Option<Value> {
    let options: Map<_, _> = match criteria {
        Value::Array(names) => names
            .iter()
            .map(|name| Some((name.as_str()?.to_owned(), Value::Null)))
            .collect::<Option<_>>()?,
        described => described.as_object()?.clone(),
    };
    (2..=255).contains(&options.len()).then(|| options.into())
}

impl Model {
    /// Asks `questions` about `state`, which may be text or any JSON.
    pub async fn classify(
        &self,
        state: &Value,
        questions: &BTreeMap<String, Question>,
    ) -> Result<Classification, Error> {
        let refuse = |why: String| Error::new(ErrorKind::Rejected, why);
        if questions.is_empty() {
            return Err(refuse("ask at least one question".to_owned()));
        }
        if tokens::text(&state.to_string()) > MAX_STATE_TOKENS {
            return Err(Error::new(
                ErrorKind::ContextTooLong,
                "the state is over 32,000 tokens; shorten it",
            ));
        }
        let wire = questions.iter().map(|(name, question)| match question.to_wire() {
            Ok(question) => Ok((name.clone(), question)),
            Err(problem) => Err(refuse(format!("question `{name}` {problem}"))),
        });
        let questions = wire.collect::<Result<Map<_, _>, _>>()?;
        let body = json!({"model": self.name(), "state": state, "questions": questions});
        let body = body.to_string();
        let sent = tokens::text(&body);
        let (reply, attempt) = self.post_with_retries(body).await?;

        let answers = reply["answers"].as_object().into_iter().flatten();
        let answers = answers
            .filter_map(|(name, answer)| Some((name.clone(), Answer::deserialize(answer).ok()?)));
        let mut usage = Usage::deserialize(&reply["usage"]).unwrap_or_default();
        if usage.input_tokens == 0 {
            (usage.input_tokens, usage.estimated_tokens) = (sent, true);
        }
        let usage = self.priced(usage, None, "");
        attempt.answered(self, true, usage);
        Ok(Classification { answers: answers.collect(), usage })
    }

    async fn post_with_retries(&self, body: String) -> Result<(Value, Attempt), Error> {
        let (provider, mut retries) = (self.provider(), 0);
        loop {
            retries += 1;
            let attempt = Attempt::begin();
            match http::json(provider, provider.url("systemone"), Some(body.clone().into())).await {
                Ok(reply) => return Ok((reply, attempt)),
                Err(error) => {
                    let wait = retry::wait(&error, retries, provider.retries.min(RETRIES));
                    attempt.failed(self, &error, wait.is_ok(), Usage::default());
                    tokio::time::sleep(wait?).await
                }
            }
        }
    }
}
