//! Renders a page that is empty without JavaScript.

mod devtools;
mod proxy;

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot};
use url::Url;

use self::devtools::DevTools;
use self::proxy::Proxy;
use super::network::Network;
use crate::{Settings, blocking};

const TIMEOUT: Duration = Duration::from_secs(40);
const PROGRAMS: [&str; 4] =
    ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];
const FLAGS: &[&str] = &[
    "--headless",
    // No port that others could use, and it exits if this process dies.
    "--remote-debugging-pipe",
    // The browser's own requests lead nowhere. Only the page's context is given a working proxy.
    "--proxy-server=http://nowhere.invalid",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    // Every certificate that it sees is the vault's, which has verified the server's.
    "--ignore-certificate-errors",
    // UDP would go around the proxy.
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    // Autofill would describe the page's forms to Google, through the page's own proxy.
    "--disable-features=AutofillServerCommunication,MediaRouter,OptimizationHints,Translate,\
     WebRtcHideLocalIpsWithMdns",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-gpu",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--no-startup-window",
    "--mute-audio",
    "--password-store=basic",
    "--use-mock-keychain",
    "--blink-settings=imagesEnabled=false",
    "--js-flags=--max-old-space-size=512",
];

pub struct Chromium {
    workspace: PathBuf,
    /// Chromium's sandbox does not work for root, nor in a container.
    has_sandbox: bool,
    render_lock: Arc<Mutex<()>>,
}

/// A running browser. Dropping it ends its process group.
struct Browser {
    group: Option<Pid>,
    _ended: oneshot::Sender<()>,
}

impl Chromium {
    pub fn new(settings: &Settings) -> Self {
        let has_sandbox = !geteuid().is_root() && !settings.is_in_container();
        Self { workspace: settings.root.clone(), has_sandbox, render_lock: Arc::default() }
    }

    /// Where the page ended up, and its HTML. An error is a clause that follows "but".
    pub async fn render(&self, network: &Arc<Network>, url: &Url) -> Result<(Url, String), String> {
        let missing = "Chromium is not installed. Installing it lets web_fetch render such pages";
        let workspace = self.workspace.clone();
        let program = blocking(move || find(&workspace).ok_or(missing.to_owned())).await?;
        let render_lock = self.render_lock.clone().lock_owned().await;
        let failed = |error| format!("Chromium did not start: {error}");
        let proxy = Proxy::start(network.clone(), url).await.map_err(failed)?;
        let (_browser, devtools) = launch(&program, self, render_lock).map_err(failed)?;
        let late = format!("Chromium did not render it within {} s", TIMEOUT.as_secs());
        tokio::time::timeout(TIMEOUT, devtools.render(url, &proxy)).await.map_err(|_| late)?
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This fails only if every process of the group has already exited.
        let _ = self.group.map(|group| kill_process_group(group, Signal::KILL));
    }
}

/// The folders of PATH in which no agent can put a program. A relative one would be in the workspace.
fn safe_folders(workspace: &Path) -> Vec<PathBuf> {
    let mut folders =
        Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    folders.retain(|folder| folder.is_absolute() && is_outside(folder, workspace));
    folders
}

/// Whether `path` is outside the workspace, and so is every symlink on the way to it.
fn is_outside(path: &Path, workspace: &Path) -> bool {
    path.ancestors().all(|part| part.canonicalize().is_ok_and(|real| !real.starts_with(workspace)))
}

fn find(workspace: &Path) -> Option<PathBuf> {
    let folders = safe_folders(workspace);
    let mut candidates =
        PROGRAMS.iter().flat_map(|name| folders.iter().map(move |at| at.join(name)));
    candidates.find(|program| {
        let runs = |file: Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
        program.metadata().is_ok_and(runs) && is_outside(program, workspace)
    })
}

fn launch(
    program: &Path,
    Chromium { workspace, has_sandbox, .. }: &Chromium,
    render_lock: OwnedMutexGuard<()>,
) -> io::Result<(Browser, DevTools)> {
    let private = PermissionsExt::from_mode(0o700);
    let profile = tempfile::Builder::new().prefix("planck").permissions(private).tempdir()?;
    let mut command = Command::new("/bin/sh");
    // Chromium takes commands on descriptor 3 and answers on 4.
    command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null"#]).arg(program);
    command.args(FLAGS).arg(format!("--user-data-dir={}", profile.path().display()));
    command.args((!has_sandbox).then_some("--no-sandbox"));
    // The program is often a wrapper script, which needs PATH to run other programs.
    command
        .env_clear()
        .env("PATH", std::env::join_paths(safe_folders(workspace)).unwrap_or_default());
    command.env("HOME", profile.path()).env("TMPDIR", profile.path()).current_dir(profile.path());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.process_group(0).kill_on_drop(true).spawn()?;
    let pipes = child.stdin.take().zip(child.stdout.take());
    let (commands, answers) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let (_ended, ended) = oneshot::channel();
    tokio::spawn(clean_up(ended, child, profile, render_lock));
    Ok((Browser { group, _ended }, DevTools::new(commands, answers)))
}

/// The child is reaped only after the signal, so that the group's id cannot have been reused.
async fn clean_up(
    ended: oneshot::Receiver<()>,
    mut child: Child,
    profile: TempDir,
    _render_lock: OwnedMutexGuard<()>,
) {
    let _ = ended.await;
    let _ = child.wait().await;
    if let Err(error) = blocking(|| profile.close().map_err(|error| error.to_string())).await {
        tracing::warn!("Chromium's profile was not removed: {error}");
    }
}
