//! Whether each model that an agent would use is available.

use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use indexmap::IndexMap;
use planck_agent::{ModelChoice, ModelEntry};
use planck_ai::{ErrorKind, Provider};
use planck_config::ConfigSnapshot;
use planck_protocol::check::Area::Models;
use planck_protocol::check::Check;
use tokio::time::timeout;

const CHECK_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn check(snapshot: &ConfigSnapshot, is_in_stack: bool) -> Vec<Check> {
    let models = &snapshot.config.models;
    let mut checks = vec![match models.resolve(&ModelChoice::default()) {
        Ok(entry) => Check::ok(Models, "default model", entry.id),
        Err(problem) => Check::failed(Models, "default model", problem),
    }];
    for team in snapshot.teams() {
        let choosers = team
            .members
            .iter()
            .filter(|member| member.model.model_id.is_some() || member.model.provider.is_some());
        checks.extend(choosers.filter_map(|member| {
            let problem = models.resolve(&member.model).err()?;
            Some(Check::warning(
                Models,
                &format!("team {}", team.alias),
                format!("{}: {problem}", member.name),
            ))
        }));
    }
    let mut by_provider = IndexMap::<_, Vec<_>>::new();
    for entry in models.list() {
        let choice = ModelChoice::named(&entry.id);
        let resolved = if models.classifies(&entry) {
            models.classifier(&choice)
        } else {
            models.resolve(&choice)
        };
        match resolved {
            Ok(entry) => {
                by_provider.entry(entry.model.provider().name().to_owned()).or_default().push(entry)
            }
            Err(problem) => checks.push(Check::warning(Models, &entry.id, problem)),
        }
    }
    checks.extend(
        join_all(by_provider.values().map(|entries| ask_provider(entries, is_in_stack))).await,
    );
    checks
}

/// `entries` are all of one provider.
async fn ask_provider(entries: &[ModelEntry], is_in_stack: bool) -> Check {
    let provider = entries[0].model.provider().clone().with_retries(0);
    let name = provider.name();
    if let Some(Err(problem)) = OptionFuture::from(provider.key_source().map(|it| it.key())).await {
        return Check::failed(Models, name, problem).fix(key_fix(&provider));
    }
    if provider.cloud().is_some() {
        let detail = "it is set up. Only `planck doctor --live` tries it, as it lists no models";
        return Check::ok(Models, name, detail);
    }
    let unreachable = address_fix(&provider, is_in_stack);
    let listed = match timeout(CHECK_TIMEOUT, provider.list_models()).await {
        Err(_) => return Check::failed(Models, name, "it does not answer").fix(unreachable),
        Ok(Ok(listed)) => listed,
        Ok(Err(error)) => {
            return match error.kind() {
                ErrorKind::Credentials => {
                    Check::failed(Models, name, error.to_string()).fix(key_fix(&provider))
                }
                // A certificate is refused, and the error says what to do.
                ErrorKind::Rejected if error.is_unreachable() => {
                    Check::failed(Models, name, error.to_string())
                }
                ErrorKind::Transient => {
                    Check::failed(Models, name, error.to_string()).fix(unreachable)
                }
                _ => Check::warning(
                    Models,
                    name,
                    format!("it answers, but lists no models: {error}"),
                )
                .fix("if a prompt fails too, correct the provider's `base_url`"),
            };
        }
    };
    // A listing may have only the dated or tagged name of an alias.
    let names = entries.iter().map(|entry| entry.model.name());
    let unknown: Vec<_> =
        names.filter(|name| !listed.iter().any(|model| model.name.starts_with(name))).collect();
    match unknown[..] {
        [] => Check::ok(Models, name, "it answers, and lists your models"),
        _ => Check::warning(
            Models,
            name,
            format!("it answers, but does not list {}", unknown.join(", ")),
        )
        .fix("check the spelling of `model`; a server with one model may take any name"),
    }
}

pub(super) fn key_fix(provider: &Provider) -> &'static str {
    match provider.key_source() {
        Some(_) => "run its `key_command` in a terminal, and log in if that asks",
        None => "replace its key with `planck secret set`",
    }
}

pub(super) fn address_fix(provider: &Provider, is_in_stack: bool) -> &'static str {
    match is_in_stack && provider.is_loopback() {
        true => {
            "start the server, and have it listen where containers reach it (docs/guides/stack.md says how)"
        }
        false => "start the server, or correct the provider's `base_url`",
    }
}
