//! The findings of `planck doctor`.

use serde::{Deserialize, Serialize};

/// One finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    Live,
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
    /// There is nothing here to check.
    NotApplicable,
}

impl Check {
    /// Something that works.
    pub fn ok(area: Area, name: &str, detail: impl Into<String>) -> Self {
        Self {
            area,
            name: name.to_owned(),
            status: CheckStatus::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    /// Something that could be better.
    pub fn warning(area: Area, name: &str, detail: impl Into<String>) -> Self {
        Self { status: CheckStatus::Warning, ..Self::ok(area, name, detail) }
    }

    /// Something that does not work.
    pub fn failed(area: Area, name: &str, detail: impl Into<String>) -> Self {
        Self { status: CheckStatus::Failed, ..Self::ok(area, name, detail) }
    }

    /// Something that does not apply here.
    pub fn not_applicable(area: Area, name: &str, detail: impl Into<String>) -> Self {
        Self { status: CheckStatus::NotApplicable, ..Self::ok(area, name, detail) }
    }

    /// Adds what to do about it.
    #[must_use]
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}
