//! Makes the files of a new clone, before anything runs in it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use planck_config::{REINSTALL, Workspace, private};
use planck_protocol::git::clone::{GIT_FOLDER, KEPT};
use planck_protocol::git::{FilePath, Origin, Source};

use super::cargo;
use super::files::{CopyRules, Folder, NoLinks};
use super::folder::{CloneFolder, OWN, Plan, top_and_prefix, under};
use super::supply::Supply;
use super::view::borrowed_at;
use crate::layout::Access;
use crate::mounts;
use crate::sandbox::{Mechanism, Sandbox};

/// What a clone takes over from the git folder of an earlier version's work tree.
#[rustfmt::skip]
const WORKTREE_STATE: &[&str] = &[
    "HEAD", "index", "MERGE_HEAD", "MERGE_MSG", "planck-unwanted", "planck-told", "planck-conflicts",
    "planck-unmarked",
];

/// What a new clone starts with.
#[derive(Clone)]
pub struct Contents {
    /// What its commands get as `PLANCK_BEAD`.
    pub bead: String,
    pub source: Source,
    /// The folder of the git-ignored files that an earlier worker on the bead made.
    pub kept: Option<PathBuf>,
    /// Under Landlock, takes away the network and `/dev/shm`, which all sandboxes share there.
    pub is_offline: bool,
}

/// The folder must be empty.
pub(super) fn create(
    main: &Sandbox,
    clone: &CloneFolder,
    contents: &Contents,
    has_overlays: bool,
) -> io::Result<Plan> {
    let (top, prefix) = top_and_prefix(main.workspace());
    let own = clone.home().join(OWN);
    private::folder(&own)?;
    fs::create_dir_all(under(&clone.tree(), prefix))?;
    let overlays = Supply::new(main, clone).provide(&contents.source.ignored, has_overlays)?;
    let mut borrowed = objects(main, &contents.source.repositories);
    if main.confines_commands() {
        borrowed.extend(cargo::lend(
            &cargo::users_home(main.workspace()),
            &clone.home().join(".cargo"),
            (&Folder::open(top)?, &contents.source.cargo_locks),
            |path| borrowed_at(main.mechanism.has_mounts(), path),
        )?);
    }
    if let Some(kept) = contents.kept.as_ref().and_then(|kept| Folder::open(kept).ok()) {
        kept.copy_to(&own.join(KEPT), &NoLinks)?;
    }
    if let Some((tree, git_dir)) = earlier_worktree(main.workspace(), clone) {
        tree.copy_to(&clone.tree(), &WorktreeFiles(clone.tree().join(".git")))?;
        let to = own.join(GIT_FOLDER);
        fs::create_dir(&to)?;
        WORKTREE_STATE
            .iter()
            .try_for_each(|it| git_dir.copy(it.as_ref(), &to.join(it), &NoLinks))?;
    }
    let plan =
        Plan { bead: contents.bead.clone(), borrowed, overlays, is_offline: contents.is_offline };
    clone.save_plan(&plan).map(|()| plan)
}

/// The folders of objects to lend, with those of Git LFS beside them.
pub(super) fn objects(main: &Sandbox, repositories: &[Origin]) -> Vec<FilePath> {
    let objects = repositories.iter().map(|origin| origin.objects.as_path());
    let with_lfs = objects.flat_map(|it| [it.to_owned(), it.with_file_name("lfs/objects")]);
    with_lfs.filter(|folder| may_lend(main, folder)).map(FilePath::from).collect()
}

/// Leaves out the submodules whose objects cannot be lent, and fails if the project's cannot.
pub(super) fn keep_lendable(main: &Sandbox, source: &mut Source) -> Result<(), String> {
    let fix = match main.container() {
        Some(_) => REINSTALL,
        None => "name it in `readable_paths`",
    };
    for mut origin in std::mem::take(&mut source.repositories) {
        let named = origin.objects.as_path();
        origin.objects = named.canonicalize().unwrap_or(named.to_owned()).into();
        let problem = || format!("beads cannot read {}; {fix}", origin.objects);
        match may_lend(main, origin.objects.as_path()) {
            true => source.repositories.push(origin),
            false if source.repositories.is_empty() => return Err(problem()),
            false => tracing::warn!("the submodule {} stays empty: {}", origin.path, problem()),
        }
    }
    Ok(())
}

/// The main sandbox names the folder, so a clone must see no more in it than that sandbox does.
fn may_lend(main: &Sandbox, folder: &Path) -> bool {
    let hidden = main.layout.paths.iter().filter(|(_, access)| **access == Access::Hidden);
    let covers = main.project.app_secrets.covers();
    let mut private = hidden.map(|(path, _)| path).chain(covers.keys());
    match main.mechanism {
        Mechanism::Off | Mechanism::Unavailable(_) => folder.is_dir(),
        Mechanism::Container(_) => mounts::lent(main.workspace()).iter().any(|it| it == folder),
        Mechanism::Bubblewrap(_) | Mechanism::Landlock(..) => {
            folder.ends_with("objects")
                && folder.canonicalize().is_ok_and(|real| real == folder)
                && main.layout.access(folder) != Access::Hidden
                && !private.any(|path| path.starts_with(folder))
        }
    }
}

/// The files and the git folder of the bead's work tree, if an earlier version has left one ready.
pub(super) fn earlier_worktree(
    workspace: &Workspace,
    clone: &CloneFolder,
) -> Option<(Folder, Folder)> {
    let tree =
        Folder::open(workspace.root()).ok()?.below(Path::new(".worktrees").join(&clone.name));
    let common = planck_config::git_common_dir(top_and_prefix(workspace).0)?;
    let git_dir =
        Folder::open(&common).ok()?.below(Path::new("worktrees").join(&clone.name)).ok()?;
    git_dir.kind("planck-ready".as_ref())?;
    Some((tree.ok()?, git_dir))
}

/// Copies all but the work tree's `.git` file, which is at this path.
struct WorktreeFiles(PathBuf);

impl CopyRules for WorktreeFiles {
    fn skips(&self, path: &Path) -> bool {
        path == self.0
    }

    fn link(&self, target: PathBuf) -> Option<PathBuf> {
        Some(target)
    }
}
