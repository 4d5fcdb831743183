//! The parts of a session's page that follow the team's state.

use askama::Template;
use planck_headless::agent::{AgentState, AgentStatus, ModelEntry, OpenApproval};
use planck_headless::unstable::{Backend, Budget, SettingScope};
use planck_headless::{Days, Error};

use super::activity::{Activity, ActivityView};
use super::calls::CallDetails;
use super::context::ChatContext;
use super::{changes, format};

/// How much of a queued prompt is shown.
const SHOWN_CHARS: usize = 400;
/// How many of the agents that have left are listed, the latest first.
const MAX_DEPARTED: usize = 50;

/// The HTML of each panel.
pub struct Panels {
    pub name: String,
    pub cost: String,
    pub ending: String,
    pub activity: String,
    pub waiting: String,
    pub team: String,
}

#[derive(Template)]
#[template(source = "{{ self.0 }}", ext = "html")]
struct Escaped<'a>(&'a str);

#[derive(Template)]
#[template(path = "chat/waiting.html")]
struct Waiting<'a> {
    context: &'a ChatContext,
    exhausted_budget: Option<ExhaustedBudget>,
}

/// A limit that has been reached, and that the page can raise.
struct ExhaustedBudget {
    label: &'static str,
    setting: &'static str,
    scope: &'static str,
    limit: f64,
    suggested_limit: f64,
}

impl ExhaustedBudget {
    fn find(budget: &Budget, session_cost: f64) -> Option<Self> {
        let Budget { session_usd, session_file, daily_usd, daily_file, spent_today, .. } = *budget;
        let limits = [
            ("This session’s", "session_usd", session_usd, session_file, session_cost),
            ("Today’s", "daily_usd", daily_usd, daily_file, spent_today),
        ];
        limits.into_iter().find_map(|(label, setting, limit, file, spent)| {
            let limit = limit.filter(|limit| spent >= *limit)?;
            let scope = if file? == SettingScope::Global { "global" } else { "workspace" };
            Some(Self {
                label,
                setting,
                scope,
                limit,
                suggested_limit: (spent + limit).ceil().max(1.0),
            })
        })
    }
}

#[derive(Template)]
#[template(path = "chat/team.html")]
struct Team<'a> {
    planck: &'a Backend,
    context: &'a ChatContext,
    models: Vec<ModelEntry>,
    budget: Budget,
    cost: &'a str,
    today_is_unpriced: bool,
}

impl Panels {
    pub async fn read(
        planck: &Backend,
        context: &ChatContext,
        activity: &Activity,
    ) -> Result<Self, Error> {
        let models = planck.models().await;
        let budget = planck.budget().await?;
        let today = planck.usage(Days::latest(1), &[], 1).await?;
        let today_is_unpriced = today.iter().any(|sums| sums.unpriced_requests > 0);
        let cost =
            format::cost(context.state.cost, planck.usage_reports().has_unpriced(&context.state));
        let cost = format::mark_estimated(cost, context.state.is_cost_estimated());
        let exhausted_budget = ExhaustedBudget::find(&budget, context.state.cost);
        Ok(Self {
            name: Escaped(session_name(&context.session.info().await?.name)).to_string(),
            ending: changes::ending(context).await?,
            activity: ActivityView { context, activity }.to_string(),
            waiting: Waiting { context, exhausted_budget }.to_string(),
            team: Team { planck, context, models, budget, cost: &cost, today_is_unpriced }
                .to_string(),
            cost,
        })
    }

    /// Each panel's HTML, with the id of its element.
    pub fn by_id(self) -> [(&'static str, String); 6] {
        let Self { name, cost, ending, activity, waiting, team } = self;
        [
            ("name", name),
            ("cost", cost),
            ("ending", ending),
            ("activity", activity),
            ("waiting", waiting),
            ("team", team),
        ]
    }
}

pub fn session_name(name: &str) -> &str {
    if name.is_empty() { "New session" } else { name }
}

pub fn requested_action(approval: &OpenApproval) -> String {
    match approval.name.as_str() {
        "bash" => "run a command".to_owned(),
        "write" | "edit" if approval.args[planck_protocol::patch::FIELD].is_string() => {
            "apply a patch".to_owned()
        }
        "write" => "write a file".to_owned(),
        "edit" => "edit a file".to_owned(),
        host if approval.is_for_host() => format!("reach {host}"),
        tool => format!("use {tool}"),
    }
}

impl Team<'_> {
    /// The agent's `data-state` for the stylesheet, and its label.
    fn status(&self, agent: &AgentState) -> (&'static str, &'static str) {
        let state = &self.context.state;
        let needs_person = state.questions.iter().any(|question| question.agent_id == agent.id)
            || state.approvals.iter().any(|approval| approval.agent_id == agent.id);
        match agent.status {
            _ if needs_person => ("asking", "Needs you"),
            AgentStatus::Working => ("working", "Working"),
            AgentStatus::Waiting => ("waiting", "Waiting"),
            _ => ("idle", "Idle"),
        }
    }

    /// The id and context window of the agent's model. Both are `None` while the model cannot be
    /// used, and the window also while it is unknown.
    fn model(&self, agent: &AgentState) -> (Option<String>, Option<u64>) {
        let entry = self.planck.model(&agent.model).ok();
        let window = entry.as_ref().and_then(|entry| entry.model.known_context_window());
        (entry.map(|entry| entry.id), window)
    }

    /// Names the option that leaves the effort to the agent's model.
    fn usual_effort(&self, agent: &AgentState) -> String {
        let entry = self.planck.model(&agent.model).ok().filter(|_| agent.model.effort.is_none());
        let effort = entry.and_then(|entry| entry.model.effort());
        effort.map_or("default effort".to_owned(), |effort| format!("{effort} (default)"))
    }

    fn cost_of(&self, agent: &AgentState) -> String {
        let cost = format::cost(agent.usage.cost, self.planck.usage_reports().is_unpriced(agent));
        format::mark_estimated(cost, agent.usage.is_estimated())
    }

    fn is_listed(&self, model: Option<&str>) -> bool {
        self.models.iter().any(|entry| Some(entry.id.as_str()) == model)
    }
}
