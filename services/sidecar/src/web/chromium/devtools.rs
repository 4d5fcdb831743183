//! Drives Chromium through one page, over the DevTools protocol.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep};
use url::Url;

use super::proxy::Proxy;
use crate::blocking;
use crate::web::readable::LITTLE_TEXT;
use crate::web::text::shorten;
use crate::web::{MAX_PAGE_BYTES, MAX_TEXT_BYTES, TOO_LARGE};

const POLL: Duration = Duration::from_millis(100);
/// A page is done when it has neither changed nor loaded anything for this long.
const QUIET: Duration = Duration::from_millis(500);
/// The same for one that shows next to nothing, which may be a "Loading" sign.
const QUIET_IF_EMPTY: Duration = Duration::from_secs(3);
/// A page that keeps changing is taken as it is after this long.
const MAX_WAIT: Duration = Duration::from_secs(15);
const MAX_REQUESTS_TRACKED: usize = 1_000;
const SNAPSHOT: &str = "document.querySelectorAll('noscript, script, style').forEach(e => e.remove());\
    [location.href, document.documentElement.outerHTML.toWellFormed()]";
const EXITED: &str = "Chromium exited. It needs a system on which its sandbox works";

pub struct DevTools {
    commands: ChildStdin,
    answers: BufReader<ChildStdout>,
    last_id: u64,
    /// The DevTools session of the page, once there is one.
    session: Option<Value>,
    loading: HashSet<String>,
    /// The proxy's login, until Chromium has been given it.
    login: Option<String>,
}

impl DevTools {
    pub fn new(commands: ChildStdin, answers: ChildStdout) -> Self {
        let answers = BufReader::new(answers);
        Self { commands, answers, last_id: 0, session: None, loading: HashSet::new(), login: None }
    }

    pub async fn render(mut self, url: &Url, proxy: &Proxy) -> Result<(Url, String), String> {
        self.open_tab(proxy.address).await?;
        self.login = Some(proxy.login.clone());
        self.call("Fetch.enable", json!({"handleAuthRequests": true})).await?;
        let opened = self.call("Page.navigate", json!({"url": url.as_str()})).await?;
        if let Some(error) = opened["errorText"].as_str() {
            return Err(format!("Chromium could not open it ({error})"));
        }
        // It remembers the login, so further requests need not wait for us.
        self.call("Fetch.disable", json!({})).await?;
        self.wait_until_idle().await?;
        let snapshot = self.evaluate(SNAPSHOT).await?;
        let url = snapshot[0].as_str().and_then(|url| Url::parse(url).ok());
        match (url.filter(|url| matches!(url.scheme(), "http" | "https")), snapshot[1].as_str()) {
            (_, Some(html)) if html.len() > MAX_PAGE_BYTES => Err(format!("rendered, {TOO_LARGE}")),
            (Some(url), Some(html)) => Ok((url, html.to_owned())),
            _ => Err("its script led to a page that Chromium could not open".to_owned()),
        }
    }

    async fn open_tab(&mut self, proxy: SocketAddr) -> Result<(), String> {
        let guarded =
            json!({"proxyServer": format!("http://{proxy}"), "proxyBypassList": "<-loopback>"});
        let context = self.call("Target.createBrowserContext", guarded).await?;
        let context = &context["browserContextId"];
        let no_downloads = json!({"behavior": "deny", "browserContextId": context});
        self.call("Browser.setDownloadBehavior", no_downloads).await?;
        let blank = json!({"url": "about:blank", "browserContextId": context});
        let tab = self.call("Target.createTarget", blank).await?;
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        self.session = Some(self.call("Target.attachToTarget", attach).await?["sessionId"].take());
        self.call("Page.enable", json!({})).await?;
        self.call("Network.enable", json!({})).await.map(drop)
    }

    async fn wait_until_idle(&mut self) -> Result<(), String> {
        let started = Instant::now();
        let (mut length, mut changed) = (0, started);
        loop {
            sleep(POLL).await;
            // This fails while one document gives way to the next.
            let now = match self.evaluate("document.body.innerText.length").await {
                Err(problem) if problem == EXITED => return Err(problem),
                other => other.ok().and_then(|length| length.as_u64()).unwrap_or(0),
            };
            if now != length || !self.loading.is_empty() {
                (length, changed) = (now, Instant::now());
            }
            let quiet = if length < LITTLE_TEXT as u64 { QUIET_IF_EMPTY } else { QUIET };
            if changed.elapsed() >= quiet || started.elapsed() >= MAX_WAIT {
                return Ok(());
            }
        }
    }

    async fn evaluate(&mut self, expression: &str) -> Result<Value, String> {
        let parameters = json!({"expression": expression, "returnByValue": true});
        Ok(self.call("Runtime.evaluate", parameters).await?["result"]["value"].take())
    }

    async fn call(&mut self, method: &str, parameters: Value) -> Result<Value, String> {
        let id = self.send(method, parameters).await?;
        loop {
            let mut message = self.receive().await?;
            if message["id"] != id {
                self.handle_event(&message).await?;
            } else if let Some(error) = message["error"]["message"].as_str() {
                return Err(format!("Chromium failed: {}", shorten(error, 200)));
            } else {
                return Ok(message["result"].take());
            }
        }
    }

    async fn handle_event(&mut self, event: &Value) -> Result<(), String> {
        let request = event["params"]["requestId"].as_str().unwrap_or_default();
        match event["method"].as_str().unwrap_or_default() {
            "Network.requestWillBeSent" if self.loading.len() < MAX_REQUESTS_TRACKED => {
                self.loading.insert(request.to_owned());
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                self.loading.remove(request);
            }
            "Fetch.requestPaused" => {
                self.send("Fetch.continueRequest", json!({"requestId": request})).await?;
            }
            "Fetch.authRequired" => {
                let login =
                    self.login.take_if(|_| event["params"]["authChallenge"]["source"] == "Proxy");
                let answer = match login.as_deref().and_then(|login| login.split_once(':')) {
                    Some((user, password)) => {
                        json!({"response": "ProvideCredentials", "username": user, "password": password})
                    }
                    None => json!({"response": "CancelAuth"}),
                };
                let answer = json!({"requestId": request, "authChallengeResponse": answer});
                self.send("Fetch.continueWithAuth", answer).await?;
            }
            // An open dialog stops the page's script.
            "Page.javascriptDialogOpening" => {
                self.send("Page.handleJavaScriptDialog", json!({"accept": false})).await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn send(&mut self, method: &str, parameters: Value) -> Result<u64, String> {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.commands.write_all(format!("{message}\0").as_bytes()).await.map_err(|_| EXITED)?;
        Ok(self.last_id)
    }

    /// An event that is not valid JSON, as with half a surrogate pair in it, becomes `null`.
    async fn receive(&mut self) -> Result<Value, String> {
        let mut bytes = Vec::new();
        let mut limited = (&mut self.answers).take(MAX_TEXT_BYTES as u64);
        limited.read_until(0, &mut bytes).await.map_err(|_| EXITED)?;
        match bytes.pop() {
            Some(0) => {
                blocking(move || Ok(serde_json::from_slice(&bytes).unwrap_or_default())).await
            }
            _ if limited.limit() == 0 => Err(format!("rendered, {TOO_LARGE}")),
            _ => Err(EXITED.to_owned()),
        }
    }
}
