//! The log, on standard error: lines for people, or JSON for a collector.

use std::io;

use anyhow::{Context, ensure};
use tracing::Subscriber;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, fmt, registry};

use crate::terminal;

const FORMAT: &str = "PLANCK_LOG_FORMAT";

pub fn start() -> anyhow::Result<()> {
    let format = variable(FORMAT).unwrap_or_default();
    ensure!(["", "text", "json"].contains(&&*format), "{FORMAT} must be `text` or `json`");
    let filter: Targets =
        variable("PLANCK_LOG").as_deref().unwrap_or("planck=info").parse().context("PLANCK_LOG")?;
    let lines = if is_json() {
        std::panic::set_hook(Box::new(|panic| fatal(&panic.to_string())));
        json().boxed()
    } else {
        fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false).boxed()
    };
    registry().with(lines.with_filter(filter)).init();
    Ok(())
}

pub fn is_json() -> bool {
    variable(FORMAT).is_some_and(|format| format == "json")
}

/// Reports a fatal error. It bypasses the log filter, which may itself be the cause.
pub fn fatal(text: &str) {
    if is_json() {
        tracing::subscriber::with_default(registry().with(json()), || tracing::error!("{text}"));
    } else {
        terminal::eprintln(&format!("planck: {text}"));
    }
}

fn json<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    fmt::layer().json().flatten_event(true).with_writer(io::stderr).log_internal_errors(false)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
