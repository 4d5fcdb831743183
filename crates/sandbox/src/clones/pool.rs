//! The stack's containers for beads and checks. Each has a *slot*: a folder whose `tree` and `home`
//! it mounts. A clone's files are moved into a slot while it runs, and out again afterwards.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use planck_config::{REINSTALL, Stack, private};
use planck_protocol::sandbox::TREE;
use tokio::time::{Instant, sleep};

use super::files::{self, Folder};
use super::folder::CloneFolder;
use crate::container::Container;
use crate::launch::Failure;
use crate::{Link, Workbench};

/// The services of compose.yaml. Checks have their own, so that a worker never holds the container
/// that its check waits for.
pub(crate) const FOR_BEADS: [&str; 4] = ["worker-1", "worker-2", "worker-3", "worker-4"];
pub(crate) const FOR_CHECKS: [&str; 4] = ["check-1", "check-2", "check-3", "check-4"];
pub(crate) const PARTS: [&str; 2] = [TREE, "home"];
/// Names the clone whose files are in the slot.
const OWNER: &str = "owner";
const PAUSE: Duration = Duration::from_millis(25);
/// A reviewer that waits for its model gives its container up after this long, if a check needs it.
const MAX_IDLE: Duration = Duration::from_secs(2);
/// The engine restarts a container within this.
const RESTART_TIME: Duration = Duration::from_secs(15);

/// The use of one container, by this process alone.
pub(crate) struct Lease {
    service: &'static str,
    slot: PathBuf,
    _locked: File,
}

pub(crate) fn slot(stack: &Stack, service: &str) -> PathBuf {
    stack.sandboxes().join("pool").join(service)
}

/// Waits for a free container.
pub(super) async fn wait(
    stack: &Stack,
    clone: &CloneFolder,
    main: &Workbench,
) -> Result<Lease, Failure> {
    let services = if clone.is_check() { FOR_CHECKS } else { FOR_BEADS };
    loop {
        // A stopped container has no socket.
        let running = services.into_iter().filter(|it| stack.pool_socket(it).exists());
        let own = services.into_iter().find(|it| holds(stack, it, clone));
        let candidates = own.map_or_else(|| running.collect(), |own| vec![own]);
        if candidates.is_empty() {
            return Err(format!("the containers for beads are stopped; {REINSTALL}").into());
        }
        for service in candidates {
            if let Some(lease) = Lease::take(stack, service)? {
                return Ok(lease);
            }
        }
        if !(clone.is_check() && main.clones.stop_an_idle_check(MAX_IDLE).await) {
            sleep(PAUSE).await;
        }
    }
}

/// For a clone that is being removed: gives up the files that a crash has left in a slot.
pub(super) fn disown(stack: &Stack, clone: &CloneFolder) -> io::Result<()> {
    let services = FOR_BEADS.into_iter().chain(FOR_CHECKS);
    services
        .filter(|service| holds(stack, service, clone))
        .try_for_each(|service| files::remove(&slot(stack, service).join(OWNER)))
}

fn holds(stack: &Stack, service: &str, clone: &CloneFolder) -> bool {
    slot(stack, service).join(OWNER).read_link().is_ok_and(|owner| owner == clone.path)
}

impl Lease {
    fn take(stack: &Stack, service: &'static str) -> Result<Option<Self>, Failure> {
        let slot = slot(stack, service);
        let file = private::file(&slot.join("lock"))?;
        Ok(file.try_lock().is_ok().then_some(Self { service, slot, _locked: file }))
    }

    /// Connects, and moves the clone in. The container greets only once it has killed every command
    /// of its last use.
    pub(super) async fn connect(
        self,
        stack: &Stack,
        clone: &CloneFolder,
    ) -> Result<(Self, Link, Container), Failure> {
        let (socket, deadline) = (stack.pool_socket(self.service), Instant::now() + RESTART_TIME);
        let (link, container) = loop {
            match Link::open::<Container>(&socket).await {
                Ok(reached) => break reached,
                Err(error) if Instant::now() > deadline => {
                    return Err(format!("`{}` does not answer ({error})", self.service).into());
                }
                Err(_) => sleep(PAUSE).await,
            }
        };
        let clone = clone.path.clone();
        let move_in = move || self.move_out().and_then(|()| self.move_in(&clone)).map(|()| self);
        Ok((tokio::task::spawn_blocking(move_in).await??, link, container))
    }

    pub fn end(self) {
        if let Err(error) = self.move_out() {
            tracing::warn!("`{}` still has a bead's files: {error}", self.service);
        }
    }

    /// Leaves links in the clone's folder, so that its files are found at the same paths.
    fn move_in(&self, clone: &Path) -> io::Result<()> {
        symlink(clone, self.slot.join(OWNER))?;
        for part in PARTS {
            let (own, lent) = (clone.join(part), self.slot.join(part));
            move_entries(&own, &lent)?;
            fs::remove_dir(&own)?;
            symlink(lent, own)?;
        }
        Ok(())
    }

    /// Gives the files back to their clone, if it still exists, and empties the slot. It can be
    /// repeated after a crash at any step of this or of [`move_in`](Self::move_in).
    fn move_out(&self) -> io::Result<()> {
        let owner = self.slot.join(OWNER).read_link().ok().filter(|clone| clone.is_dir());
        for part in PARTS {
            let lent = self.slot.join(part);
            let names = Vec::from_iter(Folder::open(&self.slot)?.unlock(part.as_ref())?.names());
            let Some(own) = owner.as_ref().map(|clone| clone.join(part)) else {
                names.iter().try_for_each(|name| files::remove(&lent.join(name)))?;
                continue;
            };
            if own.is_symlink() {
                fs::remove_file(&own)?;
            }
            fs::create_dir_all(&own)?;
            move_entries(&lent, &own)?;
        }
        files::remove(&self.slot.join(OWNER))
    }
}

fn move_entries(from: &Path, to: &Path) -> io::Result<()> {
    let folder = Folder::open(from)?;
    Vec::from_iter(folder.names()).iter().try_for_each(|name| {
        let rename = || fs::rename(from.join(name), to.join(name));
        // A read-only folder cannot be given another parent.
        rename().or_else(|error| folder.unlock(name).or(Err(error)).and_then(|_| rename()))
    })
}
