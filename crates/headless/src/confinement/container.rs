//! Confinement by a container of the stack. Its mounts are the engine's, so the harness can only
//! compare them with those that it wants.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::launch::Failure;
use super::layout::Access;
use super::routes::{self, WayOut};
use super::{Cell, Mechanism, mounts};
use crate::planck::Core;
use crate::stack::{self, Link, REINSTALL, Stack};

/// The engine restarts a container within this.
const RESTART_TIME: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(50);

/// What `planck_workbench::serve_container` says of its surroundings. A command that is running
/// could say it too, so it is never grounds for giving anything away.
#[derive(Clone, PartialEq, Deserialize)]
pub(crate) struct Container {
    pub(super) home: PathBuf,
    pub(super) scratch: PathBuf,
    /// Each mount point, and whether it is read-only.
    mounts: BTreeMap<PathBuf, bool>,
    /// By kind, as `/proc/self/ns` names them.
    namespaces: BTreeMap<String, PathBuf>,
    /// The text of `/proc/net/route`.
    routes: String,
    /// That of `/proc/net/arp`.
    neighbours: String,
    /// The files that the installer has had covered.
    #[serde(skip)]
    pub(super) covered: Vec<PathBuf>,
}

impl Container {
    /// A container that has died is waited for if `is_patient`. One that was stopped has no socket.
    pub(super) async fn reach(
        core: &Core,
        stack: &Stack,
        is_patient: bool,
    ) -> Result<(Link, Self), Failure> {
        require_claimed_vault(core).await?;
        let (prepared, deadline) =
            (mounts::prepared(&core.workspace), Instant::now() + RESTART_TIME);
        let (link, mut container) = loop {
            match Link::open::<Self>(&stack.workbench_socket()).await {
                Ok(reached) => break reached,
                Err(error) => {
                    let gone = prepared.iter().find(|path| !path.exists());
                    if let Some(gone) = gone {
                        let gone = gone.display();
                        return Err(format!("{gone}, which it mounts, is gone; {REINSTALL}").into());
                    }
                    if error.kind() == ErrorKind::NotFound {
                        return Err(
                            "its container is stopped; start the stack's `workbench`".into()
                        );
                    }
                    if !is_patient || Instant::now() >= deadline {
                        return Err(format!("its container does not answer ({error})").into());
                    }
                }
            }
            sleep(PAUSE).await;
        };
        mounts::refuse_linked_project(&core.workspace)?;
        container.covered = mounts::covered(&core.workspace);
        // The engine follows links, so a link in such a place has had some other file mounted.
        match prepared.iter().find(|path| !container.mounts.contains_key(*path)) {
            Some(path) => Err(format!(
                "its container should guard {0}, and does not. Check that {0} is yours and is no \
                 link, then {REINSTALL}",
                path.display()
            )
            .into()),
            None => Ok((link, container)),
        }
    }

    /// Whether it shares no namespace of this kind with the harness.
    pub(super) fn has_own(&self, kind: &str) -> bool {
        let ours = Path::new("/proc/self/ns").join(kind).read_link().ok();
        self.namespaces.get(kind).zip(ours).is_some_and(|(theirs, ours)| *theirs != ours)
    }

    /// Whether the harness's `folder` may be among its files.
    pub(super) fn may_show(&self, folder: &Path) -> bool {
        let mut above = folder.ancestors().filter(|above| above.parent().is_some());
        !self.has_own("mnt") || above.any(|above| self.mounts.contains_key(above))
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.has_own("mnt") && self.mounts.get(Path::new("/")) == Some(&true)
    }

    pub(super) fn way_out(&self) -> WayOut {
        if self.has_own("net") {
            routes::way_out(&self.routes, &self.neighbours)
        } else {
            WayOut::Open
        }
    }

    pub(super) fn may_reach_harness(&self) -> bool {
        let ours = fs::read_to_string("/proc/self/net/route").unwrap_or_default();
        self.way_out() == WayOut::Open || routes::share_a_network(&self.routes, &ours)
    }
}

impl Cell {
    pub(super) fn container(&self) -> Option<&Container> {
        if let Mechanism::Container(container) = &self.mechanism { Some(container) } else { None }
    }

    /// The mounts that its container should have, and lacks.
    pub(super) fn unguarded(&self) -> Vec<&Path> {
        let Some(container) = self.container() else { return Vec::new() };
        let mut wanted = mounts::wanted(&self.workspace, &self.layout, &self.repository);
        wanted.retain(|path, access| match container.mounts.get(*path) {
            Some(is_read_only) => !is_read_only && *access != Access::Write,
            None => true,
        });
        wanted.into_keys().collect()
    }
}

/// Whoever registers first owns agent-vault, and commands can reach its API. One that is down may
/// be trusted to come back as it was.
async fn require_claimed_vault(core: &Core) -> Result<(), Failure> {
    let config = core.library.current().config.clone();
    let vault = &config.credentials.remote.as_ref().ok_or(stack::NO_VAULT)?.of_agents;
    let Err(problem) = core.proxy().await else { return Ok(stack::note_claim(&core.workspace)?) };
    match stack::was_claimed(&core.workspace) && planck_vault::Vault::health(vault).await.is_err() {
        true => Ok(()),
        false => Err(format!("it takes no call until the vault is Planck's: {problem}").into()),
    }
}
