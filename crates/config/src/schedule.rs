//! A schedule, as a person writes it.

use planck_ai::Effort;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cron::CronSchedule;

pub const MAX_SCHEDULES: usize = 100;
const MAX_NAME_CHARS: usize = 64;
const MAX_PROMPT_BYTES: usize = 100_000;
const WAIT_MINUTES: u32 = 60;

/// What a schedule runs, and when. Start from [`ScheduleSpec::new`], or read one from JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
// A misspelt limit would be no limit.
#[serde(deny_unknown_fields, expecting = "an object with `cron`, and `prompt` or `autopilot`")]
#[non_exhaustive]
pub struct ScheduleSpec {
    /// Minute, hour, day, month and weekday, with seconds before them or without.
    pub cron: String,
    /// An IANA name; the server's zone if absent.
    pub timezone: Option<String>,
    /// The prompt for the lead. It may be a slash command.
    pub prompt: Option<String>,
    /// Whether the team works the board.
    #[serde(default)]
    pub autopilot: bool,
    /// The team's alias; `default_team` if absent.
    pub team: Option<String>,
    /// The model of the agents that name none; `default_model` if absent.
    pub model: Option<String>,
    /// The effort of the agents that name none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// The dollars that one run may spend.
    pub budget_usd: Option<f64>,
    /// How long a run may wait for a person before the next one replaces it; 60 if absent.
    pub wait_minutes: Option<u32>,
    /// Whether a run that was missed while no server ran is started, however late.
    #[serde(default)]
    pub catch_up: bool,
    /// Whether the schedule is paused. If absent when saving, the current state is kept.
    pub paused: Option<bool>,
}

/// A spec that has been checked.
#[derive(Clone)]
pub struct ParsedSchedule {
    pub spec: ScheduleSpec,
    pub cron: CronSchedule,
    /// The configuration that declares it; none if it is saved in the store.
    pub file: Option<String>,
}

impl ScheduleSpec {
    /// With neither a prompt nor autopilot yet.
    pub fn new(cron: impl Into<String>) -> Self {
        Self { cron: cron.into(), ..Self::default() }
    }
}

impl ParsedSchedule {
    pub fn read(name: &str, entry: &Value) -> Result<Self, String> {
        let spec = serde_path_to_error::deserialize(entry).map_err(|error| {
            match error.path().to_string().as_str() {
                "." => error.inner().to_string(),
                field => format!("`{field}`: {}", error.inner()),
            }
        })?;
        Self::check(name, spec)
    }

    pub fn check(name: &str, mut spec: ScheduleSpec) -> Result<Self, String> {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || " -_.".contains(c))
            && name.starts_with(char::is_alphanumeric)
            && !name.ends_with(' ');
        if !is_plain || name.chars().count() > MAX_NAME_CHARS {
            return Err(format!(
                "a schedule's name starts with a letter or digit, and has up to {MAX_NAME_CHARS} \
                 letters, digits, spaces, `-`, `_` and `.`"
            ));
        }
        for text in [&mut spec.timezone, &mut spec.prompt, &mut spec.team, &mut spec.model] {
            text.take_if(|text| text.trim().is_empty());
        }
        if spec.prompt.is_none() && !spec.autopilot {
            return Err("give it a `prompt`, or set `autopilot`".to_owned());
        } else if spec.prompt.as_ref().is_some_and(|prompt| prompt.len() > MAX_PROMPT_BYTES) {
            return Err("its `prompt` is over 100 KB; save that as a file, and name it".to_owned());
        } else if spec.budget_usd.is_some_and(|usd| !usd.is_finite() || usd <= 0.0) {
            return Err("`budget_usd` must be more than 0".to_owned());
        }
        let cron = CronSchedule::parse(&spec.cron, spec.timezone.as_deref())?;
        Ok(Self { spec, cron, file: None })
    }

    pub fn max_wait_ms(&self) -> i64 {
        60_000 * i64::from(self.spec.wait_minutes.unwrap_or(WAIT_MINUTES))
    }
}
