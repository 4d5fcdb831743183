//! The pages for agents' proposals and for health checks.

use askama::Template;
use axum::extract::{Query, State};
use planck_headless::unstable::{Area, Backend, Check, CheckStatus, Proposal};

use super::{Page, PageResult, View};
use crate::http::pages::Diff;
use crate::http::settings::with_workspace_blocking;

const AREAS: [(Area, &str); 4] = [
    (Area::Confinement, "Confinement"),
    (Area::Batteries, "Batteries"),
    (Area::Models, "Models"),
    (Area::Configuration, "Configuration"),
];

#[derive(Template)]
#[template(path = "settings/proposals.html")]
pub struct Proposals {
    proposals: Vec<Proposal>,
}

#[derive(Template)]
#[template(path = "settings/health.html")]
pub struct Health {
    checks: Vec<Check>,
    has_all_checks: bool,
}

pub async fn proposals(State(planck): State<Backend>) -> PageResult<Proposals> {
    Ok(Page(Proposals {
        proposals: with_workspace_blocking(&planck, |workspace| Ok(workspace.proposals())).await?,
    }))
}

/// Servers can take seconds to answer, so the page first shows the local checks, then loads the
/// rest.
pub async fn health(
    State(planck): State<Backend>,
    Query(View { view }): Query<View>,
) -> Page<Health> {
    let has_all_checks = view == "all";
    let checks = if has_all_checks {
        planck.doctor().check_all().await
    } else {
        planck.doctor().check_confinement().await
    };
    Page(Health { checks, has_all_checks })
}

impl Health {
    fn areas(&self) -> Vec<(&'static str, Vec<&Check>)> {
        let of = |area| self.checks.iter().filter(|check| check.area == area).collect::<Vec<_>>();
        AREAS
            .into_iter()
            .map(|(area, name)| (name, of(area)))
            .filter(|(_, it)| !it.is_empty())
            .collect()
    }

    /// The summary's CSS class and text.
    fn summary(&self) -> (&'static str, String) {
        let named = |status| {
            let found = self.checks.iter().filter(|check| check.status == status);
            let mut names: Vec<_> = found.map(|check| check.name.as_str()).collect();
            names.dedup();
            Some(names.join(", ")).filter(|names| !names.is_empty())
        };
        match (named(CheckStatus::Failed), named(CheckStatus::Warning)) {
            (Some(failed), _) => ("danger", format!("Not working: {failed}.")),
            (None, Some(warned)) => {
                ("warning", format!("Planck works, with warnings on: {warned}."))
            }
            (None, None) => ("ok", format!("All {} checks pass.", self.checks.len())),
        }
    }

    /// A check's CSS class, icon and label.
    fn badge(check: &Check) -> (&'static str, &'static str, &'static str) {
        match check.status {
            CheckStatus::Ok => ("ok", "check", "Fine"),
            CheckStatus::Warning => ("warning", "warning", "Warning"),
            _ => ("danger", "close", "Failed"),
        }
    }
}
