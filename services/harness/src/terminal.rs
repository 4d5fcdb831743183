//! The standard streams, and text that was written for a terminal.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::LazyLock;

use anyhow::Context;
use regex::Regex;
use rustix::termios::{QueueSelector, tcflush};
use tokio::net::unix::pipe;

/// Matches ANSI escape sequences. No pattern spans lines, so a truncated sequence cannot swallow
/// the text after it.
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        // Colours and movements.
        r"\x1b\[[0-?]*[ -/]*[@-~]",
        // Titles, links and other strings, up to their terminator.
        r"\x1b[\]PX^_][^\x07\x1b\n]*(\x07|\x1b\\)",
        // Short ones, such as a choice of character set.
        r"\x1b[ -/]*[0-~]",
    ];
    Regex::new(&kinds.join("|")).expect("the pattern is valid")
});

/// Prints a line on standard output. Control characters are replaced only if that is a terminal.
pub fn println(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    let written = if out.is_terminal() {
        writeln!(out, "{}", replace_controls(text))
    } else {
        writeln!(out, "{text}")
    };
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("standard output")
        }
        _ => Ok(()),
    }
}

/// Prints a line on standard error, with control characters replaced.
pub fn eprintln(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", replace_controls(text)).as_bytes());
}

/// The next line typed at the terminal; `None` at the end of input. It reads nothing ahead, and
/// nothing once it is dropped, so no line meant for one question can reach the next.
pub async fn read_line() -> Option<String> {
    let (mut line, mut buffer) = (Vec::new(), [0; 4096]);
    while !line.ends_with(b"\n") {
        // Registered again for each read, so that readiness is never stale and the read cannot
        // block.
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

/// Escapes line breaks, and each character that is invisible or reorders its neighbours.
pub fn escape_invisible(text: &str) -> String {
    let spell = |c: char| match c {
        '"' | '\'' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(spell).collect()
}

/// Strips ANSI escapes from a tool's output. Some programs use colour whatever `NO_COLOR` says.
pub fn without_escapes(text: &str) -> Cow<'_, str> {
    if text.contains('\x1b') { ESCAPES.replace_all(text, "") } else { text.into() }
}

/// Models and tools can write escape sequences, which a terminal would obey.
fn replace_controls(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}
