//! Gives a new clone the files that git ignores in the user's checkout, such as its dependencies.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use planck_config::{Covers, absolute_path};
use planck_protocol::git::{FilePath, MERGE_FOLDER};
use planck_protocol::guarded::OTHER_FOLDERS;
use rustix::fs::FileType;

use super::files::{Allowance, CopyRules, Folder};
use super::folder::{CloneFolder, top_and_prefix};
use crate::layout::Access;
use crate::sandbox::Sandbox;

/// A folder within this is copied, since an overlay's own folder cannot be removed.
const SMALL: Allowance = Allowance { entries: 200, bytes: 8 << 20 };
const MAX_OVERLAYS: usize = 100;
const MAX_COPIED_GIGABYTES: u64 = 4;
/// A larger file is shown read-only, where there are overlays.
const MAX_COPIED_FILE_BYTES: u64 = 256 << 20;
const MAX_SCRIPT_BYTES: u64 = 1 << 20;
/// Built from the user's sources, these could pass a check that the bead's sources fail.
#[rustfmt::skip]
const OUTPUT_FOLDERS: &[&str] = &[
    "dist", "build", "out", "bin", "obj", "coverage", "htmlcov", "__pycache__", ".pytest_cache",
    ".mypy_cache", ".ruff_cache", ".next", ".nuxt", ".output", ".svelte-kit", ".turbo", ".nx",
];
/// These are outputs only in a JavaScript package.
const PACKAGE_OUTPUT_FOLDERS: [&str; 4] = ["lib", "es", "esm", "cjs"];
const OUTPUT_ENDINGS: [&str; 7] = [".o", ".d", ".a", ".class", ".pyc", ".pyo", ".tsbuildinfo"];
/// These are outputs if the TypeScript file of the same name is beside them.
const COMPILED_SCRIPTS: [&str; 3] = [".js", ".js.map", ".d.ts"];

pub(super) struct Supply<'a> {
    main: &'a Sandbox,
    clone: &'a CloneFolder,
    top: &'a Path,
    tree: PathBuf,
    covers: Covers,
    /// The paths of `writable_paths` and `readable_paths`, which are supplied whatever their names.
    named: Vec<PathBuf>,
}

impl<'a> Supply<'a> {
    pub fn new(main: &'a Sandbox, clone: &'a CloneFolder) -> Self {
        let (workspace, settings) = (main.workspace(), &main.settings);
        let named = settings.writable.iter().chain(&settings.readable);
        let covers = main.mechanism.has_mounts().then(|| main.project.app_secrets.covers());
        Self {
            main,
            clone,
            top: top_and_prefix(workspace).0,
            tree: clone.tree(),
            covers: covers.unwrap_or_default(),
            named: named.map(|entry| absolute_path(workspace, entry)).collect(),
        }
    }

    /// Copies each entry, or makes the folders for its overlay. Returns the overlays.
    pub fn provide(&self, ignored: &[FilePath], has_overlays: bool) -> io::Result<Vec<FilePath>> {
        let (checkout, mut overlays) = (Folder::open(self.top)?, Vec::new());
        for entry in ignored.iter().map(FilePath::as_path) {
            let Ok((folder, name)) = checkout.around(entry) else { continue };
            let target = self.tree.join(entry);
            let is_around = |named: &PathBuf| named != self.top && named.starts_with(self.top);
            let is_named =
                self.named.iter().any(|it| is_around(it) && self.top.join(entry).starts_with(it));
            if self.skips(&target)
                || (is_output(&folder, name) || is_in_output(&folder, entry)) && !is_named
            {
                continue;
            }
            self.make_parents(entry)?;
            let size = folder.file(name).and_then(|file| file.metadata()).map_or(0, |it| it.len());
            if size > MAX_COPIED_FILE_BYTES && has_overlays && !is_named {
                File::create(target)?;
                overlays.push(entry.into());
                continue;
            }
            match folder.below(name).ok().filter(|inner| !inner.fits(&mut { SMALL })) {
                Some(_) if has_overlays && overlays.len() < MAX_OVERLAYS => {
                    let [upper, work] = self.clone.layers(entry);
                    [target, upper, work].iter().try_for_each(fs::create_dir_all)?;
                    overlays.push(entry.into());
                }
                large
                    if !is_named
                        && large
                            .as_ref()
                            .map_or(size >> 30 >= MAX_COPIED_GIGABYTES, |it| !can_copy(it)) =>
                {
                    tracing::warn!(
                        "beads do not get {}, which is over {MAX_COPIED_GIGABYTES} GB. Name it in \
                     `writable_paths` to have it copied all the same",
                        entry.display()
                    )
                }
                _ => folder.copy(name, &target, self)?,
            }
        }
        self.provide_skills(&checkout)?;
        Ok(overlays)
    }

    /// Agents are told to read a skill's files by their paths, and git need not track them.
    fn provide_skills(&self, checkout: &Folder) -> io::Result<()> {
        let prefix = top_and_prefix(self.main.workspace()).1;
        for name in OTHER_FOLDERS.iter().chain(&[".planck"]) {
            let skills = prefix.join(name).join("skills");
            let Some(folder) = checkout.below(&skills).ok().filter(can_copy) else { continue };
            // The bead's commit may have a link where the user has a folder.
            if self.make_parents(&skills).is_ok() && !self.tree.join(&skills).is_symlink() {
                folder.copy_to(&self.tree.join(skills), &Skills(self))?;
            }
        }
        Ok(())
    }

    /// An entry is never inside another, unless the list is forged to lead through a copied link.
    fn make_parents(&self, entry: &Path) -> io::Result<()> {
        let folders = entry.ancestors().skip(1).map(|above| self.tree.join(above));
        if folders.into_iter().any(|folder| folder.is_symlink()) {
            return Err(io::Error::other(format!("{} lies behind a link", entry.display())));
        }
        self.tree.join(entry).parent().map_or(Ok(()), fs::create_dir_all)
    }

    fn original(&self, copy: &Path) -> PathBuf {
        self.top.join(copy.strip_prefix(&self.tree).unwrap_or(copy))
    }

    fn is_hidden(&self, copy: &Path) -> bool {
        self.main.layout.paths.get(&self.original(copy)) == Some(&Access::Hidden)
    }

    /// A virtual environment names the project's path in its scripts, and in the files by which an
    /// editable install is found. Where the clone has another path, they must name that.
    fn relocated(&self, path: &Path, file: &File) -> io::Result<Option<Vec<u8>>> {
        let name = path.file_name().unwrap_or_default().as_bytes();
        let in_folder = |folder| path.parent().is_some_and(|parent| parent.ends_with(folder));
        let is_pointer = [&b".pth"[..], b".egg-link"].iter().any(|end| name.ends_with(end))
            || name.starts_with(b"__editable__");
        let may_name_it = is_pointer || in_folder("bin") || in_folder(".bin");
        let size = file.metadata()?.len();
        if self.main.mechanism.has_mounts() || !may_name_it || size > MAX_SCRIPT_BYTES {
            return Ok(None);
        }
        let mut content = vec![0; size as usize];
        let text = file.read_exact_at(&mut content, 0).ok().and(str::from_utf8(&content).ok());
        let paths = self.top.to_str().zip(self.tree.to_str());
        let text = text.filter(|text| !text.contains('\0'));
        Ok(text.zip(paths).map(|(text, (from, to))| replace_folder(text, from, to).into()))
    }
}

impl CopyRules for Supply<'_> {
    fn skips(&self, path: &Path) -> bool {
        let is_plancks =
            |name: &OsStr| [".planck", ".worktrees", MERGE_FOLDER].iter().any(|it| name == *it);
        path.strip_prefix(&self.tree).is_ok_and(|path| path.iter().any(is_plancks))
            || self.is_hidden(path)
    }

    fn replacement(&self, path: &Path, file: &File) -> io::Result<Option<Vec<u8>>> {
        match self.covers.get(&self.original(path)) {
            Some(cover) => fs::read(&cover.copy).map(Some),
            None => self.relocated(path, file),
        }
    }

    fn link(&self, target: PathBuf) -> Option<PathBuf> {
        match target.strip_prefix(self.top) {
            Ok(rest) if !self.main.mechanism.has_mounts() => Some(self.tree.join(rest)),
            _ => Some(target),
        }
    }
}

/// The main sandbox's copy of `.planck` has no `.env` file either.
struct Skills<'a>(&'a Supply<'a>);

impl CopyRules for Skills<'_> {
    fn skips(&self, path: &Path) -> bool {
        path.file_name().is_some_and(planck_vault::is_dotenv) || self.0.is_hidden(path)
    }

    fn link(&self, target: PathBuf) -> Option<PathBuf> {
        self.0.link(target)
    }
}

fn can_copy(folder: &Folder) -> bool {
    folder.fits(&mut Allowance { entries: usize::MAX, bytes: MAX_COPIED_GIGABYTES << 30 })
}

/// Git lists an output folder's entries one by one if it tracks a file there, such as `.gitkeep`.
/// A package that merely has such a name keeps its settings and dependencies.
fn is_in_output(parent: &Folder, entry: &Path) -> bool {
    let name = entry.file_name().unwrap_or_default().to_string_lossy();
    let is_installed =
        name.starts_with('.') || ["node_modules", "target", "venv", "vendor"].contains(&&*name);
    let is_kept_empty =
        [".gitkeep", ".keep", ".gitignore"].iter().any(|it| parent.kind(it.as_ref()).is_some());
    is_kept_empty
        && !is_installed
        && entry.parent().is_some_and(|folder| OUTPUT_FOLDERS.iter().any(|it| folder.ends_with(it)))
}

fn is_output(folder: &Folder, name: &OsStr) -> bool {
    let (text, has) = (name.to_string_lossy(), |name: &str| folder.kind(name.as_ref()).is_some());
    if folder.kind(name) == Some(FileType::Directory) {
        return OUTPUT_FOLDERS.contains(&&*text) && !has("pyvenv.cfg")
            || PACKAGE_OUTPUT_FOLDERS.contains(&&*text) && has("package.json");
    }
    let mut stems = COMPILED_SCRIPTS.iter().filter_map(|ending| text.strip_suffix(ending));
    let is_program = || {
        let mut start = [0; 4];
        let read = folder.file(name).and_then(|file| file.read_exact_at(&mut start, 0));
        // A library stays, as an editable install builds its extensions beside their sources.
        read.is_ok() && start == *b"\x7FELF" && !text.contains(".so") && !text.ends_with(".node")
    };
    OUTPUT_ENDINGS.iter().any(|ending| text.ends_with(ending))
        || stems.any(|stem| has(&format!("{stem}.ts")) || has(&format!("{stem}.tsx")))
        || is_program()
}

/// Replaces the path `from` wherever it is not just a part of a longer name.
pub(super) fn replace_folder(text: &str, from: &str, to: &str) -> String {
    let continues = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let (mut result, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(from) {
        let end = start + from.len();
        if !text[..start].ends_with(continues) && !text[end..].starts_with(continues) {
            result.extend([&text[done..start], to]);
            done = end;
        }
    }
    result + &text[done..]
}
