//! The `bash` tool.

mod capture;
pub mod environment;
mod groups;
mod kill;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::fs::Access;
use rustix::process::Pid;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use crate::call::{Call, Failure, INTERRUPTED, Outcome, Reply};
use crate::paths;
use crate::scratch::Scratch;
use capture::Capture;
use groups::{Group, Groups};

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
/// How long to listen once the shell is gone, if something else still holds its output open.
const DRAIN: Duration = Duration::from_millis(100);
const STILL_RUNNING: &str =
    "A background process is still running. To see its later output, redirect that to a file.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    command: String,
    /// Default: the workspace
    cwd: Option<String>,
    /// Milliseconds. Default: 120000
    timeout: Option<u64>,
    #[schemars(skip)]
    background: Option<bool>,
}

pub struct Shell {
    /// Absolute, because a program that has to be looked up is started with a slow `fork`.
    program: PathBuf,
    environment: Vec<(OsString, OsString)>,
    groups: Groups,
}

enum End {
    Exited(io::Result<ExitStatus>),
    TimedOut(u64),
    Interrupted,
}

impl Shell {
    pub fn new(own_session: Option<Pid>) -> Self {
        let mut environment = environment::inherited_environment();
        environment.extend(environment::UNATTENDED.iter().map(|(k, v)| (k.into(), v.into())));
        Self { program: find_shell(), environment, groups: Groups::new(own_session) }
    }

    pub async fn run(&self, arguments: Arguments, call: &Call, scratch: &Scratch) -> Outcome {
        arguments.check()?;
        let folder = working_folder(call, arguments.cwd.as_deref().unwrap_or("."))?;
        let (mut child, group, mut output) =
            self.start(&arguments.command, &folder).map_err(start_failure)?;
        let timeout = arguments.timeout.unwrap_or(DEFAULT_TIMEOUT_MS);
        let mut capture = Capture::new(call.max_bytes, scratch);
        let listen = async {
            capture.read_to_end(&mut output).await;
            // A command may close its output and work on.
            std::future::pending().await
        };
        let end = tokio::select! {
            biased;
            status = child.wait() => End::Exited(status),
            () = call.stop.cancelled() => End::Interrupted,
            () = tokio::time::sleep(Duration::from_millis(timeout)) => End::TimedOut(timeout),
            never = listen => never,
        };
        match end {
            End::Exited(Ok(_)) => group.release(),
            _ => drop(group),
        }
        capture.read_pending(&output);
        let held_open =
            tokio::time::timeout(DRAIN, capture.read_to_end(&mut output)).await.is_err();
        if held_open {
            // Closing the pipe would kill the writer, and leaving it unread would block it.
            tokio::spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });
        }
        report(capture, &end, held_open && matches!(end, End::Exited(_)))
    }

    /// Kills every command and all that they left behind, and starts no more.
    pub fn close(&self) {
        self.groups.close();
    }

    fn start(&self, script: &str, folder: &Path) -> io::Result<(Child, Group, Receiver)> {
        // One pipe for both streams keeps them in the order they were written.
        let (reader, writer) = io::pipe()?;
        let output = Receiver::from_owned_fd(reader.into())?;
        let mut command = Command::new(&self.program);
        command.args(["-c", "--", script]).current_dir(folder);
        command.env_clear().envs(self.environment.iter().map(|(name, value)| (name, value)));
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let (child, group) = self.groups.spawn(command)?;
        Ok((child, group, output))
    }
}

impl Arguments {
    fn check(&self) -> Result<(), &'static str> {
        if self.background == Some(true) {
            Err("`background` is not supported, and nothing ran. Use `COMMAND > FILE 2>&1 &`.")
        } else if self.command.trim().is_empty() {
            Err("`command` is empty. Give the command to run.")
        } else if self.timeout == Some(0) {
            Err("`timeout` must be at least 1 millisecond. Leave it out for 2 minutes.")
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

fn start_failure(error: io::Error) -> String {
    let advice = match error.kind() {
        ErrorKind::ArgumentListTooLong => "Save the command as a script with write, and run that.",
        _ => "Check `command` and `cwd`, then try again.",
    };
    format!("The command was not started: {error}. {advice}")
}

fn report(capture: Capture, end: &End, still_running: bool) -> Outcome {
    let problem = end.problem();
    let notes: Vec<_> =
        problem.as_deref().into_iter().chain(still_running.then_some(STILL_RUNNING)).collect();
    let text = capture.finish(&notes.join(" "));
    if problem.is_some() { Err(text.into()) } else { Ok(Reply::Text(text)) }
}

impl End {
    fn problem(&self) -> Option<String> {
        Some(match self {
            Self::Exited(Ok(status)) => match (status.code(), status.signal()) {
                (Some(0), _) => return None,
                (Some(code), _) => format!("The command failed with exit code {code}."),
                (None, signal) => format!("The command was killed by signal {}.", signal?),
            },
            Self::Exited(Err(error)) => format!("The command's exit status was lost: {error}."),
            Self::TimedOut(ms) => format!(
                "The command timed out after {ms} ms and was killed; it may have had effects. \
                 If it needs longer, raise `timeout`."
            ),
            Self::Interrupted => INTERRUPTED.into(),
        })
    }
}
