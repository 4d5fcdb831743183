//! The first process of a container that is lent to one bead or check at a time.
//!
//! When a use ends, it kills every process and empties every folder that commands can write to,
//! apart from the two that the harness takes back. So nothing of one use is there for the next.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process_group, wait};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::container::{MOUNTS, describe_container, handshake, listen, mounts, start};

const SCRATCH_FOLDERS: [&str; 3] = ["/tmp", "/dev/shm", "/dev/mqueue"];

/// Listens on `socket` until `stop`, and runs `workbench`, which must call
/// [`serve_stdio`](crate::serve_stdio), for one connection after another. Linux only.
///
/// It refuses to run unless it is process 1, as it kills all the others. If it fails, the process
/// must exit, and the container be restarted.
pub async fn serve_pool_container(
    socket: &Path,
    workbench: impl Fn() -> Command,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    if !getpid().is_init() {
        return Err(io::Error::other("it must be the first process of a container"));
    }
    let serving = async {
        let mut connection = None;
        loop {
            kill_all();
            // The project's path may be under /tmp.
            let mut kept = Vec::from_iter(mounts()?.into_keys().map(PathBuf::from));
            SCRATCH_FOLDERS.iter().try_for_each(|folder| empty(folder.as_ref(), &kept))?;
            let (listener, _) = listen(socket)?;
            kept.push(socket.to_owned());
            empty(&socket.with_file_name(""), &kept)?;
            // Only now does the harness see the last use end.
            drop(connection.take());
            connection = Some(serve_one(&listener, workbench()).await?);
        }
    };
    tokio::select! {
        failed = serving => failed,
        // The harness waits for a container that has left its socket behind.
        () = stop => fs::remove_file(socket),
    }
}

/// Returns the connection, still open, once the harness has hung up or the workbench has died.
async fn serve_one(listener: &UnixListener, mut workbench: Command) -> io::Result<OwnedFd> {
    let mut child_exited = signal(SignalKind::child())?;
    let (stream, setup) = loop {
        let (stream, _) = listener.accept().await?;
        if fs::read(MOUNTS)?.windows(10).any(|word| word == b"//deleted ") {
            return Err(io::Error::other("restarting, as a mounted folder has been replaced"));
        }
        if let Ok(agreed) = handshake(stream, describe_container(&mounts()?)).await {
            break agreed;
        }
    };
    let own = stream.as_fd().try_clone_to_owned()?;
    let id = start(&mut workbench, stream, setup)?;
    #[allow(deprecated, reason = "it is unsound only for what does not own its descriptor")]
    let connection = AsyncFd::with_interest(own, Interest::READABLE)?;
    loop {
        tokio::select! {
            event = connection.readable() => {
                let mut event = event?;
                if event.ready().is_read_closed() {
                    break;
                }
                event.clear_ready();
            }
            _ = child_exited.recv() => {
                let ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten());
                if ended.filter(|(it, _)| it.as_raw_pid() as u32 == id).count() > 0 {
                    break;
                }
            }
        }
    }
    Ok(connection.into_inner())
}

/// The signal for the group of process 1 goes to every other process of the container.
fn kill_all() {
    let _ = kill_process_group(Pid::INIT, Signal::KILL);
    while let Ok(_) | Err(rustix::io::Errno::INTR) = wait(WaitOptions::empty()) {}
}

/// Spares the paths in `kept`, and the folders that lead to them.
fn empty(folder: &Path, kept: &[PathBuf]) -> io::Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let entry = entry?;
        let path = entry.path();
        if kept.contains(&path) {
            continue;
        }
        if kept.iter().any(|it| it.starts_with(&path)) {
            empty(&path, kept)?;
        } else if entry.file_type()?.is_dir() {
            fs::set_permissions(&path, Permissions::from_mode(0o700))?;
            empty(&path, &[])?;
            fs::remove_dir(path)?;
        } else {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
