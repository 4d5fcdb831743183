//! The harness's end of the link to the batteries' container, which has no settings but those that
//! it is sent.

use std::io::{self, ErrorKind};
use std::time::Duration;

use planck_config::Stack;
use planck_protocol::batteries::BatterySettings;
use planck_protocol::check::Check;
use planck_sandbox::Link;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::net::UnixStream;
use tokio::time::timeout;

pub(crate) const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub token: String,
    pub purpose: Purpose,
    pub settings: BatterySettings,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    Serve,
    /// The harness has no route to the batteries' servers, and so cannot check them itself.
    Check,
}

/// A stream on which batteries with these settings speak MCP.
pub(super) async fn connect(
    stack: &Stack,
    settings: BatterySettings,
) -> Result<UnixStream, String> {
    ask(stack, Purpose::Serve, settings).await.map(|(link, ())| link.0)
}

pub(crate) async fn check_batteries(
    stack: &Stack,
    settings: BatterySettings,
) -> Result<Vec<Check>, String> {
    ask(stack, Purpose::Check, settings).await.map(|(_, checks)| checks)
}

async fn ask<T: DeserializeOwned>(
    stack: &Stack,
    purpose: Purpose,
    settings: BatterySettings,
) -> Result<(Link, T), String> {
    let request = Request { token: stack.sidecar_token()?.to_owned(), purpose, settings };
    let asked = async {
        let (mut link, _) = Link::open::<Value>(&stack.batteries_socket()).await?;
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
