//! Time and memory against a model that answers at once, beside codex if `PLANCK_BENCH_CODEX`
//! names its program.
//!
//! Run with `cargo bench -p planck --bench speed [-- PART...]`. Linux only: it reads /proc.

mod crowd;
mod model;
mod process;
mod server;
mod shell;
mod soak;
mod subject;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, getrlimit, setrlimit};

const USUAL_PARTS: [&str; 6] = ["prompt", "rounds", "idle", "stored", "half-crowd", "crowd"];
const CODEX: &str = "PLANCK_BENCH_CODEX";
const OFFLINE: &str = "PLANCK_BENCH_OFFLINE";

fn main() -> Result<()> {
    let codex = std::env::var_os(CODEX);
    if codex.is_some() && std::env::var_os(OFFLINE).is_none() {
        // With only loopback, nothing that the peer might ask of the internet is in its figures.
        let mut again = Command::new("bwrap");
        again.args(["--dev-bind", "/", "/", "--unshare-net"]).args(std::env::args_os());
        return Err(again.env(OFFLINE, "1").exec()).context("bubblewrap is needed");
    }
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;

    let mut parts: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    if parts.is_empty() {
        parts = USUAL_PARTS.map(str::to_owned).into();
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    for part in parts {
        let subjects = subject::all(codex.clone())?;
        match &*part {
            "prompt" => shell::one_prompt(&subjects)?,
            "rounds" => shell::rounds(&subjects)?,
            "idle" => runtime.block_on(server::idle(&subjects[0]))?,
            "stored" => runtime.block_on(server::stored(&subjects[0]))?,
            "crowd" => runtime.block_on(crowd::run(&subjects[0], 1_000))?,
            "half-crowd" => runtime.block_on(crowd::run(&subjects[0], 500))?,
            "soak" => runtime.block_on(soak::run(&subjects[0]))?,
            other => bail!("there is no part `{other}`: choose among {USUAL_PARTS:?} and soak"),
        }
    }
    Ok(())
}

fn report(what: &str, figure: f64, unit: &str) {
    println!("{what:<58}{figure:>10.2} {unit}");
}

/// In milliseconds.
fn percentile(times: &[Duration], percent: usize) -> f64 {
    let mut times = times.to_vec();
    times.sort();
    times[times.len() * percent / 100].as_secs_f64() * 1e3
}

fn median(times: &[Duration]) -> f64 {
    percentile(times, 50)
}
