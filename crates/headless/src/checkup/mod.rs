//! What works on this machine, and how to mend what does not.

mod batteries;
mod models;

use serde::{Deserialize, Serialize};

pub(crate) use self::batteries::of_batteries;
use crate::planck::Core;
use crate::{Planck, Stack, stack};

/// One finding of [`Planck::checkup`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// The part of Planck that it belongs to.
    pub area: Area,
    /// What was checked.
    pub name: String,
    /// How it stands.
    pub status: CheckStatus,
    /// What was found.
    pub detail: String,
    /// What to do, unless the detail or the check before this one says.
    pub fix: Option<String>,
}

/// A part of Planck that is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Area {
    Configuration,
    Models,
    Batteries,
    Confinement,
}

/// How a [`Check`] came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckStatus {
    /// It works, or the promise holds.
    Ok,
    /// Planck works, but does or guards less than it could.
    Warning,
    /// Something that is configured does not work.
    Failed,
}

impl Check {
    pub(crate) fn ok(area: Area, name: &str, detail: impl Into<String>) -> Self {
        Self {
            area,
            name: name.to_owned(),
            status: CheckStatus::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    pub(crate) fn warning(area: Area, name: &str, detail: impl Into<String>) -> Self {
        Self { status: CheckStatus::Warning, ..Self::ok(area, name, detail) }
    }

    pub(crate) fn failed(area: Area, name: &str, detail: impl Into<String>) -> Self {
        Self { status: CheckStatus::Failed, ..Self::ok(area, name, detail) }
    }

    pub(crate) fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// In the stack, the fix is instead to look after this service.
    fn of_service(self, service: &str) -> Self {
        Self { fix: stack::remedy(service).or(self.fix), ..self }
    }
}

impl Planck {
    /// Checks the configuration, the models, the batteries and the confinement. It starts the
    /// workbench and the sidecars, and asks each provider for its list of models, which is free.
    pub async fn checkup(&self) -> Vec<Check> {
        let (core, shelf) = (&self.0, self.0.library.refresh().await);
        let mut checks: Vec<_> = shelf
            .notices()
            .into_iter()
            .map(|notice| Check::warning(Area::Configuration, "files", notice))
            .collect();
        if checks.is_empty() {
            checks.push(Check::ok(Area::Configuration, "files", "all load"));
        }
        checks.extend(core.store_checks().await);
        let (models, batteries, confinement) =
            tokio::join!(models::check(&shelf), batteries::check(core), core.confinement());
        let of_teams = shelf.teams().flat_map(|team| core.unknown_team_tools(&team.alias, true));
        let unknown = core.unknown_configured_tools().into_iter().chain(of_teams);
        checks.extend(unknown.map(|notice| Check::warning(Area::Configuration, "tools", notice)));
        checks.extend([models, batteries, confinement].concat());
        for check in &mut checks {
            check.detail = stack::as_typed(&shelf.config.credentials.mask(&check.detail));
            check.fix = check.fix.as_deref().map(stack::as_typed);
        }
        checks
    }

    /// The part of [`checkup`](Self::checkup) that says which promises of confinement hold. It
    /// asks no server.
    pub async fn confinement(&self) -> Vec<Check> {
        self.0.confinement().await
    }
}

impl Core {
    async fn confinement(&self) -> Vec<Check> {
        let Some(workbench) = &self.workbench else { return Vec::new() };
        match workbench.cell().await {
            Ok(cell) => cell.checks(self),
            Err(cause) if Stack::current().is_some() => {
                vec![Check::failed(Area::Confinement, "sandbox", cause)]
            }
            Err(cause) => vec![
                Check::failed(Area::Confinement, "sandbox", cause)
                    .fix("check `readable_paths` and `writable_paths`, or choose another `sandbox` in config.json"),
            ],
        }
    }
}
