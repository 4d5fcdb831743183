//! Layered configuration: the host's, the environment, `.env`, JSON, defaults.

mod agent_vault;
mod autopilot;
mod batteries;
pub mod budget;
mod clouds;
mod command_env;
pub mod credentials;
mod database;
mod dotenv;
mod endpoints;
mod forge;
mod key_command;
mod known_secrets;
mod mcp_file;
mod member_urls;
mod mirrors;
mod model_gateway;
mod models;
mod other_secrets;
pub mod permissions;
mod programs;
mod provider_headers;
mod providers;
mod sandbox;
pub mod schedules;
mod schema;
mod sidecars;
mod sources;

mod values;
mod variables;
mod workspace_access;

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use planck_agent::ModelChoice;

use self::key_command::Place;
use self::models::Models;
use self::providers::PRESETS;
use self::schema::{File, Kind, ModelEntry, ProviderEntry};
use self::variables::Environment;
use crate::{LoadError, Workspace, files, restrictions};

pub use autopilot::{Autopilot as AutopilotSettings, Reviewer};
pub use command_env::{BUNDLE_VARIABLES, PROXY_VARIABLES};
pub use credentials::{CredentialRule, RuleLayer};
pub use database::DatabaseUrl;
pub use endpoints::{ChatProvider, ProviderInfo};
pub use forge::ForgeSettings;
pub use mirrors::KEY_PLACEHOLDER;
pub use programs::SIDECAR_BUILD_FOLDERS;
pub use sandbox::{SandboxMode, SandboxSettings};
pub use schema::UnknownFields;
pub use sidecars::{
    Address, BUNDLED, OAuthSettings, OLD_TRANSPORT_ADVICE, Program, Secrets, SidecarConfig,
};
pub use sources::Sources;
pub use variables::looks_secret;

/// The provider that `PLANCK_BASE_URL` and `PLANCK_PROTOCOL` describe.
const ENVIRONMENT_PROVIDER: &str = "env";

#[derive(Default)]
pub struct Config {
    pub models: Models,
    pub default_team: Option<String>,
    pub utility_model: Option<String>,
    pub top_skills: Option<usize>,
    pub budget: budget::Budget,
    allowed_tools: Option<Vec<String>>,
    pub sidecars: IndexMap<String, SidecarConfig>,
    pub mcp_file: mcp_file::McpFileReport,
    pub credentials: credentials::Credentials,
    pub permissions: permissions::Permissions,
    pub sandbox: SandboxSettings,
    /// The variables for commands: those of `env`, and of the user's mirrors.
    pub env: BTreeMap<String, String>,
    pub mirrors: mirrors::Mirrors,
    pub autopilot: autopilot::Autopilot,
    pub schedules: schedules::Schedules,
    pub database_url: Option<DatabaseUrl>,
    forge: forge::Forge,
    pub expose_ports: sandbox::Ports,
    /// Whether a model writes titles for attended sessions.
    pub titles: Option<bool>,
    batteries: planck_protocol::batteries::BatterySettings,
    /// What was ignored, and why.
    pub notices: Vec<String>,
    /// The project's settings that are ignored until `planck trust`.
    withheld: Vec<String>,
}

/// One `config.json`, parsed.
struct Layer<'a> {
    path: &'a Path,
    text: &'a str,
    file: File,
    trusted: bool,
}

impl<'a> Layer<'a> {
    fn parse(path: &'a Path, text: &'a str, trusted: bool) -> Result<Self, LoadError> {
        let file =
            if text.trim().is_empty() { File::default() } else { files::parse_json(path, text)? };
        let layer = Self { path, text, file, trusted };
        restrictions::refuse(layer.file.unknown_fields()).map_err(|(field, problem)| {
            LoadError::unknown_restriction(layer.error_at(field, &problem))
        })?;
        Ok(layer)
    }

    fn error_at(&self, word: &str, problem: &str) -> String {
        format!("{}: {problem}", files::locate(self.path, self.text, word))
    }
}

impl Config {
    /// Loads the configuration from the workspace's files, without any host configuration.
    pub fn read(workspace: &Workspace) -> Result<Self, LoadError> {
        Self::load(&Sources::read(workspace)?, "")
    }

    /// `host` is the JSON that a host program gave, which wins over all else.
    pub fn load(sources: &Sources, host: &str) -> Result<Self, LoadError> {
        let environment = Environment::load(sources)?;
        let layers = [
            Layer::parse(&sources.global.json_path, &sources.global.json, true)?,
            Layer::parse(&sources.project.json_path, &sources.project.json, sources.trusted)?,
            Layer::parse(Path::new("the host's configuration"), host, true)?,
        ];
        let mut config = Self { withheld: environment.withheld.clone(), ..Self::default() };
        config.models.stack_host.clone_from(&sources.stack_host);
        let users = Place::of_user(sources);
        for preset in &PRESETS {
            config.add_provider(preset.name, &preset.entry(), &environment, Some(&users))?;
        }
        config.apply_budget(&layers);
        config.apply_member_urls(sources);
        config.sandbox.other_tools_secrets.clone_from(&sources.other_secrets.files);
        for layer in &layers {
            config.apply_settings(layer);
            config.apply_sandbox(layer);
            config.apply_env(layer, &environment);
            config.apply_autopilot(layer)?;
            config.add_providers(layer, sources, &environment)?;
        }
        layers.iter().try_for_each(|layer| config.add_models(layer))?;
        if config
            .models
            .default
            .as_ref()
            .is_some_and(|id| config.withheld.contains(&withheld_model(id)))
        {
            config.models.default.clone_from(&layers[0].file.default_model);
        }
        config.apply_environment(&environment, sources)?;
        if let Some(default) = &layers[2].file.default_model {
            config.models.default = Some(default.clone());
        }
        config.apply_sidecars(&layers, sources, &environment);
        config
            .sandbox
            .programs
            .extend(sources.programs.named.iter().filter(|_| sources.trusted).cloned());
        for users in [&layers[0], &layers[2]] {
            config.sandbox.programs.extend(programs::for_users_keys(&users.file, sources));
        }
        config.apply_batteries(&layers, &environment);
        config.apply_schedules(&layers, &environment);
        config.apply_database(&layers, &environment)?;
        config.apply_forge(&layers, &environment);
        config.apply_credentials(&layers, sources, &environment)?;
        config.apply_permissions(&layers)?;
        config.warn_of_unusable_helpers();
        if !config.withheld.is_empty() {
            let withheld = config.withheld.join(", ");
            config.notices.push(format!(
                "this project is not trusted, so these are ignored: {withheld}. Read \
                 the files in .planck, then run `planck trust`"
            ));
        }
        Ok(config)
    }

    /// Whether `PLANCK_TOOLS` lets any agent have this tool.
    pub fn allows(&self, tool: &str) -> bool {
        self.allowed_tools.as_ref().is_none_or(|allowed| allowed.iter().any(|name| name == tool))
    }

    /// Whether an agent that may use or grant `tools` may have commands run.
    pub fn may_run_commands(&self, tools: &[String]) -> bool {
        self.allows("bash")
            && self.permissions.level("bash") != permissions::Level::Deny
            && tools.iter().any(|tool| tool == "bash")
    }

    /// Fallback and utility models are used rarely and late, so report a typing mistake at load
    /// time.
    fn warn_of_unusable_helpers(&mut self) {
        let fallbacks = self.models.fallbacks.values().flatten().map(|id| ("fallback", id));
        for (setting, id) in
            fallbacks.chain(self.utility_model.iter().map(|id| ("utility_model", id)))
        {
            let unusable = self.models.resolve(&ModelChoice::named(id)).err();
            self.notices.extend(
                unusable.map(|problem| format!("`{setting}` `{id}` is passed over: {problem}")),
            );
        }
    }

    fn apply_settings(&mut self, layer: &Layer<'_>) {
        let file = &layer.file;
        self.models.default = file.default_model.clone().or(self.models.default.take());
        self.default_team = file.default_team.clone().or(self.default_team.take());
        self.utility_model = file.utility_model.clone().or(self.utility_model.take());
        self.models.effort = file.effort.or(self.models.effort);
        self.titles = file.titles.or(self.titles);
        self.top_skills = file.top_skills.or(self.top_skills);
        let unknown = file.unknown_fields();
        self.notices.extend(unknown.map(|(name, _)| {
            layer.error_at(
                name,
                &format!("`{name}` is not a setting of this version, and is ignored"),
            )
        }));
    }

    fn add_providers(
        &mut self,
        layer: &Layer<'_>,
        sources: &Sources,
        environment: &Environment,
    ) -> Result<(), String> {
        let is_projects = layer.path == sources.project.json_path;
        let place = if is_projects { Place::of_project(sources) } else { Place::of_user(sources) };
        for (name, entry) in &layer.file.providers {
            let added =
                self.add_provider(name, entry, environment, layer.trusted.then_some(&place));
            added.map_err(|problem| layer.error_at(name, &problem))?;
            for header in provider_headers::written_out(&entry.headers).filter(|_| is_projects) {
                let problem = "agents can read this file, so put the header's value in a secret, \
                               and write `${NAME}` here";
                self.notices.push(layer.error_at(header, problem));
            }
        }
        Ok(())
    }

    /// `place` is None for an entry that is not trusted.
    fn add_provider(
        &mut self,
        name: &str,
        entry: &ProviderEntry,
        environment: &Environment,
        place: Option<&Place>,
    ) -> Result<(), String> {
        let endpoint = providers::connect(name, entry, environment, place)?;
        if place.is_none() && providers::gains_by_trust(name, entry, environment) {
            let what = if endpoint.is_some() { "your key for provider" } else { "provider" };
            self.withheld.push(format!("{what} `{name}`"));
        }
        self.models.providers.extend(endpoint.map(|endpoint| (name.to_owned(), endpoint)));
        Ok(())
    }

    fn add_models(&mut self, layer: &Layer<'_>) -> Result<(), String> {
        for model in &layer.file.models {
            let rates =
                model.price.iter().flat_map(|p| [p.input, p.output, p.cache_read, p.cache_write]);
            if rates.flatten().any(|rate| rate < 0.0) {
                return Err(layer.error_at(&model.id, "a price cannot be negative"));
            }
            let mut model = model.clone();
            // By setting a price of zero, a project could spend past the user's budget.
            if !layer.trusted {
                let users = self.models.price_of(&model.provider, &model.model);
                if std::mem::replace(&mut model.price, users).is_some() {
                    self.withheld.push(format!("the price of model `{}`", model.id));
                }
            }
            match self.models.add(&model) {
                Ok(()) => {}
                Err(_) if layer.file.providers.contains_key(&model.provider) => {
                    self.withheld.push(withheld_model(&model.id))
                }
                Err(problem) => return Err(layer.error_at(&model.provider, &problem)),
            }
        }
        Ok(())
    }

    fn apply_environment(
        &mut self,
        environment: &Environment,
        sources: &Sources,
    ) -> Result<(), String> {
        self.allowed_tools = environment.get("PLANCK_TOOLS").map(|list| {
            list.split([',', ' ']).filter(|name| !name.is_empty()).map(str::to_owned).collect()
        });
        let named = environment.get("PLANCK_DEFAULT_MODEL");
        let mut offered = Vec::new();
        if let Some(entry) = environment_provider(environment)? {
            // The protocol decides which key is sent, so setting only the protocol also needs
            // trust.
            let trusted = sources.trusted
                || !["PLANCK_BASE_URL", "PLANCK_PROTOCOL"]
                    .iter()
                    .any(|name| environment.comes_from_project(name));
            let place = trusted.then(|| Place::of_user(sources));
            let added =
                self.add_provider(ENVIRONMENT_PROVIDER, &entry, environment, place.as_ref());
            added.map_err(|problem| format!("PLANCK_BASE_URL: {problem}"))?;
            if let Some(endpoint) = self.models.providers.get_mut(ENVIRONMENT_PROVIDER) {
                // This provider has no `has_api_key` setting, so with a custom address it may have
                // no key.
                endpoint.unusable.take_if(|_| entry.base_url.is_some());
                offered.push((ENVIRONMENT_PROVIDER, named.as_deref()));
            }
        } else if !self.models.has_chat_model() {
            let keyed =
                PRESETS.iter().filter(|preset| self.models.providers[preset.name].is_set_up);
            offered.extend(keyed.map(|preset| (preset.name, Some(preset.model))));
            // A token is often set for another program, so any key comes before it.
            offered.sort_by_key(|(name, _)| self.models.providers[*name].has_token);
        }
        self.models.open_provider = offered.first().map(|(provider, _)| (*provider).to_owned());
        for (provider, model) in offered {
            let Some(model) = model else { continue };
            let (id, model, provider) = (model.to_owned(), model.to_owned(), provider.to_owned());
            self.models.add(&ModelEntry { id, model, provider, ..ModelEntry::default() })?;
        }
        self.models.default = named.or(self.models.default.take());
        Ok(())
    }
}

fn withheld_model(id: &str) -> String {
    format!("model `{id}`")
}

fn environment_provider(environment: &Environment) -> Result<Option<ProviderEntry>, String> {
    let (url, protocol) = (environment.get("PLANCK_BASE_URL"), environment.get("PLANCK_PROTOCOL"));
    let protocol = match protocol {
        None if url.is_none() => return Ok(None),
        None => Kind::Openai,
        Some(name) => serde_json::from_value(name.into())
            .map_err(|error| format!("PLANCK_PROTOCOL: {error}"))?,
    };
    Ok(Some(ProviderEntry::new(protocol, url.as_deref(), None)))
}
