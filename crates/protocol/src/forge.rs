//! What the settings and the forges' clients both name.

use serde::{Deserialize, Serialize};

/// The API that a forge speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ForgeKind {
    /// github.com, or GitHub Enterprise.
    Github,
    /// gitlab.com, or a GitLab of one's own.
    Gitlab,
    /// Gitea, or its fork Forgejo.
    #[serde(alias = "forgejo")]
    Gitea,
}

impl ForgeKind {
    /// Its name for people.
    pub fn name(self) -> &'static str {
        match self {
            Self::Github => "GitHub",
            Self::Gitlab => "GitLab",
            Self::Gitea => "Gitea",
        }
    }
}
