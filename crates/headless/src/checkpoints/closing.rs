//! Closes and stores an open checkpoint. If its session has background jobs, opens another for
//! them.

use std::io;
use std::sync::Arc;

use planck_config::lock;
use planck_store::change::Checkpoint;
use tokio_util::sync::CancellationToken;

use super::background::SessionJobs;
use super::calls::{self, Journal, JournalRecord};
use super::objects::CheckpointStore;
use super::opening::State;
use super::tree::Tree;
use super::{Checkpoints, blocking, lock_store, now, turn};

/// After this many stored bytes, prune at once, since there may be no server to do housekeeping.
const BYTES_BETWEEN_PRUNINGS: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CloseReason {
    /// The team has come to rest.
    Rest,
    /// The jobs' changes so far are needed. This closes only a between-turns checkpoint.
    Jobs,
    /// The caller will open the next checkpoint.
    Replaced,
}

impl Checkpoints {
    /// Stores the session's open checkpoint, if it has one. Returns any notice for the user.
    pub async fn close_at_rest(&self, session: &str) -> Option<String> {
        let turn = lock(&self.turns).remove(session).unwrap_or_default();
        let mut state = turn.state.lock().await;
        self.close_checkpoint(session, &mut state, CloseReason::Rest).await;
        std::mem::take(&mut state.notices).into_iter().reduce(|all, more| format!("{all}; {more}"))
    }

    /// Stores what background jobs have changed since the session's last turn.
    pub async fn store_job_changes(&self, session: &str) {
        self.close_checkpoint(session, &mut State::default(), CloseReason::Jobs).await;
    }

    /// Call after an undo or a redo, so that its changes do not count as a job's. The team must be
    /// at rest.
    pub async fn restart_job_checkpoint(&self, session: &str) {
        let path = calls::path_of(&self.workspace, session);
        let journal = Journal::read(&path).unwrap_or_default();
        let jobs = self.jobs.of(session).or_those_of(&journal);
        if journal.is_between_turns {
            turn::discard(&path);
        }
        let last = async || self.database.last_prompt(session, u64::MAX).await;
        if !jobs.is_empty()
            && let Ok(Some(prompt)) = last().await
        {
            match self.begin_checkpoint(session, prompt, true, CancellationToken::new()).await {
                Ok(_) => jobs.note_in(&path),
                Err(error) => {
                    self.store_failure(session, &mut State::default(), (prompt, now()), &error)
                        .await
                }
            }
        }
    }

    pub(super) async fn close_checkpoint(
        &self,
        session: &str,
        state: &mut State,
        why: CloseReason,
    ) {
        let path = calls::path_of(&self.workspace, session);
        let (base, jobs) = (state.open.take().map(|open| open.base), self.jobs.of(session));
        if why == CloseReason::Rest {
            jobs.mark_late();
        }
        if base.is_some() || !jobs.is_empty() {
            let _ = JournalRecord::Alive(now()).append_to(&path);
        }
        if !path.exists() {
            return;
        }
        // Lock the checkpoints first, since until then another task may replace the journal.
        let store = lock_store(&self.workspace).await;
        let is_target = |journal: &Journal| why != CloseReason::Jobs || journal.is_between_turns;
        let Some(journal) = Journal::read(&path).ok().filter(is_target) else { return };
        let opened = (journal.prompt, journal.opened_at);
        let jobs = jobs.or_those_of(&journal);
        let jobs = Some(jobs).filter(|jobs| why != CloseReason::Replaced && !jobs.is_empty());
        let added = match store {
            Ok(store) => self.store_changes(store, session, journal, base, jobs).await,
            Err(error) => Err(error),
        };
        if let Err(error) = &added {
            self.store_failure(session, state, opened, error).await;
            turn::discard(&path);
        }
        if added.is_ok_and(|bytes| bytes > BYTES_BETWEEN_PRUNINGS)
            && let Err(error) = self.prune_expired().await
        {
            tracing::warn!("{error}");
        }
    }

    /// Holds `store` until the database refers to the new blobs, or pruning could delete them.
    /// Returns the bytes stored since the last pruning.
    async fn store_changes(
        &self,
        store: Arc<CheckpointStore>,
        session: &str,
        journal: Journal,
        base: Option<Tree>,
        jobs: Option<SessionJobs>,
    ) -> io::Result<u64> {
        let (prompt, opened_at) = (journal.prompt, journal.opened_at);
        let path = calls::path_of(&self.workspace, session);
        let (held, file) = (store.clone(), path.clone());
        let (changes, now) = blocking(move || held.end(&file, &journal, base)).await?;
        if !changes.is_empty() {
            let checkpoint = Checkpoint { prompt, opened_at, changes, problem: None };
            self.database.add_checkpoint(session, &checkpoint).await.map_err(io::Error::other)?;
        }
        turn::discard(&path);
        if let Some(jobs) = jobs {
            // Start from the same listing, so that no change falls between the two checkpoints.
            // Each of a prompt's checkpoints needs a different time.
            let (session, taken) = (session.to_owned(), now.taken.max(opened_at + 1));
            blocking(move || {
                store.begin(&session, prompt, taken, true).map(|()| jobs.note_in(&path))
            })
            .await?;
        }
        Ok(now.added)
    }

    pub(super) async fn store_failure(
        &self,
        session: &str,
        state: &mut State,
        of: (u64, i64),
        cause: &io::Error,
    ) {
        let ((prompt, opened_at), problem) = (of, Some(cause.to_string()));
        state.note_failure(cause);
        let checkpoint = Checkpoint { prompt, opened_at, changes: Vec::new(), problem };
        if let Err(error) = self.database.add_checkpoint(session, &checkpoint).await {
            tracing::warn!(session, "{error}");
        }
    }
}
