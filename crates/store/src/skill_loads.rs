//! How recently and how often each agent has loaded each skill.

use std::collections::HashMap;

use planck_config::Error;

use super::{Database, now, sql};

/// A load counts for half after a week.
const HALF_LIFE_MILLIS: f64 = 7.0 * 86_400_000.0;

impl Database {
    /// The weight of each skill that the agent has loaded, as of now.
    pub async fn skill_weights(
        &self,
        team: &str,
        agent: &str,
    ) -> Result<HashMap<String, f64>, Error> {
        let text = "SELECT skill, weight, at FROM skill_loads WHERE team = $1 AND agent = $2";
        let query = sql(text).bind(team).bind(agent);
        let rows = self.returning::<(String, f64, i64)>(query).await?;
        let now = now();
        let faded = |weight: f64, at: i64| {
            weight * 0.5f64.powf((now - at).max(0) as f64 / HALF_LIFE_MILLIS)
        };
        Ok(rows.into_iter().map(|(skill, weight, at)| (skill, faded(weight, at))).collect())
    }

    pub async fn note_skill_load(&self, team: &str, agent: &str, skill: &str) -> Result<(), Error> {
        let weight = self.skill_weights(team, agent).await?.get(skill).unwrap_or(&0.0) + 1.0;
        let text = "INSERT INTO skill_loads VALUES ($1, $2, $3, $4, $5) \
            ON CONFLICT (team, agent, skill) DO UPDATE SET weight = excluded.weight, at = excluded.at";
        let query = sql(text).bind(team).bind(agent).bind(skill).bind(weight).bind(now());
        self.update(query).await.map(drop)
    }
}
