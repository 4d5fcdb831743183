//! Makes a clone that borrows the user's objects. Its git folder is written directly, which is
//! quicker than `git clone`, and needs nothing of the user's repository but the objects.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use planck_protocol::git::Origin;
use planck_protocol::git::clone::Fill;

use super::submodules::PLACED;
use super::tree::{StateFile, Tree};
use super::users_commits::{self, EXPORTED};
use crate::git::process::Git;
use crate::git::refs::Refs;
use crate::git::{Result, failed_on};

/// A clean filter that passes only what the repository has already.
const ONLY_KNOWN_CONTENT: &str = "git cat-file blob \"$(git hash-object --stdin)\" 2>/dev/null || \
    { echo %f cannot be changed here, as its git filter has no key. Undo that change. >&2; exit 1; }";

pub async fn fill(tree: &Tree<'_>, request: &Fill) -> Result<()> {
    let Some((project, submodules)) = request.repositories.split_first() else { return Ok(()) };
    let (top, git_dir) = (&tree.git.folder, &tree.git_dir);
    let is_new = !tree.has(StateFile::Filled);
    if is_new {
        create(git_dir, project)?;
        write(&top.join(".git"), [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat())?;
    }
    borrow_objects(git_dir, project)?;
    if is_new {
        if let Some((bead, position)) = &request.branch {
            let refs = Refs::of(bead);
            write(&git_dir.join(&refs.own), format!("{}\n", position.tip))?;
            write(&git_dir.join(EXPORTED), format!("{}\n", position.tip))?;
            write(&git_dir.join(&refs.footing), format!("{}\n", position.footing))?;
        }
        let on_branch = |(bead, _): &(_, _)| format!("ref: {}", Refs::of(bead).own);
        let head = request.branch.as_ref().map_or(project.commit.clone(), on_branch);
        check_out(&tree.git, git_dir, &head).await?;
    } else if let Some((_, position)) = &request.branch {
        users_commits::note(&tree.git, position).await?;
    }
    for submodule in submodules {
        let top = top.join(submodule.path.as_path());
        let git_dir = top.join(".git");
        if is_new && !git_dir.exists() {
            create(&git_dir, submodule)?;
            borrow_objects(&git_dir, submodule)?;
            write(&git_dir.join(PLACED), format!("{}\n", submodule.commit))?;
            check_out(&tree.git.at(&top, &git_dir), &git_dir, &submodule.commit).await?;
        } else if git_dir.is_dir() {
            borrow_objects(&git_dir, submodule)?;
        }
    }
    tree.write(StateFile::Filled, b"").await
}

fn create(git_dir: &Path, origin: &Origin) -> Result<()> {
    let refs = git_dir.join("refs");
    fs::create_dir_all(&refs).map_err(failed_on(&refs))?;
    origin.files.iter().try_for_each(|(name, text)| write(&git_dir.join(name), text))
}

/// Done again for a clone that was kept, since the project may have moved.
fn borrow_objects(git_dir: &Path, origin: &Origin) -> Result<()> {
    let objects = origin.objects.as_path().as_os_str().as_bytes();
    write(&git_dir.join("objects/info/alternates"), [objects, b"\n"].concat())
}

/// A clone that was made from a work tree has its `HEAD` and its index, and keeps them.
async fn check_out(git: &Git<'_>, git_dir: &Path, head: &str) -> Result<()> {
    if git_dir.join("index").exists() {
        return Ok(());
    }
    write(&git_dir.join("HEAD"), format!("{head}\n"))?;
    let read_tree =
        || git.command(&["-c", "checkout.workers=0", "read-tree", "--reset", "-u", "HEAD"]);
    match read_tree().run().await {
        Err(_) if lock_filtered_files(git).await? => read_tree().run().await,
        checked_out => checked_out,
    }
}

/// A required filter, such as git-crypt, may need a key that no clone has. Its files then stay as
/// they are in the commit, and take no changes, which would be committed unencrypted. Git LFS needs
/// no key, so its failure is a real one. Returns whether there is such a filter.
async fn lock_filtered_files(git: &Git<'_>) -> Result<bool> {
    let required =
        git.command(&["config", "--type=bool", "--get-regexp", r"^filter\..*\.required$"]);
    let required = required.optional_text().await?.unwrap_or_default();
    let filters = required.lines().filter_map(|line| line.strip_suffix(".required true"));
    let filters = Vec::from_iter(filters.filter(|filter| *filter != "filter.lfs"));
    for filter in &filters {
        let set = |key, value| {
            git.command(&["config", "--replace-all", &format!("{filter}.{key}"), value])
        };
        // An empty `process` would turn the other two off.
        git.command(&["config", "--unset-all", &format!("{filter}.process")]).succeeds().await?;
        set("smudge", "cat").run().await?;
        set("clean", ONLY_KNOWN_CONTENT).run().await?;
    }
    Ok(!filters.is_empty())
}

fn write(file: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let made = file.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(file, content)).map_err(failed_on(file))
}
