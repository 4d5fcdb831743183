//! Secrets, host rules and the audit log.

use askama::Template;
use axum::extract::State;
use planck_headless::unstable::{
    AuditEntry, Backend, CredentialRule, RuleLayer, SecretInfo, SecretSource,
};

use super::{Page, PageResult};
use crate::http::settings::with_workspace_blocking;

const AUDIT_ENTRIES: usize = 50;

#[derive(Template)]
#[template(path = "settings/secrets.html")]
pub struct Secrets {
    secrets: Vec<SecretInfo>,
    rules: Vec<CredentialRule>,
    audit: Vec<AuditEntry>,
}

pub async fn secrets(State(planck): State<Backend>) -> PageResult<Secrets> {
    Ok(Page(Secrets {
        secrets: with_workspace_blocking(&planck, |workspace| workspace.secrets()).await?,
        rules: planck.settings().credential_rules().await,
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
