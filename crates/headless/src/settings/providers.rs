//! Tries a provider before anything is saved.

use std::time::Duration;

use planck_ai::{
    ErrorKind, ListedModel, Message, Model, ModelOptions, Protocol, Provider, Request, ToolSpec,
};
use planck_config::{
    ChatProvider, Error, Project, ProviderInfo, Sources, Stack, checked_value, with_localhost_at,
};
use reqwest::Url;
use serde_json::json;

use super::Settings;
use crate::sessionless_usage::count_test;

/// A local server may have to load the model first.
const TEST_TIMEOUT: Duration = Duration::from_secs(120);
/// Leaves room for hidden reasoning. The test disconnects at the first output.
const TEST_TOKENS: u64 = 512;

/// A provider as a person gives it: by name, or by address. Start from `default()`.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Connection {
    /// The name of one of [`Settings::providers`].
    pub provider: Option<String>,
    /// The address of any other.
    pub base_url: Option<String>,
    /// What is spoken at that address; chat completions if absent.
    pub protocol: Option<Protocol>,
    /// If absent, the key that the provider has already, if any.
    pub key: Option<String>,
}

/// A resolved [`Connection`].
pub(super) struct Target {
    pub provider: Provider,
    /// The address to save, if the provider is new.
    pub new_address: Option<String>,
    pub new_key: Option<String>,
}

impl Settings {
    /// The providers that a model can be added to. A project's are left out, so that no project
    /// can choose where a pasted key goes.
    pub async fn providers(&self) -> Result<Vec<ProviderInfo>, Error> {
        self.inspect(|project| Ok(own_providers(project)?.into_iter().map(|it| it.info).collect()))
            .await
    }

    /// The models that a provider lists, by name. Nothing is saved.
    pub async fn offered_models(&self, connection: Connection) -> Result<Vec<ListedModel>, Error> {
        let provider = self.inspect(move |project| target(project, connection)).await?.provider;
        let mut models = provider.list_models().await.map_err(|error| {
            explain(&provider, &error, "Check the address, or type the model's name yourself.")
        })?;
        models.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(models)
    }

    /// Sends a model one tiny request, with a tool on offer as an agent's has. Only its usage is
    /// saved.
    pub async fn test_model(&self, connection: Connection, name: &str) -> Result<(), Error> {
        let provider = self.inspect(move |project| target(project, connection)).await?.provider;
        let mut options = ModelOptions::default();
        options.max_tokens = Some(TEST_TOKENS);
        let (name, config) = (checked_model(name)?, self.project.config());
        let mut listed = config.models.list().into_iter().map(|entry| entry.model);
        let listed = listed.find(|it| (it.provider().name(), it.name()) == (provider.name(), name));
        options.price = listed.and_then(|model| model.options().price);
        let impatient = provider.clone().with_retries(0).with_idle_timeout(TEST_TIMEOUT);
        let model = Model::new(impatient, name).with_options(options);
        let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
        let tools = [ToolSpec::new("note", "Not needed.", schema)];
        let messages = [Message::user("Say OK.")];
        let mut stream = model.stream(&Request::new("", &tools, &messages));
        let first = stream.next().await;
        let used = if first.is_ok() {
            Some(stream.into_reply().usage)
        } else {
            stream.take_unfinished_usage()
        };
        if let Some(used) = used {
            count_test(&self.database, "set-up", &model, used).await;
        }
        first.map(drop).map_err(|error| {
            explain(&provider, &error, "Choose another model: it must chat, and take tools.")
        })
    }
}

fn own_providers(project: &Project) -> Result<Vec<ChatProvider>, Error> {
    let sources = Sources::read(&project.workspace).map_err(Error::Config)?;
    Ok(project.config_from(&sources.without_project())?.chat_providers())
}

/// A new address gets the key that is given with it, and never any other.
pub(super) fn target(project: &Project, connection: Connection) -> Result<Target, Error> {
    let Connection { provider: name, base_url, protocol, key } = connection;
    let key = key.filter(|key| !key.trim().is_empty());
    let new_key = key.as_deref().map(checked_value).transpose()?;
    let known = own_providers(project)?;
    let (provider, new_address) = match (name, base_url) {
        (Some(name), None) => {
            let found = known.iter().find(|it| it.info.name == name);
            let found = found.ok_or_else(|| Error::NotFound("there is no such provider".into()))?;
            (found.provider.clone(), None)
        }
        (None, Some(url)) => {
            let host = project.workspace.stack().map(Stack::host);
            at(&known, &full_address(&url)?, protocol.unwrap_or(Protocol::Chat), host)?
        }
        _ => return Err(Error::Invalid("give either `provider` or `base_url`".into())),
    };
    let provider = match &new_key {
        Some(_) if provider.key_source().is_some() => {
            let fix = "This provider gets its key from `key_command`. Leave the key empty.";
            return Err(Error::Invalid(fix.into()));
        }
        Some(key) => provider.with_key(key),
        None if known.iter().any(|it| it.info.name == provider.name() && !it.info.is_ready) => {
            return Err(Error::Invalid("This provider needs a key. Paste yours.".into()));
        }
        None => provider,
    };
    Ok(Target { provider, new_address, new_key })
}

/// The provider that is known at `url`, or else a new one with its address.
fn at(
    known: &[ChatProvider],
    url: &Url,
    protocol: Protocol,
    stack_host: Option<&str>,
) -> Result<(Provider, Option<String>), Error> {
    let named = |name: &str| {
        let provider = with_localhost_at(Provider::new(name, protocol), stack_host)
            .with_base_url(url.as_str());
        provider.map_err(|error| Error::Invalid(error.to_string()))
    };
    let wanted = named("")?;
    let is_it = |it: &&ChatProvider| {
        it.provider.protocol() == protocol && it.info.base_url == wanted.base_url()
    };
    if let Some(found) = known.iter().find(is_it) {
        return Ok((found.provider.clone(), None));
    }
    let host = if wanted.is_loopback() { "local" } else { url.host_str().unwrap_or_default() };
    let stem = format!("{host}-{}", url.port().map(|port| port.to_string()).unwrap_or_default());
    let words = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("-");
    let mut names =
        [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    let name = names.find(|name| known.iter().all(|it| it.info.name != *name)).unwrap_or_default();
    Ok((named(&name)?, Some(url.as_str().trim_end_matches('/').to_owned())))
}

/// People leave out the scheme, and paste the address of the endpoint itself.
fn full_address(typed: &str) -> Result<Url, Error> {
    let typed = typed.trim().trim_end_matches('/').trim_end_matches("/chat/completions");
    let scheme = match typed.split('/').next().unwrap_or_default() {
        _ if typed.contains("://") => "",
        host if host.contains(':') && !host.ends_with(":443") || host == "localhost" => "http://",
        _ => "https://",
    };
    match Url::parse(&format!("{scheme}{typed}")) {
        Ok(url) if url.username().is_empty() && url.password().is_none() => Ok(url),
        Ok(_) => Err(Error::Invalid(
            "Leave the user and password out of the address, and give the key apart.".into(),
        )),
        Err(_) => {
            Err(Error::Invalid("Give a full address, such as http://localhost:11434.".into()))
        }
    }
}

pub(super) fn checked_model(name: &str) -> Result<&str, Error> {
    let name = Some(name.trim()).filter(|name| (1..=256).contains(&name.len()));
    name.ok_or_else(|| Error::Invalid("Choose a model, by a name of up to 256 characters.".into()))
}

/// An error with advice on what to do, then the provider's own message, which never holds the key.
fn explain(provider: &Provider, error: &planck_ai::Error, otherwise: &str) -> Error {
    let is_unreachable = error.is_unreachable();
    let advice = match error.kind() {
        ErrorKind::Credentials if provider.key_source().is_some() => {
            "Its `key_command` gave no key that works. Run that in a terminal, and log in if it asks."
        }
        ErrorKind::Credentials => {
            "The key is missing or was not accepted. Copy it again, whole, and paste it here."
        }
        ErrorKind::Quota => {
            "The key works, but its account is out of credit. Add some, or choose another provider."
        }
        ErrorKind::Rejected if is_unreachable => "Its certificate is not accepted.",
        _ if is_unreachable && provider.is_loopback() => {
            "Nothing answers at that address. Start the server, or check its port."
        }
        _ if is_unreachable => {
            "The provider cannot be reached. Check its address and your network."
        }
        ErrorKind::Transient => "The provider is busy or failing just now. Try again in a moment.",
        _ => otherwise,
    };
    Error::Config(format!("{advice}\n{error}"))
}
