//! The `git` that commands find first, which is `git.sh`, and its line to the harness.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use planck_protocol::tracking::{Change, Poll};
use rustix::fs::OFlags;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::sync::Mutex;

use super::find_program;

const GIT: &str = include_str!("git.sh");
const HOOK: &str = "#!/bin/sh\nunset GIT_COMMON_DIR\nexec \"$PLANCK_GIT_HOOKS/${0##*/}\" \"$@\"\n";
const MAX_NAME_BYTES: u64 = 100;
const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct Tracking {
    folder: TempDir,
    state: Mutex<State>,
}

struct State {
    /// Each line names the folder of a script that waits for an answer.
    requests: BufReader<Receiver>,
    /// The folder of the request that the harness was last given.
    waiting: Option<PathBuf>,
}

impl Tracking {
    #[cfg(target_os = "linux")]
    pub fn new() -> io::Result<Self> {
        use rustix::fs::{CWD, Mode, mkfifoat};

        let git = find_program("git").ok_or(io::ErrorKind::NotFound)?;
        // With a dot, so that `rm -r /tmp/*` spares it.
        let folder = TempDir::with_prefix(".git-")?;
        let at = |name: &str| folder.path().join(name);
        ["bin", "real"].into_iter().try_for_each(|name| fs::create_dir(at(name)))?;
        symlink(git, at("real/git"))?;
        for (name, script) in [("bin/git", GIT), ("hook", HOOK)] {
            let mut file =
                File::options().write(true).create_new(true).mode(0o700).open(at(name))?;
            file.write_all(script.as_bytes())?;
        }
        mkfifoat(CWD, at("requests"), Mode::RUSR | Mode::WUSR)?;
        // Open for writing too, so that it does not end when a script closes it.
        let pipe = File::options().read(true).write(true).open(at("requests"))?;
        let requests = BufReader::new(Receiver::from_file(pipe)?);
        Ok(Self { folder, state: Mutex::new(State { requests, waiting: None }) })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The process may exit before this is dropped, and a container's `/tmp` outlives it.
    pub fn close(&self) {
        let _ = fs::remove_dir_all(self.folder.path());
    }

    /// `path` with the script's folder first.
    pub fn search_path(&self, path: &OsStr) -> OsString {
        OsString::from_iter([self.folder.path().join("bin").as_os_str(), ":".as_ref(), path])
    }

    /// Answers the script that waits, and then waits for the next.
    pub async fn next(&self, poll: Poll) -> io::Result<Change> {
        let State { requests, waiting } = &mut *self.state.lock().await;
        if let Some(folder) = waiting.take() {
            answer(&folder, &poll.refusal.unwrap_or_default());
        }
        loop {
            let mut name = Vec::new();
            (&mut *requests).take(MAX_NAME_BYTES).read_until(b'\n', &mut name).await?;
            let folder = self.folder.path().join(String::from_utf8_lossy(&name).trim());
            match read_change(&folder) {
                Ok(change) => {
                    *waiting = Some(folder);
                    return Ok(change);
                }
                Err(error) => answer(&folder, &error.to_string()),
            }
        }
    }
}

fn read_change(folder: &Path) -> io::Result<Change> {
    let read = |name: &str| {
        let mut bytes = Vec::new();
        let file = without_blocking().read(true).open(folder.join(name))?;
        Read::take(file, MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Change { config: read("path")?, before: read("before")?, after: read("after")? })
}

/// An empty line means that the change was made. The script may have been killed meanwhile.
fn answer(folder: &Path, refusal: &str) {
    if let Ok(mut pipe) = without_blocking().write(true).open(folder.join("answer")) {
        let _ = pipe.write_all((refusal.replace('\n', " ") + "\n").as_bytes());
    }
}

fn without_blocking() -> fs::OpenOptions {
    let mut options = File::options();
    options.custom_flags(OFlags::NONBLOCK.bits() as i32);
    options
}
