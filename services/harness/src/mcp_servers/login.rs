//! A sign-in from the shell. The browser comes back to a port of this machine. If it is on another
//! machine it cannot, and the person pastes the address that it ended at.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use planck_headless::Error;
use planck_headless::unstable::{Backend, SIGN_IN_TIME_LIMIT};
use reqwest::Url;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::terminal;

/// How long the last reply may take to reach the browser.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

type Answer = HashMap<String, String>;

/// Takes answers from the browser and from the terminal, until one belongs to the sign-in.
#[derive(Clone)]
struct Receiver {
    planck: Backend,
    outcome: mpsc::Sender<Result<String, Error>>,
}

pub async fn login(planck: &Backend, name: &str, may_open_browser: bool) -> anyhow::Result<()> {
    let servers = planck.mcp_servers();
    let port = servers.callback_port(name).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await;
    let listener = listener.context("cannot listen for the browser on `oauth.callback_port`")?;
    // People register a fixed port under `localhost`, for other harnesses too.
    let host = if port.is_some() { "localhost" } else { "127.0.0.1" };
    let callback = format!("http://{host}:{}/callback", listener.local_addr()?.port());
    let page = servers.begin_sign_in(name, &callback.parse()?).await?;

    let (outcome, mut outcomes) = mpsc::channel(1);
    let receiver = Receiver { planck: planck.clone(), outcome };
    let finished = CancellationToken::new();
    let app = Router::new().route("/callback", get(from_browser)).with_state(receiver.clone());
    let serving =
        axum::serve(listener, app).with_graceful_shutdown(finished.clone().cancelled_owned());
    let serving = tokio::spawn(serving.into_future());
    tokio::spawn(from_terminal(receiver));

    terminal::println(&format!("To sign in to {name}, open:\n\n{page}\n"))?;
    terminal::println(
        "If the browser then shows a page that does not load, paste that page's address here.",
    )?;
    if may_open_browser && planck.workspace().stack().is_none() {
        open_browser(&page);
    }
    let outcome = timeout(SIGN_IN_TIME_LIMIT, outcomes.recv()).await.ok().flatten();
    finished.cancel();
    let _ = timeout(FLUSH_TIMEOUT, serving).await;
    outcome.context("nobody signed in within 10 minutes")??;
    Ok(())
}

impl Receiver {
    async fn take(&self, answer: Answer) -> Result<String, Error> {
        let outcome = self.planck.mcp_servers().finish_sign_in(answer).await;
        if !matches!(outcome, Err(Error::NotFound(_))) {
            let _ = self.outcome.try_send(outcome.clone());
        }
        outcome
    }
}

async fn from_browser(
    State(receiver): State<Receiver>,
    Query(answer): Query<Answer>,
) -> (StatusCode, String) {
    // In a task, so that closing the tab does not cancel the exchange.
    match tokio::spawn(async move { receiver.take(answer).await }).await {
        Ok(Ok(name)) => (StatusCode::OK, format!("Planck is signed in to {name}. Close this tab.")),
        Ok(Err(error)) => (StatusCode::BAD_REQUEST, format!("Planck: {error}")),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

/// The end of the input is no failure: the browser may still come back.
async fn from_terminal(receiver: Receiver) {
    let read_line = || io::stdin().lines().next()?.ok();
    while let Ok(Some(line)) = tokio::task::spawn_blocking(read_line).await {
        let pasted = line.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\"'".contains(c));
        if pasted.is_empty() {
            continue;
        }
        let answer = Url::parse(pasted).map(|url| url.query_pairs().into_owned().collect());
        // Pasting the link itself is a slip, which must not use up its state.
        let answer = answer.ok().filter(|it: &Answer| !it.contains_key("code_challenge"));
        match receiver.take(answer.unwrap_or_default()).await {
            Err(Error::NotFound(_)) => terminal::eprintln(
                "That is not this sign-in's answer. Paste the whole address that the browser ended at.",
            ),
            _ => return,
        }
    }
}

/// Without a display, the opener would start a text browser in this terminal.
fn open_browser(page: &Url) {
    let has_display =
        ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|it| std::env::var_os(it).is_some());
    let opener =
        if cfg!(target_os = "macos") { Some("open") } else { has_display.then_some("xdg-open") };
    if let Some(opener) = opener.filter(|_| io::stdout().is_terminal()) {
        let mut command = std::process::Command::new(opener);
        // Not in the project, where a relative PATH would find a program that an agent wrote.
        command.arg(page.as_str()).current_dir("/");
        let _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
}
