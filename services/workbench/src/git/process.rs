//! Runs git as a subprocess, in the environment that the `bash` tool gives its commands.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use planck_protocol::git::GitError;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::Result;
use crate::call::Call;
use crate::shell::running::{End, Sink, read_pending, read_to_end};
use crate::shell::{Shell, find_program};

/// The user's hooks, signing and housekeeping are for the user's own commits.
const SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "core.filesRefLockTimeout=2000",
    "commit.gpgSign=false",
    "merge.verifySignatures=false",
    "merge.autoStash=false",
    "rerere.enabled=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];
const MAX_ERROR_BYTES: usize = 20_000;

/// Where and how git is run.
#[derive(Clone)]
pub struct Git<'a> {
    shell: &'a Shell,
    call: &'a Call,
    /// The working directory.
    pub folder: PathBuf,
    pub variables: Vec<(&'static str, OsString)>,
}

/// A process that has not been started yet. Dropping the future that runs it kills it.
pub struct Process<'a> {
    shell: &'a Shell,
    command: Result<Command>,
}

impl<'a> Git<'a> {
    pub fn new(shell: &'a Shell, call: &'a Call, folder: PathBuf) -> Self {
        Self { shell, call, folder, variables: vec![("LC_ALL", "C".into())] }
    }

    pub fn command(&self, arguments: &[&str]) -> Process<'a> {
        let git = self.process(find_program("git").ok_or(GitError::NotInstalled));
        let settings = SETTINGS.iter().flat_map(|it| ["-c", it]);
        git.arg("--literal-pathspecs").args(settings).args(arguments)
    }

    pub fn in_folder(&self, folder: PathBuf) -> Self {
        Self { folder, ..self.clone() }
    }

    /// Git for another work tree. Both of its folders are given explicitly, so that a damaged `.git`
    /// can never lead git to a repository further up.
    pub fn at(&self, top: &Path, git_dir: &Path) -> Self {
        let mut git = self.in_folder(top.to_owned());
        git.variables.extend([("GIT_DIR", git_dir.into()), ("GIT_WORK_TREE", top.into())]);
        git
    }

    /// A program other than git, such as `rm`.
    pub fn utility(&self, name: &str) -> Process<'a> {
        let missing = || GitError::Failed(format!("{name} is not installed"));
        self.process(find_program(name).ok_or_else(missing))
    }

    fn process(&self, program: Result<PathBuf>) -> Process<'a> {
        let command = program.map(|program| {
            let mut command = self.shell.command(&program, &self.folder, self.call);
            command.envs(self.variables.iter().cloned());
            command
        });
        Process { shell: self.shell, command }
    }

    /// The hash of the object that `name` stands for.
    pub async fn resolve(&self, name: &str) -> Result<String> {
        self.command(&["rev-parse", "--verify", name]).text().await
    }

    pub async fn is_commit(&self, name: &str) -> Result<bool> {
        let commit = format!("{name}^{{commit}}");
        self.command(&["rev-parse", "--quiet", "--verify", &commit]).succeeds().await
    }

    /// False also if either commit does not exist.
    pub async fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        self.command(&["merge-base", "--is-ancestor", older, newer]).succeeds().await
    }

    /// Makes a commit of `tree` without moving any branch, and returns its hash.
    pub async fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let parents = parents.iter().flat_map(|parent| ["-p", parent]);
        let commit = self.command(&["commit-tree", "--no-gpg-sign", "-m", message]).args(parents);
        commit.arg(tree).text().await
    }
}

impl Process<'_> {
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        if let Ok(command) = &mut self.command {
            command.args(arguments);
        }
        self
    }

    /// The input goes through a file, so that nothing has to feed a pipe while the process runs.
    pub fn input(self, bytes: &[u8]) -> Result<Self> {
        let mut file = tempfile::tempfile().map_err(not_run)?;
        file.write_all(bytes).and_then(|()| file.rewind()).map_err(not_run)?;
        Ok(self.input_from(file))
    }

    pub fn input_from(mut self, file: File) -> Self {
        if let Ok(command) = &mut self.command {
            command.stdin(file);
        }
        self
    }

    pub async fn run(self) -> Result<()> {
        self.bytes().await.map(drop)
    }

    /// Whether it exits with 0.
    pub async fn succeeds(self) -> Result<bool> {
        Ok(self.error_message(&mut Vec::new()).await?.is_none())
    }

    pub async fn bytes(self) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        self.stream(&mut output).await.map(|()| output)
    }

    /// Its output, without the final line break.
    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(line(&self.bytes().await?)).into_owned())
    }

    /// As [`text`](Self::text), or `None` if it does not exit with 0.
    pub async fn optional_text(self) -> Result<Option<String>> {
        Ok(self.optional_path().await?.map(|path| path.to_string_lossy().into_owned()))
    }

    /// As [`text`](Self::text), but it blocks the thread, so that nothing can interrupt it.
    pub fn blocking_text(self) -> Result<String> {
        let output = self.command?.into_std().output().map_err(not_run)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes.trim_ascii()).into_owned();
        match output.status.code() {
            Some(0) => Ok(text(&output.stdout)),
            Some(_) => Err(GitError::Failed(text(&output.stderr))),
            None => Err(GitError::Failed(format!("git was killed ({})", output.status))),
        }
    }

    /// The one path that it prints.
    pub async fn path(self) -> Result<PathBuf> {
        Ok(OsStr::from_bytes(line(&self.bytes().await?)).into())
    }

    /// As [`path`](Self::path), or `None` if it does not exit with 0.
    pub async fn optional_path(self) -> Result<Option<PathBuf>> {
        let mut output = Vec::new();
        let error_message = self.error_message(&mut output).await?;
        Ok(error_message.is_none().then(|| OsStr::from_bytes(line(&output)).into()))
    }

    /// The paths that it lists with `-z`. Without that option, git puts some names in quotes.
    pub async fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(split_paths(&self.bytes().await?, 0))
    }

    /// Passes its output to `sink`, and fails unless it exits with 0.
    pub async fn stream(self, sink: &mut impl Sink) -> Result<()> {
        self.error_message(sink).await?.map_or(Ok(()), |message| Err(GitError::Failed(message)))
    }

    /// Runs the process, and returns its error message if it exits with a code other than 0. A
    /// process that a signal kills is an `Err`, so that its death is never taken for a "no".
    async fn error_message(self, sink: &mut impl Sink) -> Result<Option<String>> {
        let (reader, writer) = io::pipe().map_err(not_run)?;
        let mut errors = Receiver::from_owned_fd(reader.into()).map_err(not_run)?;
        let running = self.shell.spawn(self.command?, Some(writer)).map_err(not_run)?;
        let mut message = ErrorMessage::default();
        let listen = async {
            read_to_end(&mut errors, &mut message).await;
            std::future::pending().await
        };
        let never_stopped = CancellationToken::new();
        let (end, _) = tokio::select! {
            end = running.finish(None, &never_stopped, sink) => end,
            never = listen => never,
        };
        read_pending(&errors, &mut message);
        let message = String::from_utf8_lossy(message.0.trim_ascii()).into_owned();
        let Some(problem) = end.problem() else { return Ok(None) };
        match end {
            End::Exited(Ok(status)) if status.code().is_some() => {
                Ok(Some(if message.is_empty() { problem } else { message }))
            }
            _ => Err(GitError::Failed(problem)),
        }
    }
}

/// The start of what a process writes to standard error.
#[derive(Default)]
struct ErrorMessage(Vec<u8>);

impl Sink for ErrorMessage {
    fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes.iter().take(MAX_ERROR_BYTES - self.0.len()));
    }
}

impl Sink for Vec<u8> {
    fn push(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// One argument made of text and a path, which need not be UTF-8.
pub fn joined(start: &str, path: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([start.as_ref(), path.as_ref()])
}

pub fn split_paths(list: &[u8], separator: u8) -> Vec<PathBuf> {
    let names = list.split(|byte| *byte == separator).filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

/// The paths as git's `-z` lists them, each followed by a NUL.
pub fn join_paths(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect()
}

pub fn without(mut paths: Vec<PathBuf>, excluded: &[PathBuf]) -> Vec<PathBuf> {
    // Compared as bytes, since `a/` is a folder and `a` is a file.
    let excluded: HashSet<_> = excluded.iter().map(|path| path.as_os_str()).collect();
    paths.retain(|path| !excluded.contains(path.as_os_str()));
    paths
}

/// The hash and the path of each entry of `ls-tree -z` or `ls-files -z --stage` that is a submodule.
pub fn submodules_in(listing: &[u8]) -> Vec<(String, PathBuf)> {
    let entries = listing.split(|byte| *byte == 0).filter_map(|it| it.strip_prefix(b"160000 "));
    let parse = |entry: &[u8]| {
        let mut halves = entry.splitn(2, |byte| *byte == b'\t');
        let fields = str::from_utf8(halves.next()?).ok()?;
        let hash = fields.split(' ').find(|field| *field != "commit")?;
        Some((hash.to_owned(), OsStr::from_bytes(halves.next()?).into()))
    };
    entries.filter_map(parse).collect()
}

fn line(output: &[u8]) -> &[u8] {
    output.strip_suffix(b"\n").unwrap_or(output)
}

fn not_run(error: io::Error) -> GitError {
    GitError::Failed(format!("git could not be run: {error}"))
}
