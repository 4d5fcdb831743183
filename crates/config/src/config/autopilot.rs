//! How autopilot works the board.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::time::Duration;

use ignore::gitignore::GitignoreBuilder;
use serde::Deserialize;

use super::{Config, Layer};

const MAX_WORKERS: usize = 16;
const MAX_TRIES: u32 = 20;
const DEFAULT_BEAD_USD: f64 = 10.0;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with settings such as `workers` and `check`")]
pub(super) struct Entry {
    workers: Option<NonZeroUsize>,
    tries: Option<NonZeroU32>,
    setup: Option<String>,
    branch: Option<String>,
    timeout_ms: Option<NonZeroU64>,
    check: Option<String>,
    protected: Option<Vec<String>>,
    parallel_checks: Option<NonZeroUsize>,
    reviewer: Option<Reviewer>,
    /// `Some(None)` for `null`, which lifts the limit.
    #[serde(default, deserialize_with = "super::budget::present")]
    bead_usd: Option<Option<f64>>,
    models: Option<Vec<String>>,
}

/// Who reviews the work on a bead.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "the name of a member or of a model, or `false`")]
pub enum Reviewer {
    /// Whether the team's member of type `reviewer` does, if it has one.
    OfTheTeam(bool),
    /// A member, or else a model.
    Named(String),
}

#[derive(Clone)]
pub struct Autopilot {
    /// How many beads are worked on at once, unless the team has more workers than that.
    pub workers: usize,
    /// How often a bead may fail on one model.
    pub tries: u32,
    /// Runs in each new work tree.
    pub setup: Option<String>,
    pub branch: String,
    /// For the set-up command and for a check.
    pub timeout: Duration,
    /// Must pass for every bead, and for every merge.
    pub check: Option<String>,
    /// More files that judge the work, as patterns of `.gitignore` from the project's folder.
    pub protected: Vec<String>,
    /// How many checks run at once. None for the number of cores.
    pub parallel_checks: Option<NonZeroUsize>,
    pub reviewer: Reviewer,
    /// Whether the project has a `setup` or a `check` that is ignored until it is trusted.
    pub awaits_trust: bool,
    /// What one bead may spend.
    pub bead_usd: Option<f64>,
    /// The models to try in turn. If there are none, each worker uses its own.
    pub models: Vec<String>,
}

impl Default for Autopilot {
    fn default() -> Self {
        let (branch, timeout) = ("planck/integration".to_owned(), Duration::from_secs(600));
        Self {
            workers: 4,
            tries: 3,
            setup: None,
            branch,
            timeout,
            check: None,
            protected: Vec::new(),
            parallel_checks: None,
            reviewer: Reviewer::OfTheTeam(true),
            awaits_trust: false,
            bead_usd: Some(DEFAULT_BEAD_USD),
            models: Vec::new(),
        }
    }
}

impl Config {
    pub(super) fn apply_autopilot(&mut self, layer: &Layer<'_>) -> Result<(), String> {
        self.apply_bead_limit(layer)?;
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
        entry.models.iter().for_each(|models| settings.models.clone_from(models));
        settings.parallel_checks = entry.parallel_checks.or(settings.parallel_checks);
        for pattern in entry.protected.iter().flatten() {
            if let Err(error) = GitignoreBuilder::new("").add_line(None, pattern) {
                return Err(layer.error_at("protected", &format!("`autopilot.protected`: {error}")));
            }
            settings.protected.push(pattern.clone());
        }
        // An untrusted project could name one of the user's branches, which autopilot would then
        // move.
        if !layer.trusted {
            settings.awaits_trust = entry.setup.is_some() || entry.check.is_some();
            self.withheld
                .extend(entry.setup.iter().map(|setup| format!("autopilot.setup `{setup}`")));
            self.withheld
                .extend(entry.branch.iter().map(|branch| format!("autopilot.branch `{branch}`")));
            self.withheld
                .extend(entry.check.iter().map(|check| format!("autopilot.check `{check}`")));
            self.withheld.extend(entry.reviewer.iter().map(|_| "autopilot.reviewer".to_owned()));
            return Ok(());
        }
        let check = entry.check.clone().or(settings.check.take());
        settings.check = check.filter(|command| !command.trim().is_empty());
        entry.reviewer.iter().for_each(|reviewer| settings.reviewer.clone_from(reviewer));
        let setup = entry.setup.clone().or(settings.setup.take());
        settings.setup = setup.filter(|command| !command.trim().is_empty());
        entry.branch.iter().for_each(|branch| settings.branch.clone_from(branch));
        Ok(())
    }

    /// An untrusted project can only lower the limit.
    fn apply_bead_limit(&mut self, layer: &Layer<'_>) -> Result<(), String> {
        let Some(usd) = layer.file.autopilot.bead_usd else { return Ok(()) };
        let amount = |limit: Option<f64>| limit.unwrap_or(f64::INFINITY);
        if amount(usd) <= 0.0 {
            let fix = "`autopilot.bead_usd` must be over 0, or `null` for no limit";
            return Err(layer.error_at("bead_usd", fix));
        }
        if amount(usd) > amount(self.autopilot.bead_usd) && !layer.trusted {
            self.withheld.push("autopilot.bead_usd".to_owned());
        } else {
            self.autopilot.bead_usd = usd;
        }
        Ok(())
    }
}
