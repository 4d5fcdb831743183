//! Usage that belongs to no session: embeddings, and the test requests of set-up and `doctor`.

use std::sync::Arc;

use planck_ai::{Model, Usage};
use planck_config::{Error, Project};
use planck_sidecar_kit::meter::Meter;
use planck_store::{Database, today};
use tokio::task::spawn_blocking;

/// Stands for the team in the sums.
const NO_TEAM: &str = "(workspace)";

pub(crate) async fn count_test(database: &Database, tester: &str, model: &Model, used: Usage) {
    let names = [NO_TEAM, tester, model.origin(), "test"];
    if let Err(error) = database.spend_outside_sessions(names, used).await {
        tracing::warn!("a test request is not counted: {error}");
    }
}

/// Moves the bundled sidecar's embeddings from its [`Meter`] to the store, and tells it the budget.
/// Call before reading the sums, and before a search.
pub(crate) async fn collect_embeddings(project: &Arc<Project>, database: &Arc<Database>) {
    let folder = project.workspace.battery_dir();
    if project.config().remote_embeddings().is_none() && !Meter::path(&folder).exists() {
        return;
    }
    // In a task of its own: a caller that is cancelled halfway would leave a sum in both places.
    let collected = tokio::spawn(collect(project.clone(), database.clone())).await;
    if let Err(error) = collected.map_err(storage_error).flatten() {
        tracing::warn!("embeddings are not counted yet: {error}");
    }
}

async fn collect(project: Arc<Project>, database: Arc<Database>) -> Result<(), Error> {
    let folder = project.workspace.battery_dir();
    let opened = spawn_blocking(move || Meter::open(&folder)).await.map_err(storage_error)?;
    let mut meter = opened.map_err(storage_error)?;
    while let Some(spent) = meter.reading.pending.pop() {
        let mut used = Usage::default();
        (used.input_tokens, used.cost) = (spent.tokens, spent.usd.max(0.0));
        let names = [NO_TEAM, "search", &spent.model, "embeddings"];
        database.add_usage(spent.day, names, spent.requests, used).await?;
        meter.save().map_err(storage_error)?;
    }
    meter.reading.daily_usd = project.config().budget.daily.usd;
    meter.reading.stored = (today(), database.spent_today().await?);
    meter.save().map_err(storage_error)
}

fn storage_error(error: impl std::fmt::Display) -> Error {
    Error::Storage(error.to_string())
}
