//! The default models and team, and the budget.

use planck_agent::ModelChoice;
use planck_ai::Effort;
use planck_config::{Config, DEFAULT_DAILY_USD, Error, Project, SettingScope};
use serde_json::{Map, Value};

use super::Settings;
use super::config_edit::ConfigEdit;

const NAMES: [&str; 4] = ["default_model", "utility_model", "default_team", "effort"];
const LIMITS: [&str; 2] = ["session_usd", "daily_usd"];

/// The defaults that one `config.json` sets.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Defaults {
    /// For agents that name no model.
    pub default_model: Option<String>,
    /// For summaries and reflection.
    pub utility_model: Option<String>,
    /// For sessions that name no team.
    pub default_team: Option<String>,
    /// For models that set none.
    pub effort: Option<Effort>,
    /// The budget of a session.
    pub session_usd: Option<f64>,
    /// The budget of a day. For the global file, the default if it sets none.
    pub daily_usd: Option<f64>,
    /// Changes with the file.
    pub version: String,
}

impl Settings {
    /// The defaults in the global `config.json`, or in the project's.
    pub async fn defaults(&self, scope: SettingScope) -> Result<Defaults, Error> {
        self.inspect(move |project| {
            let edit = ConfigEdit::of(project, scope)?;
            let name = |setting: &str| Some(edit.json.get(setting)?.as_str()?.to_owned());
            let limit = |setting: &str| stated_limit(&edit, scope, setting);
            Ok(Defaults {
                default_model: name("default_model"),
                utility_model: name("utility_model"),
                default_team: name("default_team"),
                effort: name("effort").and_then(|it| it.parse().ok()),
                session_usd: limit("session_usd"),
                daily_usd: limit("daily_usd"),
                version: edit.file().version(),
            })
        })
        .await
    }

    /// Applies `changes`, which are in the form of `config.json`, where `null` removes a setting,
    /// or for the global `daily_usd` lifts the limit.
    /// With a `version`, a file that has changed since is refused. Returns a warning for each
    /// setting that is saved, but not in force here.
    pub async fn change_defaults(
        &self,
        scope: SettingScope,
        changes: Map<String, Value>,
        version: Option<String>,
    ) -> Result<Vec<String>, Error> {
        self.change(move |project| {
            let mut edit = ConfigEdit::of(project, scope)?;
            version.map_or(Ok(()), |version| edit.file().require(&version))?;
            let changed = apply(&mut edit, scope, changes)?;
            if changed.is_empty() {
                return Ok(Vec::new());
            }
            let outcome = edit.outcome()?;
            changed
                .iter()
                .try_for_each(|(name, value)| check(project, scope, &outcome, name, value))?;
            let config = edit.save()?;
            let idle = changed.iter().filter(|(name, value)| !is_in_force(&config, name, value));
            Ok(idle.map(|(name, _)| overruled(name, scope)).collect())
        })
        .await
    }
}

fn has_default(scope: SettingScope, limit: &str) -> bool {
    scope == SettingScope::Global && limit == "daily_usd"
}

fn stated_limit(edit: &ConfigEdit<'_>, scope: SettingScope, limit: &str) -> Option<f64> {
    match edit.json.get("budget").and_then(|budget| budget.get(limit)) {
        Some(configured) => configured.as_f64(),
        None => has_default(scope, limit).then_some(DEFAULT_DAILY_USD),
    }
}

/// Returns the settings that now differ, each with its value.
fn apply(
    edit: &mut ConfigEdit<'_>,
    scope: SettingScope,
    changes: Map<String, Value>,
) -> Result<Vec<(String, Value)>, Error> {
    let mut changed = Vec::new();
    for (name, value) in changes {
        let value = match value.as_str() {
            Some(text) if name == "effort" => {
                text.parse::<Effort>().map_err(Error::Invalid)?.as_str().into()
            }
            _ => value,
        };
        match value {
            Value::String(_) | Value::Null if NAMES.contains(&name.as_str()) => {
                let earlier = match value {
                    Value::Null => edit.json.shift_remove(&name),
                    _ => edit.json.insert(name.clone(), value.clone()),
                };
                changed.extend((earlier.unwrap_or_default() != value).then_some((name, value)));
            }
            Value::Object(limits) if name == "budget" => {
                for (name, limit) in limits {
                    let is_sum = limit.is_null() || limit.as_f64().is_some_and(|sum| sum >= 0.0);
                    if !LIMITS.contains(&name.as_str()) || !is_sum {
                        return Err(Error::Invalid(
                            "`budget` takes `session_usd` and `daily_usd`, each 0 or more, or null"
                                .into(),
                        ));
                    }
                    if stated_limit(edit, scope, &name) == limit.as_f64() {
                        continue;
                    }
                    if limit.is_null() && !has_default(scope, &name) {
                        edit.object("budget")?.shift_remove(&name);
                    } else {
                        edit.object("budget")?.insert(name.clone(), limit.clone());
                    }
                    changed.push((name, limit));
                }
            }
            _ => {
                return Err(Error::Invalid(format!(
                    "`{name}` cannot be set so; give `budget` as an object, or a name or null for {}",
                    NAMES.join(", ")
                )));
            }
        }
    }
    edit.json.retain(|name, value| name != "budget" || *value != Value::from(Map::new()));
    Ok(changed)
}

fn check(
    project: &Project,
    scope: SettingScope,
    outcome: &Config,
    name: &str,
    value: &Value,
) -> Result<(), Error> {
    let Some(value) = value.as_str().filter(|_| name != "effort") else { return Ok(()) };
    let is_projects = |problem: &str| {
        Error::Invalid(format!(
            "{problem} `{value}` is this project's own, so choose it for this workspace alone"
        ))
    };
    let snapshot = project.snapshot();
    if name == "default_team" {
        snapshot.team(value).map_err(|error| Error::Invalid(error.to_string()))?;
        let only_here = !project.is_team_everywhere(value);
        return if scope == SettingScope::Global && only_here {
            Err(is_projects("the team"))
        } else {
            Ok(())
        };
    }
    let choice = ModelChoice::named(value);
    match outcome.models.resolve(&choice) {
        Ok(_) => Ok(()),
        Err(_)
            if scope == SettingScope::Global && snapshot.config.models.resolve(&choice).is_ok() =>
        {
            Err(is_projects("the model"))
        }
        Err(problem) => Err(Error::Invalid(problem)),
    }
}

pub(super) fn is_in_force(config: &Config, name: &str, value: &Value) -> bool {
    let id = |choice| config.models.resolve(&choice).ok().map(|entry| entry.id);
    match name {
        _ if value.is_null() => true,
        "default_model" => {
            id(ModelChoice::default()) == value.as_str().map(ModelChoice::named).and_then(id)
        }
        "utility_model" => config.utility_model.as_deref() == value.as_str(),
        "default_team" => config.default_team.as_deref() == value.as_str(),
        "effort" => config.models.effort.map(Effort::as_str) == value.as_str(),
        "session_usd" => config.budget.session.usd == value.as_f64(),
        _ => config.budget.daily.usd == value.as_f64(),
    }
}

pub(super) fn overruled(name: &str, scope: SettingScope) -> String {
    let cause = match (scope, name) {
        (SettingScope::Global, "default_model") => {
            "PLANCK_DEFAULT_MODEL or the project's own setting wins"
        }
        (SettingScope::Global, _) => "the project's own setting wins",
        (SettingScope::Workspace, "default_model") => "PLANCK_DEFAULT_MODEL wins",
        (SettingScope::Workspace, _) => "read the files in .planck, then run `planck trust`",
    };
    format!("`{name}` is saved, but not in force here: {cause}")
}
