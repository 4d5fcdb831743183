//! The tools that answer at once.

use planck_headless::agent::Actor;
use planck_headless::agent::{self, AgentSpec, ModelChoice};
use planck_headless::{Error, NewSession, Prompt, SessionInfo};
use serde_json::{Value, json};

use super::server::Server;
use super::tools::{Listing, Nothing, Sending, Start, Which};

const LISTED_SESSIONS: u32 = 20;

impl Server {
    pub(super) async fn list_teams(&self, _: Nothing) -> Value {
        let member = |it: &AgentSpec| json!({"name": it.name, "description": it.description});
        let teams = self.planck.teams().await.into_iter().map(|team| {
            let members: Vec<_> = team.members.iter().map(member).collect();
            json!({"alias": team.alias, "description": team.description, "members": members})
        });
        let models = self.planck.models().await.into_iter().map(|entry| entry.id);
        json!({
            "teams": teams.collect::<Vec<_>>(),
            "default_team": self.planck.team(None).await.ok().map(|team| team.alias.clone()),
            "models": models.collect::<Vec<_>>(),
        })
    }

    pub(super) async fn list_sessions(&self, Listing { before }: Listing) -> Result<Value, Error> {
        let sessions = self.planck.sessions(LISTED_SESSIONS, non_empty(before).as_deref()).await?;
        Ok(json!({"sessions": sessions.into_iter().map(describe).collect::<Vec<_>>()}))
    }

    pub(super) async fn start_session(&self, start: Start, client: Actor) -> Result<Value, Error> {
        let mut new = NewSession::default();
        new.team = non_empty(start.team);
        new.name = start.name;
        new.actor = Some(client);
        new.model = non_empty(start.model);
        let effort = non_empty(start.effort).map(|it| it.parse());
        new.effort = effort.transpose().map_err(Error::Invalid)?;
        if new.model.is_none() {
            // Report an unusable model now, and not as the failure of the first turn.
            let team = self.planck.team(new.team.as_deref()).await?;
            let lead = team.members.iter().find(|member| member.is_lead());
            self.planck.model(lead.map_or(&ModelChoice::default(), |lead| &lead.model))?;
        }
        Ok(describe(self.planck.create_session(new).await?.info().await?))
    }

    pub(super) async fn send_prompt(
        &self,
        sending: Sending,
        client: Actor,
    ) -> Result<Value, Error> {
        let mut prompt = Prompt::new(sending.text);
        let key = non_empty(sending.key);
        prompt.key = Some(key.clone().unwrap_or_default());
        let id =
            self.planck.session(&sending.session_id).await?.acting_as(client).send(&prompt).await?;
        let repeated = id == agent::Prompt::REPEATED;
        // Without a key, the client may have meant a new prompt, which must not be dropped
        // silently.
        if repeated && key.is_none() {
            return Err(Error::Invalid(
                "This session already has this text, and has not taken it again. Call \
                 wait_for_result for its result, or give a new `key` to send it once more."
                    .to_owned(),
            ));
        }
        Ok(json!({"session_id": sending.session_id, "stored": true, "repeated": repeated}))
    }

    pub(super) async fn abort(
        &self,
        Which { session_id }: Which,
        client: Actor,
    ) -> Result<Value, Error> {
        let session = self.planck.session(&session_id).await?;
        session.acting_as(client).abort().await?;
        self.report(&session, &session.state().await?).await
    }
}

/// Models fill in an empty text for what they mean to leave out.
fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

fn describe(SessionInfo { id, name, team, created_at, .. }: SessionInfo) -> Value {
    json!({"session_id": id, "name": name, "team": team, "created_at": created_at})
}
