//! How autopilot works the board.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::time::Duration;

use serde::Deserialize;

use super::{Config, Layer};

const MAX_WORKERS: usize = 16;
const MAX_TRIES: u32 = 20;

#[derive(Debug, Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with `workers`, `tries`, `setup`, `branch` or `timeout_ms`"
)]
pub(super) struct Entry {
    workers: Option<NonZeroUsize>,
    tries: Option<NonZeroU32>,
    setup: Option<String>,
    branch: Option<String>,
    timeout_ms: Option<NonZeroU64>,
}

#[derive(Clone)]
pub struct Autopilot {
    /// How many workers autopilot spawns in a team that has none.
    pub workers: usize,
    /// How often a bead may fail before its card asks for a person.
    pub tries: u32,
    /// Runs in each new work tree.
    pub setup: Option<String>,
    pub branch: String,
    /// For the set-up command and for a check.
    pub timeout: Duration,
}

impl Default for Autopilot {
    fn default() -> Self {
        let (branch, timeout) = ("planck/integration".to_owned(), Duration::from_secs(600));
        Self { workers: 4, tries: 3, setup: None, branch, timeout }
    }
}

impl Config {
    pub(super) fn apply_autopilot(&mut self, layer: &Layer<'_>) -> Result<(), String> {
        let (entry, settings) = (&layer.file.autopilot, &mut self.autopilot);
        settings.workers = entry.workers.map_or(settings.workers, NonZeroUsize::get);
        settings.tries = entry.tries.map_or(settings.tries, NonZeroU32::get);
        settings.timeout =
            entry.timeout_ms.map_or(settings.timeout, |ms| Duration::from_millis(ms.get()));
        if settings.workers > MAX_WORKERS || settings.tries > MAX_TRIES {
            let limits = format!(
                "`autopilot` takes at most {MAX_WORKERS} `workers` and {MAX_TRIES} `tries`"
            );
            return Err(layer.error_at("autopilot", &limits));
        }
        // An untrusted project could name one of the user's branches, which autopilot would then
        // move.
        if !layer.trusted {
            self.withheld
                .extend(entry.setup.iter().map(|setup| format!("autopilot.setup `{setup}`")));
            self.withheld
                .extend(entry.branch.iter().map(|branch| format!("autopilot.branch `{branch}`")));
            return Ok(());
        }
        let setup = entry.setup.clone().or(settings.setup.take());
        settings.setup = setup.filter(|command| !command.trim().is_empty());
        entry.branch.iter().for_each(|branch| settings.branch.clone_from(branch));
        Ok(())
    }
}
