//! Makes a prompt of the command line's words and of what is piped in.

use std::io::{self, BufRead, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, ensure};
use planck_headless::MAX_PROMPT_BYTES;
use tokio::sync::oneshot;

use crate::terminal;

/// A pipe that is silent for so long may never be written to, as under `ssh` or a CI runner.
const PATIENCE: Duration = Duration::from_secs(3);

/// Standard input, read on a thread of its own, so that the program can end without it.
pub struct Pipe {
    /// Fires at the first byte, or at the end of input.
    has_begun: oneshot::Receiver<()>,
    text: oneshot::Receiver<anyhow::Result<String>>,
}

/// The prompt, and standard input if that is open but has given nothing yet.
pub async fn gather(words: &[String]) -> anyhow::Result<(Option<String>, Option<Pipe>)> {
    if words.is_empty() {
        return Ok((None, None));
    }
    if asks_for_input(words) || io::stdin().is_terminal() {
        return Ok((Some(read_prompt(words)?), None));
    }
    let (typed, mut pipe) = (words.join(" "), Pipe::open());
    match tokio::time::timeout(PATIENCE, &mut pipe.has_begun).await {
        Ok(_) => Ok((Some(join(&typed, &pipe.text.await??)?), None)),
        Err(_) => Ok((Some(join(&typed, "")?), Some(pipe))),
    }
}

impl Pipe {
    fn open() -> Self {
        let ((begin, has_begun), (end, text)) = (oneshot::channel(), oneshot::channel());
        std::thread::spawn(move || {
            // An error comes again with the next read.
            let _ = io::stdin().lock().fill_buf();
            let _ = begin.send(());
            let _ = end.send(read_to_end());
        });
        Self { has_begun, text }
    }

    /// A second prompt, if a slow command has written to standard input since the run began.
    pub async fn late_prompt(mut self) -> anyhow::Result<Option<String>> {
        if self.has_begun.try_recv().is_err() {
            terminal::complain(
                "Standard input is open but has given nothing, so the answer is to the prompt \
                 alone. To wait for a slow command, end the prompt with `-`. To skip the wait, \
                 add `< /dev/null`.",
            );
            return Ok(None);
        }
        let piped = self.text.await??;
        let heading = "The input that was piped in with my prompt has only now arrived. \
                       Answer that prompt again, with this input:";
        (!piped.trim().is_empty()).then(|| join(heading, &piped)).transpose()
    }
}

/// Whether the last word is `-`, which stands for standard input.
pub fn asks_for_input(words: &[String]) -> bool {
    words.last().is_some_and(|word| word == "-")
}

/// The words, with all of standard input in place of a last `-`.
pub fn read_prompt(words: &[String]) -> anyhow::Result<String> {
    match asks_for_input(words) {
        true => join(&words[..words.len() - 1].join(" "), &read_to_end()?),
        false => join(&words.join(" "), ""),
    }
}

fn join(typed: &str, piped: &str) -> anyhow::Result<String> {
    let parts = Vec::from_iter([typed, piped].into_iter().filter(|it| !it.trim().is_empty()));
    let prompt = parts.join("\n\n");
    ensure!(!prompt.is_empty(), "the prompt is empty");
    ensure!(prompt.len() <= MAX_PROMPT_BYTES, "the prompt is too large: the limit is 4 MB");
    Ok(prompt)
}

fn read_to_end() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let mut input = io::stdin().take(MAX_PROMPT_BYTES as u64 + 1);
    match input.read_to_end(&mut bytes) {
        // `nohup` puts a file that cannot be read in place of the terminal.
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::BADF.raw_os_error()) => {}
        read => drop(read.context("standard input")?),
    }
    ensure!(bytes.len() <= MAX_PROMPT_BYTES, "the prompt is too large: the limit is 4 MB");
    let text = String::from_utf8(bytes).context("the prompt on standard input is not UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
