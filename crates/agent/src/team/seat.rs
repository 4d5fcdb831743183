//! A member's seat: the task in which its [`Worker`] waits for turns and takes them.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Coordinator, ShutdownGuard};
use crate::agent::Agent;
use crate::history::History;
use crate::masking::mask;
use crate::spec::AgentKind;
use crate::worker::Ending;
use crate::{Resources, TurnEnd, TurnStart, Worker};

/// How long a host's worker has to end an interrupted turn.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Seat {
    pub starts: mpsc::Sender<TurnStart>,
    /// Interrupts the worker's current turn. `None` between turns.
    pub running: Option<CancellationToken>,
    _task: AbortOnDropHandle<()>,
}

impl Coordinator {
    /// Starts the task of the member `agent`, with the host's worker if the host has one for it.
    pub(super) fn seat(&mut self, agent: &str, history: History) {
        let spec = &self.ledger.members[agent].spec;
        let (resources, guard) = (self.resources.clone(), self.link.shutdown_guard());
        let is_replaceable = !spec.is_lead() && spec.kind != AgentKind::Subagent;
        let supplied = is_replaceable.then(|| resources.worker(spec, history.messages())).flatten();
        let worker: Box<dyn Worker> = match supplied {
            Some(worker) => Box::new(Supervised { worker, resources, guard: guard.clone() }),
            None => {
                Box::new(Agent::new(agent, history, self.link.clone(), guard.clone(), resources))
            }
        };
        // A worker is given one turn at a time, so the channel needs room for only one.
        let (starts, turns) = mpsc::channel(1);
        let _task = AbortOnDropHandle::new(tokio::spawn(serve(worker, turns, guard)));
        self.seats.insert(agent.to_owned(), Seat { starts, running: None, _task });
    }
}

async fn serve(
    mut worker: Box<dyn Worker>,
    mut turns: mpsc::Receiver<TurnStart>,
    guard: ShutdownGuard,
) {
    while let Some(start) = guard.release_during(turns.recv()).await {
        let (link, agent) = (start.link.clone(), start.caller.agent_id.clone());
        let end = worker.take_turn(start).await;
        if link.tell(move |team| team.end_turn(&agent, end)).await.is_err() {
            return;
        }
    }
}

/// Gives a host's worker the guarantees that Planck's own agent keeps by itself: no turn starts
/// during shutdown, a panic or an interrupt ends the turn, and no secret is stored.
struct Supervised {
    worker: Box<dyn Worker>,
    resources: Arc<dyn Resources>,
    guard: ShutdownGuard,
}

#[async_trait]
impl Worker for Supervised {
    async fn take_turn(&mut self, start: TurnStart) -> TurnEnd {
        let cancel = start.cancel.clone();
        self.guard.pause_if_winding_down(&cancel).await;
        let turn = AssertUnwindSafe(async { self.worker.take_turn(start).await }).catch_unwind();
        let overdue = async {
            cancel.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let mut end = tokio::select! {
            end = turn => end.unwrap_or_else(|_| TurnEnd::failed(Ending::CRASHED)),
            () = overdue => TurnEnd::interrupted(),
        };
        mask(&*self.resources, &mut end.final_text);
        end
    }
}
