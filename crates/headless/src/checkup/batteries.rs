//! Whether the vault, the sidecars and the batteries' servers work.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{OptionFuture, join_all};
use reqwest::Url;
use serde_json::Value;
use tokio::time::timeout;

use super::{Area::Batteries, Check};
use crate::confinement::find_program;
use crate::planck::Core;
use crate::sidecars::http_client;
use crate::stack::{self, Stack};

const PATIENCE: Duration = Duration::from_secs(5);
const BROWSERS: [&str; 4] =
    ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];

/// A server that a battery uses if its address is set.
struct Server {
    name: &'static str,
    variable: &'static str,
    /// Its name in the stack.
    service: &'static str,
    /// Where its address is among the batteries' settings.
    setting: &'static str,
    /// Likewise its key.
    key: Option<&'static str>,
    /// A route that answers only if the server would serve Planck.
    route: &'static str,
    /// What serves in its place.
    fallback: Option<&'static str>,
}

const SERVERS: [Server; 3] = [
    Server {
        name: "search",
        variable: "TYPESENSE_URL",
        service: "typesense",
        setting: "/typesense/url",
        key: Some("/typesense/api_key"),
        route: "/collections",
        fallback: Some("the built-in index"),
    },
    Server {
        name: "documents",
        variable: "TIKA_URL",
        service: "tika",
        setting: "/tika_url",
        key: None,
        route: "/tika",
        fallback: Some("the built-in extractors, with no OCR"),
    },
    Server {
        name: "web search",
        variable: "SEARXNG_URL",
        service: "searxng",
        setting: "/searxng_url",
        key: None,
        route: "/healthz",
        fallback: None,
    },
];

pub(super) async fn check(core: &Arc<Core>) -> Vec<Check> {
    let config = core.library.current().config.clone();
    let settings = core.host.batteries.as_ref().map(|_| config.battery_settings(&core.workspace));
    let (vault, mut servers, ()) = tokio::join!(
        core.vault_health(),
        OptionFuture::from(settings.clone().map(where_they_run)).map(Option::unwrap_or_default),
        core.ready_sidecars()
    );
    let own = servers.split_off(servers.len().min(SERVERS.len()));
    let mut checks = vec![match vault {
        Ok(detail) => Check::ok(Batteries, "vault", detail),
        Err(problem) => Check::failed(Batteries, "vault", problem).of_service("vault"),
    }];
    checks.extend(servers);
    if settings.is_some() {
        checks.push(board(core).await);
    }
    checks.extend(own);
    let problems = core.sidecar_problems();
    let is_named = |name: &&String| {
        problems.iter().any(|problem| problem.starts_with(&format!("sidecar `{name}`")))
    };
    let running = config.sidecars.keys().filter(|name| !is_named(name));
    checks.extend(running.map(|name| Check::ok(Batteries, "sidecars", format!("`{name}` runs"))));
    checks.extend(problems.iter().map(|problem| Check::failed(Batteries, "sidecars", problem)));
    checks
}

/// What can only be seen from where the batteries run: first their servers, then their files.
pub(crate) async fn of_batteries(settings: &Value) -> Vec<Check> {
    let mut checks = join_all(SERVERS.iter().map(|server| server.check(settings))).await;
    checks.extend([meaning(settings), rendering(settings)]);
    checks
}

async fn where_they_run(mut settings: Value) -> Vec<Check> {
    let Some(stack) = Stack::current() else { return of_batteries(&settings).await };
    settings["embeddings"]["api_key"] = Value::Null;
    stack.check_batteries(settings).await.unwrap_or_else(|cause| {
        vec![
            Check::failed(Batteries, "servers", format!("the sidecar cannot check them: {cause}"))
                .of_service("sidecar"),
        ]
    })
}

impl Server {
    async fn check(&self, settings: &Value) -> Check {
        let Self { name, variable, .. } = self;
        let url = match (settings.pointer(self.setting).and_then(Value::as_str), self.fallback) {
            (Some(url), _) => url,
            (None, Some(fallback)) => return Check::ok(Batteries, name, fallback),
            (None, None) => {
                return Check::warning(Batteries, name, "agents go without `search_web`")
                    .fix(format!("set {variable} to a SearXNG with JSON enabled"));
            }
        };
        let key = self.key.and_then(|key| settings.pointer(key)?.as_str());
        let asked = async {
            let url = format!("{url}{}", self.route).parse().ok()?;
            let mut request = http_client(&url).ok()?.get(url).timeout(PATIENCE);
            if let Some(key) = key {
                request = request.header("x-typesense-api-key", key);
            }
            request.send().await.ok()
        };
        let (problem, fix) = match asked.await.map(|response| response.status()) {
            Some(status) if status.is_success() => {
                return Check::ok(Batteries, name, format!("the server at {variable} answers"));
            }
            Some(status) => (format!("answers {status}"), "correct its address or its key"),
            None => ("cannot be reached".to_owned(), "start it, or correct its address"),
        };
        let meanwhile = self
            .fallback
            .map(|fallback| format!("; meanwhile agents get {fallback}"))
            .unwrap_or_default();
        Check::failed(Batteries, name, format!("the server at {variable} {problem}{meanwhile}"))
            .fix(fix)
            .of_service(self.service)
    }
}

async fn board(core: &Arc<Core>) -> Check {
    match timeout(PATIENCE, core.board().describe()).await {
        Ok(Ok(store)) => Check::ok(Batteries, "board", store),
        Ok(Err(problem)) => Check::failed(Batteries, "board", problem.to_string()),
        Err(_) => Check::failed(Batteries, "board", "it does not answer")
            .fix("if BEADS_URL is set, start Beads or correct its address")
            .of_service("beads"),
    }
}

fn meaning(settings: &Value) -> Check {
    let (name, embeddings) = ("search by meaning", &settings["embeddings"]);
    let has_model = |folder: &Path| folder.join("model.safetensors").is_file();
    let cached = Path::new(settings["cache_dir"].as_str().unwrap_or_default())
        .join("models/all-MiniLM-L6-v2");
    let url = embeddings["base_url"].as_str().and_then(|url| url.parse::<Url>().ok());
    let is_on_host =
        url.zip(stack::host()).is_some_and(|(url, host)| url.host_str() == Some(&host));
    match (embeddings["type"].as_str(), embeddings["folder"].as_str()) {
        (Some("off"), _) => Check::ok(Batteries, name, "off"),
        (Some("local"), Some(folder)) if !has_model(folder.as_ref()) => {
            Check::failed(Batteries, name, format!("there is no model in {folder}"))
                .fix("correct or unset PLANCK_EMBEDDING_MODEL")
        }
        (Some("local"), None) if !has_model(&cached) => {
            Check::ok(Batteries, name, "the first search downloads the model (91 MB)")
        }
        (Some("local"), _) => Check::ok(Batteries, name, "the local model is there"),
        _ if is_on_host => {
            Check::warning(Batteries, name, "the vault refuses a provider on this machine by default")
                .fix("add the host's address to AGENT_VAULT_NETWORK_ALLOWLIST, which opens it to agents too, or use \"local\"")
        }
        _ => Check::ok(
            Batteries,
            name,
            format!("set to {}, which is not tried here", embeddings["model"]),
        ),
    }
}

fn rendering(settings: &Value) -> Check {
    let root = Path::new(settings["root"].as_str().unwrap_or_default());
    match BROWSERS.iter().find_map(|name| find_program(root, name)) {
        Some(browser) => Check::ok(
            Batteries,
            "web pages",
            format!("those that need JavaScript go to {}", browser.display()),
        ),
        None => Check::warning(Batteries, "web pages", "those that need JavaScript cannot be read")
            .fix(match Stack::current() {
                Some(_) => format!("add chromium to PLANCK_PACKAGES, then {}", stack::REINSTALL),
                None => "install Chromium".to_owned(),
            }),
    }
}
