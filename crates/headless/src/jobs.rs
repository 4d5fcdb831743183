//! Background commands. They outlive the turn that started them, and their end reaches its agent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use planck_agent::Caller;

use crate::planck::Core;
use crate::{Error, Session, SessionStatus, lock};

/// The running jobs, by id, with who started each and how it is named to them.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<HashMap<String, (Caller, String)>>);

impl Core {
    pub fn watch_job(self: &Arc<Self>, id: String, caller: Caller, label: String) {
        lock(&self.jobs.0).insert(id.clone(), (caller, label.clone()));
        let core = self.clone();
        tokio::spawn(async move {
            let Some(workbench) = &core.workbench else { return };
            let ended = workbench.wait(&id).await;
            let (text, stopped) = ended.unwrap_or_else(|| {
                (format!("The workbench died, and with it the background command {label}."), false)
            });
            let job = lock(&core.jobs.0).remove(&id);
            if let Some((caller, _)) = job {
                core.report(&caller, &text, !stopped).await;
            }
        });
    }

    /// Kills the jobs of one session, or of all. Their agents learn of it at their next turn.
    pub async fn stop_jobs(self: &Arc<Self>, session: Option<&str>) {
        let wanted = |caller: &Caller| session.is_none_or(|id| caller.session == id);
        let jobs: Vec<_> = lock(&self.jobs.0).extract_if(|_, (caller, _)| wanted(caller)).collect();
        for (id, (caller, label)) in jobs {
            if let Some(workbench) = &self.workbench {
                workbench.interrupt(&id).await;
            }
            self.report(
                &caller,
                &format!("The background command {label} was killed when the session ended."),
                false,
            )
            .await;
        }
    }

    async fn report(self: &Arc<Self>, caller: &Caller, text: &str, wake: bool) {
        let told = async {
            let session = Session::open(self, &caller.session).await?;

            let wake = wake && session.info().await?.status == SessionStatus::Active;
            session.tell(&caller.agent_id, text, wake, self.host.attended).await
        };
        if let Err(error) = told.await as Result<(), Error> {
            tracing::warn!(
                session = caller.session,
                "the end of a background command was not delivered: {error}"
            );
        }
    }
}
