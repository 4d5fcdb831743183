//! Reads a secret from a pipe, or from a terminal that does not show it.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Context, ensure};
use planck_headless::Error;
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};

use crate::terminal;

/// More than any secret may have, so that a longer one is refused and never cut.
const MAX_INPUT_BYTES: u64 = 64 << 10;
/// A terminal silently truncates a line at this length.
const MAX_TYPED_BYTES: usize = if cfg!(target_os = "linux") { 4_095 } else { 1_023 };

pub async fn read_value() -> anyhow::Result<String> {
    const UNREADABLE: &str = "cannot read the value as text";
    if !io::stdin().is_terminal() {
        return io::read_to_string(io::stdin().take(MAX_INPUT_BYTES)).context(UNREADABLE);
    }
    // Listen for signals first, so that Ctrl-C cannot leave the terminal with its echo off.
    let stop = crate::stop_signal()?;
    let _hidden = EchoGuard::start()?;
    terminal::eprintln("Paste the value, which is not shown, and press Enter:");
    let line = tokio::task::spawn_blocking(|| io::stdin().lock().lines().next().transpose());
    let line = tokio::select! {
        line = line => line?.context(UNREADABLE)?.unwrap_or_default(),
        () = stop => return Err(Error::Interrupted.into()),
    };
    ensure!(
        line.len() < MAX_TYPED_BYTES && rustix::io::ioctl_fionread(io::stdin())? == 0,
        "a prompt takes one short line, so nothing was saved; pipe this in, as in `planck secret set NAME < file`"
    );
    Ok(line)
}

/// Turns the terminal's echo off, and restores the earlier settings when dropped.
struct EchoGuard(Termios);

impl EchoGuard {
    fn start() -> io::Result<Self> {
        let earlier = tcgetattr(io::stdin())?;
        let mut hidden = earlier.clone();
        hidden.local_modes.remove(LocalModes::ECHO);
        tcsetattr(io::stdin(), OptionalActions::Now, &hidden)?;
        Ok(Self(earlier))
    }
}

impl Drop for EchoGuard {
    /// Unread input is dropped, or the shell would run the further lines of a paste.
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
    }
}
