//! What a chat page shows: the session, the agent whose conversation it is, and the team's current
//! state.

use planck_headless::agent::{AgentSpec, AgentState, TeamState};
use planck_headless::{Error, Session};

pub struct ChatContext {
    pub session: Session,
    pub agent: String,
    pub state: TeamState,
}

impl ChatContext {
    /// Selects the lead if `agent` is `None`.
    pub fn new(session: Session, agent: Option<&str>, state: TeamState) -> Result<Self, Error> {
        let found = all_agents(&state).find(|known| match agent {
            Some(id) => known.id == id,
            None => known.role == AgentSpec::ORCHESTRATOR,
        });
        let missing = || Error::NotFound("this session has no such agent".to_owned());
        Ok(Self { agent: found.ok_or_else(missing)?.id.clone(), session, state })
    }

    pub async fn read(session: Session, agent: Option<&str>) -> Result<Self, Error> {
        let state = session.state().await?;
        Self::new(session, agent, state)
    }

    /// By id or by name, as the delegation tools take it.
    pub fn find(&self, agent: &str) -> Option<&AgentState> {
        all_agents(&self.state)
            .find(|known| known.id == agent || known.name.eq_ignore_ascii_case(agent))
    }

    pub fn name_of<'a>(&'a self, agent: &'a str) -> &'a str {
        self.find(agent).map_or(agent, |known| &known.name)
    }

    pub fn name(&self) -> &str {
        self.name_of(&self.agent)
    }

    pub fn is_lead(&self) -> bool {
        self.state.lead().is_some_and(|lead| lead.id == self.agent)
    }

    /// The session's address, which is also its path under `/api` and `/page`.
    pub fn path(&self) -> String {
        format!("/sessions/{}", self.session.id())
    }

    /// The address of that agent's conversation.
    pub fn link(&self, agent: &AgentState) -> String {
        match agent.role == AgentSpec::ORCHESTRATOR {
            true => self.path(),
            false => format!("{}/agents/{}", self.path(), agent.id),
        }
    }
}

fn all_agents(state: &TeamState) -> impl Iterator<Item = &AgentState> {
    state.agents.iter().chain(state.departed.iter().rev())
}
