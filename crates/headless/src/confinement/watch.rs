//! Notices when a guard has fallen off. A mount does, from a file that is replaced from outside,
//! as git and editors replace theirs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::lock;

/// An inode's number soon comes round again, so a file also has the time of its last change.
type Identity = (u64, Option<(i64, i64)>);

pub(super) struct Watch(Mutex<Vec<(PathBuf, Option<Identity>)>>);

impl Watch {
    pub fn over(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let noted = paths.into_iter().map(|path| (path.clone(), identity(&path)));
        Self(Mutex::new(noted.collect()))
    }

    pub fn changed(&self) -> Option<PathBuf> {
        let watched = lock(&self.0);
        watched.iter().find(|(path, was)| identity(path) != *was).map(|(path, _)| path.clone())
    }

    /// If `path` has come to be, that is no change.
    pub fn accept_new(&self, path: &Path) {
        for (_, was) in lock(&self.0).iter_mut().filter(|(it, was)| it == path && was.is_none()) {
            *was = identity(path);
        }
    }
}

fn identity(path: &Path) -> Option<Identity> {
    let status = path.metadata().ok()?;
    Some((status.ino(), status.is_file().then(|| (status.ctime(), status.ctime_nsec()))))
}
