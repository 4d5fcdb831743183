//! The schedules of the configuration and of the store as one list, and a person's changes to it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use planck_agent::ModelChoice;
use planck_config::{Config, ConfigSnapshot, CronSchedule, Error, MAX_SCHEDULES, ScheduleSpec};
use planck_store::{ScheduleRow, ScheduleRun};

use super::Schedules;
use planck_config::ParsedSchedule;

const TIMES_SHOWN: usize = 3;

/// A schedule and its current state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Schedule {
    /// Its name.
    pub name: String,
    /// What it runs, and when.
    pub spec: ScheduleSpec,
    /// The configuration file that declares it, and where it must be changed. None if it is saved
    /// in the store.
    pub file: Option<String>,
    /// Whether the clock starts no runs.
    pub paused: bool,
    /// Its expression in English, with its zone.
    pub description: String,
    /// Its next three times, in RFC 3339 with the offset of its zone.
    pub next_runs: Vec<String>,
    /// Its latest run.
    pub last_run: Option<ScheduleRun>,
    /// What would make a run fail, or cost more than was meant.
    pub warnings: Vec<String>,
}

pub(super) struct Entry {
    pub name: String,
    pub parsed: ParsedSchedule,
    pub paused: bool,
    /// None until the scheduler has seen the current cron expression.
    pub due: Option<Timestamp>,
    hides_saved: bool,
}

/// All schedules, and the reason for each saved one that is left out.
pub(super) fn entries(config: &Config, rows: &[ScheduleRow]) -> (Vec<Entry>, Vec<String>) {
    let (mut by_name, mut problems) = (config.schedules.by_name.clone(), Vec::new());
    for ScheduleRow { name, spec, .. } in rows {
        let Some(spec) = spec.as_ref().filter(|_| !by_name.contains_key(name)) else { continue };
        let spec = serde_json::from_str(spec).map_err(|error| error.to_string());
        match spec.and_then(|spec| ParsedSchedule::check(name, spec)) {
            Ok(parsed) => drop(by_name.insert(name.clone(), parsed)),
            Err(why) => {
                problems.push(format!("schedule `{name}` is left out: {why}; save it anew"))
            }
        }
    }
    let entries = by_name.into_iter().map(|(name, parsed)| {
        let row = rows.iter().find(|row| row.name == name);
        let paused = parsed.spec.paused == Some(true) || row.is_some_and(|row| row.paused);
        let due = due_in(rows, &name, &parsed.cron).filter(|_| !paused);
        let hides_saved = parsed.file.is_some() && row.is_some_and(|row| row.spec.is_some());
        Entry { name, parsed, paused, due, hides_saved }
    });
    (entries.collect(), problems)
}

pub(super) fn due_in(rows: &[ScheduleRow], name: &str, cron: &CronSchedule) -> Option<Timestamp> {
    let (key, due) = rows.iter().find(|row| row.name == name)?.due.as_ref()?;
    (*key == cron.key()).then_some(*due)
}

impl Schedules {
    /// Those of the configuration, then the saved ones.
    pub async fn list(&self) -> Result<Vec<Schedule>, Error> {
        let mut schedules = Vec::new();
        for entry in self.entries().await?.0 {
            schedules.push(self.describe(entry).await?);
        }
        Ok(schedules)
    }

    /// The schedules that are left out, and a webhook that is, each with the cause.
    pub async fn problems(&self) -> Result<Vec<String>, Error> {
        let saved = self.entries().await?.1;
        Ok([self.project.config().schedules.problems.clone(), saved].concat())
    }

    /// The schedule of this name.
    pub async fn get(&self, name: &str) -> Result<Schedule, Error> {
        self.describe(self.entry(name).await?).await
    }

    /// Its latest runs, newest first. A hundred are kept.
    pub async fn runs(&self, name: &str) -> Result<Vec<ScheduleRun>, Error> {
        let runs = self.database.runs_of(name, u32::MAX).await?;
        if runs.is_empty() {
            self.entry(name).await?;
        }
        Ok(runs)
    }

    /// Saves a new schedule in the store.
    pub async fn add(&self, name: &str, spec: ScheduleSpec) -> Result<Schedule, Error> {
        match self.entry(name).await {
            Ok(_) => Err(Error::InUse(format!("there is a schedule `{name}` already"))),
            Err(Error::NotFound(_)) => self.save(name, spec).await,
            Err(other) => Err(other),
        }
    }

    /// Saves a schedule in the store, in place of any of its name. A run under way is not affected.
    pub async fn save(&self, name: &str, spec: ScheduleSpec) -> Result<Schedule, Error> {
        let mut spec = ParsedSchedule::check(name, spec).map_err(Error::Invalid)?.spec;
        let entries = self.entries().await?.0;
        match entries.iter().find(|entry| entry.name == name).map(|entry| &entry.parsed.file) {
            Some(Some(file)) => return Err(declared(name, file)),
            None if entries.len() >= MAX_SCHEDULES => {
                return Err(Error::TooLarge(format!(
                    "there are {MAX_SCHEDULES} schedules already"
                )));
            }
            _ => {}
        }
        let snapshot = self.project.snapshot();
        let team = spec.team.as_deref().and_then(|alias| snapshot.team(alias).err());
        team.map_or(Ok(()), |error| Err(Error::Invalid(error.to_string())))?;
        let model =
            spec.model.as_deref().map(|id| snapshot.config.models.resolve(&ModelChoice::named(id)));
        model.transpose().map_err(Error::Invalid)?;

        spec.prompt = spec.prompt.map(|prompt| self.project.mask(&prompt).into_owned());
        let paused = spec.paused.take();
        let json =
            serde_json::to_string(&spec).map_err(|error| Error::Invalid(error.to_string()))?;
        self.database.save_schedule(name, &json, paused).await?;
        self.after_change(name).await
    }

    /// Pauses or resumes the schedule. A run under way goes on.
    pub async fn pause(&self, name: &str, paused: bool) -> Result<Schedule, Error> {
        let ParsedSchedule { spec, file, .. } = self.entry(name).await?.parsed;
        if let Some(file) = file.filter(|_| !paused && spec.paused == Some(true)) {
            return Err(declared(name, &file));
        }
        self.database.pause_schedule(name, paused).await?;
        self.after_change(name).await
    }

    /// Removes a saved schedule and the list of its runs. Their sessions stay, and one that is
    /// under way goes on.
    pub async fn remove(&self, name: &str) -> Result<(), Error> {
        let config = self.project.refresh().await.config.clone();
        let file = config.schedules.by_name.get(name).and_then(|parsed| parsed.file.as_deref());
        if !self.database.remove_schedule(name, file.is_none()).await? {
            return Err(file.map_or_else(|| no_schedule(name), |file| declared(name, file)));
        }
        self.changed.notify_one();
        Ok(())
    }

    async fn entries(&self) -> Result<(Vec<Entry>, Vec<String>), Error> {
        let config = self.project.refresh().await.config.clone();
        Ok(entries(&config, &self.database.schedule_rows().await?))
    }

    pub(super) async fn entry(&self, name: &str) -> Result<Entry, Error> {
        let entry = self.entries().await?.0.into_iter().find(|entry| entry.name == name);
        entry.ok_or_else(|| no_schedule(name))
    }

    async fn after_change(&self, name: &str) -> Result<Schedule, Error> {
        self.changed.notify_one();
        self.get(name).await
    }

    async fn describe(&self, entry: Entry) -> Result<Schedule, Error> {
        let warnings = entry.warnings(&self.project.snapshot());
        let Entry { name, parsed: ParsedSchedule { spec, cron, file }, paused, .. } = entry;
        let times = cron.upcoming(Timestamp::now()).take(if paused { 0 } else { TIMES_SHOWN });
        Ok(Schedule {
            description: format!("{} ({})", cron.in_words(), cron.zone_name()),
            next_runs: times.map(|time| cron.with_offset(time)).collect(),
            last_run: self.database.runs_of(&name, 1).await?.pop(),
            name,
            spec,
            file,
            paused,
            warnings,
        })
    }
}

impl Entry {
    pub fn warnings(&self, snapshot: &ConfigSnapshot) -> Vec<String> {
        let (spec, config) = (&self.parsed.spec, &snapshot.config);
        let mut warnings = BTreeSet::new();
        let is_limited = spec.budget_usd.is_some() || config.budget.has_limit();
        let team = snapshot.team_or_default(spec.team.as_deref());
        warnings.extend(team.as_ref().err().map(Error::to_string));
        for member in team.iter().flat_map(|team| &team.members) {
            let follows_default =
                member.model.provider.is_none() && member.model.model_id.is_none();
            let own = spec.model.as_deref().filter(|_| follows_default).map(ModelChoice::named);
            let chosen = config.models.resolve(own.as_ref().unwrap_or(&member.model));
            warnings.extend(chosen.as_ref().err().cloned());
            let models = chosen.iter().flat_map(|it| it.fallbacks.iter().chain([it]));
            warnings.extend(models.filter(|it| config.budget.cannot_count(&it.model, spec.budget_usd.is_some())).map(|it| {
                format!("model `{}` has no known price, so the budget may not count it; give it a `price`", it.id)
            }));
        }
        let others = [
            (!is_limited, "nothing limits what a run spends; give it a `budget_usd`"),
            (
                self.hides_saved,
                "it hides a saved schedule of its name, which removing it would delete",
            ),
        ];
        let others = others.into_iter().filter(|(holds, _)| *holds).map(|(_, it)| it.to_owned());
        warnings.into_iter().chain(others).collect()
    }
}

fn no_schedule(name: &str) -> Error {
    Error::NotFound(format!("there is no schedule `{name:.64}`"))
}

fn declared(name: &str, file: &str) -> Error {
    Error::InUse(format!("schedule `{name}` is declared in {file}; change it there"))
}
