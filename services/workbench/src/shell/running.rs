//! Follows a started command to its end, passing its output on.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use super::groups::Group;
use crate::call::INTERRUPTED;

const CHUNK: usize = 64 * 1024;
/// How long to listen once the shell is gone, if something else still holds its output open.
const DRAIN: Duration = Duration::from_millis(100);
pub const STILL_RUNNING: &str =
    "A background process is still running. To see its later output, redirect that to a file.";

/// A started command. Dropping this kills it.
pub struct Running {
    pub child: Child,
    pub group: Group,
    pub output: Receiver,
}

/// Where a command's output goes.
pub trait Sink {
    /// Whether to yield to other tasks after each chunk, so that a flood of output does not delay
    /// them.
    const YIELDS: bool = false;

    fn push(&mut self, bytes: &[u8]);
}

pub enum End {
    Exited(io::Result<ExitStatus>),
    TimedOut(u64),
    Interrupted,
}

impl Running {
    /// Returns how the command ended, and whether it left a process that holds its output open.
    pub async fn finish(
        self,
        timeout_ms: Option<u64>,
        stop: &CancellationToken,
        sink: &mut impl Sink,
    ) -> (End, bool) {
        let Self { mut child, group, mut output } = self;
        let listen = async {
            read_to_end(&mut output, sink).await;
            // A command may close its output and work on.
            std::future::pending().await
        };
        let expire = async {
            let Some(ms) = timeout_ms else { return std::future::pending().await };
            tokio::time::sleep(Duration::from_millis(ms)).await;
            ms
        };
        let end = tokio::select! {
            biased;
            status = child.wait() => End::Exited(status),
            () = stop.cancelled() => End::Interrupted,
            ms = expire => End::TimedOut(ms),
            never = listen => never,
        };
        match end {
            End::Exited(Ok(_)) => group.release(),
            _ => drop(group),
        }
        read_pending(&output, sink);
        let held_open = tokio::time::timeout(DRAIN, read_to_end(&mut output, sink)).await.is_err();
        if held_open {
            // Closing the pipe would kill the writer, and leaving it unread would block it.
            tokio::spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });
        }
        let still_running = held_open && matches!(end, End::Exited(_));
        (end, still_running)
    }
}

/// Reads until every writer has closed the pipe. Dropping the future loses nothing.
pub async fn read_to_end<S: Sink>(pipe: &mut Receiver, sink: &mut S) {
    let mut chunk = Vec::with_capacity(CHUNK);
    while let Ok(1..) = pipe.read_buf(&mut chunk).await {
        sink.push(&chunk);
        chunk.clear();
        if S::YIELDS {
            tokio::task::yield_now().await;
        }
    }
}

/// Takes what is in the pipe now, so that on a busy machine no deadline can lose it.
pub fn read_pending(pipe: &Receiver, sink: &mut impl Sink) {
    let mut pending = vec![0; rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize];
    if let Ok(count) = rustix::io::read(pipe, &mut pending[..]) {
        sink.push(&pending[..count]);
    }
}

impl End {
    pub fn problem(&self) -> Option<String> {
        Some(match self {
            Self::Exited(Ok(status)) => match (status.code(), status.signal()) {
                (Some(0), _) => return None,
                (Some(code), _) => format!("The command failed with exit code {code}."),
                (None, signal) => format!("The command was killed by signal {}.", signal?),
            },
            Self::Exited(Err(error)) => format!("The command's exit status was lost: {error}."),
            Self::TimedOut(ms) => format!(
                "The command timed out after {ms} ms and was killed; it may have had effects. \
                 If it needs longer, raise `timeout`."
            ),
            Self::Interrupted => INTERRUPTED.into(),
        })
    }

    /// Whether somebody asked the command to stop.
    pub fn was_requested(&self) -> bool {
        match self {
            Self::Exited(Ok(status)) => {
                // A shell reports a child's death by signal as 128 plus the signal.
                let signal = status.signal().or(status.code().map(|code| code - 128));
                [Signal::TERM, Signal::INT].iter().any(|stop| Some(stop.as_raw()) == signal)
            }
            Self::Interrupted => true,
            Self::Exited(Err(_)) | Self::TimedOut(_) => false,
        }
    }
}
