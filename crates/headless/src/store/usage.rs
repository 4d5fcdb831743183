//! The sums of what models were used for. A trigger on the log keeps them.

use planck_ai::Usage;

use super::{Database, sql};
use crate::usage::{UsageRecord, today};
use crate::{Error, UsageAxis};

impl Database {
    /// Sums from the day `first` through `last`. The requests that `free` models served are not
    /// counted as costless.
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

    /// For a use that no session's log can take. `names` are those of its team, agent, model and
    /// purpose.
    pub async fn spend_outside_sessions(&self, names: [&str; 4], used: Usage) -> Result<(), Error> {
        let text = "INSERT INTO usage VALUES ($1, $2, $3, $4, $5, 1, $6, $7, $8, $9, $10) \
            ON CONFLICT (day, team, agent, model, purpose) DO UPDATE SET \
            requests = usage.requests + 1, costless = usage.costless + $6, \
            input_tokens = usage.input_tokens + $7, output_tokens = usage.output_tokens + $8, \
            cached_tokens = usage.cached_tokens + $9, cost = usage.cost + $10";
        let query = names.into_iter().fold(sql(text).bind(today()), |query, name| query.bind(name));
        let query = query.bind(i64::from(used.cost == 0.0)).bind(used.input_tokens as f64);
        let query = query.bind(used.output_tokens as f64).bind(used.cached_tokens as f64);
        self.update(query.bind(used.cost)).await.map(drop)
    }

    /// In this workspace, since midnight UTC.
    pub async fn spent_today(&self) -> Result<f64, Error> {
        let query = sql("SELECT coalesce(sum(cost), 0.0) FROM usage WHERE day = $1").bind(today());
        Ok(self.returning(query).await?.pop().unwrap_or(0.0))
    }
}
