//! Which paths are git's, and which of those can make it run a command.

use std::io;

/// Entries of `.git` that hold only data, at any depth. So do upper-case names such as `HEAD`.
#[rustfmt::skip]
const DATA: &[&str] = &[
    "description", "index", "info", "lfs", "logs", "modules", "objects", "packed-refs", "refs",
    "reftable", "rr-cache", "shallow",
];
/// What a clone and everyday work leave in `config`, by section. None names a program or a file.
#[rustfmt::skip]
const PLAIN_SETTINGS: &[(&str, &[&str])] = &[
    ("core", &[
        "autocrlf", "bare", "eol", "filemode", "ignorecase", "logallrefupdates",
        "precomposeunicode", "repositoryformatversion", "symlinks",
    ]),
    ("extensions", &["objectformat", "partialclone", "refstorage"]),
    ("remote", &["fetch", "gh-resolved", "partialclonefilter", "promisor", "pushurl", "tagopt", "url"]),
    ("branch", &["merge", "pushremote", "rebase", "remote", "vscode-merge-base"]),
    ("submodule", &["active", "url"]),
    ("user", &["email", "name"]),
    ("pull", &["ff", "rebase"]),
    ("push", &["autosetupremote", "default"]),
    ("lfs", &["repositoryformatversion"]),
];

/// The `.git` that `path` is, or is in.
pub(in crate::checkpoints) fn repository_of(path: &str) -> Option<&str> {
    let mut end = 0;
    path.split('/').find_map(|name| {
        end += name.len() + 1;
        (name == ".git").then(|| &path[..end - 1])
    })
}

/// The folder that has this `.git`.
pub(in crate::checkpoints) fn work_tree_root(repository: &str) -> &str {
    repository.rsplit_once('/').map_or("", |(top, _)| top)
}

/// Whether a path in a `.git` is not worth keeping, such as a lock file.
pub(in crate::checkpoints) fn is_temporary(path: &str) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    name.ends_with(".lock")
        || folder.ends_with("/hooks") && name.ends_with(".sample")
        || folder.contains("/objects/") && name.starts_with("tmp_")
}

/// Whether a file in a `.git` cannot make git run anything, whoever wrote it.
pub(in crate::checkpoints) fn is_plain_data(
    path: &str,
    content: impl FnOnce() -> io::Result<Vec<u8>>,
) -> bool {
    let inner = repository_of(path).and_then(|git| path[git.len()..].strip_prefix('/'));
    let names: Vec<_> = inner.unwrap_or_default().split('/').collect();
    let is_state = |name: &str| {
        name.contains('_') && name.bytes().all(|it| it.is_ascii_uppercase() || it == b'_')
            || name == "HEAD"
            || name.starts_with("sharedindex.")
    };
    let is_active = |name: &&str| {
        let name = name.to_lowercase();
        ["hooks", "config", "commondir", "gitdir", "rebase-"].iter().any(|it| name.starts_with(it))
    };
    match names[..] {
        ["config"] => content().is_ok_and(|bytes| is_plain_config(&bytes)),
        // A submodule's name may have slashes, so any folder here may be a repository.
        ["modules", ..] => !names.iter().any(is_active),
        [first, ..] => DATA.contains(&first) || names.len() == 1 && is_state(first),
        [] => false,
    }
}

/// Strict: anything that git might parse differently is rejected.
fn is_plain_config(bytes: &[u8]) -> bool {
    let (text, mut allowed) = (String::from_utf8_lossy(bytes).to_ascii_lowercase(), &[][..]);
    // A backslash can join lines, and `::` in an address names a helper program.
    if text.contains('\\') || text.contains("::") {
        return false;
    }
    let mut lines =
        text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with(['#', ';']));
    lines.all(|line| match line.strip_prefix('[').and_then(|it| it.split_once(']')) {
        Some((header, rest)) => {
            let known = PLAIN_SETTINGS.iter().find(|(it, _)| header.split(' ').next() == Some(it));
            allowed = known.map_or(&[][..], |(_, keys)| keys);
            rest.is_empty()
        }
        None => line.split_once('=').is_some_and(|(key, _)| allowed.contains(&key.trim())),
    })
}
