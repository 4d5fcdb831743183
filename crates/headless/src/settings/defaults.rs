//! The default models and team, and the budget.

use planck_agent::ModelChoice;
use serde_json::{Map, Value};

use super::Reach;
use super::config_edit::ConfigEdit;
use crate::config::Config;
use crate::config::budget::DEFAULT_DAILY_USD;
use crate::planck::Core;
use crate::{Error, Planck};

const NAMES: [&str; 3] = ["default_model", "utility_model", "default_team"];
const LIMITS: [&str; 2] = ["session_usd", "daily_usd"];

/// What one `config.json` says of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Defaults {
    /// For agents that name no model.
    pub default_model: Option<String>,
    /// For summaries and reflection.
    pub utility_model: Option<String>,
    /// For sessions that name no team.
    pub default_team: Option<String>,
    /// The budget of a session.
    pub session_usd: Option<f64>,
    /// The budget of a day. For the global file, the default if it sets none.
    pub daily_usd: Option<f64>,
    /// Changes with the file.
    pub version: String,
}

impl Planck {
    /// The defaults in the global `config.json`, or in the project's.
    pub async fn defaults(&self, reach: Reach) -> Result<Defaults, Error> {
        self.inspect(move |core| {
            let edit = ConfigEdit::of(core, reach)?;
            let name = |setting: &str| Some(edit.json.get(setting)?.as_str()?.to_owned());
            let limit = |setting: &str| stated_limit(&edit, reach, setting);
            Ok(Defaults {
                default_model: name("default_model"),
                utility_model: name("utility_model"),
                default_team: name("default_team"),
                session_usd: limit("session_usd"),
                daily_usd: limit("daily_usd"),
                version: edit.file().version(),
            })
        })
        .await
    }

    /// Applies `changes`, which are in the form of `config.json`, where `null` removes a setting,
    /// or for the global `daily_usd` lifts the limit.
    /// With a `version`, a file that has changed since is refused. Gives a warning for each
    /// setting that is saved, but not in force here.
    pub async fn change_defaults(
        &self,
        reach: Reach,
        changes: Map<String, Value>,
        version: Option<String>,
    ) -> Result<Vec<String>, Error> {
        self.change(move |core| {
            let mut edit = ConfigEdit::of(core, reach)?;
            version.map_or(Ok(()), |version| edit.file().require(&version))?;
            let changed = apply(&mut edit, reach, changes)?;
            if changed.is_empty() {
                return Ok(Vec::new());
            }
            let outcome = edit.outcome()?;
            changed
                .iter()
                .try_for_each(|(name, value)| check(core, reach, &outcome, name, value))?;
            let config = edit.save()?;
            let idle = changed.iter().filter(|(name, value)| !is_in_force(&config, name, value));
            Ok(idle.map(|(name, _)| overruled(name, reach)).collect())
        })
        .await
    }
}

fn has_default(reach: Reach, limit: &str) -> bool {
    reach == Reach::Global && limit == "daily_usd"
}

fn stated_limit(edit: &ConfigEdit<'_>, reach: Reach, limit: &str) -> Option<f64> {
    match edit.json.get("budget").and_then(|budget| budget.get(limit)) {
        Some(given) => given.as_f64(),
        None => has_default(reach, limit).then_some(DEFAULT_DAILY_USD),
    }
}

/// Gives the settings that now differ, each with its value.
fn apply(
    edit: &mut ConfigEdit<'_>,
    reach: Reach,
    changes: Map<String, Value>,
) -> Result<Vec<(String, Value)>, Error> {
    let mut changed = Vec::new();
    for (name, value) in changes {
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
                    if stated_limit(edit, reach, &name) == limit.as_f64() {
                        continue;
                    }
                    if limit.is_null() && !has_default(reach, &name) {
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
    core: &Core,
    reach: Reach,
    outcome: &Config,
    name: &str,
    value: &Value,
) -> Result<(), Error> {
    let Some(value) = value.as_str() else { return Ok(()) };
    let is_projects = |problem: &str| {
        Error::Invalid(format!(
            "{problem} `{value}` is this project's own, so choose it for this workspace alone"
        ))
    };
    let shelf = core.library.current();
    if name == "default_team" {
        shelf.team(value).map_err(|error| Error::Invalid(error.to_string()))?;
        let only_here = !core.library.is_team_everywhere(value);
        return if reach == Reach::Global && only_here {
            Err(is_projects("the team"))
        } else {
            Ok(())
        };
    }
    let choice = ModelChoice::named(value);
    match outcome.models.resolve(&choice) {
        Ok(_) => Ok(()),
        Err(_) if reach == Reach::Global && shelf.config.models.resolve(&choice).is_ok() => {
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
        "session_usd" => config.budget.session.usd == value.as_f64(),
        _ => config.budget.daily.usd == value.as_f64(),
    }
}

pub(super) fn overruled(name: &str, reach: Reach) -> String {
    let cause = match (reach, name) {
        (Reach::Global, "default_model") => {
            "PLANCK_DEFAULT_MODEL or the project's own setting wins"
        }
        (Reach::Global, _) => "the project's own setting wins",
        (Reach::Workspace, "default_model") => "PLANCK_DEFAULT_MODEL wins",
        (Reach::Workspace, _) => "read the files in .planck, then run `planck trust`",
    };
    format!("`{name}` is saved, but not in force here: {cause}")
}
