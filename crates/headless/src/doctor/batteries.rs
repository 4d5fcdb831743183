//! Whether the vault, the sidecars and the batteries' servers work.

use std::path::Path;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{OptionFuture, join_all};
use planck_config::{REINSTALL, Stack, find_program};
use planck_protocol::batteries::{BatterySettings, Embeddings};
use planck_protocol::check::Area::Batteries;
use planck_protocol::check::Check;
use reqwest::Url;
use tokio::time::timeout;

use super::Doctor;
use crate::board::Board;
use crate::sidecars::{check_batteries, http_client};

const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const BROWSERS: [&str; 4] =
    ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];

/// A server's address, and its key if it takes one.
type Access<'a> = (&'a str, Option<&'a str>);

/// A server that a battery uses if its address is set.
struct Server {
    name: &'static str,
    variable: &'static str,
    /// Its name in the stack.
    service: &'static str,
    access: fn(&BatterySettings) -> Option<Access<'_>>,
    /// A route that succeeds only if the server would accept Planck's requests.
    route: &'static str,
    /// What is used if the server is not.
    fallback: Option<&'static str>,
}

const SERVERS: [Server; 3] = [
    Server {
        name: "search",
        variable: "TYPESENSE_URL",
        service: "typesense",
        access: |all| all.typesense.as_ref().map(|it| (&*it.url, Some(&*it.api_key))),
        route: "/collections",
        fallback: Some("the built-in index"),
    },
    Server {
        name: "documents",
        variable: "TIKA_URL",
        service: "tika",
        access: |all| Some((all.tika_url.as_deref()?, None)),
        route: "/tika",
        fallback: Some("the built-in extractors, with no OCR"),
    },
    Server {
        name: "web search",
        variable: "SEARXNG_URL",
        service: "searxng",
        access: |all| Some((all.searxng_url.as_deref()?, None)),
        route: "/healthz",
        fallback: None,
    },
];

impl Doctor<'_> {
    pub(super) async fn check_batteries(&self) -> Vec<Check> {
        let (config, workspace) = (self.project.config(), &self.project.workspace);
        let (sidecars, stack) = (self.sidecars, workspace.stack());
        let settings = sidecars.has_bundled().then(|| config.battery_settings(workspace));
        let servers = OptionFuture::from(settings.map(|it| check_where_batteries_run(it, stack)));
        let (vault, mut servers, ()) = tokio::join!(
            self.vault.health(),
            servers.map(Option::unwrap_or_default),
            sidecars.ready()
        );
        let of_files = servers.split_off(servers.len().min(SERVERS.len()));
        let mut checks = vec![match vault {
            Ok(detail) => Check::ok(Batteries, "vault", detail),
            Err(problem) => of_service(Check::failed(Batteries, "vault", problem), "vault", stack),
        }];
        checks.extend(servers);
        if sidecars.has_bundled() {
            checks.push(board(self.board, stack).await);
        }
        checks.extend(of_files);
        let problems = sidecars.problems();
        let running = config.sidecars.keys().filter(|name| sidecars.is_healthy(name));
        checks
            .extend(running.map(|name| Check::ok(Batteries, "sidecars", format!("`{name}` runs"))));
        checks.extend(problems.iter().map(|problem| Check::failed(Batteries, "sidecars", problem)));
        checks
    }
}

/// In the stack, Compose sets a service's address and the user cannot correct it, so the fix
/// differs.
fn of_service(check: Check, service: &str, stack: Option<&Stack>) -> Check {
    match stack {
        None => check,
        Some(_) => check.fix(format!(
            "see why with `planck-stack logs {service}`, and start it with `planck-stack start`"
        )),
    }
}

/// The checks that must run where the batteries do: first of their servers, then of their files.
pub(crate) async fn of_batteries(settings: &BatterySettings, stack: Option<&Stack>) -> Vec<Check> {
    let mut checks = join_all(SERVERS.iter().map(|server| server.check(settings, stack))).await;
    checks.extend([semantic_search(settings, stack), rendering(settings, stack)]);
    checks
}

async fn check_where_batteries_run(
    mut settings: BatterySettings,
    stack: Option<&Stack>,
) -> Vec<Check> {
    let Some(containers) = stack else { return of_batteries(&settings, None).await };
    settings.embeddings.remove_key();
    check_batteries(containers, settings).await.unwrap_or_else(|cause| {
        let problem = format!("the sidecar cannot check them: {cause}");
        vec![of_service(Check::failed(Batteries, "servers", problem), "sidecar", stack)]
    })
}

impl Server {
    async fn check(&self, settings: &BatterySettings, stack: Option<&Stack>) -> Check {
        let Self { name, variable, .. } = self;
        let (url, key) = match ((self.access)(settings), self.fallback) {
            (Some(access), _) => access,
            (None, Some(fallback)) => return Check::ok(Batteries, name, fallback),
            (None, None) => {
                return Check::warning(Batteries, name, "agents go without `search_web`")
                    .fix(format!("set {variable} to a SearXNG with JSON enabled"));
            }
        };
        let asked = async {
            let url = format!("{url}{}", self.route).parse().ok()?;
            let mut request = http_client(&url).ok()?.get(url).timeout(CHECK_TIMEOUT);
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
        let detail = format!("the server at {variable} {problem}{meanwhile}");
        of_service(Check::failed(Batteries, name, detail).fix(fix), self.service, stack)
    }
}

async fn board(board: &Board, stack: Option<&Stack>) -> Check {
    match timeout(CHECK_TIMEOUT, board.describe()).await {
        Ok(Ok(store)) => Check::ok(Batteries, "board", store),
        Ok(Err(problem)) => Check::failed(Batteries, "board", problem.to_string()),
        Err(_) => {
            let fix = "if BEADS_URL is set, start Beads or correct its address";
            of_service(
                Check::failed(Batteries, "board", "it does not answer").fix(fix),
                "beads",
                stack,
            )
        }
    }
}

fn semantic_search(settings: &BatterySettings, stack: Option<&Stack>) -> Check {
    let (name, embeddings) = ("search by meaning", &settings.embeddings);
    let has_model = |folder: &Path| folder.join("model.safetensors").is_file();
    let cached = settings.cache_dir.join("models/all-MiniLM-L6-v2");
    let url = embeddings.remote().and_then(|it| it.base_url.parse::<Url>().ok());
    let is_on_host =
        url.zip(stack).is_some_and(|(url, stack)| url.host_str() == Some(stack.host()));
    match embeddings {
        Embeddings::Off => Check::ok(Batteries, name, "off"),
        Embeddings::Local { folder: Some(folder), .. } if !has_model(folder) => {
            Check::failed(Batteries, name, format!("there is no model in {}", folder.display()))
                .fix("correct or unset PLANCK_EMBEDDING_MODEL")
        }
        Embeddings::Local { folder: None, .. } if !has_model(&cached) => {
            Check::ok(Batteries, name, "the first search downloads the model (91 MB)")
        }
        Embeddings::Local { .. } => Check::ok(Batteries, name, "the local model is there"),
        _ if is_on_host => {
            Check::warning(Batteries, name, "the vault refuses a provider on this machine by default")
                .fix("add the host's address to AGENT_VAULT_NETWORK_ALLOWLIST, which opens it to agents too, or use \"local\"")
        }
        Embeddings::Openai(remote) | Embeddings::Google(remote) => Check::ok(
            Batteries,
            name,
            format!("set to {:?}, which is not tried here", remote.model),
        ),
    }
}

fn rendering(settings: &BatterySettings, stack: Option<&Stack>) -> Check {
    let root = &settings.root;
    match BROWSERS.iter().find_map(|name| find_program(root, name)) {
        Some(browser) => Check::ok(
            Batteries,
            "web pages",
            format!("those that need JavaScript go to {}", browser.display()),
        ),
        None => Check::warning(Batteries, "web pages", "those that need JavaScript cannot be read")
            .fix(match stack {
                Some(_) => format!("add chromium to PLANCK_PACKAGES, then {REINSTALL}"),
                None => "install Chromium".to_owned(),
            }),
    }
}
