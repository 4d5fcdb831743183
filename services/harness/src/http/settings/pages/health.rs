//! Agents' proposals, and how Planck stands on this machine.

use askama::Template;
use axum::extract::{Query, State};
use planck_headless::{Area, Check, CheckStatus, Planck, Proposal};

use super::{Page, Shown, View};
use crate::http::pages::Diff;
use crate::http::settings::on_disk;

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
    is_whole: bool,
}

pub async fn proposals(State(planck): State<Planck>) -> Shown<Proposals> {
    Ok(Page(Proposals {
        proposals: on_disk(&planck, |workspace| Ok(workspace.proposals())).await?,
    }))
}

/// Servers can take seconds to answer, so the page first shows what needs none, then loads the rest.
pub async fn health(
    State(planck): State<Planck>,
    Query(View { view }): Query<View>,
) -> Page<Health> {
    let is_whole = view == "all";
    let checks = if is_whole { planck.checkup().await } else { planck.confinement().await };
    Page(Health { checks, is_whole })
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

    /// Its tone and its text.
    fn summary(&self) -> (&'static str, String) {
        let named = |status| {
            let found = self.checks.iter().filter(|check| check.status == status);
            let mut names: Vec<_> = found.map(|check| check.name.as_str()).collect();
            names.dedup();
            Some(names.join(", ")).filter(|names| !names.is_empty())
        };
        match (named(CheckStatus::Failed), named(CheckStatus::Warning)) {
            (Some(failed), _) => ("danger", format!("Not working: {failed}.")),
            (None, Some(doubted)) => {
                ("warning", format!("Planck works, with warnings on: {doubted}."))
            }
            (None, None) => ("ok", format!("All {} checks pass.", self.checks.len())),
        }
    }

    /// Its tone, its icon and its word.
    fn look(check: &Check) -> (&'static str, &'static str, &'static str) {
        match check.status {
            CheckStatus::Ok => ("ok", "check", "Fine"),
            CheckStatus::Warning => ("warning", "warning", "Warning"),
            _ => ("danger", "close", "Failed"),
        }
    }
}
