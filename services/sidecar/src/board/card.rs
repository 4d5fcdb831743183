//! A bead as agents and people are shown it.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use super::graph::Graph;
use super::issue::{BLOCKS, Issue, OPEN};

/// Beads keeps such records among its issues, but they are no work to take on.
const NOT_WORK: [&str; 7] =
    ["agent", "gate", "merge-request", "message", "molecule", "rig", "role"];
const SESSION_ID_BYTES: usize = 16;

#[derive(Serialize)]
pub struct Card {
    pub id: String,
    pub title: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub notes: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub design: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub acceptance_criteria: String,
    pub status: String,
    pub priority: u8,
    /// The actor that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignee: Option<String>,
    /// That actor, less its session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    pub depends_on: Vec<String>,
    pub blocked_by: Vec<String>,
    pub ready: bool,
    pub work: Map<String, Value>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub close_reason: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<Timestamp>,
    /// Its place on the board: by priority, then the oldest first.
    pub rank: usize,
}

impl Card {
    pub fn of<'a>(issue: &'a Issue, graph: &Graph<'a>) -> Self {
        let text = |name| issue.text(name).to_owned();
        let blocked_by = if issue.is_closed() { Vec::new() } else { graph.blockers(issue) };
        let assignee = Some(issue.assignee()).filter(|assignee| !assignee.is_empty());
        let depends_on = issue.edges().filter(|edge| edge.kind == BLOCKS);
        Self {
            id: text("id"),
            title: text("title"),
            description: text("description"),
            notes: text("notes"),
            design: text("design"),
            acceptance_criteria: text("acceptance_criteria"),
            status: issue.status().to_owned(),
            priority: issue.priority(),
            assignee: assignee.map(str::to_owned),
            holder: assignee.map(|actor| name_of(actor).to_owned()),
            check: issue.check().map(str::to_owned),
            depends_on: depends_on.map(|edge| edge.target.to_owned()).collect(),
            ready: issue.status() == OPEN && blocked_by.is_empty() && is_due(issue),
            blocked_by: blocked_by.into_iter().map(str::to_owned).collect(),
            work: issue.work(),
            close_reason: text("close_reason"),
            created_at: issue.time("created_at").unwrap_or_default(),
            updated_at: issue.time("updated_at").unwrap_or_default(),
            closed_at: issue.time("closed_at"),
            rank: 0,
        }
    }

    pub fn all(issues: &[Issue]) -> Vec<Self> {
        let graph = Graph::of(issues);
        let mut cards: Vec<_> = issues.iter().map(|issue| Self::of(issue, &graph)).collect();
        cards.sort_by(|a, b| {
            (a.priority, a.created_at, &a.id).cmp(&(b.priority, b.created_at, &b.id))
        });
        cards.iter_mut().enumerate().for_each(|(rank, card)| card.rank = rank);
        cards
    }

    pub fn abridge(&mut self) {
        self.description.clear();
        self.notes.clear();
        self.design.clear();
        self.acceptance_criteria.clear();
    }

    pub fn is_on_autopilot(&self) -> bool {
        self.work.get("autopilot").is_some_and(|on| on == true)
    }
}

/// Agents of one name in two sessions are two actors.
pub fn actor(session: &str, agent: &str) -> String {
    if session.is_empty() { agent.to_owned() } else { format!("{agent}@{session}") }
}

fn name_of(actor: &str) -> &str {
    let is_session =
        |id: &str| id.len() == SESSION_ID_BYTES && id.bytes().all(|it| it.is_ascii_hexdigit());
    actor.rsplit_once('@').filter(|(_, id)| is_session(id)).map_or(actor, |(name, _)| name)
}

fn is_due(issue: &Issue) -> bool {
    !NOT_WORK.contains(&issue.text("issue_type"))
        && ["ephemeral", "is_template", "pinned"].iter().all(|flag| issue.field(flag) != true)
        && issue.time("defer_until").is_none_or(|until| until <= Timestamp::now())
}
