//! Confinement by namespaces: the workbench gets its own mounts, processes and network.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use planck_config::Covers;
use tokio::process::Command;

use crate::layout::{Access, Layout, Source};

pub(crate) const PROGRAM: &str = "bwrap";
pub(crate) const SCRATCH: &str = "/tmp";
/// Without `--cap-drop`, root would keep the right to undo the mounts.
const ISOLATION: [&str; 5] =
    ["--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent"];
const KERNEL_FOLDERS: [&str; 4] = ["--proc", "/proc", "--dev", "/dev"];

/// Whether it works here at all. Being installed says little: containers and security modules
/// often forbid what it needs.
pub(crate) async fn probe(program: &Path) -> Result<(), String> {
    let mut trial = Command::new(program);
    trial.args(ISOLATION).args(["--ro-bind", "/", "/"]).args(KERNEL_FOLDERS);
    trial.args(["/bin/sh", "-c", ":"]).env_clear().stdin(Stdio::null()).kill_on_drop(true);
    let output = trial.output().await.map_err(|error| error.to_string())?;
    match output.status.success() {
        true => Ok(()),
        false => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
    }
}

/// Hides the folders around a workspace under `/tmp`. Otherwise a write there would seem to
/// succeed, but go to the scratch space.
pub(crate) fn hide_tmp_ancestors(layout: &mut Layout) {
    let tops =
        layout.paths.keys().filter_map(|path| path.ancestors().find(|above| is_in_scratch(above)));
    for top in tops.map(Path::to_owned).collect::<Vec<_>>() {
        if layout.nearest(&top).is_none() {
            layout.paths.insert(top, Access::Hidden);
        }
    }
}

fn is_in_scratch(path: &Path) -> bool {
    path.parent() == Some(SCRATCH.as_ref())
}

/// `mirror` is a folder and the copy to show in its place. `scratch` is shown as `/tmp`.
pub(crate) fn arguments(
    layout: &Layout,
    mirror: Option<(&Path, &Path)>,
    covers: &Covers,
    scratch: &Path,
) -> Vec<OsString> {
    let mut arguments: Vec<OsString> =
        ISOLATION.iter().chain(&KERNEL_FOLDERS).map(Into::into).collect();
    let mut add = |option: &str, paths: &[&Path]| {
        arguments.push(option.into());
        arguments.extend(paths.iter().map(Into::into));
    };
    // Root could write to these files even without capabilities.
    add("--ro-bind-try", &["/proc/sys".as_ref(), "/proc/sys".as_ref()]);
    add("--bind", &[scratch, SCRATCH.as_ref()]);
    let mut emptied = Vec::new();
    for (path, access) in mounts(layout, mirror.map(|(project, _)| project)) {
        let copy = mirror.filter(|(project, _)| *project == path).map(|(_, copy)| copy);
        let source = match layout.sources.get(path) {
            Some(Source::Overlay { lower, upper, work }) => {
                add("--overlay-src", &[lower]);
                add("--overlay", &[upper, work, path]);
                continue;
            }
            Some(Source::Folder(source)) => source,
            None => copy.unwrap_or(path),
        };
        match access {
            Access::Write if path.starts_with("/dev") => add("--dev-bind", &[source, path]),
            Access::Write => add("--bind", &[source, path]),
            Access::Read => add("--ro-bind", &[source, path]),
            Access::Hidden if path.is_dir() => {
                add("--tmpfs", &[path]);
                emptied.push(path);
            }
            Access::Hidden => add("--ro-bind", &["/dev/null".as_ref(), path]),
        }
    }
    for (path, cover) in covers {
        add(if cover.takes_edits { "--bind" } else { "--ro-bind" }, &[&cover.copy, path]);
    }
    let mut linked = Vec::<&PathBuf>::new();
    for (alias, real) in &layout.aliases {
        let holds_mounts = layout.paths.keys().any(|path| path.starts_with(alias));
        let is_there = linked.iter().any(|link| alias.starts_with(link))
            || layout.sources.keys().any(|top| alias.starts_with(top))
            || alias
                .ancestors()
                .any(|above| above.is_symlink() && layout.access(above) != Access::Hidden);
        if !is_there && !holds_mounts && !alias.iter().any(|name| name == "..") {
            add("--symlink", &[real, alias]);
            linked.push(alias);
        }
    }
    // Otherwise a write to these would seem to succeed, and be lost.
    emptied.into_iter().chain(["/".as_ref()]).for_each(|folder| add("--remount-ro", &[folder]));
    arguments
}

/// The mounts for `layout`, parents before their children.
pub(crate) fn mounts<'a>(
    layout: &'a Layout,
    mirrored: Option<&Path>,
) -> BTreeMap<&'a Path, Access> {
    let mut mounts = BTreeMap::new();
    for (path, &access) in &layout.paths {
        let around = path.parent().and_then(|folder| layout.nearest(folder));
        let is_hidden_anyway =
            around.is_none_or(|(_, around)| around == Access::Hidden) && !is_in_scratch(path);
        let is_mirrored = mirrored.is_some_and(|folder| path.starts_with(folder) && path != folder);
        let exists = layout.sources.contains_key(path) || path.exists();
        // Mounted by itself, such a file could not be replaced, which is how git saves.
        let is_open_anyway = access == Access::Write
            && around.is_some_and(|(top, it)| it == access && !layout.sources.contains_key(top))
            && path.is_file();
        if access == Access::Hidden && is_hidden_anyway || is_open_anyway || is_mirrored || !exists
        {
            continue;
        }
        // A mount point cannot be renamed, but a folder above it could be. So mount those too.
        // Not inside a clone, where that would show the user's own folders.
        if let Some((top, Access::Write)) = around.filter(|it| !layout.sources.contains_key(it.0)) {
            let between = path.ancestors().skip(1).take_while(|folder| *folder != top);
            mounts.extend(between.map(|folder| (folder, Access::Write)));
        }
        mounts.insert(path.as_path(), access);
    }
    mounts
}
