//! Makes a prompt of the command line's words and of what is piped in.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, ensure};
use planck_headless::unstable::MAX_PROMPT_BYTES;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::terminal;

/// A pipe that is silent for so long may never be written to, as under `ssh` or a CI runner.
const FIRST_WAIT: Duration = Duration::from_secs(3);
/// A command that has begun to write may pause, as a build does, but it may also never end.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const CHUNK_BYTES: usize = 8192;
const TOO_LARGE: &str = "the prompt is too large: the limit is 4 MB";
const NOT_UTF8: &str = "the prompt on standard input is not UTF-8";

/// Standard input, read on a thread of its own, so that the program can end without it.
pub struct Pipe {
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    /// The bytes that have been read and are not yet in a prompt.
    bytes: Vec<u8>,
    is_open: bool,
}

/// The prompt, and standard input if that is still open.
pub async fn gather(words: &[String]) -> anyhow::Result<(Option<String>, Option<Pipe>)> {
    if words.is_empty() {
        return Ok((None, None));
    }
    if asks_for_input(words) || io::stdin().is_terminal() {
        return Ok((Some(read_prompt(words)?), None));
    }
    let mut pipe = Pipe::open();
    let prompt = join(&words.join(" "), &pipe.take(FIRST_WAIT).await?)?;
    Ok((Some(prompt), pipe.is_open.then_some(pipe)))
}

impl Pipe {
    fn open() -> Self {
        let (sender, chunks) = mpsc::channel(MAX_PROMPT_BYTES / CHUNK_BYTES);
        std::thread::spawn(move || {
            let mut buffer = [0; CHUNK_BYTES];
            loop {
                let chunk = match io::stdin().read(&mut buffer) {
                    Ok(0) => return,
                    read => read.map(|length| buffer[..length].to_vec()),
                };
                if sender.blocking_send(chunk).is_err() {
                    return;
                }
            }
        });
        Self { chunks, bytes: Vec::new(), is_open: true }
    }

    /// A second prompt, if a slow command has written to standard input since the run began.
    pub async fn late_prompt(mut self) -> anyhow::Result<Option<String>> {
        let piped = self.take(Duration::ZERO).await?;
        if self.is_open {
            terminal::eprintln(
                "Standard input has not ended, so the answer lacks whatever is still to come. To \
                 wait for a slow command, end the prompt with `-`. To read nothing, add `< /dev/null`.",
            );
        }
        let heading = "More of the input that was piped in with my prompt has now arrived. \
                       Answer that prompt again, with this input too:";
        (!piped.trim().is_empty()).then(|| join(heading, &piped)).transpose()
    }

    /// Reads until the input ends or pauses. `wait` is the timeout for the first bytes.
    async fn take(&mut self, mut wait: Duration) -> anyhow::Result<String> {
        while self.is_open
            && let Ok(chunk) = timeout(wait, self.chunks.recv()).await
        {
            self.is_open = chunk.is_some();
            self.bytes.extend(chunk.transpose().context("standard input")?.unwrap_or_default());
            ensure!(self.bytes.len() <= MAX_PROMPT_BYTES, TOO_LARGE);
            wait = LONGEST_PAUSE;
        }
        // A pause may split a UTF-8 character. Its first bytes are then kept for the next call.
        let whole = match str::from_utf8(&self.bytes) {
            Err(error) if self.is_open && error.error_len().is_none() => error.valid_up_to(),
            _ => self.bytes.len(),
        };
        let text = String::from_utf8(self.bytes.drain(..whole).collect()).context(NOT_UTF8)?;
        Ok(match self.is_open && !text.is_empty() {
            true => text + "\n[The input has paused here, and may be incomplete.]",
            false => text,
        })
    }
}

/// Whether the last word is `-`, which stands for standard input.
pub fn asks_for_input(words: &[String]) -> bool {
    words.last().is_some_and(|word| word == "-")
}

/// The words, with all of standard input in place of a last `-`.
pub fn read_prompt(words: &[String]) -> anyhow::Result<String> {
    if !asks_for_input(words) {
        return join(&words.join(" "), "");
    }
    let mut input = io::stdin().take(MAX_PROMPT_BYTES as u64 + 1);
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes).context("standard input")?;
    ensure!(bytes.len() <= MAX_PROMPT_BYTES, TOO_LARGE);
    join(&words[..words.len() - 1].join(" "), &String::from_utf8(bytes).context(NOT_UTF8)?)
}

fn join(typed: &str, piped: &str) -> anyhow::Result<String> {
    let parts = [typed, piped.trim_start_matches('\u{feff}')];
    let prompt = Vec::from_iter(parts.into_iter().filter(|it| !it.trim().is_empty())).join("\n\n");
    ensure!(!prompt.is_empty(), "the prompt is empty");
    ensure!(prompt.len() <= MAX_PROMPT_BYTES, TOO_LARGE);
    Ok(prompt)
}
