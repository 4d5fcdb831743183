//! Graceful shutdown: the server refuses new work, lets running work reach a safe point, and
//! closes.

use std::time::Duration;

use futures::future::OptionFuture;
use planck_headless::unstable::Backend;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub const REFUSAL: &str =
    "Planck is shutting down, and has not taken this; send it again when it is back";

#[derive(clap::Args, PartialEq)]
pub struct Grace {
    /// After SIGTERM, how long running tools and model requests may take to end
    #[arg(long = "grace", value_name = "SECONDS", default_value_t = 7)]
    seconds: u32,
}

#[derive(Clone, Default)]
pub struct Stop {
    /// Cancelled when shutdown starts. New work is refused from then on.
    pub started: CancellationToken,
    /// Cancelled when shutdown has finished, which ends the event streams.
    pub finished: CancellationToken,
    /// The requests in flight that change something. Shutdown waits for them.
    pub write_requests: TaskTracker,
}

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// Comes when the terminal is closed.
    hangup: Option<Signal>,
}

impl Grace {
    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }
}

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        let (interrupt, terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let hangup = (!is_hangup_ignored()).then(|| signal(SignalKind::hangup())).transpose()?;
        Ok(Self { interrupt, terminate, hangup })
    }

    /// Waits for a signal, and returns the grace period: `grace` for SIGTERM, and zero for the
    /// others.
    pub async fn next(&mut self, grace: Duration) -> Duration {
        let hangup = OptionFuture::from(self.hangup.as_mut().map(Signal::recv));
        tokio::select! {
            _ = self.interrupt.recv() => Duration::ZERO,
            Some(_) = hangup => Duration::ZERO,
            _ = self.terminate.recv() => grace,
        }
    }
}

impl Stop {
    pub async fn shut_down(&self, planck: &Backend, grace: Duration, signals: &mut Signals) {
        self.started.cancel();
        self.write_requests.close();
        if !grace.is_zero() {
            let cut = "what still runs is cut off, and is not run again";
            tokio::select! {
                _ = async { tokio::join!(planck.wind_down(), self.write_requests.wait()) } => {}
                () = sleep(grace) => tracing::warn!("the grace is over: {cut}"),
                _ = signals.next(grace) => tracing::warn!("told to stop at once: {cut}"),
            }
        }
        // Children end with this process in any case.
        tokio::select! {
            () = planck.shutdown() => {}
            _ = signals.next(grace) => {}
        }
        self.finished.cancel();
    }
}

/// `nohup` starts a program with SIGHUP ignored. Listening for the signal would undo that.
fn is_hangup_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    // The lowest bit is SIGHUP's. If the mask cannot be read, leave the signal's handling
    // unchanged.
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).is_none_or(|it| it & 1 == 1)
}
