//! Delivers the log to persistence hooks. Each hook's cursor is stored, so a hook that was down, or
//! is new, gets everything that it has missed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use planck_config::{BUNDLED, Error, sha256_hex};
use planck_protocol::call::SidecarCall;
use planck_protocol::hooks::{Delivery, DeliveryAnswer, HookKind};
use planck_store::Lock;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::Sidecars;
use super::hooks::Hook;

/// How long a tool or a purge waits for a delivery, which then goes on by itself.
const DELIVERY_WAIT: Duration = Duration::from_secs(5);
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// Each delivery costs the built-in index a commit, so turns that end together share one. A search
/// does not wait for this.
const BATCHING_DELAY: Duration = Duration::from_secs(1);

/// Whose hooks a delivery is for.
pub(crate) enum Scope {
    All,
    Of(String),
}

impl Sidecars {
    /// Starts to bring up to date the hooks that are not on demand.
    pub fn deliver_soon(self: &Arc<Self>) {
        for hook in self.hooks(HookKind::Persistence) {
            // A delivery that has not begun yet will include these messages, so one is enough.
            if !hook.listed_tool.on_demand
                && !hook.listed_tool.delivery_is_due.swap(true, Ordering::SeqCst)
            {
                let sidecars = self.clone();
                self.background.spawn(async move {
                    if hook.sidecar.name == BUNDLED {
                        sleep(BATCHING_DELAY).await;
                    }
                    sidecars.deliver(&hook, false).await;
                });
            }
        }
    }

    /// False if a hook failed, or is still being given its backlog.
    pub async fn deliver_now(self: &Arc<Self>, scope: Scope) -> bool {
        let sidecars = self.clone();
        let delivering = async move {
            if matches!(scope, Scope::All) {
                sidecars.ready().await;
            }
            let mut hooks = sidecars.hooks(HookKind::Persistence);
            hooks.retain(|hook| !matches!(&scope, Scope::Of(name) if *name != hook.sidecar.name));
            let outcomes = join_all(hooks.iter().map(|hook| sidecars.deliver(hook, true))).await;
            outcomes.into_iter().all(|delivered| delivered)
        };
        // Shutdown does not wait for this task: the next delivery carries on from the cursor.
        let task = tokio::spawn(self.background.stop.clone().run_until_cancelled_owned(delivering));
        matches!(timeout(DELIVERY_WAIT, task).await, Ok(Ok(Some(true))))
    }

    /// With `ask`, the hook is called even if there is nothing new, to learn if it has lost anything.
    async fn deliver(&self, hook: &Hook, ask: bool) -> bool {
        let alone = self.lock_delivery(hook).await;
        hook.listed_tool.delivery_is_due.store(false, Ordering::SeqCst);
        let delivered = match alone {
            Ok(_lock) => self.send_backlog(hook, &hook.full_name(), ask).await,
            Err(cause) => Err(cause),
        };
        delivered
            .inspect_err(|cause| tracing::warn!("{cause}; it gets what it missed later"))
            .is_ok()
    }

    async fn send_backlog(&self, hook: &Hook, name: &str, mut ask: bool) -> Result<(), String> {
        let unstored = |error: Error| hook.failure(&error.to_string());
        let mut after = self.database.hook_cursor(name).await.map_err(unstored)?;
        let mut has_rewound = false;
        loop {
            let part = self
                .database
                .log_after(after, |agent| hook.serves(agent))
                .await
                .map_err(unstored)?;
            if part.through == after && !ask {
                return Ok(());
            }
            let arguments = json!(Delivery::new(after, part.through, part.messages, part.purged));
            let answer: DeliveryAnswer = hook.json(arguments, SidecarCall::default()).await?;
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
            self.database.set_hook_cursor(name, after).await.map_err(unstored)?;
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
        let taken = timeout(LOCK_TIMEOUT, self.database.wait_for_lock(&name, u32::MAX)).await;
        let taken = taken.unwrap_or(Ok(None)).map_err(|error| error.to_string())?;
        taken.ok_or_else(|| hook.failure("an earlier delivery is still under way"))
    }
}
