//! `planck credential`, and the descriptions of a rule that the settings page also uses.

use clap::Subcommand;
use planck_headless::unstable::{Backend, CredentialRule, RuleLayer};
use serde_json::{Value, json};

use super::{ScopeArgs, table};
use crate::terminal;

#[derive(Subcommand)]
pub enum Credential {
    /// Send a secret with every request to a host
    Add {
        /// Such as api.github.com; it may carry http:// and a port
        host: String,
        /// The name of the secret, not its value
        secret: String,
        /// The header to set, in place of Authorization
        #[arg(long)]
        header: Option<String>,
        /// What goes before the secret, in place of "Bearer "
        #[arg(long)]
        prefix: Option<String>,
        /// Use basic authentication, with the secret as this user's password
        #[arg(long)]
        username: Option<String>,
        #[command(flatten)]
        scope: ScopeArgs,
    },
    /// List the rules that are in force
    List,
    /// Remove the saved rules for a host
    Remove {
        host: String,
        /// Only the rule that sets this header
        #[arg(long)]
        header: Option<String>,
        #[command(flatten)]
        scope: ScopeArgs,
    },
    /// Show the latest requests that agents made, oldest first
    Log {
        /// How many
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
}

impl Credential {
    pub async fn run(self, planck: &Backend) -> anyhow::Result<()> {
        match self {
            Self::Add { host, secret, header, prefix, username, scope } => {
                let entry = rule_entry(&host, &secret, header, prefix, username);
                let warnings = planck.settings().save_rule(entry, scope.setting_scope()).await?;
                // Warnings that are also notices have just been logged.
                let notices = planck.notices().await;
                let is_new = |warning: &&String| !notices.iter().any(|it| it.ends_with(*warning));
                warnings.iter().filter(is_new).for_each(|warning| terminal::eprintln(warning));
                terminal::println(&format!("Saved the rule for {host}, for {}.", scope.label()))
            }
            Self::List => {
                let rows = planck.settings().credential_rules().await.into_iter().map(|rule| {
                    [
                        rule.written.clone(),
                        rule_effect(&rule),
                        rule_source(&rule).to_owned(),
                        if rule.has_value { "" } else { "no value" }.to_owned(),
                    ]
                });
                table(
                    rows.collect(),
                    "There are no rules. Add one with `planck credential add HOST SECRET`.",
                )
            }
            Self::Remove { host, header, scope } => {
                planck
                    .settings()
                    .remove_rule(&host, header.as_deref(), scope.setting_scope())
                    .await?;
                terminal::println(&format!("Removed the rule for {host}, for {}.", scope.label()))
            }
            Self::Log { limit } => {
                let rows = planck.audit(limit).await?.into_iter().rev().map(|entry| {
                    let remark = entry.refusal.unwrap_or_else(|| entry.secrets.join(", "));
                    [
                        format!("{:.0}", entry.time),
                        entry.status.to_string(),
                        entry.method,
                        entry.host + &entry.path,
                        remark,
                    ]
                });
                table(rows.collect(), "Agents have made no requests yet.")
            }
        }
    }
}

/// An entry of `credentials`, with only the fields that are given.
pub fn rule_entry(
    host: &str,
    secret: &str,
    header: Option<String>,
    prefix: Option<String>,
    username: Option<String>,
) -> Value {
    let mut entry = json!({"host": host.trim(), "secret": secret.trim()});
    for (name, value) in [("header", header), ("prefix", prefix), ("username", username)] {
        if let Some(value) = value {
            entry[name] = value.into();
        }
    }
    entry
}

/// The header that a rule sets, with the secret's name for its value.
pub fn rule_effect(rule: &CredentialRule) -> String {
    let CredentialRule { header, prefix, secret, .. } = rule;
    match &rule.username {
        Some(user) => format!("{header}: Basic {user}:${secret}"),
        None => format!("{header}: {prefix}${secret}"),
    }
}

pub fn rule_source(rule: &CredentialRule) -> &'static str {
    match rule.layer {
        RuleLayer::Global => "all workspaces",
        RuleLayer::Workspace => "this workspace",
        RuleLayer::Project => "the project's config.json",
        _ => "the host program",
    }
}
