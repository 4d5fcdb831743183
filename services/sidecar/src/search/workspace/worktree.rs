//! A search from another root, such as a bead's clone. That is mostly a copy of the workspace,
//! so the index answers for the files that are the same, and only the others are read.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use tokio::time::Instant;

use super::rules::{IgnoreScope, Rules};
use super::walk::MAX_DEPTH;
use super::{file, path, source};
use crate::Settings;
use crate::clone::ClonedProject;
use crate::index::words::{self, QueryTerm};
use crate::index::{MAX_HITS, Passage};
use crate::search::{MAX_WAIT, Query, chunk};

/// Of two files of one size, only this much is compared.
const COMPARED_BYTES: u64 = 2_000_000;

struct Scan<'a> {
    workspace: &'a Path,
    rules: Rules,
    query_terms: &'a [QueryTerm],
    deadline: Instant,
    found: Vec<(f32, Passage)>,
}

/// The caller's root, if it is in a clone, or is a folder inside the workspace.
pub fn root_of(settings: &Settings, given: Option<&Path>) -> Option<PathBuf> {
    if let Some(clone) = ClonedProject::at(settings, given?) {
        return Some(clone.root);
    }
    let root = settings.root.join(given?).canonicalize().ok()?;
    (root != settings.root && root.starts_with(&settings.root)).then_some(root)
}

/// Adapts `ranked` to `root`: drops the hits in files that differ there, and adds keyword matches
/// from those files.
pub fn overlay(
    settings: &Settings,
    root: &Path,
    query: &mut Query,
    ranked: Vec<Passage>,
) -> Vec<Passage> {
    let (workspace, rules) = (&*settings.root, Rules::at(root.to_owned(), settings));
    let (outer, deadline) = (rules.outer_scope(), Instant::now() + MAX_WAIT);
    let mut scan =
        Scan { workspace, rules, query_terms: &query.query_terms, deadline, found: Vec::new() };
    scan.folder(Path::new(""), &outer);
    scan.keep_best();
    let (mut own, mut merged) = (scan.found.into_iter().peekable(), Vec::new());
    for passage in ranked.into_iter().filter(|it| is_same(root, workspace, path(&it.source))) {
        let relevance = score(&passage.text, &query.query_terms);
        while let Some((_, better)) = own.next_if(|(own_relevance, _)| *own_relevance >= relevance)
        {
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
    fn folder(&mut self, folder: &Path, outer: &IgnoreScope) {
        let absolute = self.rules.root.join(folder);
        let scope = outer.inside(&absolute);
        for entry in fs::read_dir(&absolute).into_iter().flatten().map_while(Result::ok) {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if Instant::now() > self.deadline {
                return;
            }
            let path = folder.join(entry.file_name());
            match self.rules.includes(&entry.path(), is_folder, &scope)
                && entry.file_name() != ".git"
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
        let (revision, text) = file::text(&self.rules.root, path);
        let title = path.to_string_lossy().into_owned();
        for chunk in chunk::chunks(&text) {
            let relevance = score(chunk.text, self.query_terms);
            if relevance > 0.0 {
                let (source, title, text) =
                    (source(path).to_vec(), title.clone(), chunk.text.to_owned());
                let location = chunk.first_line.to_string();
                self.found.push((relevance, Passage { source, title, text, location, revision }));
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

fn score(text: &str, query_terms: &[QueryTerm]) -> f32 {
    let terms: HashSet<_> =
        words::matches(text, query_terms).into_iter().map(|(_, term)| term).collect();
    query_terms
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
