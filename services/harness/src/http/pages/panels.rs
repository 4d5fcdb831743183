//! The parts of a session's page that follow the team's state.

use askama::Template;
use planck_headless::agent::{AgentState, AgentStatus, ModelEntry, OpenApproval};
use planck_headless::{Budget, Days, Error, Planck, Reach};

use super::activity::{Activity, ActivityView};
use super::calls::Parts;
use super::scene::Scene;
use super::{changes, words};

/// Of a queued prompt.
const SHOWN_CHARS: usize = 400;
/// Of the agents that have left, the latest.
const MAX_DEPARTED: usize = 50;

/// Each as HTML.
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
    scene: &'a Scene,
    used_up: Option<UsedUp>,
}

/// A limit that has been reached, and that the page can raise.
struct UsedUp {
    whose: &'static str,
    setting: &'static str,
    scope: &'static str,
    limit: f64,
    offer: f64,
}

impl UsedUp {
    fn find(budget: &Budget, session_cost: f64) -> Option<Self> {
        let Budget { session_usd, session_file, daily_usd, daily_file, spent_today, .. } = *budget;
        let limits = [
            ("This session’s", "session_usd", session_usd, session_file, session_cost),
            ("Today’s", "daily_usd", daily_usd, daily_file, spent_today),
        ];
        limits.into_iter().find_map(|(whose, setting, limit, file, spent)| {
            let limit = limit.filter(|limit| spent >= *limit)?;
            let scope = if file? == Reach::Global { "global" } else { "workspace" };
            Some(Self { whose, setting, scope, limit, offer: (spent + limit).ceil().max(1.0) })
        })
    }
}

#[derive(Template)]
#[template(path = "chat/team.html")]
struct Team<'a> {
    planck: &'a Planck,
    scene: &'a Scene,
    models: Vec<ModelEntry>,
    budget: Budget,
    cost: &'a str,
    today_is_unpriced: bool,
}

impl Panels {
    pub async fn read(planck: &Planck, scene: &Scene, activity: &Activity) -> Result<Self, Error> {
        let (models, budget) = (planck.models().await, planck.budget().await?);
        let today = planck.usage(Days::latest(1), &[], 1).await?;
        let today_is_unpriced = today.iter().any(|sums| sums.unpriced_requests > 0);
        let cost = words::cost(scene.state.cost, planck.has_unpriced(&scene.state));
        let cost = words::roughly(cost, scene.state.is_cost_estimated());
        let used_up = UsedUp::find(&budget, scene.state.cost);
        Ok(Self {
            name: Escaped(session_name(&scene.session.info().await?.name)).to_string(),
            ending: changes::ending(scene).await?,
            activity: ActivityView { scene, activity }.to_string(),
            waiting: Waiting { scene, used_up }.to_string(),
            team: Team { planck, scene, models, budget, cost: &cost, today_is_unpriced }
                .to_string(),
            cost,
        })
    }

    /// With the ids of their elements.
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

impl Waiting<'_> {
    fn route(&self, approval: &OpenApproval) -> String {
        format!("POST {}/approvals/{}", self.scene.path(), approval.id)
    }

    fn wish(&self, approval: &OpenApproval) -> String {
        match approval.name.as_str() {
            "bash" => "run a command".to_owned(),
            "write" => "write a file".to_owned(),
            "edit" => "edit a file".to_owned(),
            tool => format!("use {tool}"),
        }
    }
}

impl Team<'_> {
    /// Its state for the stylesheet, and in words.
    fn status(&self, agent: &AgentState) -> (&'static str, &'static str) {
        let state = &self.scene.state;
        let needs_person = state.questions.iter().any(|question| question.agent_id == agent.id)
            || state.approvals.iter().any(|approval| approval.agent_id == agent.id);
        match agent.status {
            _ if needs_person => ("asking", "Needs you"),
            AgentStatus::Working => ("working", "Working"),
            AgentStatus::Waiting => ("waiting", "Waiting"),
            _ => ("idle", "Idle"),
        }
    }

    /// The id and, if it is known, the window of its model. None while that cannot be used.
    fn model(&self, agent: &AgentState) -> (Option<String>, Option<u64>) {
        let entry = self.planck.model(&agent.model).ok();
        let window = entry.as_ref().and_then(|entry| entry.model.known_context_window());
        (entry.map(|entry| entry.id), window)
    }

    fn cost_of(&self, agent: &AgentState) -> String {
        let cost = words::cost(agent.usage.cost, self.planck.is_unpriced(agent));
        words::roughly(cost, agent.usage.is_estimated())
    }

    fn is_listed(&self, model: Option<&str>) -> bool {
        self.models.iter().any(|entry| Some(entry.id.as_str()) == model)
    }
}
