//! A sandbox for each bead and each run of a check, around a clone of the project.
//!
//! The main workbench surveys the user's checkout. The harness then makes the clone's folder, and
//! the clone's own workbench checks the commit out. Git never runs on a clone anywhere else.

mod cargo;
mod create;
mod files;
mod folder;
pub(crate) mod pool;
mod registry;
mod site;
mod supply;
mod view;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use planck_config::{Workspace, lock, private, random_hex};
use planck_protocol::git::clone::{self, Fill, KEPT, OUTBOX};
use planck_protocol::git::{BeadBranch, GitError, Position, Source};
use serde_json::json;

use self::files::{Folder, NoLinks};
use self::folder::{CHECK_PREFIX, CloneFolder, OWN, top_and_prefix, under};
use crate::Workbench;
use crate::sandbox::{Mechanism, Sandbox};

pub use self::create::Contents;
pub(crate) use self::pool::Lease;
pub(crate) use self::registry::Clones;
pub(crate) use self::site::{InUse, Site};
pub(crate) use self::view::{View, borrowed_at};

const GIT_TIMEOUT: Duration = Duration::from_secs(600);

/// A clone and its sandbox. The clone need not exist, and outlasts this handle.
#[derive(Clone)]
pub struct CloneSandbox {
    main: Arc<Workbench>,
    folder: CloneFolder,
    /// Held by work on the folder, which goes on even if its future is dropped.
    busy: Arc<Mutex<()>>,
    /// A check's folder is locked while in use. An unlocked one was left by a process that died.
    _held: Option<Arc<File>>,
}

/// A copy of a clone's outbox, which the main workbench can read until this is dropped.
pub struct Outbox(pub PathBuf);

impl Drop for Outbox {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl CloneSandbox {
    /// `name` must start with [`TREE_PREFIX`](planck_protocol::git::TREE_PREFIX).
    pub fn of_bead(main: &Arc<Workbench>, name: &str) -> Self {
        let folder = CloneFolder::named(&main.setup.project.workspace, name);
        Self { main: main.clone(), folder, busy: Arc::default(), _held: None }
    }

    /// One with a new name, which the caller holds.
    pub fn for_check(main: &Arc<Workbench>) -> io::Result<Self> {
        let clone = Self::of_bead(main, &format!("{CHECK_PREFIX}{}", random_hex::<8>()));
        private::folder(&clone.folder.path)?;
        let held = File::open(&clone.folder.path)?;
        held.lock()?;
        clone.folder.set_holder(Some(""))?;
        Ok(Self { _held: Some(Arc::new(held)), ..clone })
    }

    /// The root of the agents that work here: the project's folder in the clone, as the harness and
    /// sidecars find it.
    pub fn root(&self) -> PathBuf {
        under(&self.folder.tree(), top_and_prefix(self.workspace()).1)
    }

    pub fn workbench(&self) -> Arc<Workbench> {
        self.main.of_clone(&self.folder)
    }

    pub fn holder(&self) -> Option<String> {
        self.folder.holder()
    }

    /// Ends the commands of any other holder.
    pub async fn hold(&self, holder: &str) -> io::Result<()> {
        self.folder.set_holder(Some(holder))?;
        self.main.clones.retire(&self.folder.name, |former| former != Some(holder)).await;
        Ok(())
    }

    /// Whether it is checked out and set up.
    pub fn is_ready(&self) -> bool {
        self.folder.is_ready()
    }

    /// Whether an earlier version of Planck has left a work tree for this bead. A new clone then
    /// starts with that work tree's files and index.
    pub fn has_earlier_worktree(&self) -> bool {
        create::earlier_worktree(self.workspace(), &self.folder).is_some()
    }

    pub fn mark_ready(&self) -> io::Result<()> {
        self.folder.set_ready(true)
    }

    /// Makes the clone, in place of any that is not ready. One that is ready keeps its files.
    pub async fn open(
        &self,
        mut contents: Contents,
        branch: Option<(BeadBranch, Position)>,
    ) -> Result<(), GitError> {
        let workspace = self.workspace().clone();
        let sweep = move || remove_abandoned(&workspace);
        self.main.clones.sweep.call_once(|| drop(tokio::task::spawn_blocking(sweep)));
        let main = self.main.running(true).await.map_err(GitError::NoAnswer)?.sandbox;
        create::keep_lendable(&main, &mut contents.source).map_err(GitError::Failed)?;
        let mut repositories = contents.source.repositories.clone();
        for origin in &mut repositories {
            origin.objects =
                borrowed_at(main.mechanism.has_mounts(), origin.objects.as_path()).into();
        }
        match self.is_ready() {
            true => self.lend_again(&main, &contents.source).await?,
            false => self.create(main, contents).await?,
        }
        self.ask(Fill { repositories, branch }).await
    }

    /// Overlays need bubblewrap 0.11, Linux 5.11 and a file system that can hold their changes. A
    /// start shows whether all that is so.
    async fn create(&self, main: Arc<Sandbox>, contents: Contents) -> Result<(), GitError> {
        let attempt = async |has_overlays| {
            self.stop().await;
            let (main, contents) = (main.clone(), contents.clone());
            let create = move |clone: &CloneFolder| {
                empty(main.workspace(), clone)?;
                create::create(&main, clone, &contents, has_overlays)
            };
            let plan = self.on_disk(create).await?;
            let started = self.workbench().running(true).await.map(drop);
            Ok::<_, GitError>((started.map_err(GitError::NoAnswer), !plan.overlays.is_empty()))
        };
        let known = &self.main.clones.has_overlays;
        let may_have = matches!(main.mechanism, Mechanism::Bubblewrap(_));
        match attempt(may_have && known.get() != Some(&false)).await? {
            (Ok(()), true) => {
                known.get_or_init(|| true);
                Ok(())
            }
            // Once overlays have worked, a failure has another cause, and the next clone has them.
            (Err(why), true) => {
                attempt(false).await?.0?;
                tracing::info!("a clone gets copies of ignored folders, as overlays fail: {why}");
                known.get_or_init(|| false);
                Ok(())
            }
            (started, _) => started,
        }
    }

    /// The user's objects may have moved with the project since the clone was made.
    async fn lend_again(&self, main: &Sandbox, source: &Source) -> Result<(), GitError> {
        let mut plan = self.on_disk(CloneFolder::plan).await?;
        let mut missing = create::objects(main, &source.repositories);
        missing.retain(|folder| !plan.borrowed.contains(folder));
        if missing.is_empty() {
            return Ok(());
        }
        self.stop().await;
        plan.borrowed.extend(missing);
        self.on_disk(move |clone| clone.save_plan(&plan)).await
    }

    /// Runs a git operation in the clone's own sandbox.
    pub async fn ask<O: clone::Operation>(&self, operation: O) -> Result<O::Output, GitError> {
        let request = |sandbox: &Sandbox| {
            let view = sandbox.view.as_ref().ok_or("this is no clone's sandbox")?;
            let (top, own) = ((&view.top).into(), (&view.own).into());
            Ok(json!(clone::Request {
                top,
                own,
                timeout: GIT_TIMEOUT,
                operation: operation.into()
            }))
        };
        self.workbench().ask_with(clone::TOOL, request).await.map_err(GitError::NoAnswer)?
    }

    pub async fn outbox(&self) -> Result<Outbox, GitError> {
        let main = self.main.running(true).await.map_err(GitError::NoAnswer)?.sandbox;
        let copy = Outbox(main.folder.config_dir().join(format!("outbox-{}", random_hex::<8>())));
        self.on_disk(move |clone| own(clone, OUTBOX)?.copy_to(&copy.0, &NoLinks).map(|()| copy))
            .await
    }

    /// Replaces the folder `to` with the files that [`clone::PutAway`] has gathered.
    pub async fn save_ignored(&self, to: PathBuf) -> Result<(), GitError> {
        self.on_disk(move |clone| {
            let (gathered, draft) = (own(clone, KEPT)?, to.with_extension("new"));
            files::remove(&draft)?;
            if gathered.names().next().is_none() {
                return files::remove(&to);
            }
            private::folder(&draft)?;
            gathered.copy_to(&draft, &NoLinks)?;
            files::remove(&to)?;
            fs::rename(draft, to)
        })
        .await
    }

    /// Ends the commands that this process runs here for a holder that has been replaced.
    pub async fn stop_for(&self, holder: &str) {
        self.main.clones.retire(&self.folder.name, |its| its == Some(holder)).await;
    }

    /// Ends its commands, and leaves its files for the next holder.
    pub async fn release(&self) -> Result<(), GitError> {
        self.on_disk(|clone| clone.set_holder(None)).await?;
        self.stop().await;
        Ok(())
    }

    /// Ends its commands, and removes its files.
    pub async fn remove(&self) -> Result<(), GitError> {
        self.on_disk(|clone| clone.set_ready(false)).await?;
        self.stop().await;
        let workspace = self.workspace().clone();
        self.on_disk(move |clone| {
            empty(&workspace, clone).and_then(|()| files::remove(&clone.path))
        })
        .await
    }

    async fn stop(&self) {
        self.main.clones.retire(&self.folder.name, |_| true).await;
    }

    fn workspace(&self) -> &Workspace {
        &self.main.setup.project.workspace
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&CloneFolder) -> io::Result<T> + Send + 'static,
    ) -> Result<T, GitError> {
        let (clone, busy) = (self.folder.clone(), self.busy.clone());
        let done = tokio::task::spawn_blocking(move || {
            let _busy = lock(&busy);
            work(&clone).map_err(|error| format!("{}: {error}", clone.path.display()))
        });
        done.await.unwrap_or_else(|crash| Err(crash.to_string())).map_err(GitError::Failed)
    }
}

fn own(clone: &CloneFolder, name: &str) -> io::Result<Folder> {
    Folder::open(&clone.home())?.below(Path::new(OWN).join(name))
}

/// Removes all but the name of its holder.
fn empty(workspace: &Workspace, clone: &CloneFolder) -> io::Result<()> {
    workspace.stack().map_or(Ok(()), |stack| pool::disown(stack, clone))?;
    let names = Vec::from_iter(Folder::open(&clone.path).into_iter().flat_map(|it| it.names()));
    let others = names.iter().filter(|name| *name != folder::HOLDER);
    others.into_iter().try_for_each(|name| files::remove(&clone.path.join(name)))
}

fn remove_abandoned(workspace: &Workspace) {
    let names = Folder::open(&workspace.sandboxes_dir()).into_iter().flat_map(|it| it.names());
    for clone in names.map(|name| CloneFolder::named(workspace, &name.to_string_lossy())) {
        // One with no holder may be new, and about to be locked.
        if clone.is_check()
            && clone.holder().is_some()
            && File::open(&clone.path).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = empty(workspace, &clone).and_then(|()| files::remove(&clone.path));
        }
    }
}
