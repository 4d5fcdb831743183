//! Runs a `key_command` once. It runs outside the sandbox, as it needs the user's own logins.

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::Place;
use crate::config::programs::Programs;
use crate::safe_path;

const MAX_OUTPUT_BYTES: u64 = 16 << 10;
/// How long to go on reading after its exit. A daemon that it has started may hold its pipes open.
const TAIL: Duration = Duration::from_millis(250);
const SHOWN_WORDS: usize = 60;
/// A word of this length with a digit in it may be a key.
const SHORTEST_KEY: usize = 16;

pub(super) struct Program {
    /// Not empty.
    pub words: Vec<String>,
    pub place: Place,
    pub time_limit: Duration,
}

/// Kills all that the command has started, if it is given up on.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Program {
    /// The key. An error quotes neither the command nor its standard output.
    pub async fn run(&self) -> Result<String, String> {
        self.check_trust().await?;
        let failed = |error: io::Error| format!("the key's command cannot be run: {error}");
        let mut child = self.command().spawn().map_err(failed)?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
        let (mut output, mut complaint) = (Vec::new(), Vec::new());
        let ended = timeout(self.time_limit, finish(&mut child, &mut output, &mut complaint)).await;
        let printed = String::from_utf8_lossy(&output);
        let said = || quote(&String::from_utf8_lossy(&complaint), &printed);
        let Ok(status) = ended else {
            return Err(format!(
                "the key's command did not finish in {:?}, and cannot ask for a login here{}",
                self.time_limit,
                said()
            ));
        };
        group.0 = None;
        let key = printed.trim_start_matches('\u{feff}').trim();
        let is_key = key.bytes().all(|byte| byte.is_ascii_graphic());
        match status.map_err(failed)? {
            _ if output.len() as u64 == MAX_OUTPUT_BYTES => {
                Err("the key's command printed over 16 KB, and must print the key alone".into())
            }
            status if !status.success() => {
                Err(format!("the key's command failed ({status}){}", said()))
            }
            _ if key.is_empty() => Err(format!("the key's command printed nothing{}", said())),
            _ if !is_key => Err("the key's command must print the key alone, as one word".into()),
            _ => Ok(key.to_owned()),
        }
    }

    /// The configuration in force may be older than the files that its command names.
    async fn check_trust(&self) -> Result<(), String> {
        let Some((config, trusted)) = self.place.trusted_as.clone() else { return Ok(()) };
        let (root, home) = (self.place.root.clone(), self.place.home.clone());
        let now =
            tokio::task::spawn_blocking(move || Programs::find(&root, &home, &config).digest).await;
        let changed = "the project's programs have changed; read them, then run `planck trust`";
        now.is_ok_and(|now| now == trusted).then_some(()).ok_or_else(|| changed.to_owned())
    }

    fn command(&self) -> Command {
        let Place { folder, root, .. } = &self.place;
        let (program, arguments) = (&self.words[0], &self.words[1..]);
        let mut command =
            Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
        command.args(arguments).env("PATH", safe_path(root));
        command.current_dir(if folder.is_dir() { folder.as_path() } else { Path::new("/") });
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        command
    }
}

async fn finish(
    child: &mut Child,
    output: &mut Vec<u8>,
    complaint: &mut Vec<u8>,
) -> io::Result<ExitStatus> {
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    tokio::select! {
        _ = futures::future::join(read(stdout, output), read(stderr, complaint)) => {}
        () = async { drop(child.wait().await); sleep(TAIL).await } => {}
    }
    child.wait().await
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>) {
    if let Some(pipe) = pipe {
        // After an error, what has been read is judged as it is.
        let _ = pipe.take(MAX_OUTPUT_BYTES).read_to_end(into).await;
    }
}

/// The start of standard error, which says why a login has lapsed, without what may be a key.
fn quote(complaint: &str, printed: &str) -> String {
    let may_be_key = |word: &str| {
        word.len() >= SHORTEST_KEY && word.contains(|c: char| c.is_ascii_digit())
            || printed.split_whitespace().any(|part| part.len() >= 8 && word.contains(part))
    };
    let words = complaint.split(|c: char| c.is_whitespace() || c.is_control());
    let shown = words.filter(|word| !word.is_empty()).take(SHOWN_WORDS);
    let shown = Vec::from_iter(shown.map(|word| if may_be_key(word) { "[hidden]" } else { word }));
    if shown.is_empty() { String::new() } else { format!(": {}", shown.join(" ")) }
}
