//! The receipt of a bead: which commands the harness ran on its work, and what they show.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The latest verdict on a bead's work. Its JSON is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Proof {
    /// How much the runs show.
    pub level: ProofLevel,
    /// Whether the work was sent back. Its level is then `unchecked`.
    pub failed: bool,
    /// What a person should look at before merging.
    pub concerns: Vec<Concern>,
    /// The commands that were run.
    pub runs: Vec<CheckRun>,
    /// Sentences for a person: why the level is no higher, and what the reviewer remarked.
    pub notes: Vec<String>,
    /// The commit that the verdict is about. None for work that was done in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The tree on which every check was run. In a batch, that is the last commit's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_tree: Option<String>,
    /// The bead's check, as it was at the time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// The commands with which the reviewer has sent the work back.
    pub reviewer_checks: Vec<String>,
    /// How often the work has been reviewed since it last landed.
    pub review_rounds: u32,
    /// Whether the last review left the concern `reviewer_objects`. Only another can lift it.
    pub is_disputed: bool,
}

/// How much is known of a bead's work, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProofLevel {
    /// No check has passed on it.
    #[default]
    Unchecked,
    /// Its checks pass, but they also pass without the work, or that could not be tried.
    Passed,
    /// Its checks pass, and its own check fails without the work.
    Proven,
}

/// A reason to read the work before merging it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Concern {
    /// What is wrong.
    pub kind: ConcernKind,
    /// The files that it is about, from the top of the repository.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

/// The kinds of [`Concern`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConcernKind {
    /// The checks pass only because the work changed the files that judge it.
    TestsChanged,
    /// The work changes no file.
    NoChange,
    /// The reviewer objects, and could not send the work back.
    ReviewerObjects,
}

/// One command that the harness ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckRun {
    /// Why it was run.
    pub kind: RunKind,
    /// The bead whose check it is, for a run of the kind `standing`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bead: Option<String>,
    /// The shell command.
    pub command: String,
    /// How it ended.
    pub outcome: RunOutcome,
    /// The end of what it printed.
    #[serde(default)]
    pub output: String,
}

/// Why a command was run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    /// The bead's own check, on the work.
    Bead,
    /// A command of the reviewer's, on the work.
    Reviewer,
    /// `autopilot.check`, on the work.
    Project,
    /// The check of a bead that has landed, on the work.
    Standing,
    /// The bead's check with its tests and without the rest of the work. It should fail.
    WithoutWork,
    /// A check on the work, with the files that judge it as they were before.
    OriginalTests,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    /// It exited with 0.
    Passed,
    /// It did not.
    Failed,
    /// It failed, and then passed with nothing changed.
    Flaky,
    /// It fails, as it did before the work.
    AlreadyFailing,
}

impl Proof {
    /// The first check that failed on the work.
    pub fn failed_run(&self) -> Option<&CheckRun> {
        self.runs.iter().find(|run| run.is_on_the_work() && run.outcome == RunOutcome::Failed)
    }

    /// The level and the concerns, as one line.
    pub fn in_words(&self) -> String {
        let level = match self.level {
            _ if self.failed && self.failed_run().is_some() => "Sent back: a check failed",
            _ if self.failed => "Sent back before it could land",
            ProofLevel::Proven => "Proven: its check passes with the work and fails without it",
            ProofLevel::Passed => "Passed, not proven: its checks pass",
            ProofLevel::Unchecked => "Unchecked: no check vouches for it",
        };
        self.concerns.iter().fold(format!("{level}."), |text, it| format!("{text} {it}."))
    }
}

impl ProofLevel {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unchecked => "unchecked",
            Self::Passed => "passed",
            Self::Proven => "proven",
        }
    }
}

impl ConcernKind {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::TestsChanged => "tests_changed",
            Self::NoChange => "no_change",
            Self::ReviewerObjects => "reviewer_objects",
        }
    }
}

impl fmt::Display for Concern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            ConcernKind::TestsChanged => {
                write!(f, "It changed what judges it ({})", self.paths.join(", "))
            }
            ConcernKind::NoChange => f.write_str("It changed no file"),
            ConcernKind::ReviewerObjects => f.write_str("The reviewer objects"),
        }
    }
}

impl CheckRun {
    /// Whether it ran on the work as that is.
    pub fn is_on_the_work(&self) -> bool {
        !matches!(self.kind, RunKind::WithoutWork | RunKind::OriginalTests)
    }

    /// What was run and how it ended, as one line without the command.
    pub fn in_words(&self) -> String {
        let what = match (self.kind, &self.bead) {
            (RunKind::Bead, _) => "Its check".to_owned(),
            (RunKind::Reviewer, _) => "The reviewer's check".to_owned(),
            (RunKind::Project, _) => "The project's check".to_owned(),
            (RunKind::Standing, bead) => {
                format!("The check of {}", bead.as_deref().unwrap_or("an earlier bead"))
            }
            (RunKind::WithoutWork, _) => "Without the work, its check".to_owned(),
            (RunKind::OriginalTests, _) => "With the tests as they were, the check".to_owned(),
        };
        let how = match self.outcome {
            RunOutcome::Passed => "passed",
            RunOutcome::Failed => "failed",
            RunOutcome::Flaky => "is flaky: it failed, and then passed unchanged",
            RunOutcome::AlreadyFailing => "was already failing before this work",
        };
        format!("{what} {how}")
    }
}
