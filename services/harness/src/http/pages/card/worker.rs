//! Finds the place in a worker's conversation at which it took up a card.

use axum::extract::{Path, State};
use axum::response::Redirect;
use planck_headless::agent::TranscriptMessage;
use planck_headless::unstable::Backend;
use planck_headless::{Error, MessageQuery};

use crate::http::pages::Failure;
use crate::http::pages::context::ChatContext;

/// Opens the conversation at the latest try. With no such place, it opens at its end.
pub async fn go_to_messages(
    State(planck): State<Backend>,
    Path(id): Path<String>,
) -> Result<Redirect, Failure> {
    let work = planck.board().get(&id).await?.work;
    let untouched = || Error::NotFound(format!("no agent has worked on {id}"));
    let session = planck.session(&work.session.ok_or_else(untouched)?).await?;
    let context = ChatContext::read(session, work.agent_id.as_deref()).await?;
    let address = format!("{}/agents/{}", context.path(), context.agent);
    let mut query = MessageQuery { agent_id: Some(context.agent), ..MessageQuery::default() };
    loop {
        let messages = context.session.messages(&query).await?;
        if let Some(start) = messages.iter().rfind(|stored| takes_up(&stored.message, &id)) {
            return Ok(Redirect::to(&format!("{address}?at={}", start.id)));
        }
        let Some(first) = messages.first() else { return Ok(Redirect::to(&address)) };
        query.before = Some(first.id);
    }
}

/// Whether it is autopilot's briefing for this bead, or the agent's own claim of it.
fn takes_up(message: &TranscriptMessage, id: &str) -> bool {
    let is_briefing = message.bead.as_deref() == Some(id);
    let mut calls = message.tool_calls.iter();
    is_briefing || calls.any(|call| call.name == "bd_claim" && call.args["id"] == id)
}
