//! What a clone's sandbox shows: the main sandbox's layout, with the clone in place of the user's
//! checkout, and a home and scratch space of its own.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use planck_config::{Covers, absolute_path};
use planck_protocol::git::FilePath;
use planck_protocol::patch::{self, Patch};
use serde_json::Value;

use super::cargo;
use super::folder::{CloneFolder, OWN, top_and_prefix, under};
use super::supply::replace_folder;
use crate::gateway::Gateway;
use crate::git::Repository;
use crate::guard_watch::GuardWatch;
use crate::layout::{Access, Layout, Source};
use crate::run_folder::RunFolder;
use crate::sandbox::{Mechanism, Sandbox};

/// Under this, a sandbox with mounts shows what a clone borrows, each at its full path.
const BORROWED: &str = "/run/planck";

/// The paths of a clone, as its own commands see them.
#[derive(Clone)]
pub(crate) struct View {
    /// What commands get as `PLANCK_BEAD`.
    pub bead: String,
    /// The top of the work tree.
    pub top: PathBuf,
    /// The project's folder.
    pub root: PathBuf,
    /// The folder of the clone's other files.
    pub own: PathBuf,
    /// See [`Contents::is_offline`](super::Contents::is_offline).
    pub is_offline: bool,
    /// The top of the user's checkout.
    users_top: PathBuf,
    /// Where the clone's own Cargo home is shown, if not in its home.
    cargo_home: Option<PathBuf>,
    /// The user's folders that show through, at the same paths.
    overlays: Vec<PathBuf>,
}

/// The path at which a clone's sandbox shows a folder of the user's.
pub(crate) fn borrowed_at(has_mounts: bool, path: &Path) -> PathBuf {
    match path.strip_prefix("/") {
        Ok(rest) if has_mounts => Path::new(BORROWED).join(rest),
        _ => path.to_owned(),
    }
}

impl View {
    /// The covers of the files that show through. Agents' edits must not reach the real ones.
    pub fn covers(&self, mut covers: Covers) -> Covers {
        covers.retain(|path, cover| {
            cover.takes_edits = false;
            self.overlays.iter().any(|overlay| path.starts_with(overlay))
        });
        covers
    }

    /// The variables that differ from the main sandbox's. One that names a folder of the project,
    /// as an active virtual environment does, is made to name the clone's.
    pub fn environment(&self, variables: &[(OsString, OsString)]) -> Vec<(OsString, OsString)> {
        let moved =
            variables.iter().filter(|_| self.users_top != self.top).filter_map(|(name, value)| {
                let is_own = name == "HOME" || name == "TMPDIR";
                let value = value.to_str().filter(|_| !is_own)?;
                Some((name.clone(), self.own_paths(value).into()))
            });
        let cargo = self.cargo_home.iter().map(|home| ("CARGO_HOME".into(), home.into()));
        moved.chain(cargo).collect()
    }

    /// `text`, with the clone's folders in place of those of the user's checkout.
    pub fn own_paths(&self, text: &str) -> String {
        replace_folder(text, &self.users_top.to_string_lossy(), &self.top.to_string_lossy())
    }

    /// A task may name a file by its path in the user's checkout, or from the agent's stored `root`.
    /// Here either means the clone's file.
    pub fn redirect(&self, sandbox: &Sandbox, root: &Path, arguments: &mut Value) {
        let redirect = |given: &mut String| {
            let start = match Path::new(given).starts_with("~") {
                true if sandbox.confines_commands() => return,
                true => Path::new(""),
                false => &self.root,
            };
            let path = absolute_path(sandbox.workspace(), &start.join(&given).to_string_lossy());
            let own = match (path.strip_prefix(root), path.strip_prefix(&self.users_top)) {
                (Ok(rest), _) if root != self.root => under(&self.root, rest),
                (_, Ok(rest)) if !path.starts_with(&self.top) => under(&self.top, rest),
                _ => return,
            };
            *given = own.to_string_lossy().into_owned();
        };
        for field in ["path", "cwd"] {
            if let Some(Value::String(given)) = arguments.get_mut(field) {
                redirect(given);
            }
        }
        if let Some(Ok(mut patch)) = Patch::in_call(arguments) {
            patch.paths_mut().for_each(redirect);
            arguments[patch::FIELD] = patch.to_string().into();
        }
    }

    /// Where the workbench's program is shown. The clone hides one that is in the project.
    pub fn program(&self, program: &Path) -> PathBuf {
        borrowed_at(self.top == self.users_top && program.starts_with(&self.top), program)
    }
}

impl Sandbox {
    /// The sandbox of a clone, with this one's settings. `mechanism` is of the same kind as its own.
    pub(super) fn for_clone(
        &self,
        clone: &CloneFolder,
        mechanism: Mechanism,
        program: Option<&Path>,
    ) -> io::Result<Self> {
        let (plan, folder) = (clone.plan()?, RunFolder::create(self.workspace())?);
        let has_gateway = matches!(mechanism, Mechanism::Bubblewrap(_));
        let (users_top, prefix) = top_and_prefix(self.workspace());
        let top = if mechanism.has_mounts() { users_top.to_owned() } else { clone.tree() };
        let home = match &mechanism {
            Mechanism::Container(inside) => inside.home.clone(),
            _ => clone.home(),
        };
        let overlays = plan.overlays.iter().map(FilePath::as_path);
        let (overlays, orphans): (Vec<_>, Vec<_>) =
            overlays.filter(|_| has_gateway).partition(|it| can_mount(clone, users_top, it));
        let mut view = View {
            bead: plan.bead.clone(),
            root: under(&top, prefix),
            top,
            own: home.join(OWN),
            is_offline: plan.is_offline,
            users_top: users_top.to_owned(),
            cargo_home: None,
            overlays: overlays.iter().map(|overlay| users_top.join(overlay)).collect(),
        };
        let mut layout = self.layout_without_checkout(&view);
        if !matches!(mechanism, Mechanism::Container(_)) {
            layout.paths.extend([home.clone(), folder.scratch()].map(|it| (it, Access::Write)));
        }
        layout.paths.insert(folder.config_dir(), Access::Read);
        let programs = std::env::current_exe().into_iter().chain(program.map(Path::to_owned));
        let programs = programs.filter(|it| it.starts_with(users_top)).map(FilePath::from);
        for path in plan.borrowed.into_iter().chain(programs) {
            layout.lend(path.as_path(), borrowed_at(mechanism.has_mounts(), path.as_path()));
        }
        let mut covers = view.covers(self.layout.visible_covers(self.project.app_secrets.covers()));
        if has_gateway {
            self.mount_clone(&mut layout, &mut view, clone);
            // The user has removed these folders, but what the worker wrote in them is still its own.
            for orphan in orphans.into_iter().filter(|it| is_real_folder(&clone.tree().join(it))) {
                let (lower, [upper, work]) = (clone.empty_layer()?, clone.layers(orphan));
                if upper.is_dir() {
                    layout.mount(&view.top.join(orphan), Source::Overlay { lower, upper, work });
                }
            }
            layout.paths.retain(|path, _| shows_through(clone, &view, path));
        }
        let needed = covers.clone();
        covers.retain(|path, _| shows_through(clone, &view, path));
        let outside = layout.guards().filter(|path| has_gateway && !path.starts_with(users_top));
        let settings = self.repository.settings.iter().filter(|it| it.0 != "core.excludesfile");
        Ok(Self {
            mechanism,
            project: self.project.clone(),
            vault: self.vault.clone(),
            watch: GuardWatch::over(outside),
            unguarded_folders: Vec::new(),
            layout,
            repository: Repository { settings: settings.cloned().collect(), ..Default::default() },
            gateway: has_gateway.then(|| Gateway::open(&folder.config_dir())).transpose()?,
            folder,
            config_source: Mutex::default(),
            replaced: needed.into_keys().filter(|path| !covers.contains_key(path)).collect(),
            covers,
            settings: self.settings.clone(),
            home,
            mirror: PathBuf::new(),
            mirrored: Default::default(),
            view: Some(view),
        })
    }

    fn layout_without_checkout(&self, view: &View) -> Layout {
        let mut layout = self.layout.clone();
        let users = Vec::from_iter(self.repository.folders.iter().chain([&view.users_top]));
        let own = [self.home.clone(), self.folder.scratch(), self.folder.config_dir()];
        layout.retain(|path, access| match users.iter().any(|top| path.starts_with(top)) {
            true => access == Access::Hidden && view.overlays.iter().any(|it| path.starts_with(it)),
            false => !own.iter().any(|it| it == path),
        });
        let outermost = users.iter().filter(|it| !it.starts_with(&view.users_top));
        let hidden = outermost.copied().chain([&view.users_top]);
        layout.paths.extend(hidden.map(|folder| (folder.clone(), Access::Hidden)));
        layout.paths.insert(view.top.clone(), Access::Write);
        layout
    }

    fn mount_clone(&self, layout: &mut Layout, view: &mut View, clone: &CloneFolder) {
        layout.mount(&view.top, Source::Folder(clone.tree()));
        for overlay in &view.overlays {
            if overlay.is_file() {
                layout.paths.insert(overlay.clone(), Access::Read);
                continue;
            }
            let [upper, work] = clone.layers(overlay.strip_prefix(&view.top).unwrap_or(overlay));
            layout.mount(overlay, Source::Overlay { lower: overlay.clone(), upper, work });
        }
        // Cargo builds a dependency again if its path differs from that in the user's `target`.
        let (users, own) = (cargo::users_home(self.workspace()), clone.home().join(".cargo"));
        let is_free = !layout.paths.contains_key(&users) && !users.starts_with(&view.top);
        if is_free && is_real_folder(&own) && is_real_folder(&users) && has_no_link(&own) {
            layout.mount(&users, Source::Folder(own));
            view.cargo_home = Some(users);
        }
    }
}

fn is_real_folder(path: &Path) -> bool {
    path.is_dir() && path.canonicalize().is_ok_and(|real| real == path)
}

/// Bubblewrap would follow a link at either end, and commands can make those.
fn can_mount(clone: &CloneFolder, users_top: &Path, overlay: &Path) -> bool {
    let ends = [users_top.join(overlay), clone.tree().join(overlay)];
    ends.iter().all(|end| end.canonicalize().is_ok_and(|real| real == *end))
        && ends[0].is_dir() == ends[1].is_dir()
}

/// The user's programs and credentials are mounted in it by name.
fn has_no_link(cargo_home: &Path) -> bool {
    let entries = cargo_home.read_dir().into_iter().flatten().flatten();
    !entries.into_iter().any(|entry| entry.path().is_symlink())
}

/// False for a path in an overlay that a command has replaced or removed. The user's file is out of
/// sight then, and a mount there could follow a link.
fn shows_through(clone: &CloneFolder, view: &View, path: &Path) -> bool {
    let Some(overlay) = view.overlays.iter().find(|it| path.starts_with(it)) else { return true };
    let inner = path.ancestors().take_while(|above| above != overlay);
    inner.filter_map(|above| above.strip_prefix(&view.top).ok()).all(|above| {
        let [upper, _] = clone.layers(above);
        upper.symlink_metadata().ok().is_none_or(|status| status.is_dir())
    })
}
