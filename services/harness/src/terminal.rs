//! The standard streams.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use anyhow::Context;
use rustix::termios::{QueueSelector, tcflush};
use tokio::net::unix::pipe;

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

/// The next line typed at the terminal; `None` at the end of input. It reads nothing ahead, and
/// nothing once it is dropped, so no line meant for one question can reach the next.
pub async fn read_line() -> Option<String> {
    let (mut line, mut buffer) = (Vec::new(), [0; 4096]);
    while !line.ends_with(b"\n") {
        // Registered anew, so that readiness is never stale and the read cannot block.
        let input = io::stdin().as_fd().try_clone_to_owned().ok()?;
        pipe::Receiver::from_owned_fd_unchecked(input).ok()?.readable().await.ok()?;
        let count = rustix::io::read(io::stdin(), &mut buffer).ok().filter(|count| *count > 0)?;
        line.extend(&buffer[..count]);
    }
    Some(String::from_utf8_lossy(&line).into_owned())
}

/// Drops all that has been typed and not read.
pub fn discard_typed() {
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
}

/// On one line, with an escape for each character that does not show or that moves others.
pub fn spelled_out(text: &str) -> String {
    let spell = |c: char| match c {
        '"' | '\'' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(spell).collect()
}

/// Models and tools can write escape sequences, which a terminal would obey.
fn inert(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}
