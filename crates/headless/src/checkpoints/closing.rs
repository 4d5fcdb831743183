//! Stores an open checkpoint. While its session has background jobs, another takes its place.

use std::io;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::background::SessionJobs;
use super::calls::{self, Journal, Note};
use super::change::Checkpoint;
use super::objects::Repository;
use super::tree::Tree;
use super::watch::State;
use super::{blocking, now, turn};
use crate::lock;
use crate::planck::Core;

/// Pruning is then due, also where no server does the housekeeping.
const BYTES_BETWEEN_PRUNINGS: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// The team has come to rest.
    Rest,
    /// For the checkpoint between turns alone: what jobs have changed so far is wanted.
    Jobs,
    /// The caller will open the next one.
    Replaced,
}

impl Core {
    /// Stores the session's open checkpoint, if it has one. Gives what to tell the person.
    pub async fn store_checkpoint(&self, session: &str) -> Option<String> {
        let turn = lock(&self.checkpoints.turns).remove(session).unwrap_or_default();
        let mut state = turn.state.lock().await;
        self.close_checkpoint(session, &mut state, Occasion::Rest).await;
        std::mem::take(&mut state.notices).into_iter().reduce(|all, more| format!("{all}; {more}"))
    }

    /// Stores what background jobs have changed since the session's last turn.
    pub async fn store_job_changes(&self, session: &str) {
        self.close_checkpoint(session, &mut State::default(), Occasion::Jobs).await;
    }

    /// After an undo or a redo, whose changes must not pass for a job's. The team must be at rest.
    pub async fn restart_job_checkpoint(&self, session: &str) {
        let path = calls::path_of(&self.workspace, session);
        let journal = Journal::read(&path).unwrap_or_default();
        let jobs = self.checkpoints.jobs.of(session).or_those_of(&journal);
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
                    self.give_up(session, &mut State::default(), (prompt, now()), &error).await
                }
            }
        }
    }

    pub(super) async fn close_checkpoint(&self, session: &str, state: &mut State, why: Occasion) {
        let path = calls::path_of(&self.workspace, session);
        let (base, jobs) =
            (state.open.take().map(|open| open.base), self.checkpoints.jobs.of(session));
        if why == Occasion::Rest {
            jobs.mark_late();
        }
        if base.is_some() || !jobs.is_empty() {
            let _ = Note::Alive(now()).append_to(&path);
        }
        if !path.exists() {
            return;
        }
        // First, since until then someone else may replace the journal.
        let repository = self.repository().await;
        let is_meant = |journal: &Journal| why != Occasion::Jobs || journal.is_between_turns;
        let Some(journal) = Journal::read(&path).ok().filter(is_meant) else { return };
        let opened = (journal.prompt, journal.opened_at);
        let jobs = jobs.or_those_of(&journal);
        let jobs = Some(jobs).filter(|jobs| why != Occasion::Replaced && !jobs.is_empty());
        let added = match repository {
            Ok(repository) => self.store_changes(repository, session, journal, base, jobs).await,
            Err(error) => Err(error),
        };
        if let Err(error) = &added {
            self.give_up(session, state, opened, error).await;
            turn::discard(&path);
        }
        if added.is_ok_and(|bytes| bytes > BYTES_BETWEEN_PRUNINGS)
            && let Err(error) = self.prune_checkpoints().await
        {
            tracing::warn!("{error}");
        }
    }

    /// Holds the repository until the store names the new blobs, or pruning could take them. Gives
    /// the bytes stored since the last pruning.
    async fn store_changes(
        &self,
        repository: Arc<Repository>,
        session: &str,
        journal: Journal,
        base: Option<Tree>,
        jobs: Option<SessionJobs>,
    ) -> io::Result<u64> {
        let (prompt, opened_at) = (journal.prompt, journal.opened_at);
        let path = calls::path_of(&self.workspace, session);
        let (held, file) = (repository.clone(), path.clone());
        let (changes, now) = blocking(move || held.end(&file, &journal, base)).await?;
        if !changes.is_empty() {
            let checkpoint = Checkpoint { prompt, opened_at, changes, problem: None };
            self.database.add_checkpoint(session, &checkpoint).await.map_err(io::Error::other)?;
        }
        turn::discard(&path);
        if let Some(jobs) = jobs {
            // From the same listing, so that nothing falls between the two. No two of a prompt's
            // checkpoints may have the same time.
            let (session, taken) = (session.to_owned(), now.taken.max(opened_at + 1));
            blocking(move || {
                repository.begin(&session, prompt, taken, true).map(|()| jobs.note_in(&path))
            })
            .await?;
        }
        Ok(now.added)
    }

    pub(super) async fn give_up(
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
