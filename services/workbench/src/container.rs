//! The first process of the workbench's container. It gives each harness that connects a workbench
//! of its own, which ends with the connection.
//!
//! Commands can neither signal nor trace this process. So when a mount that guards a file
//! disappears, it exits, which kills every command. The container engine then restarts the
//! container with all its mounts.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use planck_protocol::guarded::OTHER_FOLDERS;
use rustix::process::{WaitOptions, getpid, wait};
use serde_json::{Value, json};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{interval, timeout};

use crate::setup::VARIABLE;

pub(crate) const MOUNTS: &str = "/proc/self/mountinfo";
const RECHECK: Duration = Duration::from_secs(1);
const SETUP_TIMEOUT: Duration = Duration::from_secs(30);
/// The most that an environment variable can hold.
const MAX_SETUP_BYTES: usize = 128 << 10;
#[cfg(target_os = "linux")]
const MOUNTS_CHANGE: Interest = Interest::PRIORITY;
#[cfg(not(target_os = "linux"))]
const MOUNTS_CHANGE: Interest = Interest::READABLE;

/// Each mount point, and whether it is read-only.
pub(crate) type Mounts = BTreeMap<String, bool>;

/// Listens on `socket` until `stop`, and runs `workbench`, which must call
/// [`serve_stdio`](crate::serve_stdio), in `root` for each connection. Linux only.
///
/// It reaps every child of this process. It fails when a mount goes or the socket is replaced, and
/// the process must then exit.
pub async fn serve_container(
    root: &Path,
    socket: &Path,
    workbench: impl Fn() -> Command,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    #[allow(deprecated, reason = "it is unsound only for what does not own its descriptor")]
    let changes = AsyncFd::with_interest(File::open(MOUNTS)?, MOUNTS_CHANGE)?;
    // Mounts are watched only as PID 1, since the exit of any other process would kill no command.
    let at_start = if getpid().is_init() { mounts()? } else { Mounts::new() };
    let is_overlaid_file =
        |point: &&String| at_start.get(*point) == Some(&false) && Path::new(point).is_file();
    let overlaid_files = Vec::from_iter(at_start.keys().filter(is_overlaid_file));
    let mut child_exited = signal(SignalKind::child())?;
    let (listener, inode) = listen(socket).map_err(|error| {
        io::Error::other(format!("cannot listen on {}: {error}", socket.display()))
    })?;
    let mut handshakes = JoinSet::new();
    let mut ticks = interval(RECHECK);
    let mut stop = Box::pin(stop);
    loop {
        let mut connection = None;
        tokio::select! {
            // The harness waits for a container that has left its socket behind.
            () = &mut stop => return fs::remove_file(socket),
            accepted = listener.accept() => connection = Some(accepted?.0),
            Some(answer) = handshakes.join_next() => if let Ok(Ok((stream, setup))) = answer {
                // The harness sees the connection close, and says so.
                let _ = start(workbench().current_dir(root), stream, setup);
            },
            _ = child_exited.recv() => while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {},
            changed = changes.ready(MOUNTS_CHANGE) => changed?.clear_ready(),
            _ = ticks.tick() => {}
        }
        let now = mounts()?;
        if let Some(unmounted) = at_start.keys().find(|point| !now.contains_key(*point)) {
            // `git clean` removes this folder, and the engine would recreate it as root's.
            let _ = fs::create_dir(root.join(".planck"));
            // A checkout may remove one of these, and the container could not start without it.
            let is_others =
                |point: &&String| OTHER_FOLDERS.iter().any(|it| Path::new(point).ends_with(it));
            for folder in at_start.keys().filter(is_others) {
                let _ = fs::create_dir_all(folder);
            }
            // The same goes for a `.env` file that had a copy mounted over it.
            for path in &overlaid_files {
                let _ = File::options().write(true).create_new(true).mode(0o600).open(path);
            }
            return Err(io::Error::other(format!("restarting, to guard {unmounted} anew")));
        }
        if !socket.symlink_metadata().is_ok_and(|file| file.ino() == inode) {
            return Err(io::Error::other("restarting, as a command has replaced the socket"));
        }
        if let Some(stream) = connection {
            handshakes.spawn(handshake(stream, describe_container(&now)));
        }
    }
}

/// Binds the socket, whatever commands have done to its folder, and returns its inode. A rename
/// replaces the old socket, so the path is never missing.
pub(crate) fn listen(socket: &Path) -> io::Result<(UnixListener, u64)> {
    let temporary = socket.with_extension("new");
    // This fails if the folder is another user's, but then no command can have changed its mode.
    let _ = fs::set_permissions(socket.with_file_name(""), Permissions::from_mode(0o700));
    let _ = fs::remove_file(&temporary).or_else(|_| fs::remove_dir_all(&temporary));
    if socket.symlink_metadata().is_ok_and(|file| file.is_dir()) {
        fs::remove_dir_all(socket)?;
    }
    let listener = UnixListener::bind(&temporary)?;
    fs::rename(temporary, socket)?;
    Ok((listener, socket.symlink_metadata()?.ino()))
}

/// Sends `greeting` and returns the harness's one-line answer. It reads byte by byte, because MCP
/// messages follow on the same stream.
pub(crate) async fn handshake(
    mut stream: UnixStream,
    greeting: Value,
) -> io::Result<(UnixStream, String)> {
    let exchange = async {
        stream.write_all(format!("{greeting}\n").as_bytes()).await?;
        let mut setup = Vec::new();
        while setup.last() != Some(&b'\n') && setup.len() < MAX_SETUP_BYTES {
            setup.push(stream.read_u8().await?);
        }
        String::from_utf8(setup).map_err(|_| io::Error::from(ErrorKind::InvalidData))
    };
    let setup = timeout(SETUP_TIMEOUT, exchange).await??;
    Ok((stream, setup))
}

/// Returns the id of the workbench's process.
pub(crate) fn start(workbench: &mut Command, stream: UnixStream, setup: String) -> io::Result<u32> {
    let stream = stream.into_std()?;
    stream.set_nonblocking(false)?;
    let (input, output) = (OwnedFd::from(stream.try_clone()?), OwnedFd::from(stream));
    workbench.env(VARIABLE, setup).stdin(input).stdout(output).spawn().map(|child| child.id())
}

/// The harness uses this to work out which of its confinement guarantees hold.
pub(crate) fn describe_container(mounts: &Mounts) -> Value {
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    let namespaces = ["mnt", "net", "pid"].into_iter().filter_map(|kind| {
        Some((kind, text(Path::new("/proc/self/ns").join(kind).read_link().ok()?)))
    });
    json!({
        "home": text(std::env::home_dir().unwrap_or_else(std::env::temp_dir)),
        "scratch": text(std::env::temp_dir()),
        "mounts": mounts,
        "namespaces": BTreeMap::from_iter(namespaces),
        "routes": fs::read_to_string("/proc/self/net/route").unwrap_or_default(),
        "neighbours": fs::read_to_string("/proc/self/net/arp").unwrap_or_default(),
    })
}

pub(crate) fn mounts() -> io::Result<Mounts> {
    let table = fs::read(MOUNTS)?;
    let table = String::from_utf8_lossy(&table);
    let entries = table.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(4);
        let point = fields.next()?;
        let options = fields.next()?;
        let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
        let point = escapes.iter().fold(point.to_owned(), |it, (from, to)| it.replace(from, to));
        Some((point, options.split(',').any(|option| option == "ro")))
    });
    Ok(entries.collect())
}
