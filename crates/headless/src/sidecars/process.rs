//! A sidecar's program, and whatever that starts.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use planck_config::{Program, Secrets, Sources, Workspace, lock, private, safe_path, sha256_hex};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::PIPE_BYTES;

/// A script that leads the process group, and kills it when its input closes, which happens even if
/// Planck gets `kill -9`. While the script lives, the group's id cannot be reused.
const WATCHDOG: &str = "trap '' TERM; read -r _; sleep 1; kill -TERM 0; sleep 1; kill -KILL 0";
/// How long a program has to exit, once after its input closes and once after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
const PROXY_VARIABLES: [&str; 4] = ["all_proxy", "http_proxy", "https_proxy", "no_proxy"];
const MAX_LINE_BYTES: u64 = 8_192;
const LOG_TAIL_BYTES: usize = 600;

pub(super) struct Process {
    child: Child,
    group: Pid,
    _watchdog: Child,
    /// The end of the program's output, other than MCP messages.
    log_tail: Arc<Mutex<String>>,
    draining: AbortOnDropHandle<()>,
}

impl Process {
    pub async fn start(
        name: &str,
        program: &Program,
        workspace: &Workspace,
        secrets: &Secrets,
    ) -> Result<(Self, (DuplexStream, ChildStdin)), String> {
        if let Some(trusted) = &program.trusted_as {
            let workspace = workspace.clone();
            let now = tokio::task::spawn_blocking(move || Sources::read(&workspace)).await;
            if !now.map_err(|error| error.to_string())??.has_fingerprint(trusted) {
                return Err("its files have changed; read them, then run `planck trust`".into());
            }
        }
        let mut command = command(name, program, workspace)?;
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).env_clear().env("PATH", safe_path(workspace.root()));
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let watchdog = watchdog.spawn().map_err(|error| format!("/bin/sh: {error}"))?;
        let group =
            watchdog.id().and_then(|id| Pid::from_raw(id as i32)).ok_or("/bin/sh stopped")?;
        let mut child = command.process_group(group.as_raw_pid()).spawn().map_err(|error| {
            let _ = kill_process_group(group, Signal::KILL);
            not_started(command.as_std(), &error)
        })?;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let ((stdout, stdin), stderr) = pipes.ok_or("it has no pipes")?;
        let log_tail = Arc::<Mutex<String>>::default();
        let (messages, filtered) = duplex(PIPE_BYTES);
        let log =
            Log { name: name.to_owned(), secrets: secrets.clone(), log_tail: log_tail.clone() };
        let draining = AbortOnDropHandle::new(tokio::spawn(async move {
            let _ = tokio::join!(drain(stderr, &log), filter_stdout(stdout, filtered, &log));
        }));
        Ok((Self { child, group, _watchdog: watchdog, log_tail, draining }, (messages, stdin)))
    }

    pub async fn exited(&mut self) {
        let _ = self.child.wait().await;
    }

    /// Adds to `cause` how the program ended, and what it said.
    pub async fn explain(&mut self, cause: String) -> String {
        let cause = match timeout(GRACE, self.child.wait()).await {
            Ok(Ok(status)) => format!("it ended with {status}"),
            _ => cause,
        };
        let _ = timeout(GRACE / 5, &mut self.draining).await;
        match lock(&self.log_tail).trim() {
            "" => cause,
            words => format!("{cause}. Its last words: {words}"),
        }
    }

    /// Ends the program. Its input must have been closed.
    pub async fn end(mut self) {
        let _ = timeout(GRACE, self.child.wait()).await;
        let _ = kill_process_group(self.group, Signal::TERM);
        let _ = timeout(GRACE, self.child.wait()).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process_group(self.group, Signal::KILL);
    }
}

fn command(name: &str, program: &Program, workspace: &Workspace) -> Result<Command, String> {
    let plain: String = name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    let data = workspace
        .state_dir()
        .join(format!("sidecars/{plain}-{}", &sha256_hex(name.as_bytes())[..8]));
    private::folder(&data).map_err(|error| format!("{}: {error}", data.display()))?;
    let proxies = std::env::vars_os()
        .filter(|(name, _)| PROXY_VARIABLES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy)));
    let cwd = program.cwd.as_ref().unwrap_or(&data);
    let is_path = program.command.contains('/');
    let mut command = Command::new(if is_path {
        cwd.join(&program.command)
    } else {
        program.command.clone().into()
    });
    command.args(&program.args).current_dir(cwd);
    command.env_clear().envs(planck_sidecar_kit::inherited_environment()).envs(proxies);
    if program.trusted_as.is_none() {
        // An agent can put a program in a folder of the workspace, such as `.venv/bin`.
        command.env("PATH", safe_path(workspace.root()));
    }
    command
        .env("PLANCK_WORKSPACE", workspace.root())
        .env("PLANCK_DATA_DIR", &data)
        .envs(&program.env);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

fn not_started(command: &std::process::Command, error: &io::Error) -> String {
    let program = Path::new(command.get_program());
    let fix = match error.kind() {
        ErrorKind::NotFound if !command.get_current_dir().is_some_and(Path::is_dir) => {
            "; its `cwd` is not a folder"
        }
        ErrorKind::NotFound if program.is_file() => {
            "; check its #! line, which must not end in CRLF"
        }
        ErrorKind::NotFound => "; `command` is the program alone, and the rest goes in `args`",
        _ => "",
    };
    format!("{}: {error}{fix}", program.display())
}

/// Receives the program's output, other than MCP messages.
struct Log {
    name: String,
    secrets: Secrets,
    log_tail: Arc<Mutex<String>>,
}

impl Log {
    fn note(&self, bytes: &[u8]) {
        let line = self.secrets.mask(String::from_utf8_lossy(bytes).trim());
        tracing::debug!(sidecar = self.name, "{line}");
        let mut words = lock(&self.log_tail);
        words.extend([" ", &line]);
        let excess = words.ceil_char_boundary(words.len().saturating_sub(LOG_TAIL_BYTES));
        words.drain(..excess);
    }
}

/// Reads standard error, since a server would block once that pipe is full.
async fn drain(stderr: ChildStderr, log: &Log) -> io::Result<()> {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while (&mut stderr).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? > 0 {
        log.note(&std::mem::take(&mut line));
    }
    Ok(())
}

/// Forwards each line from its first `{`, since stray output with no line end would corrupt a
/// message.
async fn filter_stdout(
    stdout: ChildStdout,
    mut messages: DuplexStream,
    log: &Log,
) -> io::Result<()> {
    let (mut stdout, mut in_message) = (BufReader::with_capacity(PIPE_BYTES, stdout), false);
    while let bytes @ [_, ..] = stdout.fill_buf().await? {
        let end = match in_message {
            true => bytes.iter().position(|byte| *byte == b'\n').map(|at| at + 1),
            false => bytes.iter().position(|byte| *byte == b'{'),
        };
        let length = end.unwrap_or(bytes.len());
        match in_message {
            true => messages.write_all(&bytes[..length]).await?,
            false if length > 0 => log.note(&bytes[..length]),
            false => {}
        }
        in_message ^= end.is_some();
        stdout.consume(length);
    }
    Ok(())
}
