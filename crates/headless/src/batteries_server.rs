//! The server in the batteries' container of the stack. Each harness sends it the settings to use.

use std::io;
use std::sync::{Arc, Mutex, Weak};

use planck_config::{Stack, lock, sha256_hex};
use planck_protocol::batteries::BatterySettings;
use planck_sandbox::Link;
use planck_sidecar_kit::Sidecar;
use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::doctor::of_batteries;
use crate::sidecars::{ANSWER_TIMEOUT, ContainerRequest, Purpose};

/// Harnesses with the same settings share one set of batteries, and so one index and one model.
struct Host<F> {
    stack: Stack,
    token: String,
    make: F,
    running: Mutex<Vec<(BatterySettings, Weak<Sidecar>)>>,
}

/// Serves the batteries to each harness that has `PLANCK_SIDECAR_TOKEN`. `make` is given what
/// `planck_sidecar::Settings` is read from.
pub async fn serve_batteries(
    stack: &Stack,
    make: impl Fn(Value) -> io::Result<Sidecar> + Send + Sync + 'static,
) -> io::Result<()> {
    let token = stack.sidecar_token().map_err(io::Error::other)?.to_owned();
    let host = Arc::new(Host { stack: stack.clone(), token, make, running: Mutex::default() });
    let socket = stack.batteries_socket();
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

impl<F: Fn(Value) -> io::Result<Sidecar>> Host<F> {
    async fn answer(self: Arc<Self>, mut link: Link) -> io::Result<()> {
        link.send(&json!({})).await?;
        let ContainerRequest { token, purpose, settings } =
            timeout(ANSWER_TIMEOUT, link.receive()).await??;
        // Compare digests, so that the timing reveals nothing about the token.
        if sha256_hex(token.as_bytes()) != sha256_hex(self.token.as_bytes()) {
            return link
                .send(&Err::<(), _>("its container has another PLANCK_SIDECAR_TOKEN"))
                .await;
        }
        if let Purpose::Check = purpose {
            return link.send(&Ok::<_, ()>(of_batteries(&settings, Some(&self.stack)).await)).await;
        }
        let sidecar = self.sidecar(settings);
        link.send(&sidecar.as_ref().map(drop).map_err(ToString::to_string)).await?;
        let (read, write) = link.0.into_split();
        sidecar?.serve_shared(read, write).await
    }

    fn sidecar(&self, settings: BatterySettings) -> io::Result<Arc<Sidecar>> {
        let mut running = lock(&self.running);
        running.retain(|(_, sidecar)| sidecar.strong_count() > 0);
        let mut alike = running.iter().filter(|(existing, _)| *existing == settings);
        if let Some(sidecar) = alike.find_map(|(_, sidecar)| sidecar.upgrade()) {
            return Ok(sidecar);
        }
        tracing::info!("starting the batteries with new settings");
        let sidecar = Arc::new((self.make)(json!(settings))?);
        running.push((settings, Arc::downgrade(&sidecar)));
        Ok(sidecar)
    }
}
