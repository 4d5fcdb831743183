//! Runs the extractors in child processes, so that a crash or a hang fails one document only.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;

use super::MAX_TEXT_BYTES;
use super::error::ExtractError;
use super::extract::{MAX_CPU_SECONDS, too_much_memory};
use crate::blocking;
use crate::helper::Helper;

const MAX_AT_ONCE: usize = 2;
/// Longer than the CPU limit, so that a busy machine is not mistaken for a bad document.
const MAX_WAIT: Duration = Duration::from_secs(2 * MAX_CPU_SECONDS);
/// JSON at most doubles a text that is free of control characters.
const MAX_ANSWER_BYTES: u64 = 2 * MAX_TEXT_BYTES as u64 + 4096;

pub struct ExtractorPool {
    helper: Helper,
    slots: Semaphore,
}

impl ExtractorPool {
    pub fn new(helper: &Helper) -> Self {
        Self { helper: helper.clone(), slots: Semaphore::new(MAX_AT_ONCE) }
    }

    pub async fn extract(&self, job: &str, input: &[u8]) -> Result<String, ExtractError> {
        let _slot = self.slots.acquire().await;
        let (status, answer) = tokio::time::timeout(MAX_WAIT, self.run(job, input))
            .await
            .map_err(|_| {
                ExtractError::Stopped(format!("it was not done in {} s", MAX_WAIT.as_secs()))
            })?
            .map_err(|error| {
                ExtractError::Stopped(format!("the extractor did not run ({error})"))
            })?;
        match status.signal().and_then(Signal::from_named_raw) {
            Some(Signal::XCPU) => Err(ExtractError::Excessive(format!("{MAX_CPU_SECONDS} s"))),
            // A Rust program aborts when it runs out of heap or stack.
            Some(Signal::ABORT) => Err(too_much_memory()),
            _ => blocking(move || serde_json::from_slice(&answer).map_err(|_| String::new()))
                .await
                .map_err(|_| {
                    ExtractError::Stopped(format!("the extractor was stopped ({status})"))
                })?,
        }
    }

    async fn run(&self, job: &str, input: &[u8]) -> io::Result<(ExitStatus, Vec<u8>)> {
        let mut child = self.helper.command("extract").arg(job).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (mut stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        // The child reads all its input before it answers. If it dies first, its exit status says
        // why.
        let _ = stdin.write_all(input).await;
        drop(stdin);
        let mut answer = Vec::new();
        stdout.take(MAX_ANSWER_BYTES).read_to_end(&mut answer).await?;
        Ok((child.wait().await?, answer))
    }
}
