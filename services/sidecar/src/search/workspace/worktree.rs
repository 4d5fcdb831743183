//! A search from another root, such as a bead's work tree. That is mostly a copy of the workspace,
//! so the index answers for the files that are the same, and only the others are read.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use tokio::time::Instant;

use super::rules::{Rules, Scope};
use super::walk::MAX_DEPTH;
use super::{file, path, source};
use crate::Settings;
use crate::index::words::{self, Sought};
use crate::index::{MAX_HITS, Passage};
use crate::search::{PATIENCE, Query, cut};

/// Of two files of one size, only this much is compared.
const COMPARED_BYTES: u64 = 2_000_000;

struct Scan<'a> {
    workspace: &'a Path,
    rules: Rules,
    sought: &'a [Sought],
    deadline: Instant,
    found: Vec<(f32, Passage)>,
}

/// The caller's root, if it is a folder inside the workspace.
pub fn root_of(settings: &Settings, given: Option<&Path>) -> Option<PathBuf> {
    let root = settings.root.join(given?).canonicalize().ok()?;
    (root != settings.root && root.starts_with(&settings.root)).then_some(root)
}

/// `ranked`, less what differs under `root`, and with what matches by keyword in the files that do.
pub fn overlay(
    settings: &Settings,
    root: &Path,
    query: &mut Query,
    ranked: Vec<Passage>,
) -> Vec<Passage> {
    let (workspace, rules) = (&*settings.root, Rules::at(root.to_owned(), settings));
    let (outer, deadline) = (rules.outer_scope(), Instant::now() + PATIENCE);
    let mut scan = Scan { workspace, rules, sought: &query.sought, deadline, found: Vec::new() };
    scan.folder(Path::new(""), &outer);
    scan.keep_best();
    let (mut own, mut merged) = (scan.found.into_iter().peekable(), Vec::new());
    for passage in ranked.into_iter().filter(|it| is_same(root, workspace, path(&it.source))) {
        let worth = score(&passage.text, &query.sought);
        while let Some((_, better)) = own.next_if(|(own_worth, _)| *own_worth >= worth) {
            merged.push(better);
        }
        merged.push(passage);
    }
    merged.extend(own.map(|(_, passage)| passage));
    if Instant::now() > deadline {
        query
            .notes
            .push("Not every changed file was searched in time; grep sees them all.".to_owned());
    }
    merged
}

impl Scan<'_> {
    fn folder(&mut self, folder: &Path, outer: &Scope) {
        let whole = self.rules.root.join(folder);
        let scope = outer.inside(&whole);
        for entry in fs::read_dir(&whole).into_iter().flatten().map_while(Result::ok) {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if Instant::now() > self.deadline {
                return;
            }
            let path = folder.join(entry.file_name());
            match self.rules.admits(&entry.path(), is_folder, &scope) && entry.file_name() != ".git"
            {
                true if is_folder && path.iter().count() <= MAX_DEPTH => self.folder(&path, &scope),
                true if !is_folder && !is_same(&self.rules.root, self.workspace, &path) => {
                    self.file(&path)
                }
                _ => {}
            }
        }
    }

    fn file(&mut self, path: &Path) {
        let (mark, text) = file::text(&self.rules.root, path);
        let title = path.to_string_lossy().into_owned();
        for piece in cut::pieces(&text) {
            let worth = score(piece.text, self.sought);
            if worth > 0.0 {
                let (source, title, text) =
                    (source(path).to_vec(), title.clone(), piece.text.to_owned());
                let place = piece.first_line.to_string();
                self.found.push((worth, Passage { source, title, text, place, mark }));
            }
        }
        if self.found.len() > 2 * MAX_HITS {
            self.keep_best();
        }
    }

    fn keep_best(&mut self) {
        self.found.sort_by(|(a, first), (b, second)| {
            b.total_cmp(a).then(first.source.cmp(&second.source))
        });
        self.found.truncate(MAX_HITS);
    }
}

fn score(text: &str, sought: &[Sought]) -> f32 {
    let terms: HashSet<_> =
        words::matches(text, sought).into_iter().map(|(_, term)| term).collect();
    sought
        .iter()
        .enumerate()
        .filter(|(term, _)| terms.contains(term))
        .map(|(_, it)| it.weight)
        .sum()
}

fn is_same(root: &Path, workspace: &Path, path: &Path) -> bool {
    let compare = || {
        let (ours, theirs) = (file::open(&root.join(path))?, file::open(&workspace.join(path))?);
        if ours.metadata()?.len() != theirs.metadata()?.len() {
            return Ok(false);
        }
        let (mut first, mut second) = (Vec::new(), Vec::new());
        ours.take(COMPARED_BYTES).read_to_end(&mut first)?;
        theirs.take(COMPARED_BYTES).read_to_end(&mut second)?;
        std::io::Result::Ok(first == second)
    };
    compare().unwrap_or(false)
}
