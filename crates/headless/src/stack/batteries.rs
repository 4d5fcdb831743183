//! Both ends of the link to the batteries' container, which has no settings but those it is sent.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use planck_sidecar_kit::Sidecar;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Link, Stack};
use crate::checkup::{Check, of_batteries};
use crate::{config, lock, sha256_hex};

const TOKEN: &str = "PLANCK_SIDECAR_TOKEN";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
struct Request {
    token: String,
    purpose: Purpose,
    settings: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Purpose {
    Serve,
    /// The harness has no route to the batteries' servers.
    Check,
}

/// Harnesses with the same settings share one set of batteries, and so one index and one model.
struct Host<F> {
    token: String,
    make: F,
    running: Mutex<Vec<(Value, Weak<Sidecar>)>>,
}

impl Stack {
    /// Serves the batteries to each harness that has `PLANCK_SIDECAR_TOKEN`. `make` is given what
    /// `planck_sidecar::Settings` is read from.
    pub async fn serve_batteries(
        &self,
        make: impl Fn(Value) -> io::Result<Sidecar> + Send + Sync + 'static,
    ) -> io::Result<()> {
        let token = token().map_err(io::Error::other)?;
        let (host, socket) =
            (Arc::new(Host { token, make, running: Mutex::default() }), self.batteries_socket());
        let _ = std::fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket).map_err(|error| {
            io::Error::other(format!("cannot listen on {}: {error}", socket.display()))
        })?;
        let mut connections = JoinSet::new();
        loop {
            let (stream, _) = listener.accept().await?;
            while connections.try_join_next().is_some() {}
            connections.spawn(host.clone().answer(Link(stream)));
        }
    }

    /// A stream on which batteries with these settings speak MCP.
    pub(crate) async fn connect_batteries(&self, settings: Value) -> Result<UnixStream, String> {
        self.ask(Purpose::Serve, settings).await.map(|(link, ())| link.0)
    }

    pub(crate) async fn check_batteries(&self, settings: Value) -> Result<Vec<Check>, String> {
        self.ask(Purpose::Check, settings).await.map(|(_, checks)| checks)
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        purpose: Purpose,
        settings: Value,
    ) -> Result<(Link, T), String> {
        let request = Request { token: token()?, purpose, settings };
        let asked = async {
            let (mut link, _) = Link::open::<Value>(&self.batteries_socket()).await?;
            link.send(&request).await?;
            let answer: Result<T, String> = timeout(ANSWER_TIMEOUT, link.receive()).await??;
            io::Result::Ok(answer.map(|answer| (link, answer)))
        };
        asked.await.map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                "its container is not running; start the stack's `sidecar`".to_owned()
            }
            _ => format!("its container does not answer ({error})"),
        })?
    }
}

impl<F: Fn(Value) -> io::Result<Sidecar>> Host<F> {
    async fn answer(self: Arc<Self>, mut link: Link) -> io::Result<()> {
        link.send(&json!({})).await?;
        let Request { token, purpose, settings } =
            timeout(ANSWER_TIMEOUT, link.receive()).await??;
        // By their digests, so that the time taken tells nothing of the token.
        if sha256_hex(token.as_bytes()) != sha256_hex(self.token.as_bytes()) {
            return link.send(&Err::<(), _>(format!("its container has another {TOKEN}"))).await;
        }
        if let Purpose::Check = purpose {
            return link.send(&Ok::<_, ()>(of_batteries(&settings).await)).await;
        }
        let sidecar = self.sidecar(settings);
        link.send(&sidecar.as_ref().map(drop).map_err(ToString::to_string)).await?;
        let (read, write) = link.0.into_split();
        sidecar?.serve_shared(read, write).await
    }

    fn sidecar(&self, settings: Value) -> io::Result<Arc<Sidecar>> {
        let mut running = lock(&self.running);
        running.retain(|(_, sidecar)| sidecar.strong_count() > 0);
        let mut alike = running.iter().filter(|(given, _)| *given == settings);
        if let Some(sidecar) = alike.find_map(|(_, sidecar)| sidecar.upgrade()) {
            return Ok(sidecar);
        }
        tracing::info!("starting the batteries with new settings");
        let sidecar = Arc::new((self.make)(settings.clone())?);
        running.push((settings, Arc::downgrade(&sidecar)));
        Ok(sidecar)
    }
}

fn token() -> Result<String, String> {
    config::of_process(TOKEN)
        .ok_or_else(|| format!("set {TOKEN}, the same for the harness and the sidecar"))
}
