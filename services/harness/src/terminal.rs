//! Standard output, standard error and the log.

use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn start_logging() -> anyhow::Result<()> {
    let wanted = std::env::var("PLANCK_LOG").ok().filter(|filter| !filter.is_empty());
    let filter: Targets =
        wanted.as_deref().unwrap_or("planck=info").parse().context("PLANCK_LOG")?;
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(filter).init();
    Ok(())
}

/// A line on standard output: exact for a program, and harmless on a terminal.
pub fn say(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    let written =
        if out.is_terminal() { writeln!(out, "{}", inert(text)) } else { writeln!(out, "{text}") };
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("standard output")
        }
        _ => Ok(()),
    }
}

/// A line on standard error.
pub fn complain(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", inert(text)).as_bytes());
}

/// Models and tools can write escape sequences, which a terminal would obey.
fn inert(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}
