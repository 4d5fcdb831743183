//! Turns the paths that a model writes into real ones.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use planck_sidecar_kit::as_stored;

use crate::call::{Call, Failure};

/// As [`resolve`], for a path that a file tool reads.
pub fn readable(call: &Call, given: &str) -> Result<PathBuf, Failure> {
    let path = resolve(call, given)?;
    call.path_policy.check_read(&path, given).map(|()| path)
}

/// As [`resolve`], for a path that a file tool changes.
pub fn writable(call: &Call, given: &str) -> Result<PathBuf, Failure> {
    let path = resolve(call, given)?;
    call.path_policy.check_write(&path, given).map(|()| path)
}

/// The absolute path, free of links, that `given` names or looks like. The file need not exist.
pub fn resolve(call: &Call, given: &str) -> Result<PathBuf, Failure> {
    let path = as_stored(&typed(call, given)).and_then(|path| real_path(&path));
    path.map_err(|error| failure("find", given, &error))
}

/// The name of the file that `given` leads to, if that name only looks like the given one.
pub fn look_alike(call: &Call, given: &str) -> Option<String> {
    let typed = typed(call, given);
    let stored = as_stored(&typed).ok()?;
    let name = stored.file_name().filter(|name| Some(*name) != typed.file_name())?;
    Some(name.to_string_lossy().into_owned())
}

pub fn is_link(call: &Call, given: &str) -> bool {
    as_stored(&typed(call, given)).is_ok_and(|path| path.is_symlink())
}

fn typed(call: &Call, given: &str) -> PathBuf {
    // Taken literally, `~/x` would make a folder named `~`, which is perilous to remove.
    match (Path::new(given).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => call.root.join(given),
    }
}

fn real_path(path: &Path) -> io::Result<PathBuf> {
    let missing = match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => error,
        other => return other,
    };
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(missing);
    };
    let path = real_path(parent)?.join(name);
    match path.read_link() {
        // A dangling link names the file that a write through it creates.
        Ok(target) => real_path(&path.with_file_name("").join(target)),
        Err(_) => Ok(path),
    }
}

/// Says why `verb` failed on a path, and what to do about it.
pub fn failure(verb: &str, given: &str, error: &io::Error) -> Failure {
    let advice = match error.kind() {
        ErrorKind::NotFound => {
            return format!("`{given}` does not exist. Check the path, or find it with glob.")
                .into();
        }
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            "Use another path, or ask the user for access to this one."
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "Free some space or write less, then try again."
        }
        ErrorKind::NotADirectory => "A part of that path is a file, not a folder.",
        _ => "Check the path and try again.",
    };
    format!("Cannot {verb} `{given}`: {error}. {advice}").into()
}
