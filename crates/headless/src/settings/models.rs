//! Adds and removes models.

use planck_agent::{ModelChoice, ModelEntry};
use planck_config::{Config, Error, Project, ProviderInfo, SettingScope};
use serde_json::{Value, json};

use super::config_edit::ConfigEdit;
use super::defaults::{is_in_force, overruled};
use super::providers::{Target, checked_model, target};
use super::{Connection, Settings};

/// A configured model, and where it comes from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Its alias.
    pub id: String,
    /// The provider's name for it.
    pub model: String,
    /// Its provider.
    pub provider: String,
    /// The scope whose `config.json` lists it. None if only a key or a variable provides it.
    pub listed_for: Option<SettingScope>,
    /// Why it cannot run an agent.
    pub problem: Option<String>,
}

impl Settings {
    /// The configured models, as settings show them.
    pub async fn model_infos(&self) -> Result<Vec<ModelInfo>, Error> {
        self.inspect(|project| {
            let (files, config) = (readable_files(project), project.config());
            let infos = config.models.list().into_iter().map(|entry| ModelInfo {
                listed_for: files
                    .iter()
                    .find(|(_, it)| lists(it, &entry.id))
                    .map(|(scope, _)| *scope),
                problem: config.models.resolve(&ModelChoice::named(&entry.id)).err(),
                model: entry.model.name().to_owned(),
                provider: entry.model.provider().name().to_owned(),
                id: entry.id,
            });
            Ok(infos.collect())
        })
        .await
    }

    /// Saves a model, its provider and any new key, for all workspaces. The key is bound to the
    /// provider's address. Returns the model's alias, and warnings of settings not in force.
    pub async fn add_model(
        &self,
        connection: Connection,
        name: &str,
        as_default: bool,
    ) -> Result<(String, Vec<String>), Error> {
        let name = checked_model(name)?.to_owned();
        self.change(move |project| {
            let target = target(project, connection)?;
            let mut edit = ConfigEdit::of(project, SettingScope::Global)?;
            keep_implied_models(&mut edit, &target)?;
            write_provider(&mut edit, &target)?;
            let id = write_model(&mut edit, target.provider.name(), &name)?;
            if as_default {
                edit.json.insert("default_model".into(), id.clone().into());
            }
            let mut known = edit.outcome()?.chat_providers().into_iter();
            let known = known.find(|it| it.info.name == target.provider.name());
            let mut warnings = Vec::new();
            if let Some((key, known)) = target.new_key.zip(known) {
                let address = Some(known.info.base_url);
                warnings.extend(project.workspace.store_secret(
                    &known.variable,
                    &key,
                    SettingScope::Global,
                    address,
                )?);
                edit.take_secrets()?;
            }
            let config = edit.save()?;
            warnings.extend(config.models.resolve(&ModelChoice::named(&id)).err());
            if as_default && !is_in_force(&config, "default_model", &id.clone().into()) {
                warnings.push(overruled("default_model", SettingScope::Global));
            }
            Ok((id, warnings))
        })
        .await
    }

    /// Takes a model out of the `config.json` that lists it, with that file's mentions of it.
    pub async fn remove_model(&self, id: &str) -> Result<(), Error> {
        let id = id.to_owned();
        self.change(move |project| {
            let found = readable_files(project).into_iter().find(|(_, edit)| lists(edit, &id));
            let Some((_, mut edit)) = found else {
                // A file that cannot be read is the likelier cause.
                ConfigEdit::of(project, SettingScope::Global)
                    .and(ConfigEdit::of(project, SettingScope::Workspace))?;
                return Err(Error::NotFound(format!("no config.json lists a model `{id}`")));
            };
            let models = edit.list("models")?;
            models.retain(|model| model["id"] != id);
            for fallbacks in models.iter_mut().flat_map(|it| it.get_mut("fallback")?.as_array_mut())
            {
                fallbacks.retain(|fallback| *fallback != id);
            }
            edit.json.retain(|name, value| {
                !["default_model", "utility_model"].contains(&name.as_str()) || *value != id
            });
            let before = project.config();
            let after = edit.outcome_here()?;
            let lacks_default =
                |config: &Config| config.models.resolve(&ModelChoice::default()).is_err();
            let is_usable =
                |it: &ModelEntry| after.models.resolve(&ModelChoice::named(&it.id)).is_ok();
            if lacks_default(&after)
                && !lacks_default(&before)
                && after.models.list().iter().any(is_usable)
            {
                return Err(Error::InUse(format!(
                    "no default model would work here without `{id}`; choose another default first"
                )));
            }
            edit.save().map(drop)
        })
        .await
    }
}

/// The project's file first, as it takes precedence.
fn readable_files(project: &Project) -> Vec<(SettingScope, ConfigEdit<'_>)> {
    let opened = [SettingScope::Workspace, SettingScope::Global]
        .map(|scope| Some((scope, ConfigEdit::of(project, scope).ok()?)));
    opened.into_iter().flatten().collect()
}

fn lists(edit: &ConfigEdit<'_>, id: &str) -> bool {
    let models = edit.json.get("models").and_then(Value::as_array);
    models.is_some_and(|models| models.iter().any(|model| model["id"] == id))
}

/// A key implies a default model only while the file lists none. So before adding the first model,
/// write the implied ones down.
fn keep_implied_models(edit: &mut ConfigEdit<'_>, target: &Target) -> Result<(), Error> {
    if !edit.list("models")?.is_empty() {
        return Ok(());
    }
    let config = edit.outcome()?;
    let is_kept = |it: &ProviderInfo| it.name != target.provider.name() || target.new_key.is_none();
    let implied = config.chat_providers().into_iter().map(|it| it.info).filter(is_kept);
    let offered = config.models.list();
    let chosen = [&config.models.default, &config.utility_model].into_iter().flatten();
    let chosen =
        Vec::from_iter(chosen.flat_map(|id| config.models.resolve(&ModelChoice::named(id))));
    for (model, provider) in implied.filter_map(|it| Some((it.suggested_model?, it.name))) {
        if offered.iter().any(|it| it.id == model && it.model.provider().name() == provider) {
            write_model(edit, &provider, &model)?;
            for entry in chosen.iter().filter(|it| it.model.provider().name() == provider) {
                write_model(edit, &provider, entry.model.name())?;
            }
        }
    }
    Ok(())
}

/// A custom server gets its own key variable, or no key. By default it would get the vendor's key.
fn write_provider(edit: &mut ConfigEdit<'_>, target: &Target) -> Result<(), Error> {
    let name = target.provider.name();
    if let Some(address) = &target.new_address {
        let entry =
            json!({"type": target.provider.protocol(), "base_url": address, "has_api_key": false});
        edit.object("providers")?.insert(name.to_owned(), entry);
    }
    let entry = edit.json.get_mut("providers").and_then(|it| it.get_mut(name)?.as_object_mut());
    if let Some(entry) = entry.filter(|_| target.new_key.is_some()) {
        entry.insert("has_api_key".into(), true.into());
        if entry.contains_key("base_url") {
            let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase();
            entry.entry("identifier").or_insert(format!("SERVER_{plain}").into());
        }
    }
    Ok(())
}

/// Returns its alias.
fn write_model(edit: &mut ConfigEdit<'_>, provider: &str, name: &str) -> Result<String, Error> {
    let models = edit.list("models")?;
    let listed = models.iter().find(|it| it["provider"] == provider && it["model"] == name);
    if let Some(id) = listed.and_then(|model| model["id"].as_str()) {
        return Ok(id.to_owned());
    }
    let mut ids = [name.to_owned(), format!("{provider}/{name}")].into_iter();
    let id = ids.find(|id| models.iter().all(|model| model["id"] != *id));
    let id = id.ok_or_else(|| Error::Invalid(format!("another model has the id `{name}`")))?;
    models.push(json!({"id": id, "model": name, "provider": provider}));
    Ok(id)
}
