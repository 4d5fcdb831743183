//! Opens regular files inside the workspace or the caller's clone of it, and nothing else.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use planck_sidecar_kit::as_stored;
use rustix::fs::{Mode, OFlags};

use crate::Settings;
use crate::clone::ClonedProject;

pub struct Opened {
    pub file: File,
    pub metadata: Metadata,
    /// With links resolved.
    pub path: PathBuf,
}

pub enum Refusal {
    Outside,
    NotRegular,
    Failed(io::Error),
}

impl<E: Into<io::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Opens the path `given`, which may be relative to `start`.
pub fn inside(settings: &Settings, start: &Path, given: &str) -> Result<Opened, Refusal> {
    let path = match (Path::new(given).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => given.into(),
    };
    let clone = ClonedProject::at(settings, start);
    let (path, within) = match &clone {
        Some(clone) => clone.locate(&path)?,
        None => (as_stored(&start.join(path))?.canonicalize()?, None),
    };
    let root = within.unwrap_or(&settings.root);
    // Checked first because merely opening a FIFO or a device has effects.
    if !path.metadata()?.is_file() {
        return Err(Refusal::NotRegular);
    }
    let names = path.strip_prefix(root).map_err(|_| Refusal::Outside)?;
    if settings.private_paths().iter().any(|own| path.starts_with(own) && !root.starts_with(own)) {
        return Err(Refusal::Outside);
    }
    // The workbench's `read` shows such a file with placeholders.
    if planck_vault::Format::of(&path).is_some() {
        return Err(io::Error::other("it may hold secrets. Use `read`").into());
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    // Open one component at a time, so that a symlink created since the check cannot lead outside.
    let mut opened = rustix::fs::open(root, flags, Mode::empty())?;
    for name in names {
        opened = rustix::fs::openat(&opened, name, flags | OFlags::NOFOLLOW, Mode::empty())?;
    }
    let file = File::from(opened);
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok(Opened { file, metadata, path }) } else { Err(Refusal::NotRegular) }
}
