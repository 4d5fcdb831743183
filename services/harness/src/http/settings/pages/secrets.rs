//! Secrets, host rules and the audit log.

use askama::Template;
use axum::extract::State;
use planck_headless::{AuditEntry, CredentialRule, Planck, RuleLayer, SecretInfo, SecretSource};

use super::{Page, Shown};
use crate::http::settings::on_disk;

const AUDIT_ENTRIES: usize = 50;

#[derive(Template)]
#[template(path = "settings/secrets.html")]
pub struct Secrets {
    secrets: Vec<SecretInfo>,
    rules: Vec<CredentialRule>,
    audit: Vec<AuditEntry>,
}

pub async fn secrets(State(planck): State<Planck>) -> Shown<Secrets> {
    Ok(Page(Secrets {
        secrets: on_disk(&planck, |workspace| workspace.secrets()).await?,
        rules: planck.credential_rules().await,
        audit: planck.audit(AUDIT_ENTRIES).await?,
    }))
}

impl Secrets {
    fn is_saved(secret: &SecretInfo) -> bool {
        matches!(secret.source, SecretSource::Workspace | SecretSource::Global)
    }

    /// None for a rule that only its file can remove.
    fn scope(rule: &CredentialRule) -> Option<&'static str> {
        match rule.layer {
            RuleLayer::Workspace => Some("workspace"),
            RuleLayer::Global => Some("global"),
            _ => None,
        }
    }
}
