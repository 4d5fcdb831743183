//! Saves and removes the rules that give a host a secret.
//!
//! A workspace's are kept in its state folder, so that saving one has no bearing on the project's trust.

use serde_json::Value;

use super::Reach;
use super::config_edit::ConfigEdit;
use crate::config::{Config, credentials};
use crate::planck::Core;
use crate::{CredentialRule, Error, Planck};

const LIST: &str = "credentials";

impl Planck {
    /// The rules that are in force.
    pub async fn credential_rules(&self) -> Vec<CredentialRule> {
        self.0.library.refresh().await.config.credentials.rules().to_vec()
    }

    /// Saves an entry of `credentials`, in place of any for the same host and header. Gives
    /// warnings of what keeps it from working.
    pub async fn save_rule(&self, entry: Value, reach: Reach) -> Result<Vec<String>, Error> {
        let rule = credentials::check(&entry).map_err(Error::Invalid)?;
        self.change(move |core| {
            let mut edit = open(core, reach)?;
            let rules = edit.list(LIST)?;
            rules.retain(|it| !credentials::check(it).is_ok_and(|it| it.competes_with(&rule)));
            rules.push(entry);
            // What looks like no name, and names nothing, may well be the value.
            let secret = core.workspace.secrets()?.into_iter().find(|it| it.name == rule.secret);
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
        reach: Reach,
    ) -> Result<(), Error> {
        let wanted = credentials::check(&serde_json::json!({"host": host, "secret": "ANY"}));
        let (wanted, header) = (wanted.map_err(Error::Invalid)?, header.map(str::to_lowercase));
        self.change(move |core| {
            let is_it = |rule: &CredentialRule| {
                (&rule.host, rule.port, rule.plain_http)
                    == (&wanted.host, wanted.port, wanted.plain_http)
                    && header.as_ref().is_none_or(|header| rule.header == *header)
            };
            let mut edit = open(core, reach)?;
            let is_removed =
                |entry: &mut Value| credentials::check(entry).is_ok_and(|it| is_it(&it));
            if edit.list(LIST)?.extract_if(.., is_removed).count() > 0 {
                return edit.save().map(drop);
            }
            let place = if reach == Reach::Global { "all workspaces" } else { "this workspace" };
            Err(Error::NotFound(format!(
                "no such rule is saved for {place}; `planck credential list` shows where each is"
            )))
        })
        .await
    }
}

/// `bond` is the address that the rule's secret is bound to.
fn warnings(config: &Config, rule: &CredentialRule, bond: Option<String>) -> Vec<String> {
    let winner = config.credentials.rules().iter().find(|it| it.competes_with(rule));
    match (winner, bond) {
        (Some(winner), _) if winner.secret != rule.secret => {
            vec![format!("another rule for {} wins here", rule.host)]
        }
        (Some(winner), Some(address)) if !winner.has_value => {
            vec![format!("{} is saved for {address} alone, so no rule gets it", rule.secret)]
        }
        _ => {
            let doubts =
                config.notices.iter().filter_map(|it| Some(&it[it.find("the rule for ")?..]));
            doubts.filter(|doubt| doubt.contains(&rule.host)).map(str::to_owned).collect()
        }
    }
}

fn open(core: &Core, reach: Reach) -> Result<ConfigEdit<'_>, Error> {
    match reach {
        Reach::Workspace => ConfigEdit::at(core, &core.workspace.rules_file()),
        Reach::Global => ConfigEdit::of(core, reach),
    }
}
