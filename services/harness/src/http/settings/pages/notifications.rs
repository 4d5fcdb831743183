//! The webhook, and its latest messages.

use askama::Template;
use axum::extract::State;
use planck_headless::unstable::{Backend, WebhookStatus};

use super::{Page, PageResult};
use crate::http::pages::inline_code;

#[derive(Template)]
#[template(path = "settings/notifications.html")]
pub struct Notifications {
    webhook: WebhookStatus,
    /// Why a `webhook` that is configured is not used.
    problems: Vec<String>,
}

pub async fn notifications(State(planck): State<Backend>) -> PageResult<Notifications> {
    let mut problems = planck.schedules().problems().await?;
    problems.retain(|problem| problem.contains("`webhook`"));
    Ok(Page(Notifications { webhook: planck.notifications().webhook().await?, problems }))
}
