//! For programs with no async runtime.

use std::sync::Arc;

use planck_agent::{Decision, EventKind, OpenApproval};
use planck_config::Error;
use tokio::runtime::Runtime;
use tokio::sync::Notify;

use super::{Builder, Planck};
use crate::session::{NewSession, Session};

/// A [`Planck`] with a runtime of its own. Do not use it from async code.
pub struct BlockingPlanck {
    planck: Planck,
    runtime: Arc<Runtime>,
}

/// A [`Session`] of a [`BlockingPlanck`].
pub struct BlockingSession {
    session: Session,
    runtime: Arc<Runtime>,
}

impl BlockingPlanck {
    pub(super) fn open(builder: Builder) -> Result<Self, Error> {
        let runtime =
            Runtime::new().map_err(|error| Error::Failed(format!("no threads: {error}")))?;
        Ok(Self { planck: runtime.block_on(builder.build())?, runtime: runtime.into() })
    }

    /// See [`Planck::create_session`].
    pub fn create_session(&self, new: NewSession) -> Result<BlockingSession, Error> {
        self.block_on(async |planck| planck.create_session(new).await)
            .map(|session| self.wrap(session))
    }

    /// See [`Planck::session`].
    pub fn session(&self, id: &str) -> Result<BlockingSession, Error> {
        self.block_on(async |planck| planck.session(id).await).map(|session| self.wrap(session))
    }

    /// Runs any part of the async interface to its end.
    pub fn block_on<T>(&self, work: impl AsyncFnOnce(&Planck) -> T) -> T {
        self.runtime.block_on(work(&self.planck))
    }

    fn wrap(&self, session: Session) -> BlockingSession {
        BlockingSession { session, runtime: self.runtime.clone() }
    }
}

impl Drop for BlockingPlanck {
    fn drop(&mut self) {
        self.runtime.block_on(self.planck.shutdown());
    }
}

impl BlockingSession {
    /// See [`Session::id`].
    pub fn id(&self) -> &str {
        self.session.id()
    }

    /// See [`Session::ask`].
    pub fn ask(&self, prompt: &str) -> Result<String, Error> {
        self.runtime.block_on(self.session.ask(prompt))
    }

    /// As [`ask`](Self::ask), putting each call that needs approval to `decide`. Calls wait for that
    /// only if the host is [attended](Builder::attended).
    pub fn ask_deciding(
        &self,
        prompt: &str,
        mut decide: impl FnMut(&OpenApproval) -> Decision,
    ) -> Result<String, Error> {
        let asked = Notify::new();
        // A turn that resumes after a restart emits `retry`, and may have approvals still open.
        let asking = self.session.ask_watching(prompt, |event| {
            if matches!(event.kind, EventKind::Approval { .. } | EventKind::Retry { .. }) {
                asked.notify_one();
            }
        });
        let deciding = async {
            loop {
                asked.notified().await;
                while let Some(open) = self.session.state().await?.approvals.first() {
                    match self.session.decide(&open.id, decide(open), None).await {
                        Ok(()) | Err(Error::NotFound(_)) => {}
                        Err(error) => return Err(error),
                    }
                }
            }
        };
        self.runtime.block_on(async {
            tokio::select! {
                answer = asking => answer,
                failure = deciding => failure,
            }
        })
    }

    /// See [`Session::abort`].
    pub fn abort(&self) -> Result<(), Error> {
        self.runtime.block_on(self.session.abort())
    }
}
