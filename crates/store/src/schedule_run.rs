//! One run of a schedule.

use serde::Serialize;

/// One run of a schedule. Its times are in RFC 3339, UTC.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ScheduleRun {
    /// Its id.
    pub id: String,
    /// The name of its schedule.
    pub schedule: String,
    /// Its status.
    pub status: RunStatus,
    /// The scheduled time; none if a person started the run.
    pub due_at: Option<String>,
    /// When it started.
    pub started_at: String,
    /// None while it is under way.
    pub ended_at: Option<String>,
    /// The id of its session; none if it was missed, or could not start.
    pub session: Option<String>,
    /// The start of the lead's answer, of autopilot's report, or of what went wrong.
    pub summary: String,
    /// The dollars that it had spent at its end.
    pub cost: f64,
    /// How many later runs were skipped because this one was still under way.
    pub skipped: u64,
}

/// The status of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// Its team works.
    Running,
    /// A question or an approval waits for a person.
    Waiting,
    /// The lead has answered, and autopilot has left nothing undone.
    Done,
    /// It could not start, or the lead's turn failed.
    Failed,
    /// It used up its `budget_usd`.
    OverBudget,
    /// Autopilot has left beads that are ready, or that ask for a person.
    Incomplete,
    /// A person stopped it.
    Stopped,
    /// Nobody answered it, and it was stopped so that the next run could start.
    Unanswered,
    /// No server ran at its time.
    Missed,
}

/// Each status, with its name in the store and the API, and its wording for people.
const NAMES: [(RunStatus, &str, &str); 9] = [
    (RunStatus::Running, "running", "is running"),
    (RunStatus::Waiting, "waiting", "waits for you"),
    (RunStatus::Done, "done", "is done"),
    (RunStatus::Failed, "failed", "failed"),
    (RunStatus::OverBudget, "over_budget", "used up its budget"),
    (RunStatus::Incomplete, "incomplete", "left work undone"),
    (RunStatus::Stopped, "stopped", "was stopped"),
    (RunStatus::Unanswered, "unanswered", "was stopped, as nobody answered"),
    (RunStatus::Missed, "missed", "was missed"),
];

impl RunStatus {
    /// Its name in the API.
    pub fn id(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// As the end of "The run ...".
    pub fn in_words(self) -> &'static str {
        NAMES[self as usize].2
    }

    pub(crate) fn of(id: &str) -> Self {
        NAMES.iter().find(|(_, name, _)| *name == id).map_or(Self::Failed, |(status, ..)| *status)
    }
}
