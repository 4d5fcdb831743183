//! Set-up, and the models with their defaults and the budget.

use askama::Template;
use axum::extract::{Query, State};
use planck_headless::agent::ModelChoice;
use planck_headless::unstable::{Backend, Defaults, ModelInfo, ProviderInfo, SettingScope};

use super::{Page, PageResult, View};

/// Each built-in provider's name as people know it, and where it hands out keys.
const KNOWN_PROVIDERS: [(&str, &str, &str); 8] = [
    ("anthropic", "Anthropic", "https://console.anthropic.com/settings/keys"),
    ("openai", "OpenAI", "https://platform.openai.com/api-keys"),
    ("google", "Google", "https://aistudio.google.com/apikey"),
    ("openrouter", "OpenRouter", "https://openrouter.ai/keys"),
    ("deepseek", "DeepSeek", "https://platform.deepseek.com/api_keys"),
    ("groq", "Groq", "https://console.groq.com/keys"),
    ("mistral", "Mistral", "https://console.mistral.ai/api-keys"),
    ("xai", "xAI", "https://console.x.ai"),
];

#[derive(Template)]
#[template(path = "settings/setup.html")]
pub struct Setup {
    providers: Vec<Choice>,
    /// Whether there is no usable model yet.
    is_first: bool,
}

struct Choice {
    info: ProviderInfo,
    label: String,
    keys_url: &'static str,
}

#[derive(Template)]
#[template(path = "settings/models.html")]
pub struct Models {
    models: Vec<ModelInfo>,
    /// The id of this workspace's default model.
    default: String,
    is_global: bool,
    defaults: Result<Defaults, String>,
}

pub async fn setup(State(planck): State<Backend>) -> PageResult<Setup> {
    let providers = planck.settings().providers().await?.into_iter().map(|info| {
        let known = KNOWN_PROVIDERS.iter().find(|(name, ..)| *name == info.name);
        let (label, keys_url) = known.map_or((info.name.as_str(), ""), |it| (it.1, it.2));
        Choice { label: label.to_owned(), keys_url, info }
    });
    Ok(Page(Setup {
        providers: providers.collect(),
        is_first: planck.model(&ModelChoice::default()).is_err(),
    }))
}

pub async fn models(
    State(planck): State<Backend>,
    Query(View { view }): Query<View>,
) -> PageResult<Models> {
    let is_global = view != "workspace";
    let scope = if is_global { SettingScope::Global } else { SettingScope::Workspace };
    Ok(Page(Models {
        models: planck.settings().model_infos().await?,
        default: planck.model(&ModelChoice::default()).map(|entry| entry.id).unwrap_or_default(),
        defaults: planck.settings().defaults(scope).await.map_err(|error| error.to_string()),
        is_global,
    }))
}

impl Models {
    /// Each model's id, and whether it is selected. The model that the file names is always listed,
    /// so that saving the form keeps it.
    fn options<'a>(&'a self, chosen: &'a Option<String>) -> Vec<(&'a str, bool)> {
        let is_in_scope = |model: &&ModelInfo| {
            !self.is_global || model.listed_for != Some(SettingScope::Workspace)
        };
        let usable = self.models.iter().filter(is_in_scope).filter(|model| model.problem.is_none());
        let (mut ids, chosen): (Vec<_>, _) =
            (usable.map(|model| model.id.as_str()).collect(), chosen.as_deref());
        ids.extend(chosen.filter(|id| !ids.contains(id)));
        ids.into_iter().map(|id| (id, Some(id) == chosen)).collect()
    }
}
