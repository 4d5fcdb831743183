//! Reads the instruction files of a folder, with the files that they import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::{Workspace, absolute_path, files, home_of, work_tree_root};

const AGENTS: &str = "AGENTS.md";
/// These are all read, in a folder that has no `AGENTS.md`.
const CLAUDES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_IMPORTED_BYTES: usize = 100_000;

/// The instructions that have been read, and those that have not.
#[derive(Default)]
pub struct Instructions {
    /// Each file with its text, in the order in which agents get them.
    pub files: Vec<(PathBuf, String)>,
    /// The files that could not be read, each with the reason.
    pub problems: Vec<String>,
    /// The files that are not read by design, each with the reason.
    pub passed_over: Vec<String>,
}

pub(super) struct Reader<'a> {
    workspace: &'a Workspace,
    /// Agents and cloned repositories write the files under this folder.
    project: &'a Path,
    /// Real paths, so that a file and a link to it count once.
    seen: HashSet<PathBuf>,
    imported_bytes: usize,
    pub read: Instructions,
}

pub(super) fn has_instructions(folder: &Path) -> bool {
    CLAUDES.iter().chain([&AGENTS]).any(|name| folder.join(name).exists())
}

impl<'a> Reader<'a> {
    pub fn new(workspace: &'a Workspace) -> Self {
        let project = work_tree_root(workspace).unwrap_or(workspace.root());
        let (seen, read) = Default::default();
        Self { workspace, project, seen, imported_bytes: 0, read }
    }

    /// Reads the first of the user's own files.
    pub fn add_personal(&mut self) {
        let [claude, agents, planck] = self.workspace.personal_folders();
        let paths = [planck.join(AGENTS), agents.join(AGENTS), claude.join(CLAUDES[0])];
        let mut paths = paths.into_iter().filter(|path| path.exists());
        let Some(first) = paths.next() else { return };
        self.add(&first, files::read_text(&first), 0);
        paths.for_each(|path| self.pass_over(&path, &first));
    }

    pub fn add_folder(&mut self, folder: &Path) {
        let agents = folder.join(AGENTS);
        self.add(&agents, files::read_for_models(&agents, self.project), 0);
        let has_agents = agents.exists();
        for path in CLAUDES.map(|name| folder.join(name)) {
            match has_agents {
                true => self.pass_over(&path, &agents),
                false => self.add(&path, files::read_for_models(&path, self.project), 0),
            }
        }
    }

    fn pass_over(&mut self, path: &Path, winner: &Path) {
        if path.canonicalize().is_ok_and(|real| !self.seen.contains(&real)) {
            let (path, winner) = (path.display(), winner.display());
            self.read.passed_over.push(format!("{path}: {winner} is read in its place"));
        }
    }

    fn add(&mut self, path: &Path, text: Result<Option<String>, String>, depth: usize) {
        let text = match text {
            Ok(Some(text)) => text.trim().to_owned(),
            Ok(None) => return,
            Err(problem) => return self.read.problems.push(problem),
        };
        if !self.seen.insert(path.canonicalize().unwrap_or(path.to_owned())) || text.is_empty() {
            return;
        }
        let targets = Vec::from_iter(imports(&text).map(|name| match name.starts_with("~/") {
            true => absolute_path(self.workspace, name),
            false => absolute_path(self.workspace, &path.with_file_name(name).to_string_lossy()),
        }));
        self.read.files.push((path.to_owned(), text));
        targets.iter().for_each(|target| self.import(target, path, depth + 1));
    }

    fn import(&mut self, path: &Path, by: &Path, depth: usize) {
        // Most words after an `@` are people or packages.
        if !path.is_file() || path.canonicalize().is_ok_and(|real| self.seen.contains(&real)) {
            return;
        }
        let size = path.metadata().map_or(0, |file| file.len() as usize);
        let why_not = if !is_document(path) {
            "only Markdown is, as other files may hold secrets"
        } else if depth > MAX_IMPORT_DEPTH {
            "imports go five deep"
        } else if self.imported_bytes.saturating_add(size) > MAX_IMPORTED_BYTES {
            "all imports together have at most 100 KB"
        } else {
            let text = files::read_if(path, |real| self.may_import(path, real, by));
            self.imported_bytes += if text.is_ok() { size } else { 0 };
            return self.add(path, text, depth);
        };
        self.read.passed_over.push(format!("{} is not imported: {why_not}", path.display()));
    }

    /// `real` is `path` without its links. Outside the project, a project's file can import only
    /// what the user has put beside their own instructions.
    fn may_import(&self, path: &Path, real: &Path, by: &Path) -> bool {
        let is_personal = match by.starts_with(self.project) {
            _ if path.starts_with(self.project) => false,
            true => self.workspace.personal_folders().iter().any(|it| path.parent() == Some(it)),
            false => path.starts_with(home_of(self.workspace)),
        };
        is_document(real) && (is_personal || real.starts_with(self.project))
    }
}

fn is_document(path: &Path) -> bool {
    let is_markdown = |ending: &std::ffi::OsStr| {
        ["md", "mdc", "mdx", "markdown"].iter().any(|it| ending.eq_ignore_ascii_case(it))
    };
    path.extension().map_or(path.ends_with("README"), is_markdown)
        && !path.file_name().is_some_and(planck_vault::is_dotenv)
}

/// The paths that follow an `@`, outside code.
fn imports(text: &str) -> impl Iterator<Item = &str> {
    let mut is_code = false;
    let lines = text.lines().filter(move |line| {
        is_code ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        !is_code
    });
    let words = lines.flat_map(|line| line.split('`').step_by(2)).flat_map(str::split_whitespace);
    let paths = words.filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'));
    let paths = paths.filter_map(|path| path.split('#').next());
    paths.map(|path| path.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*']))
}
