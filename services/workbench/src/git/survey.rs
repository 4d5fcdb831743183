//! Finds out what a clone needs from the user's checkout. It walks no ignored folder.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use planck_protocol::git::{FilePath, Origin, Source, Survey};

use super::Result;
use super::process::{Git, submodules_in};
use super::repository::{Repository, real_path};

const MAX_REPOSITORIES: usize = 200;
/// Keeps the answer within the size of one message.
const MAX_IGNORED_BYTES: usize = 2_000_000;
const MAX_LOCK_FILES: usize = 20;
/// The settings that decide how files are checked out, merged and committed. The others may hold
/// credentials, or name the user's own folders.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "user.name", "user.email", "core.autocrlf", "core.eol", "core.ignorecase", "core.symlinks",
    "core.precomposeunicode", "core.whitespace",
];
const SECTIONS: [&str; 2] = ["filter.", "merge."];
const OF_REMOTES: [&str; 4] = [".url", ".fetch", ".promisor", ".partialclonefilter"];

pub async fn survey(repository: &Repository<'_>, request: &Survey) -> Result<Source> {
    let top = repository.top();
    let mut source = Source { repositories: vec![], ignored: vec![], cargo_locks: vec![] };
    let mut waiting = VecDeque::from([(PathBuf::new(), request.commit.clone())]);
    while let Some((path, commit)) = waiting.pop_front() {
        let git = repository.git.in_folder(top.join(&path));
        let is_submodule = !source.repositories.is_empty();
        if is_submodule && !(git.folder.join(".git").exists() && git.is_commit(&commit).await?) {
            continue;
        }
        let tree = git.command(&["ls-tree", "-r", "-z", "--end-of-options", &commit]);
        let ignored = git.command(&["ls-files", "-z", "--others", "--ignored", "--directory"]);
        let ignored = ignored.arg("--exclude-standard");
        let (origin, tree, ignored) =
            tokio::try_join!(origin(&git, &path, &commit), tree.bytes(), ignored.paths())?;
        let files = files_in(&tree);
        let ignored = outermost(ignored, &files);
        let all = files.iter().copied().chain(ignored.iter().map(PathBuf::as_path));
        let locks = all.filter(|file| file.ends_with("Cargo.lock"));
        source.cargo_locks.extend(locks.map(|file| path.join(file).into()));
        source.ignored.extend(ignored.iter().map(|entry| path.join(entry).into()));
        source.repositories.push(origin);
        let room = MAX_REPOSITORIES.saturating_sub(source.repositories.len() + waiting.len());
        let submodules = submodules_in(&tree).into_iter().take(room);
        waiting.extend(submodules.map(|(commit, folder)| (path.join(folder), commit)));
    }
    for list in [&mut source.ignored, &mut source.cargo_locks] {
        list.sort_by_cached_key(|path| path.as_path().iter().count());
    }
    source.cargo_locks.truncate(MAX_LOCK_FILES);
    let mut bytes = 0;
    source.ignored.retain(|path: &FilePath| {
        bytes += path.as_path().as_os_str().len();
        bytes <= MAX_IGNORED_BYTES
    });
    Ok(source)
}

/// The paths in the output of `ls-tree -z`.
fn files_in(tree: &[u8]) -> HashSet<&Path> {
    let entries = tree.split(|byte| *byte == 0);
    let names = entries.filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1));
    names.map(|name| Path::new(OsStr::from_bytes(name))).collect()
}

/// Drops the entries that lie in another, and those whose place one of `files` takes.
fn outermost(mut ignored: Vec<PathBuf>, files: &HashSet<&Path>) -> Vec<PathBuf> {
    ignored.sort();
    ignored.dedup_by(|inner, outer| inner.starts_with(outer));
    ignored.retain(|entry| !entry.ancestors().any(|above| files.contains(above)));
    ignored.iter().map(|entry| entry.components().collect()).collect()
}

async fn origin(git: &Git<'_>, path: &Path, commit: &str) -> Result<Origin> {
    let refs = git.command(&["for-each-ref", "--count=10000", "--sort=-refname"]);
    let refs = refs.arg("--format=%(objectname) %(refname)");
    let (common_dir, refs, settings) = tokio::try_join!(
        git.command(&["rev-parse", "--git-common-dir"]).path(),
        refs.args(["refs/tags", "refs/heads", "refs/remotes"]).text(),
        git.command(&["config", "--list", "--null"]).text(),
    )?;
    let common_dir = real_path(&git.folder.join(common_dir))?;
    let settings = settings.split_terminator('\0');
    let settings = Vec::from_iter(settings.map(|it| it.split_once('\n').unwrap_or((it, "true"))));
    let read = |path: PathBuf| {
        String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
    };
    // The clone has one file where the user has a global one and the repository's.
    let both = |setting: &str, default: &str, own: &str| {
        let named = settings.iter().rfind(|(key, _)| *key == setting).map_or(default, |it| it.1);
        let global = match (named.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => git.folder.join(named),
        };
        (own.to_owned(), format!("{}\n{}\n", read(global), read(common_dir.join(own))))
    };
    let refs = refs.lines().filter(|line| !line.contains(" refs/heads/autopilot/"));
    let mut files = vec![
        both("core.excludesfile", "~/.config/git/ignore", "info/exclude"),
        both("core.attributesfile", "~/.config/git/attributes", "info/attributes"),
        ("config".to_owned(), config(&settings, commit)),
        ("packed-refs".to_owned(), refs.flat_map(|line| [line, "\n"]).collect()),
        ("shallow".to_owned(), read(common_dir.join("shallow"))),
    ];
    files.retain(|(_, text)| !text.is_empty());
    let objects = common_dir.join("objects").into();
    Ok(Origin { path: path.into(), commit: commit.to_owned(), objects, files })
}

fn config(settings: &[(&str, &str)], commit: &str) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
    let mut text = "[core]\nrepositoryformatversion = 1\nlogallrefupdates = true\n".to_owned();
    if commit.len() == 64 {
        text += "[extensions]\nobjectformat = sha256\n";
    }
    for (key, value) in settings {
        let is_of_remote =
            key.starts_with("remote.") && OF_REMOTES.iter().any(|end| key.ends_with(end));
        let value = match is_of_remote {
            true => without_login(value),
            false if SETTINGS.contains(key) || SECTIONS.iter().any(|it| key.starts_with(it)) => {
                (*value).to_owned()
            }
            false => continue,
        };
        let Some((section, name)) = key.rsplit_once('.') else { continue };
        let heading = match section.split_once('.') {
            Some((section, inner)) => format!("{section} {}", quoted(inner)),
            None => section.to_owned(),
        };
        let _ = writeln!(text, "[{heading}]\n{name} = {}", quoted(&value));
    }
    text
}

/// A web address without its user, password and query, any of which may be a token.
fn without_login(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else { return address.to_owned() };
    let rest = rest.split('?').next().unwrap_or_default();
    match rest.rsplit_once('@') {
        Some((login, _)) if scheme == "ssh" && !login.contains(':') => address.to_owned(),
        Some((_, place)) => format!("{scheme}://{place}"),
        None => format!("{scheme}://{rest}"),
    }
}
