//! Schedules, their runs, and the messages for the webhook.

use jiff::Timestamp;
use planck_config::{Error, ScheduleSpec};
use serde::Serialize;

use super::{Database, now, rfc3339, sql};
use crate::{RunStatus, ScheduleRun};

const RUNS_KEPT: u32 = 100;
const MESSAGES_KEPT: u32 = 200;
/// Expires the runs of a removed schedule, which no newer run would displace.
const MAX_RUN_AGE_MS: i64 = 400 * 86_400_000;
const RUNS: &str = "SELECT id, schedule, due_at, started_at, ended_at, session, status, summary, \
    cost, waiting_since, skipped FROM schedule_runs";

type Time = Option<i64>;
type RunRow = (String, String, Time, i64, Time, Option<String>, String, String, f64, Time, u64);

pub struct ScheduleRow {
    pub name: String,
    pub spec: Option<String>,
    pub paused: bool,
    /// Its next time, with the key of the cron expression that it was computed from.
    pub due: Option<(String, Timestamp)>,
}

pub struct NewRun<'a> {
    pub id: &'a str,
    pub schedule: &'a str,
    pub due: Option<Timestamp>,
    pub session: Option<&'a str>,
    pub spec: &'a ScheduleSpec,
    /// For a run with no session, its final status. `summary` gives the reason.
    pub status: RunStatus,
    pub summary: &'a str,
}

/// The parameters of a run that has not ended.
pub struct RunParams {
    pub prompt: Option<String>,
    pub autopilot: bool,
    pub budget: Option<f64>,
    /// `Running`, unless its end has been decided.
    pub decided_status: RunStatus,
}

/// A message for the webhook.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WebhookMessage {
    /// In RFC 3339, UTC.
    pub created_at: String,
    /// Its first line.
    pub text: String,
    /// How often it has been sent.
    pub tries: u32,
    /// Whether it is yet to be sent, or sent again.
    pub pending: bool,
    /// Why the last try failed.
    pub error: Option<String>,
}

impl Database {
    pub async fn schedule_rows(&self) -> Result<Vec<ScheduleRow>, Error> {
        let query = sql("SELECT name, spec, paused, rhythm, due_at FROM schedules ORDER BY name");
        let rows = self.all::<(String, Option<String>, bool, Option<String>, Time)>(query).await?;
        let rows = rows.into_iter().map(|(name, spec, paused, cron_key, due)| ScheduleRow {
            name,
            spec,
            paused,
            due: cron_key.zip(due.map(timestamp)),
        });
        Ok(rows.collect())
    }

    pub async fn save_schedule(
        &self,
        name: &str,
        spec: &str,
        paused: Option<bool>,
    ) -> Result<(), Error> {
        let text = "INSERT INTO schedules (name, spec, paused) VALUES ($1, $2, coalesce($3, FALSE)) \
            ON CONFLICT (name) DO UPDATE SET spec = $2, paused = coalesce($3, schedules.paused), \
            due_at = CASE WHEN $3 THEN NULL ELSE schedules.due_at END";
        self.update(sql(text).bind(name).bind(spec).bind(paused)).await.map(drop)
    }

    /// Pausing clears the next time, so that no missed run is started on resuming.
    pub async fn pause_schedule(&self, name: &str, paused: bool) -> Result<(), Error> {
        let text = "INSERT INTO schedules (name, paused) VALUES ($1, $2) ON CONFLICT (name) \
            DO UPDATE SET paused = $2, due_at = CASE WHEN $2 THEN NULL ELSE schedules.due_at END";
        self.update(sql(text).bind(name).bind(paused)).await.map(drop)
    }

    /// Returns whether a saved schedule had this name. With `whole`, also deletes its past runs and
    /// its paused state.
    pub async fn remove_schedule(&self, name: &str, whole: bool) -> Result<bool, Error> {
        let unsave = "UPDATE schedules SET spec = NULL WHERE name = $1 AND spec IS NOT NULL";
        let was_saved = self.update(sql(unsave).bind(name)).await? > 0;
        if was_saved && whole {
            let runs = "DELETE FROM schedule_runs WHERE schedule = $1 AND ended_at IS NOT NULL";
            self.update(sql(runs).bind(name)).await?;
            let row = "DELETE FROM schedules WHERE name = $1 AND spec IS NULL";
            self.update(sql(row).bind(name)).await?;
        }
        Ok(was_saved)
    }

    pub async fn set_due(&self, name: &str, due: Option<(&str, Timestamp)>) -> Result<(), Error> {
        let text = "INSERT INTO schedules (name, rhythm, due_at) VALUES ($1, $2, $3) \
            ON CONFLICT (name) DO UPDATE SET rhythm = $2, due_at = $3";
        let (cron_key, at) = due.map(|(cron_key, at)| (cron_key, at.as_millisecond())).unzip();
        self.update(sql(text).bind(name).bind(cron_key).bind(at)).await.map(drop)
    }

    /// Sets the schedule's next time to `to`, but only if it is still `from`.
    pub async fn advance(
        &self,
        name: &str,
        from: Timestamp,
        to: Option<Timestamp>,
    ) -> Result<(), Error> {
        let query = sql("UPDATE schedules SET due_at = $1 WHERE name = $2 AND due_at = $3");
        let query = query.bind(to.map(|to| to.as_millisecond())).bind(name);
        self.update(query.bind(from.as_millisecond())).await.map(drop)
    }

    /// False if the schedule has a run under way, or has had one for this time.
    pub async fn add_run(&self, run: &NewRun<'_>) -> Result<bool, Error> {
        if let Some(session) = run.session.filter(|_| run.spec.prompt.is_some()) {
            // Marks the first prompt as not a person's. The mark outlives the run's own row.
            let mark = "INSERT INTO log (session, at, kind, body) \
                SELECT key, $2, 'scheduled', '' FROM sessions WHERE id = $1";
            self.update(sql(mark).bind(session).bind(now())).await?;
        }
        let text = "INSERT INTO schedule_runs (id, schedule, due_at, started_at, session, prompt, \
            autopilot, budget, status, summary) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) \
            ON CONFLICT DO NOTHING";
        let due = run.due.map(|due| due.as_millisecond());
        let query = sql(text).bind(run.id).bind(run.schedule).bind(due).bind(now());
        let query = query.bind(run.session).bind(run.spec.prompt.as_deref());
        let query = query.bind(run.spec.autopilot).bind(run.spec.budget_usd);
        Ok(self.update(query.bind(run.status.id()).bind(run.summary)).await? > 0)
    }

    pub async fn has_run_for(&self, name: &str, due: Timestamp) -> Result<bool, Error> {
        let query = sql("SELECT id FROM schedule_runs WHERE schedule = $1 AND due_at = $2");
        Ok(self.optional::<String>(query.bind(name).bind(due.as_millisecond())).await?.is_some())
    }

    pub async fn run(&self, id: &str) -> Result<Option<ScheduleRun>, Error> {
        Ok(self.optional(sql(format!("{RUNS} WHERE id = $1")).bind(id)).await?.map(run))
    }

    /// The run that was under way in this session at that time, if any.
    pub async fn run_at(&self, session: &str, at: Timestamp) -> Result<Option<ScheduleRun>, Error> {
        let query = sql(format!("{RUNS} WHERE session = $1 AND coalesce(ended_at, $2) >= $2"));
        Ok(self.optional(query.bind(session).bind(at.as_millisecond())).await?.map(run))
    }

    /// The run under way first, then the newest.
    pub async fn runs_of(&self, name: &str, limit: u32) -> Result<Vec<ScheduleRun>, Error> {
        let order = "ORDER BY ended_at IS NULL DESC, started_at DESC";
        let query = sql(format!("{RUNS} WHERE schedule = $1 {order} LIMIT $2"));
        Ok(self.all(query.bind(name).bind(limit)).await?.into_iter().map(run).collect())
    }

    pub async fn open_runs(&self) -> Result<Vec<ScheduleRun>, Error> {
        let rows = self.all(sql(format!("{RUNS} WHERE ended_at IS NULL"))).await?;
        Ok(rows.into_iter().map(run).collect())
    }

    /// None once the run has ended.
    pub async fn run_params(&self, run: &str) -> Result<Option<RunParams>, Error> {
        let text = "SELECT prompt, autopilot, budget, status FROM schedule_runs \
            WHERE id = $1 AND ended_at IS NULL";
        let row = self.optional::<(Option<String>, bool, Option<f64>, String)>(sql(text).bind(run));
        Ok(row.await?.map(|(prompt, autopilot, budget, decided_status)| RunParams {
            prompt,
            autopilot,
            budget,
            decided_status: RunStatus::of(&decided_status),
        }))
    }

    pub async fn count_skip(&self, run: &str) -> Result<(), Error> {
        let query = sql("UPDATE schedule_runs SET skipped = skipped + 1 WHERE id = $1");
        self.update(query.bind(run)).await.map(drop)
    }

    pub async fn set_waiting(&self, run: &str, waits: bool) -> Result<(), Error> {
        let text = "UPDATE schedule_runs SET waiting_since = \
            CASE WHEN $1 THEN coalesce(waiting_since, $2) END WHERE id = $3 AND ended_at IS NULL";
        self.update(sql(text).bind(waits).bind(now()).bind(run)).await.map(drop)
    }

    /// Marks the run to end as unanswered, if it has waited this long for a person.
    pub async fn give_up_on(&self, run: &str, waited_ms: i64) -> Result<bool, Error> {
        let text = "UPDATE schedule_runs SET status = $1 WHERE id = $2 AND waiting_since <= $3";
        let query = sql(text).bind(RunStatus::Unanswered.id()).bind(run).bind(now() - waited_ms);
        Ok(self.update(query).await? > 0)
    }

    /// Also drops the oldest runs of its schedule. Their sessions stay.
    pub async fn end_run(&self, run: &ScheduleRun) -> Result<(), Error> {
        let end = "UPDATE schedule_runs SET ended_at = $1, status = $2, summary = $3, cost = $4, \
            prompt = NULL, waiting_since = NULL WHERE id = $5 AND ended_at IS NULL";
        let end = sql(end).bind(now()).bind(run.status.id()).bind(&run.summary).bind(run.cost);
        self.update(end.bind(&run.id)).await?;
        let trim = "DELETE FROM schedule_runs WHERE schedule = $1 AND ended_at IS NOT NULL AND id NOT IN \
            (SELECT id FROM schedule_runs WHERE schedule = $1 ORDER BY started_at DESC LIMIT $2)";
        self.update(sql(trim).bind(&run.schedule).bind(RUNS_KEPT)).await.map(drop)
    }

    /// The dollars that this session may spend as a run, and whether that run has ended.
    pub async fn run_budget(&self, session: &str) -> Result<Option<(f64, bool)>, Error> {
        let text =
            "SELECT budget, ended_at FROM schedule_runs WHERE session = $1 AND budget IS NOT NULL";
        let row = self.optional::<(f64, Time)>(sql(text).bind(session)).await?;
        Ok(row.map(|(budget, ended_at)| (budget, ended_at.is_some())))
    }

    pub async fn lift_run_budget(&self, session: &str) -> Result<(), Error> {
        let query = sql("UPDATE schedule_runs SET budget = NULL WHERE session = $1");
        self.update(query.bind(session)).await.map(drop)
    }

    pub async fn prune_schedules(&self) -> Result<(), Error> {
        let runs = sql("DELETE FROM schedule_runs WHERE ended_at < $1");
        self.update(runs.bind(now() - MAX_RUN_AGE_MS)).await?;
        let blank = "DELETE FROM schedules WHERE spec IS NULL AND due_at IS NULL AND NOT paused";
        self.update(sql(blank)).await.map(drop)
    }

    /// Does nothing if there is one of this id, or if `session` has been erased. It is erased with
    /// the schedule's `run`, or with the session whose id and a `-` start `id`.
    pub async fn add_message(
        &self,
        id: &str,
        session: Option<&str>,
        run: Option<&str>,
        body: &str,
    ) -> Result<(), Error> {
        // The lock puts this wholly before or after an erasure that is under way.
        let lock = if self.is_shared() { " FOR KEY SHARE" } else { "" };
        let add = format!(
            "INSERT INTO webhook_messages (id, run, at, body, try_at) SELECT $1, $2, $3, $4, $3 \
            WHERE $5 IS NULL OR EXISTS (SELECT 1 FROM sessions WHERE id = $5{lock}) \
            ON CONFLICT DO NOTHING"
        );
        self.update(sql(add).bind(id).bind(run).bind(now()).bind(body).bind(session)).await?;
        let trim = "DELETE FROM webhook_messages WHERE id NOT IN \
            (SELECT id FROM webhook_messages ORDER BY at DESC LIMIT $1)";
        self.update(sql(trim).bind(MESSAGES_KEPT)).await.map(drop)
    }

    /// When the latest message was added whose id starts with `prefix`, which has no wildcard.
    pub async fn latest_message_at(&self, prefix: &str) -> Result<Option<Timestamp>, Error> {
        let query = sql("SELECT max(at) FROM webhook_messages WHERE id LIKE $1");
        Ok(self.one::<Time>(query.bind(format!("{prefix}%"))).await?.map(timestamp))
    }

    pub async fn drop_message(&self, id: &str) -> Result<(), Error> {
        self.update(sql("DELETE FROM webhook_messages WHERE id = $1").bind(id)).await.map(drop)
    }

    pub async fn next_webhook_retry(&self) -> Result<Option<Timestamp>, Error> {
        let next = self.one::<Time>(sql("SELECT min(try_at) FROM webhook_messages")).await?;
        Ok(next.map(timestamp))
    }

    /// Claims the oldest due message for `lease_ms`. Returns its id, body and number of tries.
    pub async fn claim_message(
        &self,
        lease_ms: i64,
    ) -> Result<Option<(String, String, u32)>, Error> {
        let text = "UPDATE webhook_messages SET try_at = $2, tries = tries + 1 WHERE try_at <= $1 AND \
            id = (SELECT id FROM webhook_messages WHERE try_at <= $1 ORDER BY at, id LIMIT 1) \
            RETURNING id, body, tries";
        Ok(self.returning(sql(text).bind(now()).bind(now() + lease_ms)).await?.pop())
    }

    pub async fn note_try(
        &self,
        id: &str,
        error: Option<&str>,
        again_in_ms: Option<i64>,
    ) -> Result<(), Error> {
        let query = sql("UPDATE webhook_messages SET error = $1, try_at = $2 WHERE id = $3");
        let again = again_in_ms.map(|pause| now() + pause);
        self.update(query.bind(error).bind(again).bind(id)).await.map(drop)
    }

    /// Newest first, each with its body in place of its text.
    pub async fn webhook_messages(&self, limit: u32) -> Result<Vec<crate::WebhookMessage>, Error> {
        let text =
            "SELECT at, body, tries, try_at, error FROM webhook_messages ORDER BY at DESC LIMIT $1";
        let rows = self.all::<(i64, String, u32, Time, Option<String>)>(sql(text).bind(limit));
        let messages =
            rows.await?.into_iter().map(|(at, text, tries, try_at, error)| WebhookMessage {
                created_at: rfc3339(at),
                text,
                tries,
                pending: try_at.is_some(),
                error,
            });
        Ok(messages.collect())
    }
}

fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}

fn run(row: RunRow) -> ScheduleRun {
    let (id, schedule, due, started, ended, session, status, summary, cost, waiting, skipped) = row;
    let status = match (ended, waiting) {
        (Some(_), _) => RunStatus::of(&status),
        (None, Some(_)) => RunStatus::Waiting,
        (None, None) => RunStatus::Running,
    };
    let due_at = due.map(rfc3339);
    let started_at = rfc3339(started);
    let ended_at = ended.map(rfc3339);
    ScheduleRun {
        id,
        schedule,
        status,
        due_at,
        started_at,
        ended_at,
        session,
        summary,
        cost,
        skipped,
    }
}
