//! The list of sessions beside the chat, and the badges under it.

use askama::Template;
use axum::extract::{Query, State};
use planck_headless::unstable::{Backend, CheckStatus};
use planck_headless::{Error, SessionInfo};
use serde::Deserialize;

use super::Page;
use super::panels::session_name;
use crate::http::error::ApiError;

const PAGE_SESSIONS: u32 = 40;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    /// What to search for.
    q: String,
    /// The id of the last session of the page before.
    before: Option<String>,
    /// The id of the session on show.
    current: String,
}

#[derive(Template)]
#[template(path = "chat/sessions.html")]
pub struct Sessions {
    listing: Listing,
    /// Each session with its matching excerpt, which is empty without a search, and the id of the
    /// message that has the match.
    found: Vec<(SessionInfo, String, Option<u64>)>,
    is_complete: bool,
}

/// What in the settings needs a person.
#[derive(Template)]
#[template(path = "chat/attention.html")]
pub struct Attention {
    is_unconfined: bool,
}

pub async fn attention(State(planck): State<Backend>) -> Page<Attention> {
    let is_unconfined = planck
        .doctor()
        .check_confinement()
        .await
        .iter()
        .any(|check| check.status == CheckStatus::Failed);
    Page(Attention { is_unconfined })
}

pub async fn sessions(
    State(planck): State<Backend>,
    Query(listing): Query<Listing>,
) -> Result<Page<Sessions>, ApiError> {
    Ok(Page(Sessions::read(&planck, listing).await?))
}

impl Sessions {
    pub async fn latest(planck: &Backend, current: &str) -> Result<Self, Error> {
        Self::read(planck, Listing { current: current.to_owned(), ..Listing::default() }).await
    }

    async fn read(planck: &Backend, listing: Listing) -> Result<Self, Error> {
        if !listing.q.trim().is_empty() {
            let search = planck.search_sessions(&listing.q, PAGE_SESSIONS).await?;
            let is_complete = search.complete && search.hits.len() < PAGE_SESSIONS as usize;
            let hits = search.hits.into_iter();
            let found = hits.map(|hit| (hit.session, hit.excerpt, hit.message)).collect();
            return Ok(Self { listing, found, is_complete });
        }
        let mut sessions = planck.sessions(PAGE_SESSIONS + 1, listing.before.as_deref()).await?;
        let is_complete = sessions.len() <= PAGE_SESSIONS as usize;
        sessions.truncate(PAGE_SESSIONS as usize);
        let found = sessions.into_iter().map(|session| (session, String::new(), None)).collect();
        Ok(Self { listing, found, is_complete })
    }
}
