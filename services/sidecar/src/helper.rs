//! Child processes, for work that may crash, hang or take much memory.

use std::ffi::OsString;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;

use crate::{documents, semantic, web};

/// Makes the commands that start helper processes.
#[derive(Clone)]
pub(crate) struct Helper(Arc<dyn Fn() -> Command + Send + Sync>);

impl Helper {
    pub fn new(command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        Self(Arc::new(command))
    }

    /// The command for `job`, with pipes for its input and output, and no environment.
    pub fn command(&self, job: &str) -> tokio::process::Command {
        let mut command = tokio::process::Command::from((self.0)());
        command.arg(job).env_clear().kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        command
    }
}

/// Does the job of a child process that [`batteries`](crate::batteries) started with these
/// `arguments`. Call it before any thread starts, and exit with its result.
pub fn run_helper(arguments: &[OsString]) -> ExitCode {
    match arguments.split_first().and_then(|(job, rest)| Some((job.to_str()?, rest))) {
        Some(("extract", rest)) => documents::run_helper(rest),
        Some(("embed", rest)) => semantic::run_helper(rest),
        Some(("readable", rest)) => web::run_helper(rest),
        _ => ExitCode::from(2),
    }
}
