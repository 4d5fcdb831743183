//! Passes the log on to persistence hooks. Each hook's place in it is stored, so one that was down,
//! or is new, is given all that it has missed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::catalog::HookKind;
use super::hooks::Hook;
use crate::config::BUNDLED;
use crate::planck::Core;
use crate::sha256_hex;
use crate::store::Lock;

/// How long a tool or a purge waits for a delivery, which then goes on by itself.
const PATIENCE: Duration = Duration::from_secs(5);
const LOCK_PATIENCE: Duration = Duration::from_secs(60);
/// Each delivery costs the built-in index a commit, so turns that end together share one. A search
/// does not wait for this.
const GATHERING: Duration = Duration::from_secs(1);

/// Whose hooks a delivery is for.
pub(crate) enum Scope {
    All,
    Of(String),
}

#[derive(Default, Deserialize)]
struct Answer {
    resend_after: Option<u64>,
}

impl Core {
    /// Starts to bring up to date the hooks that are not on demand.
    pub fn deliver_soon(self: &Arc<Self>) {
        for hook in self.sidecars.hooks(HookKind::Persistence) {
            // One that has yet to begin will take along all that is stored by then.
            if !hook.offer.on_demand && !hook.offer.delivery_is_due.swap(true, Ordering::SeqCst) {
                let core = self.clone();
                self.sidecars.in_background(async move {
                    if hook.sidecar.name == BUNDLED {
                        sleep(GATHERING).await;
                    }
                    core.deliver(&hook, false).await;
                });
            }
        }
    }

    /// False if a hook failed, or is still being given its backlog.
    pub async fn deliver_now(self: &Arc<Self>, scope: Scope) -> bool {
        let core = self.clone();
        let delivering = async move {
            if matches!(scope, Scope::All) {
                core.ready_sidecars().await;
            }
            let mut hooks = core.sidecars.hooks(HookKind::Persistence);
            hooks.retain(|hook| !matches!(&scope, Scope::Of(name) if *name != hook.sidecar.name));
            let outcomes = join_all(hooks.iter().map(|hook| core.deliver(hook, true))).await;
            outcomes.into_iter().all(|delivered| delivered)
        };
        // Nothing waits for the rest of it at exit: the next delivery carries on.
        let task = tokio::spawn(self.sidecars.stop.clone().run_until_cancelled_owned(delivering));
        matches!(timeout(PATIENCE, task).await, Ok(Ok(Some(true))))
    }

    /// With `ask`, the hook is called even if there is nothing new, to learn if it has lost anything.
    async fn deliver(&self, hook: &Hook, ask: bool) -> bool {
        let alone = self.lock_delivery(hook).await;
        hook.offer.delivery_is_due.store(false, Ordering::SeqCst);
        let delivered = match alone {
            Ok(_alone) => self.send_backlog(hook, &hook.full_name(), ask).await,
            Err(cause) => Err(cause),
        };
        delivered
            .inspect_err(|cause| tracing::warn!("{cause}; it gets what it missed later"))
            .is_ok()
    }

    async fn send_backlog(&self, hook: &Hook, name: &str, mut ask: bool) -> Result<(), String> {
        let unstored = |error: crate::Error| hook.failure(&error.to_string());
        let (mut after, mut has_rewound) =
            (self.database.place_of(name).await.map_err(unstored)?, false);
        loop {
            let part = self
                .database
                .log_after(after, |agent| hook.serves(agent))
                .await
                .map_err(unstored)?;
            if part.through == after && !ask {
                return Ok(());
            }
            let arguments = json!({"after": after, "through": part.through, "messages": part.messages, "purged": part.purged});
            let answer: Answer = hook.json(arguments, json!({})).await?;
            after = match answer.resend_after.filter(|wanted| *wanted < after) {
                Some(_) if has_rewound => {
                    return Err(hook.failure("it keeps asking for the log again"));
                }
                Some(wanted) => {
                    has_rewound = true;
                    wanted
                }
                None => part.through,
            };
            self.database.set_place(name, after).await.map_err(unstored)?;
            // On a busy server there is always more by now, which the next delivery takes.
            if part.is_last && after == part.through {
                return Ok(());
            }
            ask = false;
        }
    }

    /// Across processes, a hook is given one delivery at a time.
    async fn lock_delivery(&self, hook: &Hook) -> Result<Lock, String> {
        let name = format!("delivery-{}", &sha256_hex(hook.full_name().as_bytes())[..16]);
        let taken = timeout(LOCK_PATIENCE, self.database.wait_for_lock(&name, u32::MAX)).await;
        let taken = taken.unwrap_or(Ok(None)).map_err(|error| error.to_string())?;
        taken.ok_or_else(|| hook.failure("an earlier delivery is still under way"))
    }
}
