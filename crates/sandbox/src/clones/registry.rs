//! Finds the workbench that serves an agent's root.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::Duration;

use planck_config::lock;

use super::folder::{CHECK_PREFIX, CloneFolder};
use super::site::Site;
use crate::Workbench;
use crate::workbench::CLOSED;

/// The clones' workbenches in this process.
pub(crate) struct Clones {
    by_name: Mutex<HashMap<String, Entry>>,
    /// Whether overlays work here, once a clone has tried them.
    pub(super) has_overlays: OnceLock<bool>,
    /// Removes the checks' clones that dead processes have left.
    pub(super) sweep: Once,
}

#[derive(Clone)]
struct Entry {
    workbench: Arc<Workbench>,
    /// Who held the clone when this workbench was made.
    holder: Option<String>,
}

impl Default for Clones {
    fn default() -> Self {
        Self { by_name: Mutex::default(), has_overlays: OnceLock::new(), sweep: Once::new() }
    }
}

impl Clones {
    pub fn take_all(&self) -> Vec<Arc<Workbench>> {
        lock(&self.by_name).drain().map(|(_, entry)| entry.workbench).collect()
    }

    /// Stops the clone's workbench for good, if `is_due` says so of the holder that it was made for.
    pub(super) async fn retire(&self, name: &str, is_due: impl Fn(Option<&str>) -> bool) {
        let is_it =
            |key: &String, entry: &mut Entry| key == name && is_due(entry.holder.as_deref());
        let entry = lock(&self.by_name).extract_if(is_it).next();
        if let Some((_, entry)) = entry {
            entry.workbench.retire().await;
        }
    }

    pub(super) async fn stop_an_idle_check(&self, time: Duration) -> bool {
        let mut checks = lock(&self.by_name).clone();
        checks.retain(|name, _| name.starts_with(CHECK_PREFIX));
        for Entry { workbench, .. } in checks.into_values() {
            if workbench.stop_if_idle_for(time).await {
                return true;
            }
        }
        false
    }
}

impl Workbench {
    /// The workbench in which the tools of an agent with this root run. After a restart, that of a
    /// clone is built again from the clone's folder.
    pub fn at(self: &Arc<Self>, root: Option<&str>) -> Result<Arc<Self>, String> {
        let Some(root) = root else { return Ok(self.clone()) };
        let workspace = &self.setup.project.workspace;
        let clone = CloneFolder::name_in(root).map(|name| CloneFolder::named(workspace, name));
        match clone.filter(|clone| clone.is_ready() && clone.holder().is_some()) {
            Some(clone) => Ok(self.of_clone(&clone)),
            // A work tree of an earlier version, until its bead is given a clone.
            None if Path::new(root).starts_with(workspace.root().join(".worktrees")) => {
                Ok(self.clone())
            }
            None => Err(CLOSED.to_owned()),
        }
    }

    /// The path at which an agent with this root finds the project.
    pub async fn shown_path(&self, root: &str) -> Option<String> {
        let workspace = &self.setup.project.workspace;
        let is_clone = Path::new(root).starts_with(workspace.sandboxes_dir());
        let has_mounts = self.running(false).await.ok()?.sandbox.mechanism.has_mounts();
        Some(if is_clone && has_mounts { workspace.root().to_str()? } else { root }.to_owned())
    }

    pub(super) fn of_clone(self: &Arc<Self>, clone: &CloneFolder) -> Arc<Self> {
        let new = || Entry {
            workbench: Self::serving(self.setup.clone(), Some(Site::new(clone.clone(), self))),
            holder: clone.holder(),
        };
        lock(&self.clones.by_name).entry(clone.name.clone()).or_insert_with(new).workbench.clone()
    }
}
