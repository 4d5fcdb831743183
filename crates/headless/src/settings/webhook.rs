//! Saves and removes the webhook, for all workspaces.

use planck_config::{Error, SettingScope};
use reqwest::Url;
use serde_json::json;

use super::Settings;
use super::config_edit::ConfigEdit;

/// The secret that holds the address, which is all that it takes to post there.
const SECRET: &str = "WEBHOOK_URL";

impl Settings {
    /// Sets the webhook's format, and its address unless that is `None`. Its other fields stay.
    /// Returns warnings of what is not in force.
    pub async fn save_webhook(
        &self,
        url: Option<String>,
        is_plain_text: bool,
    ) -> Result<Vec<String>, Error> {
        let url =
            url.filter(|url| !url.trim().is_empty()).map(|url| checked_url(&url)).transpose()?;
        self.change(move |project| {
            let mut edit = ConfigEdit::of(project, SettingScope::Global)?;
            let entry = edit.object("webhook")?;
            entry.insert("format".into(), json!(if is_plain_text { "text" } else { "json" }));
            let mut warnings = Vec::new();
            match &url {
                Some(url) => {
                    entry.insert("url".into(), json!(format!("${{{SECRET}}}")));
                    let scope = SettingScope::Global;
                    warnings.extend(project.workspace.store_secret(
                        SECRET,
                        url.as_str(),
                        scope,
                        None,
                    )?);
                    edit.take_secrets()?;
                }
                None if entry.contains_key("url") => {}
                None => return Err(Error::Invalid("Give the address to post to.".into())),
            }
            let config = edit.save()?;
            let problems = config.schedules.problems.iter();
            warnings.extend(problems.filter(|it| it.contains("`webhook` is left out")).cloned());
            let in_force = config.schedules.webhook.as_ref().map(|webhook| &webhook.url);
            if warnings.is_empty() && url.is_some() && in_force != url.as_ref() {
                warnings.push("It is saved, but the project's own `webhook` wins here.".to_owned());
            }
            Ok(warnings)
        })
        .await
    }

    /// Takes the webhook out of the user's `config.json`, and forgets an address that
    /// [`save_webhook`](Self::save_webhook) has saved.
    pub async fn remove_webhook(&self) -> Result<(), Error> {
        self.change(|project| {
            let mut edit = ConfigEdit::of(project, SettingScope::Global)?;
            let none = "~/.planck/config.json has no `webhook`; remove a project's in its own file";
            edit.json.shift_remove("webhook").ok_or_else(|| Error::NotFound(none.into()))?;
            edit.save().map(drop)
        })
        .await?;
        // This takes the settings' lock itself.
        self.inspect(|project| {
            match project.workspace.remove_secret(SECRET, SettingScope::Global) {
                Err(Error::NotFound(_)) => Ok(()),
                removed => removed,
            }
        })
        .await
    }
}

/// The error does not repeat the address, which is a secret.
fn checked_url(typed: &str) -> Result<Url, Error> {
    let url = Url::parse(typed.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::Invalid("Give a full address, such as https://ntfy.sh/topic.".into()))
}
