//! Leads a person through the cards that wait for review, and on to the merge.
//!
//! The server keeps nothing of a sitting. Its count of decided cards travels in the address.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use planck_headless::unstable::{Backend, Bead, DecisionKind, Stage};
use serde::Deserialize;

use super::{segment, stage_label, visible};
use crate::http::pages::{Failure, Page};

/// A card's place among those of this sitting.
pub struct Progress {
    /// From 1.
    pub position: usize,
    pub total: usize,
    /// The ids of its neighbours in the queue.
    pub previous: Option<String>,
    pub next: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Sitting {
    done: u16,
    /// The card to go on with, if it still waits. Skipped cards then come last.
    next: Option<String>,
}

#[derive(Template)]
#[template(path = "card/finished.html")]
struct Finished {
    accepted: Vec<Bead>,
    /// Those that were sent back or held back, and so need a worker again.
    returned: Vec<Bead>,
}

impl Progress {
    /// None if the card is not in the queue.
    pub fn of(queue: &[Bead], id: &str, done: usize) -> Option<Self> {
        let id_at = |index: usize| queue.get(index).map(|card| card.id.clone());
        let index = queue.iter().position(|card| card.id == id)?;
        Some(Self {
            position: done + index + 1,
            total: done + queue.len(),
            previous: index.checked_sub(1).and_then(id_at),
            next: id_at(index + 1),
        })
    }
}

pub async fn go_to_next(
    State(planck): State<Backend>,
    Query(Sitting { done, next }): Query<Sitting>,
) -> Result<Response, Failure> {
    let queue = planck.review_queue().await?;
    let wanted = queue.iter().find(|card| Some(&card.id) == next.as_ref());
    let address = match (wanted.or(queue.first()), done) {
        (Some(card), 0) => format!("/board/{}", segment(&card.id)),
        (Some(card), _) => format!("/board/{}?done={done}", segment(&card.id)),
        (None, 0) => "/".to_owned(),
        (None, _) => return Ok(Page(Finished::of(planck.cards().await?)).into_response()),
    };
    Ok(Redirect::to(&address).into_response())
}

impl Finished {
    fn of(cards: Vec<Bead>) -> Self {
        let (accepted, mut returned): (Vec<_>, Vec<_>) =
            cards.into_iter().partition(|card| card.stage == Some(Stage::Accepted));
        returned.retain(|Bead { review, status, .. }| {
            status.is_active() && (review.is(DecisionKind::Rework) || review.held_back.is_some())
        });
        Self { accepted, returned }
    }
}
