//! Completes the path after an `@` in a prompt.

use std::collections::VecDeque;
use std::io::Read;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use planck_config::Folder;

use crate::session::ATTACHMENTS_FOLDER;

const MAX_MATCHES: usize = 50;
/// The walk takes shallow folders first, so in a larger workspace the deepest are left out.
const MAX_VISITED: usize = 100_000;
const MAX_IGNORE_BYTES: u64 = 256 << 10;
const NEVER_OFFERED: [&str; 3] = [".git", ".planck", ATTACHMENTS_FOLDER];

/// Up to 50 paths in the workspace that match `query`, best first. A folder's ends in `/`.
/// What a `.gitignore` names is left out, and no link is followed.
pub(crate) async fn complete_path(root: &Path, query: &str) -> Vec<String> {
    let (root, query) = (root.to_owned(), query.to_lowercase());
    let found = tokio::task::spawn_blocking(move || {
        let mut matches = Vec::new();
        walk(&root, |path| {
            let rank = rank(&path.to_lowercase(), query.trim_start_matches("./"));
            matches.extend(rank.map(|rank| {
                (rank, path.trim_end_matches('/').matches('/').count(), path.to_owned())
            }));
        });
        matches.sort_unstable();
        matches.into_iter().take(MAX_MATCHES).map(|(_, _, path)| path).collect()
    });
    found.await.unwrap_or_default()
}

/// Lower is better.
fn rank(path: &str, query: &str) -> Option<usize> {
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or(path);
    let mut rest = path.chars();
    let has_letters_in_order = query.chars().all(|wanted| rest.any(|letter| letter == wanted));
    let ways = [
        name.starts_with(query),
        path.starts_with(query),
        name.contains(query),
        path.contains(query),
        has_letters_in_order,
    ];
    ways.iter().position(|matches| *matches)
}

fn walk(root: &Path, mut visit: impl FnMut(&str)) {
    // Each queued folder has the indexes in `ignores` of the rules that it inherits.
    let mut waiting = VecDeque::from([(String::new(), Vec::new())]);
    let mut ignores = Vec::<Gitignore>::new();
    let mut room = MAX_VISITED;
    while room > 0
        && let Some((parent, mut rules)) = waiting.pop_front()
    {
        let Ok(folder) = Folder::open(root, &parent) else { continue };
        if let Some(ignore) = read_ignore(&folder, &root.join(&parent)) {
            rules.push(ignores.len());
            ignores.push(ignore);
        }
        for (name, is_folder) in folder.entries().into_iter().flatten().take(room) {
            room -= 1;
            let whole = root.join(&parent).join(&name);
            let mut verdicts =
                rules.iter().rev().map(|at: &usize| ignores[*at].matched(&whole, is_folder));
            let is_ignored = verdicts
                .find(|verdict| !verdict.is_none())
                .is_some_and(|verdict| verdict.is_ignore());
            if is_ignored || NEVER_OFFERED.contains(&name.as_str()) {
                continue;
            }
            let path = format!("{parent}{name}{}", if is_folder { "/" } else { "" });
            visit(&path);
            waiting.extend(is_folder.then(|| (path, rules.clone())));
        }
    }
}

fn read_ignore(folder: &Folder, path: &Path) -> Option<Gitignore> {
    let (mut bytes, mut builder) = (Vec::new(), GitignoreBuilder::new(path));
    folder.read(".gitignore").ok()?.take(MAX_IGNORE_BYTES).read_to_end(&mut bytes).ok()?;
    for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
        // As in git, a line that is no pattern matches nothing.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok()
}
