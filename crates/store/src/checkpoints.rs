//! What each prompt changed, and the prompts that have been taken back.

use planck_config::Error;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Database, Sql, sql};
use crate::change::{Change, Checkpoint};

/// Matches a person's prompt by the start of its record. Text in a record cannot match, as its
/// quotes are escaped.
const IS_PROMPT: &str = r#"kind = 'message' AND last_event IS NULL
    AND substr(body, 1, 80) LIKE '%"entry":{"input":{"from":null,%'"#;
/// Whether the row `said` is the first prompt of a scheduled run, and so not a person's. Earlier
/// versions left no mark in the log, so their runs are found in `schedule_runs`. A run of autopilot
/// that had no prompt has a stand-in for one, which names the schedule as its actor.
const IS_SCHEDULED: &str = r#"(
        said.body LIKE '%,"actor":{"kind":"schedule",%'
        OR EXISTS (SELECT 1 FROM log WHERE session = said.session AND kind = 'scheduled')
        OR EXISTS (SELECT 1 FROM schedule_runs JOIN sessions ON sessions.id = schedule_runs.session
            WHERE key = said.session AND NOT autopilot)
    ) AND NOT EXISTS (SELECT 1 FROM log WHERE session = said.session AND seq < said.seq
        AND last_event IS NULL AND substr(body, 1, 80) LIKE '%"entry":{"input":{"from":null,%')"#;
/// Matches a compaction record, which refers to messages by their position in the context.
const IS_COMPACTION: &str = r#"(substr(body, 1, 80) LIKE '%"entry":{"summarized":%'
    OR substr(body, 1, 80) LIKE '%"entry":{"results_cleared":%')"#;
const KINDS: [&str; 2] = ["message", "context"];

/// When to read an undo's steps, which can be many. Otherwise [`Undo::steps`] is left empty.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadSteps {
    Always,
    IfUnfinished,
}

pub struct Undo {
    pub prompt: u64,
    pub stage: Stage,
    pub newcomers: Vec<String>,
    pub steps: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Undoing,
    /// Interrupted, and then finished when the team next started. The user has not been told.
    Unreported,
    Undone,
    Redoing,
    /// A redo that was interrupted, and then finished when the team next started. The user has not
    /// been told.
    RedoUnreported,
}

impl Stage {
    pub fn is_redo(self) -> bool {
        matches!(self, Self::Redoing | Self::RedoUnreported)
    }
}

impl Database {
    /// The id of the session's latest prompt before the message `before`.
    pub async fn last_prompt(&self, session: &str, before: u64) -> Result<Option<u64>, Error> {
        let query = sql(format!(
            "SELECT seq FROM log WHERE session = (SELECT key FROM sessions WHERE id = $1) \
            AND seq < $2 AND {IS_PROMPT} ORDER BY seq DESC LIMIT 1"
        ));
        self.optional(query.bind(session).bind(before)).await
    }

    /// The id of the session with the latest prompt. A fork's copied prompts are as new as the
    /// fork.
    pub async fn last_prompted(&self) -> Result<Option<String>, Error> {
        self.optional(sql(format!(
            "SELECT id FROM sessions WHERE key = \
            (SELECT session FROM log AS said WHERE {IS_PROMPT} AND NOT ({IS_SCHEDULED}) \
            ORDER BY seq DESC LIMIT 1)"
        )))
        .await
    }

    /// The id of the session with the latest undo.
    pub async fn last_undone(&self) -> Result<Option<String>, Error> {
        let query = "SELECT id FROM sessions JOIN undos ON session = key \
            ORDER BY stage = 'redoing' DESC, at DESC LIMIT 1";
        self.optional(sql(query)).await
    }

    /// The id of a session whose undo was interrupted, unless the undo has been finished and a
    /// prompt has come since. The team's latest row tells when it was finished.
    pub async fn half_undone(&self) -> Result<Option<String>, Error> {
        let query = format!(
            "SELECT id FROM sessions JOIN undos ON session = key \
            WHERE stage = 'undoing' OR stage = 'unreported' AND NOT EXISTS \
                (SELECT 1 FROM log AS said WHERE seq > undos.prompt AND {IS_PROMPT} \
                AND NOT ({IS_SCHEDULED}) AND (said.session = undos.session OR seq > \
                    (SELECT max(seq) FROM log \
                    WHERE session = undos.session AND kind = 'team' AND last_event IS NULL))) \
            ORDER BY at DESC LIMIT 1"
        );
        self.optional(sql(query)).await
    }

    pub async fn add_checkpoint(&self, session: &str, new: &Checkpoint) -> Result<(), Error> {
        let query = sql("INSERT INTO checkpoints (session, prompt, at, changes, problem) \
            SELECT key, $2, $3, $4, $5 FROM sessions WHERE id = $1 ON CONFLICT DO NOTHING");
        let query = query.bind(session).bind(new.prompt).bind(new.opened_at);
        self.update(query.bind(encode(&new.changes)?).bind(new.problem.clone())).await.map(drop)
    }

    /// The checkpoints of the prompts `first` to `last` that are still in the transcript, oldest
    /// first.
    pub async fn checkpoints(
        &self,
        session: i64,
        first: u64,
        last: u64,
    ) -> Result<Vec<Checkpoint>, Error> {
        let query = sql("SELECT c.prompt, c.at, c.changes, c.problem FROM checkpoints c \
            JOIN log ON log.seq = c.prompt AND log.session = c.session AND log.kind = 'message' \
            WHERE c.session = $1 AND c.prompt >= $2 AND c.prompt <= $3 ORDER BY c.prompt, c.at");
        let query = query.bind(session).bind(first).bind(last);
        let rows = self.all::<(u64, i64, String, Option<String>)>(query).await?;
        let checkpoint = |(prompt, opened_at, changes, problem): (_, _, String, _)| {
            Ok(Checkpoint { prompt, opened_at, changes: decode(&changes)?, problem })
        };
        rows.into_iter().map(checkpoint).collect()
    }

    /// The latest undo, unless a prompt has come since.
    pub async fn last_undo(&self, session: i64, read: ReadSteps) -> Result<Option<Undo>, Error> {
        let always = read == ReadSteps::Always;
        let query = sql(format!(
            "SELECT prompt, stage, newcomers, \
                CASE WHEN $2 OR stage <> 'undone' THEN changes ELSE '[]' END \
            FROM undos WHERE session = $1 \
            AND place = (SELECT max(place) FROM undos WHERE session = $1 AND stage <> 'redone') \
            AND (stage IN ('undoing', 'redoing') OR NOT EXISTS \
                (SELECT 1 FROM log WHERE session = $1 AND seq > undos.prompt AND {IS_PROMPT}))"
        ));
        self.one_undo(query.bind(session).bind(always)).await
    }

    /// The redo at [`Stage::RedoUnreported`], unless a prompt has come since.
    pub async fn unreported_redo(&self, session: i64) -> Result<Option<Undo>, Error> {
        let query = sql(format!(
            "SELECT prompt, stage, newcomers, changes FROM undos \
            WHERE session = $1 AND stage = 'redone' AND NOT EXISTS \
                (SELECT 1 FROM log WHERE session = $1 AND seq > undos.place AND {IS_PROMPT})"
        ));
        self.one_undo(query.bind(session)).await
    }

    async fn one_undo(&self, query: Sql) -> Result<Option<Undo>, Error> {
        let row = self.optional::<(u64, String, String, String)>(query);
        let Some((prompt, stage, newcomers, steps)) = row.await? else { return Ok(None) };
        let stage = match &*stage {
            "undoing" => Stage::Undoing,
            "unreported" => Stage::Unreported,
            "redoing" => Stage::Redoing,
            "redone" => Stage::RedoUnreported,
            _ => Stage::Undone,
        };
        Ok(Some(Undo { prompt, stage, newcomers: decode(&newcomers)?, steps: decode(&steps)? }))
    }

    /// Hides the conversations from the undo's prompt on, and stores the steps for the files.
    pub async fn begin_undo(&self, session: i64, undo: &Undo, at: i64) -> Result<(), Error> {
        let insert =
            sql("INSERT INTO undos (session, prompt, place, at, stage, newcomers, changes) \
            SELECT $1, $2, max(seq), $3, 'undoing', $4, $5 FROM log \
            WHERE session = $1 AND kind = 'team' AND last_event IS NULL");
        let insert = insert.bind(session).bind(undo.prompt).bind(at);
        let insert = insert.bind(encode(&undo.newcomers)?).bind(encode(&undo.steps)?);
        let earlier =
            sql("UPDATE undos SET stage = 'undone' WHERE session = $1 AND stage = 'unreported'");
        let earlier = earlier.bind(session);
        self.transaction(async |db| {
            db.execute(forget_unreported_redo(session)).await?;
            db.execute(earlier).await?;
            db.execute(insert).await?;
            for kind in KINDS {
                db.execute(relabel(session, undo.prompt, kind, &undone(kind, undo.prompt))).await?;
            }
            Ok(())
        })
        .await
    }

    /// Restores the undone messages, ahead of any that came later. That shifts an agent's later
    /// messages, so compactions of them are discarded.
    pub async fn begin_redo(&self, session: i64, undo: &Undo) -> Result<(), Error> {
        let update = sql("UPDATE undos SET stage = 'redoing', changes = $3 \
            WHERE session = $1 AND prompt = $2");
        let update = update.bind(session).bind(undo.prompt).bind(encode(&undo.steps)?);
        let compactions = sql(format!(
            "UPDATE log SET kind = 'replaced' WHERE session = $1 AND seq >= $2 \
            AND kind IN ('message', 'context') AND last_event IS NULL AND {IS_COMPACTION} \
            AND agent IN (SELECT agent FROM log WHERE session = $1 AND seq >= $2 AND kind = $3)"
        ));
        let compactions =
            compactions.bind(session).bind(undo.prompt).bind(undone("message", undo.prompt));
        self.transaction(async |db| {
            db.execute(forget_unreported_redo(session)).await?;
            db.execute(update).await?;
            db.execute(compactions).await?;
            for kind in KINDS {
                db.execute(relabel(session, undo.prompt, &undone(kind, undo.prompt), kind)).await?;
            }
            Ok(())
        })
        .await
    }

    /// Call once the files have been restored.
    pub async fn end_undo(&self, session: i64, undo: &Undo) -> Result<(), Error> {
        let query = sql(match undo.stage {
            Stage::Redoing => "DELETE FROM undos WHERE session = $1 AND prompt = $2",
            Stage::RedoUnreported => {
                "UPDATE undos SET stage = 'redone' WHERE session = $1 AND prompt = $2"
            }
            Stage::Unreported => {
                "UPDATE undos SET stage = 'unreported' WHERE session = $1 AND prompt = $2"
            }
            _ => "UPDATE undos SET stage = 'undone' WHERE session = $1 AND prompt = $2",
        });
        self.update(query.bind(session).bind(undo.prompt)).await.map(drop)
    }

    pub async fn has_copies(&self, session: i64) -> Result<bool, Error> {
        let query =
            sql("SELECT prompt FROM checkpoints WHERE session = $1 AND problem IS NULL LIMIT 1");
        Ok(self.optional::<u64>(query.bind(session)).await?.is_some())
    }

    /// Of all checkpoints and undos, newest first: the session, the time and the changes.
    pub async fn changes_with_copies(&self) -> Result<Vec<(i64, i64, Vec<Change>)>, Error> {
        let query = sql("SELECT session, at, changes FROM checkpoints WHERE problem IS NULL \
            UNION ALL SELECT session, at, changes FROM undos ORDER BY at DESC");
        let rows = self.all::<(i64, i64, String)>(query).await?;
        rows.into_iter()
            .map(|(session, at, changes)| Ok((session, at, decode(&changes)?)))
            .collect()
    }

    /// Expires one entry of [`changes_with_copies`](Self::changes_with_copies).
    pub async fn expire_changes(&self, session: i64, at: i64, why: &str) -> Result<(), Error> {
        let empty = "UPDATE checkpoints SET changes = '[]', problem = $3 \
            WHERE session = $1 AND at = $2";
        self.update(sql(empty).bind(session).bind(at).bind(why)).await?;
        let delete = "DELETE FROM undos WHERE session = $1 AND at = $2 \
            AND stage IN ('undone', 'unreported', 'redone')";
        self.update(sql(delete).bind(session).bind(at)).await.map(drop)
    }
}

fn forget_unreported_redo(session: i64) -> Sql {
    sql("DELETE FROM undos WHERE session = $1 AND stage = 'redone'").bind(session)
}

fn undone(kind: &str, prompt: u64) -> String {
    format!("{kind} undone {prompt}")
}

fn relabel(session: i64, from: u64, old: &str, new: &str) -> Sql {
    let query = sql("UPDATE log SET kind = $4 \
        WHERE session = $1 AND kind = $3 AND last_event IS NULL AND seq >= $2");
    query.bind(session).bind(from).bind(old).bind(new)
}

fn encode(value: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(value).map_err(|error| Error::Storage(error.to_string()))
}

fn decode<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_json::from_str(text)
        .map_err(|error| Error::Storage(format!("a checkpoint cannot be read: {error}")))
}
