//! Saves and removes the rules that give a host a secret.
//!
//! A workspace's are kept in its state folder, so that saving one has no bearing on the project's trust.

use planck_config::{Config, CredentialRule, Error, Project, SettingScope};
use serde_json::Value;

use super::Settings;
use super::config_edit::ConfigEdit;
use planck_config::credentials;

const LIST: &str = "credentials";

impl Settings {
    /// The rules that are in force.
    pub async fn credential_rules(&self) -> Vec<CredentialRule> {
        self.project.refresh().await.config.credentials.rules().to_vec()
    }

    /// Saves an entry of `credentials`, in place of any for the same host and header. Returns
    /// warnings of what keeps it from working.
    pub async fn save_rule(&self, entry: Value, scope: SettingScope) -> Result<Vec<String>, Error> {
        let rule = credentials::check(&entry).map_err(Error::Invalid)?;
        self.change(move |project| {
            let mut edit = open(project, scope)?;
            let rules = edit.list(LIST)?;
            rules.retain(|it| !credentials::check(it).is_ok_and(|it| it.competes_with(&rule)));
            rules.push(entry);
            // A lower-case name that matches no secret may be the secret's value, pasted by
            // mistake.
            let secret = project.workspace.secrets()?.into_iter().find(|it| it.name == rule.secret);
            let loaded =
                edit.outcome()?.credentials.rules().iter().any(|it| it.secret == rule.secret);
            if rule.secret.contains(char::is_lowercase) && !loaded {
                return Err(Error::Invalid(
                    "give the name of a secret, such as GITHUB_TOKEN, not its value".into(),
                ));
            }
            Ok(warnings(&edit.save()?, &rule, secret.and_then(|it| it.address)))
        })
        .await
    }

    /// Removes the saved rules for a host, or only the one that sets `header`.
    pub async fn remove_rule(
        &self,
        host: &str,
        header: Option<&str>,
        scope: SettingScope,
    ) -> Result<(), Error> {
        let wanted = credentials::check(&serde_json::json!({"host": host, "secret": "ANY"}));
        let wanted = wanted.map_err(Error::Invalid)?;
        let header = header.map(str::to_lowercase);
        self.change(move |project| {
            let is_it = |rule: &CredentialRule| {
                (&rule.host, rule.port, rule.plain_http)
                    == (&wanted.host, wanted.port, wanted.plain_http)
                    && header.as_ref().is_none_or(|header| rule.header == *header)
            };
            let mut edit = open(project, scope)?;
            let is_removed =
                |entry: &mut Value| credentials::check(entry).is_ok_and(|it| is_it(&it));
            if edit.list(LIST)?.extract_if(.., is_removed).count() > 0 {
                return edit.save().map(drop);
            }
            let place =
                if scope == SettingScope::Global { "all workspaces" } else { "this workspace" };
            Err(Error::NotFound(format!(
                "no such rule is saved for {place}; `planck credential list` shows where each is"
            )))
        })
        .await
    }
}

/// `bound_address` is the only address that the rule's secret may be sent to, if it has one.
fn warnings(config: &Config, rule: &CredentialRule, bound_address: Option<String>) -> Vec<String> {
    let winner = config.credentials.rules().iter().find(|it| it.competes_with(rule));
    match (winner, bound_address) {
        (Some(winner), _) if winner.secret != rule.secret => {
            vec![format!("another rule for {} wins here", rule.host)]
        }
        (Some(winner), Some(address)) if !winner.has_value => {
            vec![format!("{} is saved for {address} alone, so no rule gets it", rule.secret)]
        }
        _ => {
            let of_host = config.credentials.rules().iter().filter(|it| it.host == rule.host);
            of_host.filter_map(|it| it.warning.clone()).collect()
        }
    }
}

fn open(project: &Project, scope: SettingScope) -> Result<ConfigEdit<'_>, Error> {
    match scope {
        SettingScope::Workspace => ConfigEdit::at(project, &project.workspace.rules_file()),
        SettingScope::Global => ConfigEdit::of(project, scope),
    }
}
