//! The mounts that the stack's containers need for one workspace, as a Compose file.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use planck_config::{Config, Cover, Stack, Workspace, covers_of, files, private};
use serde_json::{Value, json};

use crate::bubblewrap;
use crate::clones::{borrowed_at, pool};
use crate::git::Repository;
use crate::layout::{Access, Layout};

const MOUNTS: &str = "mounts.json";
const COVERS: &str = "covers.json";
const LENT: &str = "lent.json";
/// The home folder in the image.
const HOME: &str = "/home/planck";

/// Makes the files and folders that are to be mounted, and returns a Compose file that mounts the
/// workspace's repository and guards its hooks and configuration.
pub async fn prepare_mounts(stack: &Stack, workspace: &Workspace) -> Result<Value, String> {
    let [global, project] = workspace.layers();
    refuse_linked_project(workspace)?;
    // Otherwise the container engine would create them, owned by root.
    for folder in [&project, &global.join("skills"), &mirror(stack)] {
        fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    }
    let sandbox = Config::read(workspace).map_err(|error| error.message)?.sandbox;
    let repository = Repository::of(workspace).await;
    let layout = Layout::of(workspace, &sandbox, &repository);
    let mut guards = wanted(workspace, &layout, &repository);
    // compose.yaml has this one.
    guards.remove(&*project);
    let covers = layout.visible_covers(covers_of(workspace, &sandbox));
    for path in covers.keys() {
        // If a command could rename a folder above it, the next container would not cover it.
        let top = layout.nearest(path).filter(|(_, access)| *access == Access::Write);
        let is_between = |folder: &&Path| top.is_some_and(|(top, _)| !top.starts_with(folder));
        guards
            .extend(path.ancestors().skip(1).take_while(is_between).map(|it| (it, Access::Write)));
        guards.insert(path, Access::Read);
    }
    save_list(workspace, MOUNTS, guards.keys().copied())?;
    save_list(workspace, COVERS, covers.keys().map(PathBuf::as_path))?;

    let top = repository.top.iter().map(|top| volume(top, Access::Read));
    let outside = |access| {
        let folders = repository.folders.iter().filter(|it| !it.starts_with(workspace.root()));
        Vec::from_iter(top.clone().chain(folders.map(|folder| volume(folder, access))))
    };
    let guards = Vec::from_iter(guards.into_iter().map(|(path, access)| match covers.get(path) {
        Some(cover) => cover_volume(path, cover),
        None => volume(path, access),
    }));
    let mut file = json!({"services": {
        "harness": {"volumes": outside(Access::Write)},
        "sidecar": {"volumes": outside(Access::Read)},
        "workbench": {"volumes": guards},
    }});
    save_list(workspace, LENT, repository.objects.iter().map(PathBuf::as_path))?;
    for service in pool::FOR_BEADS.into_iter().chain(pool::FOR_CHECKS) {
        let top = repository.top.as_deref().unwrap_or(workspace.root());
        file["services"][service] = pool_service(service, top, &repository.objects);
    }
    Ok(file)
}

/// A container of the pool has its slot in place of the user's checkout, and only git's objects of
/// the user's.
fn pool_service(service: &str, top: &Path, objects: &[PathBuf]) -> Value {
    let from = |source: Value, target: &Path, access| {
        let mut volume = volume(target, access);
        volume["source"] = source;
        volume
    };
    let slot = |part| json!(format!("${{PLANCK_HOME}}/data/sandboxes/pool/{service}/{part}"));
    let [tree, home] = pool::PARTS.map(slot);
    let (tree, home) = (from(tree, top, Access::Write), from(home, HOME.as_ref(), Access::Write));
    let lent = objects.iter().map(|folder| {
        let source = volume(folder, Access::Read)["source"].take();
        from(source, &borrowed_at(true, folder), Access::Read)
    });
    let socket = json!(format!("{service}-socket:/stack/workbench"));
    let working_dir = tree["target"].clone();
    let volumes = Vec::from_iter([tree, home, socket].into_iter().chain(lent));
    json!({"working_dir": working_dir, "volumes": volumes})
}

/// The folders of objects that [`prepare_mounts`] last had mounted for beads and checks.
pub(crate) fn lent(workspace: &Workspace) -> Vec<PathBuf> {
    read_list(workspace, LENT)
}

/// The copy of `.planck` that the containers are shown in its place.
pub(crate) fn mirror(stack: &Stack) -> PathBuf {
    stack.shared().join("project")
}

/// What [`prepare_mounts`] last asked the workbench to have mounted.
pub(crate) fn prepared(workspace: &Workspace) -> Vec<PathBuf> {
    read_list(workspace, MOUNTS)
}

/// The prepared mounts that are covers.
pub(crate) fn covered(workspace: &Workspace) -> Vec<PathBuf> {
    read_list(workspace, COVERS)
}

/// Those of bubblewrap's mounts that lie in the workspace or its repository.
pub(crate) fn wanted<'a>(
    workspace: &Workspace,
    layout: &'a Layout,
    repository: &Repository,
) -> BTreeMap<&'a Path, Access> {
    let tops = repository.top.iter().chain(&repository.folders).map(PathBuf::as_path);
    let tops = Vec::from_iter(tops.chain([workspace.root()]));
    let mut mounts = bubblewrap::mounts(layout, Some(&workspace.planck_dir()));
    mounts.retain(|path, _| {
        *path != workspace.root() && tops.iter().any(|top| path.starts_with(top))
    });
    mounts
}

/// The engine would mount the copy wherever the link leads.
pub(crate) fn refuse_linked_project(workspace: &Workspace) -> Result<(), String> {
    let project = workspace.planck_dir();
    match project.is_symlink() {
        true => Err(format!("{} is a link; the stack needs the folder itself", project.display())),
        false => Ok(()),
    }
}

fn volume(path: &Path, access: Access) -> Value {
    // Compose reads `$` as the start of a variable.
    let target = path.to_string_lossy().replace('$', "$$");
    let source = match access {
        Access::Hidden if path.is_dir() => {
            return json!({"type": "tmpfs", "target": target, "read_only": true});
        }
        Access::Hidden => "/dev/null",
        Access::Read | Access::Write => &target,
    };
    json!({
        "type": "bind",
        "source": source,
        "target": target,
        "read_only": access != Access::Write,
        "bind": {"create_host_path": false},
    })
}

fn cover_volume(path: &Path, cover: &Cover) -> Value {
    let mut volume = volume(path, if cover.takes_edits { Access::Write } else { Access::Read });
    volume["source"] = json!(format!("${{PLANCK_HOME}}/data/shared/{}", cover.shared_name()));
    volume
}

fn save_list<'a>(
    workspace: &Workspace,
    name: &str,
    paths: impl Iterator<Item = &'a Path>,
) -> Result<(), String> {
    let list = serde_json::to_string(&Vec::from_iter(paths));
    let list = list.map_err(|_| "the repository has a path that is not UTF-8; rename it")?;
    let saved = private::save(&workspace.state_dir().join(name), &list);
    saved.map_err(|error| error.to_string())
}

fn read_list(workspace: &Workspace, name: &str) -> Vec<PathBuf> {
    let list = files::read_text(&workspace.state_dir().join(name)).ok().flatten();
    list.and_then(|list| serde_json::from_str(&list).ok()).unwrap_or_default()
}
