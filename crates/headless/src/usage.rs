//! What models were used for, and what that cost.

use std::sync::Arc;

use jiff::Span;
use jiff::civil::Date;
use planck_agent::{AgentState, TeamState};
use planck_ai::Model;
use planck_config::{Error, Project};
use planck_store::{Database, UsageAxis, UsageRecord, today};

use crate::sessionless_usage::collect_embeddings;

const EPOCH: Date = jiff::civil::date(1970, 1, 1);
const USUAL_DAYS: i64 = 30;

/// Whole days in UTC, as the daily budget counts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Days {
    first: i64,
    last: i64,
}

/// The sums for one value of each axis that was asked for. The other axes are empty, and so is a
/// value that is no longer known.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct UsageRow {
    /// Such as `2026-03-31`.
    pub day: String,
    /// The team's alias.
    pub team: String,
    /// The agent's name; `subagent` for all subagents.
    pub agent: String,
    /// As `provider/name`.
    pub model: String,
    /// `reply`, `summary`, `title`, `classify`, `embeddings`, `test` or the name of a side agent.
    pub purpose: String,
    /// Requests that were answered.
    pub requests: u64,
    /// The requests that `cost` leaves out: their model had no price, or its server reported no
    /// tokens.
    pub unpriced_requests: u64,
    /// Cached ones included.
    pub input_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
    /// The part of the input that was read from a cache.
    pub cached_tokens: u64,
    /// In US dollars.
    pub cost: f64,
}

impl Days {
    /// The latest `count`, today included.
    pub fn latest(count: u16) -> Self {
        let last = today();
        Self { first: last + 1 - i64::from(count.max(1)), last }
    }

    /// From one date such as `2026-03-31` through another. It ends today unless `to` is given, and
    /// has 30 days unless `from` is.
    pub fn between(from: Option<&str>, to: Option<&str>) -> Result<Self, Error> {
        let last = day("to", to)?.unwrap_or_else(today);
        let first = day("from", from)?.unwrap_or(last + 1 - USUAL_DAYS);
        if first > last {
            return Err(Error::Invalid("`from` is later than `to`".to_owned()));
        }
        Ok(Self { first, last })
    }

    /// The date of each day.
    pub fn dates(self) -> impl DoubleEndedIterator<Item = String> + ExactSizeIterator {
        (0..(self.last + 1 - self.first) as usize).map(move |at| date(self.first + at as i64))
    }

    /// The date of the first day.
    pub fn from(self) -> String {
        date(self.first)
    }

    /// The date of the last day.
    pub fn to(self) -> String {
        date(self.last)
    }
}

/// Sums up the usage that is stored, and knows which models have a price.
#[derive(Clone, Copy)]
pub struct UsageReports<'a> {
    pub(crate) project: &'a Arc<Project>,
    pub(crate) database: &'a Arc<Database>,
}

impl UsageReports<'_> {
    pub(crate) async fn rows(
        &self,
        days: Days,
        by: &[UsageAxis],
        limit: u32,
    ) -> Result<Vec<UsageRow>, Error> {
        collect_embeddings(self.project, self.database).await;
        let config = self.project.config();
        let models = config.models.list().into_iter().map(|it| it.model).filter(is_free);
        let embedder = config.remote_embeddings().filter(|it| it.price == Some(0.0));
        let mut free = Vec::from_iter(models.map(|model| model.origin().to_owned()));
        free.extend(embedder.map(|it| it.origin.clone()));
        let records = self.database.usage((days.first, days.last), by, &free, limit).await?;
        Ok(records.into_iter().map(|record| row(record, by)).collect())
    }

    /// Whether this agent has used a model, and its cost of zero only means that no price is known.
    pub fn is_unpriced(&self, agent: &AgentState) -> bool {
        (agent.usage.input_tokens > 0 || agent.context_tokens > 0)
            && agent.usage.cost == 0.0
            && !self
                .project
                .config()
                .models
                .resolve(&agent.model)
                .is_ok_and(|entry| is_free(&entry.model))
    }

    /// Whether any agent of a team is unpriced, so that the team's cost is incomplete.
    pub fn has_unpriced(&self, team: &TeamState) -> bool {
        team.agents.iter().chain(&team.departed).any(|agent| self.is_unpriced(agent))
    }
}

/// Whether the user has set the model's price to zero.
fn is_free(model: &Model) -> bool {
    model.options().price.is_some_and(|it| it.input == Some(0.0) && it.output == Some(0.0))
}

fn row(record: UsageRecord, by: &[UsageAxis]) -> UsageRow {
    let (
        day,
        team,
        agent,
        origin,
        purpose,
        requests,
        unpriced_requests,
        input,
        output,
        cached,
        cost,
    ) = record;
    UsageRow {
        day: if by.contains(&UsageAxis::Day) { date(day) } else { String::new() },
        team,
        agent,
        model: origin.split_once(':').map_or("", |(_protocol, model)| model).to_owned(),
        purpose,
        requests,
        unpriced_requests,
        input_tokens: input as u64,
        output_tokens: output as u64,
        cached_tokens: cached as u64,
        cost,
    }
}

fn day(name: &str, text: Option<&str>) -> Result<Option<i64>, Error> {
    let Some(text) = text.map(str::trim).filter(|text| !text.is_empty()) else { return Ok(None) };
    let date = Date::strptime("%Y-%m-%d", text).ok().filter(|date| *date >= EPOCH);
    let wrong =
        || Error::Invalid(format!("`{name}` must be a date such as 2026-03-31, from 1970 on"));
    Ok(Some((date.ok_or_else(wrong)? - EPOCH).get_days().into()))
}

fn date(day: i64) -> String {
    EPOCH.saturating_add(Span::new().days(day)).to_string()
}
