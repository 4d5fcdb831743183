//! The copy of `.planck`, without secrets, that bubblewrap mounts in its place.
//!
//! Mounting the folder itself and hiding `.env` would not do: the mount over a file is lost when an
//! editor replaces the file, and a file that is created later has none.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use planck_config::SIDECAR_BUILD_FOLDERS;
use planck_vault::is_dotenv;

const MAX_ENTRIES: usize = 20_000;
const MAX_FILE_BYTES: u64 = 20 << 20;

/// Syncs `copy` with `project`, leaving out `.env` files and those that are `withheld`.
pub(crate) fn refresh(
    project: &Path,
    copy: &Path,
    withheld: impl Fn(&Path) -> bool,
) -> io::Result<()> {
    let visible: std::collections::BTreeMap<_, _> =
        entries(project).into_iter().filter(|(name, _)| !withheld(&project.join(name))).collect();
    // Children before their folders.
    for (name, old) in entries(copy).into_iter().rev() {
        let (from, to) = (project.join(&name), copy.join(&name));
        match visible.get(&name) {
            Some(new) if is_same(new, &old) && from.read_link().ok() == to.read_link().ok() => {}
            _ if old.is_dir() => fs::remove_dir_all(to)?,
            _ => fs::remove_file(to)?,
        }
    }
    for (name, entry) in visible {
        let (from, to) = (project.join(&name), copy.join(&name));
        if to.symlink_metadata().is_err() {
            // A file that has just been removed, or cannot be read, is left out.
            let _ = reproduce(&from, &to, &entry);
        }
    }
    Ok(())
}

/// The links under `project`, whose targets are as much a part of it as its files.
pub(crate) fn links(project: &Path) -> Vec<PathBuf> {
    let links = entries(project).into_iter().filter(|(_, entry)| entry.is_symlink());
    links.map(|(name, _)| project.join(name)).collect()
}

/// By their paths from `top`, each folder before what it holds.
fn entries(top: &Path) -> Vec<(PathBuf, Metadata)> {
    let (mut found, mut folders) = (Vec::new(), std::collections::VecDeque::from([PathBuf::new()]));
    while let Some(folder) = folders.pop_front() {
        let listing = fs::read_dir(top.join(&folder)).into_iter().flatten().flatten();
        for entry in listing.take(MAX_ENTRIES - found.len()) {
            let (name, Ok(status)) = (entry.file_name(), entry.metadata()) else { continue };
            let is_built =
                folder.starts_with("sidecar") && SIDECAR_BUILD_FOLDERS.iter().any(|it| name == *it);
            if is_built || is_dotenv(&name) || status.len() > MAX_FILE_BYTES {
                continue;
            }
            if status.is_dir() {
                folders.push_back(folder.join(&name));
            }
            found.push((folder.join(name), status));
        }
    }
    found
}

fn is_same(new: &Metadata, old: &Metadata) -> bool {
    let stamp = |file: &Metadata| (file.len(), file.modified().ok(), file.permissions());
    new.file_type() == old.file_type() && (!new.is_file() || stamp(new) == stamp(old))
}

fn reproduce(from: &Path, to: &Path, entry: &Metadata) -> io::Result<()> {
    if entry.is_dir() {
        fs::create_dir(to)
    } else if entry.is_symlink() {
        symlink(from.read_link()?, to)
    } else if entry.is_file() {
        fs::copy(from, to)?;
        File::open(to)?.set_modified(entry.modified()?)
    } else {
        Ok(())
    }
}
