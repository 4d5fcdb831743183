//! Decides which changes to take back. A plan is itself a list of changes, so taking that back is
//! the redo.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::Path;

use super::change::{Change, Doubt, Entry, Head, above, main_file, shown};
use super::databases::{OpenFiles, companions};
use super::disk::look;
use super::git::{Checkout, is_inert, later_refs, repository_of, top_of};
use super::objects::{Reader, Repository};
use super::report::{KeptFile, kept};
use crate::UndoOptions;

pub(super) const CHANGED_SINCE: &str = "it has changed since";
pub(super) const ONLY_COPY: &str = "it has the content of a file that was not restored";
const NAMESAKE: &str = "its name differs only in case from one that is to stay";
const HEAD_MOVED: &str = "HEAD has moved, by a commit or a change of branch";
const ONE_DATABASE: &str = "another file of the same database stays";
const IN_USE: &str = "a running program has it open, and the change may be that program's";
const MAY_RUN: &str = "it can make git run commands, and an agent may have written it";

#[derive(Default)]
pub(crate) struct Plan {
    /// From each path as it is now, which is stored, to what it is to be.
    pub steps: Vec<Change>,
    pub kept: Vec<KeptFile>,
    /// Why some or all files are in neither list.
    pub problem: Option<String>,
}

/// Finds the reasons to leave a path as it is.
struct Objections<'a> {
    force: bool,
    /// The paths that the person has asked for. A database's main file stands for all its files.
    named: HashSet<&'a str>,
    root: &'a Path,
    open: LazyCell<OpenFiles>,
    reader: Reader<'a>,
    /// A repository is restored whole or not at all. By its `.git`, why not.
    repositories: BTreeMap<&'a str, Option<KeptFile>>,
    /// Where `HEAD` is now, for each folder above a change. Only the top of a work tree has one.
    heads: HashMap<&'a str, Option<String>>,
    /// Where any `HEAD` was before.
    earlier_heads: HashSet<&'a str>,
}

impl Plan {
    pub fn to_reverse(
        mut changes: Vec<Change>,
        options: &UndoOptions,
        repository: &Repository,
    ) -> io::Result<Self> {
        let stored = repository.blobs()?;
        let mut wanted = changes.iter().filter_map(|change| change.before.as_ref()?.blob());
        if !wanted.all(|(blob, _)| stored.contains(blob)) {
            let problem = Some("their checkpoint is not in this state folder".to_owned());
            return Ok(Self { problem, ..Self::default() });
        }
        changes.extend(later_refs(repository, &changes));
        // A journal that the checkpoint does not know has come since.
        changes.extend(companions(&changes, |path| {
            let journal = Some(path).filter(|path| main_file(path) != *path)?;
            let seen = look(repository.root(), journal, None, None).ok()??;
            (!seen.entry.is_folder()).then(|| Change::new(path, None, None))
        }));
        changes.sort_by(|first, second| first.path.cmp(&second.path));
        let (mut importer, mut pairs, mut standing) =
            (repository.importer(), vec![], HashSet::new());
        for change @ Change { path, before, .. } in &changes {
            let current = look(repository.root(), path, Some(&mut importer), None)?;
            let step = Change::new(path, current.map(|seen| seen.entry), before.clone());
            if step.before == step.after && !step.entries().any(Entry::is_unsaved) {
                standing.extend(before.is_some().then(|| path.to_lowercase()));
            } else {
                pairs.push((change, step));
            }
        }
        importer.finish()?;
        let mut objections = Objections::new(&pairs, options, repository);
        let (mut plan, mut unrestored) = (Self::default(), HashSet::new());
        plan.kept.extend(objections.repositories.values().flatten().cloned());
        let parents: HashSet<_> = changes.iter().flat_map(|change| above(&change.path)).collect();
        for (change, step) in pairs {
            let objection = objections.to(change, &step);
            if objection.is_none() && !objections.keeps_repository_of(&step.path) {
                let head = objections.head_now(change).or_else(|| change.head.clone());
                plan.steps.push(Change { head, is_private: change.is_private, ..step });
                continue;
            }
            unrestored.extend(change.before.as_ref().and_then(Entry::content));
            // What is in a folder speaks for it.
            let is_implied = step.entries().all(Entry::is_folder) && parents.contains(&*step.path);
            plan.kept.extend(objection.filter(|_| !is_implied));
        }
        let staying: HashSet<String> =
            plan.kept.iter().map(|it| main_file(&it.path).into()).collect();
        let is_tied = |step: &Change| staying.contains(&shown(main_file(&step.path)));
        let tied = changes.iter().filter(|change| is_tied(change));
        unrestored.extend(tied.filter_map(|change| change.before.as_ref()?.content()));
        plan.spare(ONE_DATABASE, true, |it| is_tied(it) && repository_of(&it.path).is_none());
        // Where the file system ignores case, the two are one file.
        plan.spare(NAMESAKE, false, |it| {
            it.after.is_none() && standing.contains(&it.path.to_lowercase())
        });
        plan.spare(ONLY_COPY, true, |it| {
            removes(it, &unrestored)
                && !objections.is_named(&it.path)
                && repository_of(&it.path).is_none()
        });
        Ok(plan)
    }

    fn spare(&mut self, reason: &str, can_overwrite: bool, is_meant: impl Fn(&Change) -> bool) {
        let spared = self.steps.extract_if(.., |step| is_meant(step));
        self.kept.extend(spared.map(|step| kept(&step.path, reason, can_overwrite)));
    }

    /// The steps, with what is left out, so that whoever finishes the work can still name that.
    pub fn to_stored(&self) -> Vec<Change> {
        let kept = self.kept.iter().filter(|it| !it.is_foreign).map(|it| (&*it.path, &it.reason));
        let notes = kept.chain(self.problem.iter().map(|why| ("", why))).map(|(path, why)| {
            Change { kept_because: Some(why.clone()), ..Change::new(path, None, None) }
        });
        self.steps.iter().cloned().chain(notes).collect()
    }

    pub fn from_stored(stored: Vec<Change>) -> Self {
        let mut plan = Self::default();
        for change in stored {
            match change.kept_because {
                None => plan.steps.push(change),
                Some(why) if change.path.is_empty() => plan.problem = Some(why),
                Some(why) => plan.kept.push(kept(&change.path, &why, false)),
            }
        }
        plan
    }
}

impl<'a> Objections<'a> {
    /// `pairs` has each change with the step that would take it back.
    fn new(
        pairs: &[(&'a Change, Change)],
        options: &'a UndoOptions,
        store: &'a Repository,
    ) -> Self {
        let earlier_heads = pairs.iter().filter_map(|(change, _)| change.head.as_ref());
        let mut all = Self {
            force: options.force,
            named: options.overwrite.iter().map(|it| main_file(it.trim_end_matches('/'))).collect(),
            root: store.root(),
            open: LazyCell::new(OpenFiles::now),
            reader: store.reader(),
            repositories: BTreeMap::new(),
            heads: HashMap::new(),
            earlier_heads: earlier_heads.map(|head| &*head.at).chain([""]).collect(),
        };
        for &(change, ref step) in pairs {
            for top in above(&change.path).chain([""]).filter(|_| change.head.is_some()) {
                all.heads.entry(top).or_insert_with(|| Checkout::at(store.root(), top)?.head());
            }
            if let Some(git) = repository_of(&change.path) {
                let is_saved = !step.entries().any(Entry::is_unsaved);
                let objection = all.to_authorship(git, change, step).filter(|_| is_saved);
                let known = all.repositories.entry(git).or_default();
                *known = known.take().or(objection);
            }
        }
        // Its `HEAD` comes back with it.
        for (git, _) in all.repositories.iter().filter(|(_, objection)| objection.is_none()) {
            all.heads.remove(top_of(git));
        }
        all
    }

    fn to(&mut self, change: &Change, step: &Change) -> Option<KeptFile> {
        let path = &step.path;
        if let Some(Entry::Unsaved(why)) = step.entries().find(|entry| entry.is_unsaved()) {
            let is_foreign = change.doubt == Some(Doubt::Foreign);
            return Some(KeptFile { is_foreign, ..kept(path, why.explained(), false) });
        }
        if self.is_named(path) {
            return None;
        }
        if repository_of(path).is_some() {
            let is_harmless = match &step.after {
                Some(Entry::File { blob, .. }) => is_inert(path, || self.reader.read(blob)),
                after => !matches!(after, Some(Entry::Link { .. })),
            };
            return (!is_harmless).then(|| kept(path, MAY_RUN, true));
        }
        let has_moved = self.head_now(change).is_some_and(|now| Some(now) != change.head);
        let moved = (has_moved && !self.force).then(|| kept(path, HEAD_MOVED, true));
        let is_in_use = || change.is_private && !self.force && self.open.has(self.root, path);
        let objection = self.to_authorship(path, change, step).or(moved);
        objection.or_else(|| is_in_use().then(|| kept(path, IN_USE, true)))
    }

    /// That the step may take away work that is not the turn's. It is reported under `path`.
    fn to_authorship(&self, path: &str, change: &Change, step: &Change) -> Option<KeptFile> {
        let reason = match (change.doubt, &change.after) {
            _ if self.is_named(path) => return None,
            (Some(Doubt::Shared | Doubt::AfterTurn) | None, _) if self.force => return None,
            (Some(doubt), _) => doubt.explained(),
            (None, Some(Entry::Unsaved(why))) => why.explained(),
            (None, after) if step.before != *after => CHANGED_SINCE,
            (None, _) => return None,
        };
        Some(KeptFile {
            is_foreign: change.doubt == Some(Doubt::Foreign),
            ..kept(path, reason, true)
        })
    }

    fn keeps_repository_of(&self, path: &str) -> bool {
        repository_of(path).and_then(|git| self.repositories.get(git)).is_some_and(Option::is_some)
    }

    /// A repository that has since been made around the path goes first, if it has a new commit.
    fn head_now(&self, change: &Change) -> Option<Head> {
        let old = &*change.head.as_ref()?.top;
        let at = |top: &str| Some(Head { at: self.heads.get(top)?.clone()?, top: top.to_owned() });
        let mut newer = above(&change.path).take_while(|top| *top != old).filter_map(at);
        newer.find(|head| !self.earlier_heads.contains(&*head.at)).or_else(|| at(old))
    }

    fn is_named(&self, path: &str) -> bool {
        self.named.contains(&*shown(main_file(path)))
    }
}

/// The other half of a rename must not go unless the first has come back.
pub(super) fn removes(step: &Change, contents: &HashSet<&str>) -> bool {
    let content = step.before.as_ref().and_then(Entry::content);
    step.after.is_none() && content.is_some_and(|content| contents.contains(content))
}
