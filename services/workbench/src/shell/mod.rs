//! The `bash` tool.

mod capture;
pub mod environment;
mod groups;
mod jobs;
mod kill;
mod log;
mod running;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::fs::Access;
use rustix::process::Pid;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;

use crate::call::{Call, Failure, Outcome, Reply};
use crate::paths;
use crate::scratch::Scratch;
use capture::Capture;
use groups::Groups;
use jobs::Jobs;
use running::{End, Running, STILL_RUNNING};

const DEFAULT_TIMEOUT_MS: u64 = 120_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    command: String,
    /// Default: the workspace
    cwd: Option<String>,
    /// Milliseconds. Default: 120000
    timeout: Option<u64>,
    /// Return now; get a notice when it ends
    background: Option<bool>,
}

pub struct Shell {
    /// Absolute, because a program that has to be looked up is started with a slow `fork`.
    program: PathBuf,
    environment: Vec<(OsString, OsString)>,
    groups: Groups,
    pub jobs: Jobs,
}

impl Shell {
    pub fn new(own_session: Option<Pid>) -> Self {
        let mut environment = crate::inherited_environment();
        environment.extend(environment::UNATTENDED.iter().map(|(k, v)| (k.into(), v.into())));
        Self {
            program: find_shell(),
            environment,
            groups: Groups::new(own_session),
            jobs: Jobs::default(),
        }
    }

    pub async fn run(&self, arguments: Arguments, call: &Call, scratch: &Scratch) -> Outcome {
        arguments.check()?;
        let folder = working_folder(call, arguments.cwd.as_deref().unwrap_or("."))?;
        let spawn = || self.start(&arguments.command, &folder, call).map_err(start_failure);
        if arguments.background == Some(true) {
            return self.jobs.start(&arguments, call, scratch, spawn);
        }
        let timeout = arguments.timeout.unwrap_or(DEFAULT_TIMEOUT_MS);
        let mut capture = Capture::new(call.max_bytes, scratch);
        let (end, still_running) = spawn()?.finish(Some(timeout), &call.stop, &mut capture).await;
        report(capture, &end, still_running)
    }

    /// Kills every command and all that they left behind, and starts no more.
    pub fn close(&self) {
        self.groups.close();
    }

    fn start(&self, script: &str, folder: &Path, call: &Call) -> io::Result<Running> {
        // One pipe for both streams keeps them in the order they were written.
        let (reader, writer) = io::pipe()?;
        let output = Receiver::from_owned_fd(reader.into())?;
        let mut command = Command::new(&self.program);
        command.args(["-c", "--", script]).current_dir(folder);
        command.env_clear().envs(self.environment.iter().map(|(name, value)| (name, value)));
        command.envs(&call.env);
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let (child, group) = self.groups.spawn(command)?;
        Ok(Running { child, group, output })
    }
}

impl Arguments {
    fn check(&self) -> Result<(), &'static str> {
        if self.command.trim().is_empty() {
            Err("`command` is empty. Give the command to run.")
        } else if self.timeout == Some(0) {
            Err("`timeout` must be at least 1 millisecond. Leave it out for the default.")
        } else {
            Ok(())
        }
    }
}

fn find_shell() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    // A relative entry would let the workspace supply the shell.
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let mut candidates = folders.chain(["/bin".into()]).map(|folder| folder.join("bash"));
    candidates
        .find(|bash| bash.is_file() && rustix::fs::access(bash, Access::EXEC_OK).is_ok())
        .unwrap_or_else(|| "/bin/sh".into())
}

fn working_folder(call: &Call, given: &str) -> Result<PathBuf, Failure> {
    let folder = paths::resolve(call, given)?;
    if folder.is_dir() {
        return Ok(folder);
    }
    Err(format!("`{}` is not a folder. Set `cwd` to one that exists.", folder.display()).into())
}

fn start_failure(error: io::Error) -> Failure {
    let advice = match error.kind() {
        ErrorKind::ArgumentListTooLong => "Save the command as a script with write, and run that.",
        _ => "Check `command` and `cwd`, then try again.",
    };
    format!("The command was not started: {error}. {advice}").into()
}

fn report(capture: Capture, end: &End, still_running: bool) -> Outcome {
    let problem = end.problem();
    let notes: Vec<_> =
        problem.as_deref().into_iter().chain(still_running.then_some(STILL_RUNNING)).collect();
    let text = capture.finish(&notes.join(" "));
    if problem.is_some() { Err(text.into()) } else { Ok(Reply::Text(text)) }
}
