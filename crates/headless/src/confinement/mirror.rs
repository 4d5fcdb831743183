//! The copy of `.planck` that bubblewrap mounts in its place, with no secret in it.
//!
//! Mounting the folder itself and covering `.env` would not do: a cover falls off when an editor
//! replaces the file, and there is none on a file that is made later.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use planck_vault::is_dotenv;

use crate::config::GENERATED;

const MAX_ENTRIES: usize = 20_000;
const MAX_FILE_BYTES: u64 = 20 << 20;

/// Makes `copy` like `project`, less its `.env` files and those that are `withheld`.
pub(super) fn refresh(
    project: &Path,
    copy: &Path,
    withheld: impl Fn(&Path) -> bool,
) -> io::Result<()> {
    let shown: std::collections::BTreeMap<_, _> =
        entries(project).into_iter().filter(|(name, _)| !withheld(&project.join(name))).collect();
    // Children before their folders.
    for (name, old) in entries(copy).into_iter().rev() {
        let (from, to) = (project.join(&name), copy.join(&name));
        match shown.get(&name) {
            Some(new) if is_same(new, &old) && from.read_link().ok() == to.read_link().ok() => {}
            _ if old.is_dir() => fs::remove_dir_all(to)?,
            _ => fs::remove_file(to)?,
        }
    }
    for (name, entry) in shown {
        let (from, to) = (project.join(&name), copy.join(&name));
        if to.symlink_metadata().is_err() {
            // One that has just gone, or cannot be read, is left out.
            let _ = reproduce(&from, &to, &entry);
        }
    }
    Ok(())
}

/// The links under `project`, whose targets are as much a part of it as its files.
pub(super) fn links(project: &Path) -> Vec<PathBuf> {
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
            let is_built = folder.starts_with("sidecar") && GENERATED.iter().any(|it| name == *it);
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
