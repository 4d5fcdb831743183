//! The folder of one clone. Its sandbox reaches `tree`, `home` and the overlays, and nothing else.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use planck_config::{Workspace, private, work_tree_root};
use planck_protocol::git::{FilePath, TREE_PREFIX};
use planck_protocol::sandbox::{TREE, UPPER};
use serde::{Deserialize, Serialize};

/// Starts the name of each check's clone.
pub(super) const CHECK_PREFIX: &str = "check-";
/// In the clone's home: its git folder, and the files that pass in and out.
pub(super) const OWN: &str = ".bead";
const PLAN: &str = "plan.json";
pub(super) const HOLDER: &str = "holder";
const READY: &str = "ready";

#[derive(Clone)]
pub(crate) struct CloneFolder {
    pub name: String,
    pub path: PathBuf,
}

/// What a clone's sandbox is built from. It is stored, so that a restart builds the same one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// What commands get as `PLANCK_BEAD`.
    pub bead: String,
    /// The user's folders that the clone reads: git's objects, and downloaded crates.
    pub borrowed: Vec<FilePath>,
    /// The ignored folders that are shown copy-on-write, and the large files that are shown
    /// read-only, from the top of the checkout.
    pub overlays: Vec<FilePath>,
    #[serde(default)]
    pub is_offline: bool,
}

impl CloneFolder {
    pub fn named(workspace: &Workspace, name: &str) -> Self {
        Self { name: name.to_owned(), path: workspace.sandboxes_dir().join(name) }
    }

    /// The name of the clone that an agent's root is in. An earlier version stored the path of a
    /// work tree, which has the name that its bead's clone has now.
    pub fn name_in(root: &str) -> Option<&str> {
        let names = Vec::from_iter(root.split('/'));
        let is_clone =
            |name: &str| [TREE_PREFIX, CHECK_PREFIX].iter().any(|it| name.starts_with(it));
        let current = names.windows(2).find(|it| is_clone(it[0]) && it[1] == TREE).map(|it| it[0]);
        let earlier = names.windows(2).rfind(|it| it[0] == ".worktrees" && is_clone(it[1]));
        current.or(earlier.map(|it| it[1]))
    }

    pub fn is_check(&self) -> bool {
        self.name.starts_with(CHECK_PREFIX)
    }

    pub fn tree(&self) -> PathBuf {
        self.path.join(TREE)
    }

    pub fn home(&self) -> PathBuf {
        self.path.join("home")
    }

    /// Where an overlay's changes go, and its work folder.
    pub fn layers(&self, overlay: &Path) -> [PathBuf; 2] {
        [UPPER, "work"].map(|layer| self.path.join(layer).join(overlay))
    }

    /// An empty folder, for an overlay to lie on when the user's own is gone.
    pub fn empty_layer(&self) -> io::Result<PathBuf> {
        let folder = self.path.join("empty");
        fs::create_dir_all(&folder).map(|()| folder)
    }

    pub fn plan(&self) -> io::Result<Plan> {
        Ok(serde_json::from_slice(&fs::read(self.path.join(PLAN))?)?)
    }

    pub fn save_plan(&self, plan: &Plan) -> io::Result<()> {
        private::save(&self.path.join(PLAN), &serde_json::to_string(plan)?)
            .map_err(io::Error::other)
    }

    /// Who works in it. One that nobody holds takes no tool call.
    pub fn holder(&self) -> Option<String> {
        fs::read_to_string(self.path.join(HOLDER)).ok()
    }

    pub fn set_holder(&self, holder: Option<&str>) -> io::Result<()> {
        let file = self.path.join(HOLDER);
        match holder.map(|holder| private::save(&file, holder)) {
            Some(saved) => saved.map_err(io::Error::other),
            None => match fs::remove_file(file) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => removed,
            },
        }
    }

    pub fn is_ready(&self) -> bool {
        self.path.join(READY).exists()
    }

    pub fn set_ready(&self, is_ready: bool) -> io::Result<()> {
        let file = self.path.join(READY);
        if is_ready { fs::write(file, "") } else { super::files::remove(&file) }
    }
}

/// The top of the user's checkout, and the project's folder relative to it.
pub(super) fn top_and_prefix(workspace: &Workspace) -> (&Path, &Path) {
    let root = workspace.root();
    let in_home = || root.ancestors().find(|folder| folder.join(".git").exists());
    let top = work_tree_root(workspace).or_else(in_home).unwrap_or(root);
    (top, root.strip_prefix(top).unwrap_or(Path::new("")))
}

/// Unlike `Path::join`, it adds no slash for an empty `rest`.
pub(super) fn under(top: &Path, rest: &Path) -> PathBuf {
    top.join(rest).components().collect()
}
