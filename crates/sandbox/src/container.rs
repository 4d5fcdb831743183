//! Confinement by a container of the stack. The container engine sets up the mounts, so the harness
//! can only check them against those that it wants.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use planck_config::{REINSTALL, Stack};
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use crate::launch::Failure;
use crate::layout::Access;
use crate::routes::{self, Egress};
use crate::sandbox::{Mechanism, Sandbox};
use crate::{Link, WorkbenchSetup, mounts};

/// The engine restarts a container within this.
const RESTART_TIME: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(50);

/// What `planck_workbench::serve_container` reports about its container. A running command could
/// forge this, so it must never be a reason to grant more access.
#[derive(Clone, PartialEq, Deserialize)]
pub(crate) struct Container {
    pub(crate) home: PathBuf,
    pub(crate) scratch: PathBuf,
    /// Each mount point, and whether it is read-only.
    mounts: BTreeMap<PathBuf, bool>,
    /// By kind, as `/proc/self/ns` names them.
    namespaces: BTreeMap<String, PathBuf>,
    /// The text of `/proc/net/route`.
    routes: String,
    /// The text of `/proc/net/arp`.
    neighbours: String,
    /// The files over which the installer has mounted covers.
    #[serde(skip)]
    pub(crate) covered: Vec<PathBuf>,
}

impl Container {
    /// With `waits_for_restart`, waits for a container that has died. A stopped one has no socket.
    pub(crate) async fn connect(
        setup: &WorkbenchSetup,
        stack: &Stack,
        waits_for_restart: bool,
    ) -> Result<(Link, Self), Failure> {
        setup.vault.require_claimed().await?;
        let workspace = &setup.project.workspace;
        let (prepared, deadline) = (mounts::prepared(workspace), Instant::now() + RESTART_TIME);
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
                    if !waits_for_restart || Instant::now() >= deadline {
                        return Err(format!("its container does not answer ({error})").into());
                    }
                }
            }
            sleep(PAUSE).await;
        };
        mounts::refuse_linked_project(workspace)?;
        container.covered = mounts::covered(workspace);
        // The engine follows links, so if such a path was a link, some other file has been mounted.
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
    pub(crate) fn has_own(&self, kind: &str) -> bool {
        let ours = Path::new("/proc/self/ns").join(kind).read_link().ok();
        self.namespaces.get(kind).zip(ours).is_some_and(|(theirs, ours)| *theirs != ours)
    }

    /// Whether the harness's `folder` may be visible in the container.
    pub(crate) fn may_show(&self, folder: &Path) -> bool {
        let mut above = folder.ancestors().filter(|above| above.parent().is_some());
        !self.has_own("mnt") || above.any(|above| self.mounts.contains_key(above))
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.has_own("mnt") && self.mounts.get(Path::new("/")) == Some(&true)
    }

    pub(crate) fn egress(&self) -> Egress {
        if self.has_own("net") {
            routes::egress(&self.routes, &self.neighbours)
        } else {
            Egress::Open
        }
    }

    pub(crate) fn may_reach_harness(&self) -> bool {
        let ours = fs::read_to_string("/proc/self/net/route").unwrap_or_default();
        self.egress() == Egress::Open || routes::share_a_network(&self.routes, &ours)
    }
}

impl Sandbox {
    pub(crate) fn container(&self) -> Option<&Container> {
        if let Mechanism::Container(container) = &self.mechanism { Some(container) } else { None }
    }

    /// The mounts that its container should have, and lacks.
    pub(crate) fn unguarded(&self) -> Vec<&Path> {
        let Some(container) = self.container() else { return Vec::new() };
        let mut wanted = mounts::wanted(self.workspace(), &self.layout, &self.repository);
        wanted.retain(|path, access| match container.mounts.get(*path) {
            Some(is_read_only) => !is_read_only && *access != Access::Write,
            None => true,
        });
        wanted.into_keys().collect()
    }
}
