//! Totals of model usage. A trigger on the log keeps them up to date.

use jiff::Timestamp;
use planck_ai::Usage;
use planck_config::Error;

use super::{Database, sql};

const DAY_SECONDS: i64 = 86_400;

/// The day, the texts in the order of [`UsageAxis`], and the sums in the order of the table. What
/// was not asked for is zero or empty.
pub type UsageRecord = (i64, String, String, String, String, u64, u64, f64, f64, f64, f64);

/// A dimension to group usage by.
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

/// Today, in days since the Unix epoch.
pub fn today() -> i64 {
    Timestamp::now().as_second() / DAY_SECONDS
}

impl Database {
    /// Totals from the day `first` through `last`. Requests to `free` models are not counted as
    /// unpriced.
    pub async fn usage(
        &self,
        (first, last): (i64, i64),
        by: &[UsageAxis],
        free: &[String],
        limit: u32,
    ) -> Result<Vec<UsageRecord>, Error> {
        let keys = UsageAxis::ALL.map(|axis| match axis {
            _ if by.contains(&axis) => axis.name(),
            UsageAxis::Day => "CAST(0 AS BIGINT)",
            _ => "''",
        });
        let grouped: Vec<_> =
            UsageAxis::ALL.iter().filter(|it| by.contains(it)).map(|it| it.name()).collect();
        let group = if grouped.is_empty() {
            String::new()
        } else {
            format!("GROUP BY {}", grouped.join(", "))
        };
        let is_free: String =
            (0..free.len()).map(|at| format!(" OR model = ${}", at + 4)).collect();
        let text = format!(
            "SELECT {}, CAST(sum(requests) AS BIGINT), \
            CAST(sum(CASE WHEN FALSE{is_free} THEN 0 ELSE costless END) AS BIGINT), \
            sum(input_tokens), sum(output_tokens), sum(cached_tokens), sum(cost) \
            FROM usage WHERE day BETWEEN $1 AND $2 {group} HAVING count(*) > 0 \
            ORDER BY 1, 11 DESC, 8 DESC, 2, 3, 4, 5 LIMIT $3",
            keys.join(", ")
        );
        let query = sql(text).bind(first).bind(last).bind(limit);
        self.all(free.iter().fold(query, |query, model| query.bind(model))).await
    }

    /// Records a request that no session's log can take. `names` are its team, agent, model and
    /// purpose.
    pub async fn spend_outside_sessions(&self, names: [&str; 4], used: Usage) -> Result<(), Error> {
        self.add_usage(today(), names, 1, used).await
    }

    /// As [`spend_outside_sessions`](Self::spend_outside_sessions), for the sum of several requests
    /// on any day.
    pub async fn add_usage(
        &self,
        day: i64,
        names: [&str; 4],
        requests: u64,
        used: Usage,
    ) -> Result<(), Error> {
        let text = "INSERT INTO usage VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) \
            ON CONFLICT (day, team, agent, model, purpose) DO UPDATE SET \
            requests = usage.requests + $6, costless = usage.costless + $7, \
            input_tokens = usage.input_tokens + $8, output_tokens = usage.output_tokens + $9, \
            cached_tokens = usage.cached_tokens + $10, cost = usage.cost + $11";
        let query = names.into_iter().fold(sql(text).bind(day), |query, name| query.bind(name));
        let query = query.bind(requests).bind(if used.cost == 0.0 { requests } else { 0 });
        let query = query.bind(used.input_tokens as f64).bind(used.output_tokens as f64);
        self.update(query.bind(used.cached_tokens as f64).bind(used.cost)).await.map(drop)
    }

    /// In this workspace, since midnight UTC.
    pub async fn spent_today(&self) -> Result<f64, Error> {
        let query = sql("SELECT coalesce(sum(cost), 0.0) FROM usage WHERE day = $1").bind(today());
        Ok(self.returning(query).await?.pop().unwrap_or(0.0))
    }
}
