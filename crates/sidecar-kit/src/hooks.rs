//! Tools that the harness calls, and that no model sees.

use std::fmt::Display;

use futures::FutureExt;
use planck_protocol::hooks::{DeliveryAnswer, HookKind, TurnEndAnswer};
use planck_protocol::keys;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{Call, Compaction, Delivery, SideAgent, Tool, TurnEnd, TurnStart};

impl Tool {
    /// Runs at the start of each turn of the agents that name it. Its text joins the system prompt
    /// of a new context, and is appended to an ongoing one whenever it changes.
    pub fn prompt_hook<F, R, E>(name: &str, run: F) -> Self
    where
        F: Fn(TurnStart, Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<String, E>> + Send + 'static,
        E: Display,
    {
        Self::hook(HookKind::Prompt, name, run, |text| text)
    }

    /// Runs after each turn of the agents that name it, and delays nothing.
    pub fn turn_end_hook<F, R, E>(name: &str, run: F) -> Self
    where
        F: Fn(TurnEnd, Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Option<SideAgent>, E>> + Send + 'static,
        E: Display,
    {
        Self::hook(HookKind::TurnEnd, name, run, |side_agent| {
            json!(TurnEndAnswer { side_agent }).to_string()
        })
    }

    /// Writes the summary when any agent's context is compacted. If it returns an empty summary,
    /// the harness writes one itself.
    pub fn compactor<F, R, E>(name: &str, run: F) -> Self
    where
        F: Fn(Compaction, Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<String, E>> + Send + 'static,
        E: Display,
    {
        Self::hook(HookKind::Compactor, name, run, |text| text)
    }

    /// Receives every stored message, and normally returns `None`. If the hook is missing messages
    /// up to [`Delivery::after`], it returns the last id that it has, and the harness sends the
    /// rest again.
    pub fn persistence<F, R, E>(name: &str, run: F) -> Self
    where
        F: Fn(Delivery, Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Option<u64>, E>> + Send + 'static,
        E: Display,
    {
        Self::hook(HookKind::Persistence, name, run, |resend_after| {
            json!(DeliveryAnswer { resend_after }).to_string()
        })
    }

    /// Runs once a day while a server is running, to drop what has expired.
    pub fn housekeeping<F, R, E>(name: &str, run: F) -> Self
    where
        F: Fn(Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        let run = move |_: serde_json::Map<String, serde_json::Value>, call| run(call);
        Self::hook(HookKind::Housekeeping, name, run, |()| "ok".to_owned())
    }

    /// Whether this hook serves agents that do not name it in `TEAM.json`. By default compactors
    /// and persistence hooks do, and the others do not.
    pub fn automatic(self, automatic: bool) -> Self {
        self.with_meta(keys::AUTOMATIC, automatic.into())
    }

    /// Makes the harness call this persistence hook only after a purge, and
    /// [before the tools that need it](Self::after_persistence).
    pub fn on_demand(self) -> Self {
        self.with_meta(keys::ON_DEMAND, true.into())
    }

    fn hook<A, F, R, T, E>(kind: HookKind, name: &str, run: F, text: fn(T) -> String) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Fn(A, Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<T, E>> + Send + 'static,
        T: 'static,
        E: Display,
    {
        let kind = json!(kind);
        let kind_name = kind.as_str().unwrap_or_default();
        let description = format!("A {kind_name} hook, for Planck to call. It is not for models.");
        let run = move |event, call| run(event, call).map(move |answer| answer.map(text));
        Self::new(name, &description, run).visible_to(&[]).with_meta(keys::HOOK, kind)
    }
}
