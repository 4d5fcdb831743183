//! Lends a clone the crates that the user has downloaded, so that Cargo needs no network for them.
//! The clone's own Cargo home gets links to them, and whatever else it fetches stays there.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use planck_config::{Workspace, home_of};
use planck_protocol::git::FilePath;

use super::files::Folder;

const MAX_LOCK_BYTES: u64 = 20 << 20;

pub(super) fn users_home(workspace: &Workspace) -> PathBuf {
    let named = env::var_os("CARGO_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named.unwrap_or_else(|| home_of(workspace).join(".cargo"))
}

/// Fills `own` with links to what `locks` name. `shown` gives the path at which the sandbox shows a
/// folder of the user's. Returns the folders that it must show.
pub(super) fn lend(
    users: &Path,
    own: &Path,
    (checkout, locks): (&Folder, &[FilePath]),
    shown: impl Fn(&Path) -> PathBuf,
) -> io::Result<Vec<FilePath>> {
    let text = String::from_iter(locks.iter().filter_map(|it| read(checkout, it.as_path()).ok()));
    let (mut wanted, mut borrowed) = (BTreeSet::new(), BTreeSet::new());
    let registries = names_in(&users.join("registry/index"));
    for package in text.split("[[package]]") {
        let field = |key: &str| {
            let line = package.lines().find_map(|line| line.strip_prefix(key));
            line.map(|value| value.trim().trim_matches('"'))
        };
        match (field("name = "), field("version = "), field("source = ")) {
            (_, _, Some(source)) if source.starts_with("git+") => {
                wanted.extend(of_repository(users, source));
            }
            (Some(name), Some(version), Some(_)) if is_plain(name) && is_plain(version) => {
                wanted.extend(registries.iter().flat_map(|it| of_crate(it, name, version)));
            }
            _ => {}
        }
    }
    for path in wanted.iter().filter(|path| users.join(path).exists()) {
        let link = own.join(path);
        link.parent().map_or(Ok(()), fs::create_dir_all)?;
        symlink(shown(&users.join(path)), link)?;
        borrowed.insert(users.join(if path.starts_with("git") { &**path } else { "registry" }));
    }
    Ok(borrowed.into_iter().map(FilePath::from).collect())
}

fn read(checkout: &Folder, path: &Path) -> io::Result<String> {
    let (folder, name) = checkout.around(path)?;
    io::read_to_string(folder.file(name)?.take(MAX_LOCK_BYTES))
}

fn is_plain(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c))
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

fn of_crate(registry: &str, name: &str, version: &str) -> [String; 4] {
    let lower = name.to_ascii_lowercase();
    let folder = match lower.len() {
        length @ (1 | 2) => length.to_string(),
        3 => format!("3/{}", &lower[..1]),
        _ => format!("{}/{}", &lower[..2], &lower[2..4]),
    };
    [
        format!("registry/index/{registry}/config.json"),
        format!("registry/index/{registry}/.cache/{folder}/{lower}"),
        format!("registry/cache/{registry}/{name}-{version}.crate"),
        format!("registry/src/{registry}/{name}-{version}"),
    ]
}

/// Cargo names a repository's folders by the end of its address and a hash.
fn of_repository(users: &Path, source: &str) -> Vec<String> {
    let address = source.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let name = address.rsplit('/').next().unwrap_or_default().trim_end_matches(".git");
    let is_its = |folder: &String| {
        folder.rsplit_once('-').is_some_and(|(start, _)| start.eq_ignore_ascii_case(name))
    };
    let folders = names_in(&users.join("git/db")).into_iter().filter(is_its);
    folders.flat_map(|it| [format!("git/db/{it}"), format!("git/checkouts/{it}")]).collect()
}
