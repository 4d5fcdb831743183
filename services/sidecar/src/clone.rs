//! A caller whose root is in a bead's or a check's clone, outside the workspace.

use std::io;
use std::path::{Component, Path, PathBuf};

use planck_protocol::sandbox::{TREE, UPPER};

use crate::Settings;

pub struct ClonedProject {
    /// The project's folder in the clone. It is a real path.
    pub root: PathBuf,
    tree: PathBuf,
    upper: PathBuf,
    /// The top of the user's checkout.
    users_top: PathBuf,
}

impl ClonedProject {
    pub fn at(settings: &Settings, root: &Path) -> Option<Self> {
        let all = settings.sandboxes_dir.as_ref()?;
        let mut parts = root.strip_prefix(all).ok()?.components();
        let Component::Normal(name) = parts.next()? else { return None };
        let (folder, prefix) = (all.join(name), parts.as_path().strip_prefix(TREE).ok()?);
        // In the stack it is a link, which the harness has made.
        let tree = folder.join(TREE).canonicalize().ok()?;
        let root = tree.join(prefix).canonicalize().ok().filter(|it| it.starts_with(&tree))?;
        let users_top = settings.root.ancestors().nth(prefix.iter().count())?.to_owned();
        Some(Self { root, tree, upper: folder.join(UPPER), users_top })
    }

    /// The real path of the file that the clone's sandbox shows at `path`, and the folder that it
    /// must be in. None for a file of the user's, which an overlay shows unchanged.
    pub fn locate(&self, path: &Path) -> io::Result<(PathBuf, Option<&Path>)> {
        let path = self.root.join(path);
        let tops = [&self.tree, &self.users_top];
        let Some(inner) = tops.iter().find_map(|top| path.strip_prefix(top).ok()) else {
            return Ok((path.canonicalize()?, Some(&self.tree)));
        };
        let missing = match planck_sidecar_kit::as_stored(&self.tree.join(inner))?.canonicalize() {
            Ok(real) => return Ok((real, Some(&self.tree))),
            Err(missing) => missing,
        };
        if let Ok(real) = self.upper.join(inner).canonicalize() {
            return Ok((real, Some(&self.upper)));
        }
        // Outside the sandbox, the place of an overlay is an empty folder.
        let nearest = inner.ancestors().find(|folder| self.tree.join(folder).exists());
        let is_overlay = nearest.is_some_and(|folder| {
            let entries = self.tree.join(folder).read_dir();
            self.upper.join(folder).is_dir() && entries.is_ok_and(|mut it| it.next().is_none())
        });
        if is_overlay {
            Ok((self.users_top.join(inner).canonicalize()?, None))
        } else {
            Err(missing)
        }
    }
}
