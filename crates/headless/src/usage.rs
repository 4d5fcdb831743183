//! What models were used for, and what that cost.

use jiff::civil::Date;
use jiff::{Span, Timestamp};
use planck_agent::{AgentState, ModelChoice, TeamState};
use planck_ai::Model;

use crate::{Error, Planck};

const EPOCH: Date = jiff::civil::date(1970, 1, 1);
const DAY_SECONDS: i64 = 86_400;
const USUAL_DAYS: i64 = 30;

/// The day, the texts in the order of [`UsageAxis`], and the sums in the order of the table. What
/// was not asked for is zero or empty.
pub(crate) type UsageRecord = (i64, String, String, String, String, u64, u64, f64, f64, f64, f64);

/// Something to divide usage by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum UsageAxis {
    Day,
    Team,
    Agent,
    Model,
    Purpose,
}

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
    /// Its alias.
    pub team: String,
    /// Its name; `subagent` for all of those.
    pub agent: String,
    /// As `provider/name`.
    pub model: String,
    /// `reply`, `summary`, `title`, `classify` or the name of a side agent.
    pub purpose: String,
    /// Requests that were answered.
    pub requests: u64,
    /// Those that `cost` leaves out: their model had no price, or its server reported no tokens.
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

impl UsageAxis {
    /// From the widest to the narrowest.
    pub const ALL: [Self; 5] = [Self::Day, Self::Team, Self::Agent, Self::Model, Self::Purpose];

    /// In lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Team => "team",
            Self::Agent => "agent",
            Self::Model => "model",
            Self::Purpose => "purpose",
        }
    }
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

    /// The date of each.
    pub fn dates(self) -> impl DoubleEndedIterator<Item = String> + ExactSizeIterator {
        (0..(self.last + 1 - self.first) as usize).map(move |at| date(self.first + at as i64))
    }

    /// The date of the first.
    pub fn from(self) -> String {
        date(self.first)
    }

    /// The date of the last.
    pub fn to(self) -> String {
        date(self.last)
    }
}

impl Planck {
    /// Usage in these days, divided `by` some axes or none: by day, then the dearest first, up to
    /// `limit` rows. It has what erased sessions and undone turns have used.
    pub async fn usage(
        &self,
        days: Days,
        by: &[UsageAxis],
        limit: u32,
    ) -> Result<Vec<UsageRow>, Error> {
        let models = self.0.library.current().config.models.list().into_iter().map(|it| it.model);
        let free: Vec<_> = models.filter(is_free).map(|model| model.origin().to_owned()).collect();
        let records = self.0.database.usage((days.first, days.last), by, &free, limit).await?;
        Ok(records.into_iter().map(|record| row(record, by)).collect())
    }

    /// The model that `provider` knows as `name`, if the configuration or a team names it. An
    /// orchestrator can spawn workers on others.
    pub fn configured_model(&self, provider: &str, name: &str) -> Option<Model> {
        let shelf = self.0.library.current();
        let models = &shelf.config.models;
        let of_members = shelf.teams().flat_map(|team| &team.members).map(|it| it.model.clone());
        let utility = shelf.config.utility_model.as_deref().map(ModelChoice::named);
        let named = of_members.chain(utility).flat_map(|choice| models.resolve(&choice));
        let mut known = models.list().into_iter().chain(named).map(|entry| entry.model);
        known.find(|model| model.provider().name() == provider && model.name() == name)
    }

    /// Whether this agent has used a model, and its cost of zero only means that no price is known.
    pub fn is_unpriced(&self, agent: &AgentState) -> bool {
        (agent.usage.input_tokens > 0 || agent.context_tokens > 0)
            && agent.usage.cost == 0.0
            && !self.model(&agent.model).is_ok_and(|entry| is_free(&entry.model))
    }

    /// Whether that is so for any agent of a team, whose cost then leaves something out.
    pub fn has_unpriced(&self, team: &TeamState) -> bool {
        team.agents.iter().chain(&team.departed).any(|agent| self.is_unpriced(agent))
    }
}

/// The user has said that it costs nothing.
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

/// Counted from the Unix epoch.
pub(crate) fn today() -> i64 {
    Timestamp::now().as_second() / DAY_SECONDS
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
