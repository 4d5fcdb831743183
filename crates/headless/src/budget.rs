//! What a session may spend: the workspace's budget, and that of the run that it is.

use std::sync::OnceLock;

use crate::planck::Core;

pub(crate) struct Allowance {
    session: String,
    /// A run is stored before its first prompt, so other sessions need to ask only once.
    is_of_run: OnceLock<bool>,
}

impl Allowance {
    pub fn of(session: &str) -> Self {
        Self { session: session.to_owned(), is_of_run: OnceLock::new() }
    }

    /// As of the first check.
    pub fn has_run_budget(&self) -> bool {
        self.is_of_run.get() == Some(&true)
    }

    /// For the team's own work. After the run's end only a person starts any, which lifts its limit.
    pub async fn check(&self, core: &Core, spent: f64) -> Result<(), String> {
        match self.run_budget(core).await? {
            Some((_, true)) => {
                core.database.lift_run_budget(&self.session).await.map_err(|e| e.to_string())?
            }
            Some((limit, false)) => within_run(spent, limit)?,
            None => {}
        }
        core.check_budget(spent).await
    }

    /// For what follows a turn unasked, and so may outlast the run.
    pub async fn check_aside(&self, core: &Core, spent: f64) -> Result<(), String> {
        self.run_budget(core).await?.map_or(Ok(()), |(limit, _)| within_run(spent, limit))?;
        core.check_budget(spent).await
    }

    async fn run_budget(&self, core: &Core) -> Result<Option<(f64, bool)>, String> {
        if self.is_of_run.get() == Some(&false) {
            return Ok(None);
        }
        let budget = core.database.run_budget(&self.session).await.map_err(|e| e.to_string())?;
        self.is_of_run.get_or_init(|| budget.is_some());
        Ok(budget)
    }
}

impl Core {
    /// `spent` is the session's.
    pub async fn check_budget(&self, spent: f64) -> Result<(), String> {
        let budget = self.library.current().config.budget;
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
            within(
                "daily_usd",
                self.database.spent_today().await.map_err(|error| error.to_string())?,
                limit,
            )?;
        }
        Ok(())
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
