//! What a checkpoint needs to know of the workspace's own repositories. Agents can write their
//! files, so git is never run on them: this module parses the files itself.

mod index;
mod loss;
mod paths;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use planck_store::change::decode_path;
use rustix::fs::{Mode, OFlags};

use super::objects::blob_id;

pub(super) use index::Tracked;
pub(super) use loss::{later_refs, lost_repositories};
pub(super) use paths::{is_plain_data, is_temporary, repository_of, work_tree_root};

const MAX_READ_BYTES: u64 = 64 << 20;
/// As many as git follows.
const MAX_SYMBOLIC_REFS: usize = 5;

/// A work tree, and where its repository's files are.
pub(super) struct Checkout {
    top: PathBuf,
    /// Has `HEAD` and the index.
    own: PathBuf,
    /// Has the refs. It differs from `own` in a linked work tree.
    common: PathBuf,
}

impl Checkout {
    /// The work tree whose root is at this path of the workspace. For `""`, it may start further
    /// up.
    pub fn at(root: &Path, path: &str) -> Option<Self> {
        let top = match path {
            "" => root.ancestors().find(|folder| folder.join(".git").exists())?.to_owned(),
            _ => root.join(decode_path(path)),
        };
        let own = match text(&top.join(".git")) {
            Some(pointer) => top.join(pointer.strip_prefix("gitdir:")?.trim()),
            None => top.join(".git"),
        };
        let common = own.join(text(&own.join("commondir")).unwrap_or_default().trim());
        Some(Self { top, own, common })
    }

    /// A value that changes when `HEAD` points to another commit; empty before the first commit. It
    /// is a digest, since an agent can make `HEAD` point to any file.
    pub fn head(&self) -> Option<String> {
        let mut head = text(&self.own.join("HEAD"))?;
        for _ in 0..MAX_SYMBOLIC_REFS {
            let Some(name) = head.strip_prefix("ref:") else { break };
            head = self.value_of(name.trim()).unwrap_or_default();
        }
        Some(match head.trim() {
            "" => String::new(),
            commit => blob_id(commit.as_bytes())[..16].to_owned(),
        })
    }

    fn value_of(&self, name: &str) -> Option<String> {
        let packed = || {
            let refs = text(&self.common.join("packed-refs"))?;
            packed_refs(&refs).find(|(known, _)| *known == name).map(|(_, id)| id.to_owned())
        };
        // Reftables are not parsed. Their list changes whenever any ref does.
        let tables = || text(&self.own.join("reftable/tables.list"));
        text(&self.common.join(name)).or_else(packed).or_else(tables)
    }
}

/// Each name, with its object.
fn packed_refs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(' ').map(|(id, name)| (name, id)))
}

fn bytes(path: &Path) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    path.symlink_metadata().ok().filter(|metadata| metadata.is_file())?;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let mut bytes = vec![];
    file.take(MAX_READ_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&bytes(path)?).into_owned())
}
