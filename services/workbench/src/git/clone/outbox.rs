//! Packs the commits that are to leave a clone.

use std::fs;

use planck_protocol::git::clone::OUTBOX;

use super::tree::Tree;
use crate::git::import::LFS_PREFIX;
use crate::git::{Result, failed_on};

/// Packs what `commits` have and `known` lacks. Objects that the clone borrows are left out.
pub async fn pack(tree: &Tree<'_>, commits: &[&str], known: Option<&str>) -> Result<()> {
    let outbox = tree.own.join(OUTBOX);
    tree.empty(&outbox).await?;
    let wanted = commits.iter().map(|commit| format!("{commit}\n"));
    let range = String::from_iter(wanted.chain(known.map(|commit| format!("^{commit}\n"))));
    let pack = tree.git.command(&["pack-objects", "--quiet", "--revs", "--local"]);
    pack.arg(outbox.join("work")).input(range.as_bytes())?.run().await?;

    // Git LFS keeps a file's content beside the objects, where no pack takes it.
    let mut walker = ignore::WalkBuilder::new(tree.git_dir.join("lfs/objects"));
    let since = tree.ready_since();
    let is_new = |file: &fs::Metadata| file.is_file() && file.modified().is_ok_and(|it| it > since);
    for entry in walker.standard_filters(false).build().flatten() {
        if entry.metadata().is_ok_and(|file| is_new(&file)) {
            let name = format!("{LFS_PREFIX}{}", entry.file_name().display());
            fs::hard_link(entry.path(), outbox.join(name)).map_err(failed_on(entry.path()))?;
        }
    }
    Ok(())
}
