//! Turns HTML into Markdown, in a confined child process.

pub mod article;
mod boilerplate;
mod code;
mod markdown;
mod tidy;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;
use url::Url;

use super::{MAX_TEXT_BYTES, without_credentials};
use crate::blocking;
use crate::helper::Helper;

/// With fewer bytes of text than this, a page counts as empty.
pub const LITTLE_TEXT: usize = 80;
const MAX_MEMORY_BYTES: u64 = 2 << 30;
const MAX_CPU_SECONDS: u64 = 30;
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_AT_ONCE: usize = 2;
const TOO_COMPLEX: &str = "its HTML is too complex to convert. Look for another form of the page";

#[derive(Serialize, Deserialize)]
pub struct Readable {
    pub title: String,
    pub markdown: String,
    /// Text that seemed to surround the content was left out.
    pub is_partial: bool,
    /// The page has scripts, and either almost no text or a sign that the scripts load the content.
    pub needs_scripts: bool,
}

pub struct Converter {
    helper: Helper,
    slots: Semaphore,
}

impl Converter {
    pub fn new(helper: &Helper) -> Self {
        Self { helper: helper.clone(), slots: Semaphore::new(MAX_AT_ONCE) }
    }

    pub async fn convert(&self, url: &Url, html: String, whole: bool) -> Result<Readable, String> {
        let _slot = self.slots.acquire().await;
        let answer = tokio::time::timeout(
            TIMEOUT,
            self.ask(format!("{whole} {}\n{html}", without_credentials(url))),
        );
        let answer = answer.await.map_err(|_| TOO_COMPLEX)?;
        let answer = answer.map_err(|error| format!("the HTML converter failed: {error}"))?;
        // A child that went past a limit leaves no answer, or part of one.
        blocking(move || serde_json::from_slice(&answer).map_err(|_| TOO_COMPLEX)?).await
    }

    async fn ask(&self, question: String) -> io::Result<Vec<u8>> {
        let mut child = self.helper.command("readable").spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (mut input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(question.as_bytes()).await?;
        drop(input);
        let mut answer = Vec::new();
        output.take(MAX_TEXT_BYTES as u64).read_to_end(&mut answer).await?;
        child.kill().await?;
        Ok(answer)
    }
}

/// Reads a line that says whether the whole page is wanted and gives its address, and then its
/// HTML. Writes a `Result<Readable, String>`.
pub fn run_helper(_arguments: &[OsString]) -> ExitCode {
    crate::confine::confine(MAX_MEMORY_BYTES, MAX_CPU_SECONDS);
    let answer = || {
        let question = io::read_to_string(io::stdin()).ok()?;
        let (line, html) = question.split_once('\n')?;
        let (whole, url) = line.split_once(' ')?;
        let page = article::read(&Url::parse(url).ok()?, html, whole.parse().ok()?);
        let answer = serde_json::to_vec(&page).ok()?;
        io::stdout().write_all(&answer).and_then(|()| io::stdout().flush()).ok()
    };
    answer().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
