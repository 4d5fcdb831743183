//! The `bash` tool, and the starting of every process that the workbench runs.

pub mod capture;
pub mod environment;
mod groups;
mod jobs;
mod kill;
mod log;
pub mod running;
mod tracking;

use std::ffi::OsString;
use std::io::{self, ErrorKind, PipeWriter};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use planck_protocol::shell::{Exit, Finished, Request};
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
use tracking::Tracking;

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
    pub tracking: Option<Tracking>,
}

impl Shell {
    pub fn new(own_session: Option<Pid>, relays_tracking: bool) -> Self {
        let mut environment = crate::inherited_environment();
        environment.extend(environment::UNATTENDED.iter().map(|(k, v)| (k.into(), v.into())));
        Self {
            program: find_program("bash").unwrap_or_else(|| "/bin/sh".into()),
            environment,
            groups: Groups::new(own_session),
            jobs: Jobs::default(),
            tracking: relays_tracking.then(Tracking::new).and_then(Result::ok),
        }
    }

    pub async fn run(&self, arguments: Arguments, call: &Call, scratch: &Scratch) -> Outcome {
        arguments.check()?;
        let folder = working_folder(call, arguments.cwd.as_deref().unwrap_or("."))?;
        let spawn = || self.start(self.script(&arguments.command, &folder, call));
        if arguments.background == Some(true) {
            return self.jobs.start(&arguments, call, scratch, spawn);
        }
        let timeout = arguments.timeout.unwrap_or(DEFAULT_TIMEOUT_MS);
        let mut capture = Capture::new(call.max_bytes, scratch);
        let (end, still_running) = spawn()?.finish(Some(timeout), &call.stop, &mut capture).await;
        report(capture, &end, still_running)
    }

    /// Runs a command of the harness's own, and reports its end as data and not in words.
    pub async fn run_for_harness(
        &self,
        request: Request,
        call: &Call,
        scratch: &Scratch,
    ) -> Result<Finished, Failure> {
        if request.command.trim().is_empty() {
            return Err("The command is empty.".into());
        }
        let folder = working_folder(call, request.folder.as_deref().unwrap_or("."))?;
        let mut script = self.script(&request.command, &folder, call);
        script.envs(request.variables);
        let timeout_ms = u64::try_from(request.timeout.as_millis()).ok();
        let mut capture = Capture::new(request.max_bytes, scratch);
        let (end, _) = self.start(script)?.finish(timeout_ms, &call.stop, &mut capture).await;
        let exit = match end {
            End::Exited(Ok(status)) => match status.signal() {
                Some(signal) => Exit::Signal(signal),
                None => Exit::Code(status.code().ok_or_else(Failure::crashed)?),
            },
            End::Exited(Err(_)) => return Err(end.problem().unwrap_or_default().into()),
            End::TimedOut(_) => Exit::TimedOut,
            End::Interrupted => Exit::Interrupted,
        };
        Ok(Finished { exit, output: capture.into_output() })
    }

    /// Kills every command and all that they left behind, and starts no more.
    pub fn close(&self) {
        self.groups.close();
        self.tracking.iter().for_each(Tracking::close);
    }

    /// A process with the environment that every command gets, and with no input.
    pub fn command(&self, program: &Path, folder: &Path, call: &Call) -> Command {
        let mut command = Command::new(program);
        command.current_dir(folder).stdin(Stdio::null());
        command.env_clear().envs(self.environment.iter().map(|(name, value)| (name, value)));
        command.envs(&call.env);
        command
    }

    /// Starts `command` in a process group of its own. Without a pipe for `errors`, both streams
    /// share one, which keeps them in the order they were written.
    pub fn spawn(&self, mut command: Command, errors: Option<PipeWriter>) -> io::Result<Running> {
        let (reader, writer) = io::pipe()?;
        let output = Receiver::from_owned_fd(reader.into())?;
        command.stderr(errors.map_or_else(|| writer.try_clone(), Ok)?).stdout(writer);
        let (child, group) = self.groups.spawn(command)?;
        Ok(Running { child, group, output })
    }

    fn script(&self, script: &str, folder: &Path, call: &Call) -> Command {
        let mut command = self.command(&self.program, folder, call);
        command.args(["-c", "--", script]);
        let path = call.env.get("PATH").map(OsString::from).or_else(|| std::env::var_os("PATH"));
        if let Some((tracking, path)) = self.tracking.as_ref().zip(path) {
            command.env("PATH", tracking.search_path(&path));
        }
        command
    }

    fn start(&self, script: Command) -> Result<Running, Failure> {
        self.spawn(script, None).map_err(start_failure)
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

/// Looks in `PATH`, and then in `/bin`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    // A relative entry would let the workspace supply the program.
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let mut candidates = folders.chain(["/bin".into()]).map(|folder| folder.join(name));
    candidates.find(|file| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok())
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
