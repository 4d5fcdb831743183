//! What a page looks at: one agent's conversation, in a team as it is now.

use planck_headless::agent::{AgentSpec, AgentState, TeamState};
use planck_headless::{Error, Session};

pub struct Scene {
    pub session: Session,
    pub agent: String,
    pub state: TeamState,
}

impl Scene {
    /// Of the lead, if no agent is named.
    pub fn new(session: Session, agent: Option<&str>, state: TeamState) -> Result<Self, Error> {
        let found = everyone(&state).find(|known| match agent {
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
        everyone(&self.state)
            .find(|known| known.id == agent || known.name.eq_ignore_ascii_case(agent))
    }

    pub fn name_of<'a>(&'a self, agent: &'a str) -> &'a str {
        self.find(agent).map_or(agent, |known| &known.name)
    }

    pub fn name(&self) -> &str {
        self.name_of(&self.agent)
    }

    pub fn is_of_lead(&self) -> bool {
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

fn everyone(state: &TeamState) -> impl Iterator<Item = &AgentState> {
    state.agents.iter().chain(state.departed.iter().rev())
}
