//! What a session may spend: the workspace's limits, and the run's limit if it is a scheduled run.

use std::sync::{Arc, OnceLock};

use planck_config::{Error, Project, SettingScope};
use planck_store::Database;
use serde::Serialize;

use crate::sessionless_usage::collect_embeddings;

/// The spending limits, and today's spending, in US dollars.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Budget {
    /// The limit for each session.
    pub session_usd: Option<f64>,
    /// The limit for the workspace, from midnight UTC.
    pub daily_usd: Option<f64>,
    /// What counts against `daily_usd`.
    pub spent_today: f64,
    /// The file in which to change `session_usd`. None if the host program set it.
    #[serde(skip)]
    pub session_file: Option<SettingScope>,
    /// The same for `daily_usd`.
    #[serde(skip)]
    pub daily_file: Option<SettingScope>,
}

impl Budget {
    pub(crate) async fn of(
        project: &Arc<Project>,
        database: &Arc<Database>,
    ) -> Result<Self, Error> {
        collect_embeddings(project, database).await;
        let limits = project.config().budget;
        Ok(Self {
            session_usd: limits.session.usd,
            daily_usd: limits.daily.usd,
            spent_today: database.spent_today().await?,
            session_file: limits.session.file(),
            daily_file: limits.daily.file(),
        })
    }
}

/// Checks one session's spending. An error says which limit is used up, and how to go on.
pub(crate) struct SessionBudget {
    project: Arc<Project>,
    database: Arc<Database>,
    session: String,
    /// Cached, since a run is stored before its first prompt. Other sessions query the store only
    /// once.
    is_scheduled: OnceLock<bool>,
}

impl SessionBudget {
    pub fn new(project: Arc<Project>, database: Arc<Database>, session: &str) -> Self {
        Self { project, database, session: session.to_owned(), is_scheduled: OnceLock::new() }
    }

    /// Whether the session has a run budget. False until the first check.
    pub fn has_run_budget(&self) -> bool {
        self.is_scheduled.get() == Some(&true)
    }

    /// For the team's own work. Once a run has ended, only a person starts more work in its
    /// session, so the run's limit is lifted.
    pub async fn check(&self, spent: f64) -> Result<(), String> {
        match self.run_budget().await? {
            Some((_, true)) => {
                self.database.lift_run_budget(&self.session).await.map_err(|e| e.to_string())?
            }
            Some((limit, false)) => within_run(spent, limit)?,
            None => {}
        }
        self.check_workspace_limits(spent).await
    }

    /// For a side agent, which may outlast the run and which no person started. The run's limit
    /// stays.
    pub async fn check_side_work(&self, spent: f64) -> Result<(), String> {
        self.run_budget().await?.map_or(Ok(()), |(limit, _)| within_run(spent, limit))?;
        self.check_workspace_limits(spent).await
    }

    /// `spent` is the session's total.
    pub async fn check_workspace_limits(&self, spent: f64) -> Result<(), String> {
        collect_embeddings(&self.project, &self.database).await;
        let budget = self.project.config().budget;
        let within = |setting: &str, spent: f64, limit: f64| match spent < limit {
            true => Ok(()),
            false => Err(format!(
                "the budget is used up: ${spent:.4} spent of ${limit}; raise \
                 `budget.{setting}` in config.json to go on"
            )),
        };
        if let Some(limit) = budget.session.usd {
            within("session_usd", spent, limit)?;
        }
        if let Some(limit) = budget.daily.usd {
            let today = self.database.spent_today().await.map_err(|error| error.to_string())?;
            within("daily_usd", today, limit)?;
        }
        Ok(())
    }

    /// The run's limit, and whether the run has ended.
    async fn run_budget(&self) -> Result<Option<(f64, bool)>, String> {
        if self.is_scheduled.get() == Some(&false) {
            return Ok(None);
        }
        let budget = self.database.run_budget(&self.session).await.map_err(|e| e.to_string())?;
        self.is_scheduled.get_or_init(|| budget.is_some());
        Ok(budget)
    }
}

fn within_run(spent: f64, limit: f64) -> Result<(), String> {
    match spent < limit {
        true => Ok(()),
        false => Err(format!(
            "the run's budget is used up: ${spent:.4} spent of ${limit}; send a prompt to go on \
             here, or raise the schedule's `budget_usd`"
        )),
    }
}
