//! Decides which changes to undo. A plan is itself a list of changes, so reversing it is the redo.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::Path;

use planck_store::change::{
    Change, Entry, Head, Uncertainty, display_path, main_file, parent_folders,
};

use super::UndoOptions;
use super::databases::{OpenFiles, companions};
use super::disk::read_entry;
use super::git::{Checkout, is_plain_data, later_refs, repository_of, work_tree_root};
use super::objects::{CheckpointStore, Reader};
use super::report::{KeptFile, kept};

pub(super) const CHANGED_SINCE: &str = "it has changed since";
/// Why a file is not deleted: it may be the only copy, as when a turn renamed a file and the old
/// name cannot be restored.
pub(super) const ONLY_COPY: &str = "it has the content of a file that was not restored";
const NAMESAKE: &str = "its name differs only in case from one that is to stay";
const HEAD_MOVED: &str = "HEAD has moved, by a commit or a change of branch";
const ONE_DATABASE: &str = "another file of the same database stays";
const IN_USE: &str = "a running program has it open, and the change may be that program's";
const MAY_RUN: &str = "it can make git run commands, and an agent may have written it";

#[derive(Default)]
pub(crate) struct Plan {
    /// Each step leads from a path's current state, which has been stored, to its target state.
    pub steps: Vec<Change>,
    /// The files that are left as they are, each with the reason.
    pub not_restored: Vec<KeptFile>,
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
    /// A repository is restored whole or not at all. Maps each `.git` to the reason not to restore
    /// it.
    repositories: BTreeMap<&'a str, Option<KeptFile>>,
    /// Where `HEAD` is now, for each folder above a change. Only the top of a work tree has one.
    heads: HashMap<&'a str, Option<String>>,
    /// Every `HEAD` value that the changes recorded.
    earlier_heads: HashSet<&'a str>,
}

impl Plan {
    pub fn to_reverse(
        mut changes: Vec<Change>,
        options: &UndoOptions,
        store: &CheckpointStore,
    ) -> io::Result<Self> {
        let stored = store.blobs()?;
        let mut wanted = changes.iter().filter_map(|change| change.before.as_ref()?.blob());
        if !wanted.all(|(blob, _)| stored.contains(blob)) {
            let problem = Some("their checkpoint is not in this state folder".to_owned());
            return Ok(Self { problem, ..Self::default() });
        }
        changes.extend(later_refs(store, &changes));
        // Also remove database journals that have appeared since the checkpoint.
        changes.extend(companions(&changes, |path| {
            let journal = Some(path).filter(|path| main_file(path) != *path)?;
            let seen = read_entry(store.root(), journal, None, None).ok()??;
            (!seen.entry.is_folder()).then(|| Change::new(path, None, None))
        }));
        changes.sort_by(|first, second| first.path.cmp(&second.path));
        let mut importer = store.importer();
        let mut pairs = vec![];
        let mut unchanged_paths = HashSet::new();
        for change @ Change { path, before, .. } in &changes {
            let current = read_entry(store.root(), path, Some(&mut importer), None)?;
            let step = Change::new(path, current.map(|seen| seen.entry), before.clone());
            if step.before == step.after && !step.entries().any(Entry::is_unsaved) {
                unchanged_paths.extend(before.is_some().then(|| path.to_lowercase()));
            } else {
                pairs.push((change, step));
            }
        }
        importer.finish()?;
        let mut objections = Objections::new(&pairs, options, store);
        let (mut plan, mut unrestored_contents) = (Self::default(), HashSet::new());
        plan.not_restored.extend(objections.repositories.values().flatten().cloned());
        let parents: HashSet<_> =
            changes.iter().flat_map(|change| parent_folders(&change.path)).collect();
        for (change, step) in pairs {
            let objection = objections.reason_to_skip(change, &step);
            if objection.is_none() && !objections.keeps_repository_of(&step.path) {
                let head = objections.head_now(change).or_else(|| change.head.clone());
                plan.steps.push(Change { head, is_private: change.is_private, ..step });
                continue;
            }
            unrestored_contents.extend(change.before.as_ref().and_then(Entry::content));
            // Do not list a folder whose contents are listed.
            let is_implied = step.entries().all(Entry::is_folder) && parents.contains(&*step.path);
            plan.not_restored.extend(objection.filter(|_| !is_implied));
        }
        let staying: HashSet<String> =
            plan.not_restored.iter().map(|it| main_file(&it.path).into()).collect();
        let is_tied = |step: &Change| staying.contains(&display_path(main_file(&step.path)));
        let tied = changes.iter().filter(|change| is_tied(change));
        unrestored_contents.extend(tied.filter_map(|change| change.before.as_ref()?.content()));
        plan.keep_matching(ONE_DATABASE, true, |it| {
            is_tied(it) && repository_of(&it.path).is_none()
        });
        // On a case-insensitive file system, the two names are the same file.
        plan.keep_matching(NAMESAKE, false, |it| {
            it.after.is_none() && unchanged_paths.contains(&it.path.to_lowercase())
        });
        plan.keep_matching(ONLY_COPY, true, |it| {
            removes(it, &unrestored_contents)
                && !objections.is_named(&it.path)
                && repository_of(&it.path).is_none()
        });
        Ok(plan)
    }

    fn keep_matching(
        &mut self,
        reason: &str,
        can_overwrite: bool,
        is_target: impl Fn(&Change) -> bool,
    ) {
        let spared = self.steps.extract_if(.., |step| is_target(step));
        self.not_restored.extend(spared.map(|step| kept(&step.path, reason, can_overwrite)));
    }

    /// The steps plus the skipped paths, so that a process that resumes the undo can still report
    /// those.
    pub fn to_stored(&self) -> Vec<Change> {
        let kept =
            self.not_restored.iter().filter(|it| !it.is_foreign).map(|it| (&*it.path, &it.reason));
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
                Some(why) => plan.not_restored.push(kept(&change.path, &why, false)),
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
        store: &'a CheckpointStore,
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
            for top in parent_folders(&change.path).chain([""]).filter(|_| change.head.is_some()) {
                all.heads.entry(top).or_insert_with(|| Checkout::at(store.root(), top)?.head());
            }
            if let Some(git) = repository_of(&change.path) {
                let is_saved = !step.entries().any(Entry::is_unsaved);
                let objection = all.reason_if_not_the_turns(git, change, step).filter(|_| is_saved);
                let known = all.repositories.entry(git).or_default();
                *known = known.take().or(objection);
            }
        }
        // A restored repository gets its old `HEAD` back, so its current one does not matter.
        for (git, _) in all.repositories.iter().filter(|(_, objection)| objection.is_none()) {
            all.heads.remove(work_tree_root(git));
        }
        all
    }

    fn reason_to_skip(&mut self, change: &Change, step: &Change) -> Option<KeptFile> {
        let path = &step.path;
        if let Some(Entry::Unsaved(why)) = step.entries().find(|entry| entry.is_unsaved()) {
            let is_foreign = change.uncertainty == Some(Uncertainty::Foreign);
            return Some(KeptFile { is_foreign, ..kept(path, why.explained(), false) });
        }
        if self.is_named(path) {
            return None;
        }
        if repository_of(path).is_some() {
            let is_harmless = match &step.after {
                Some(Entry::File { blob, .. }) => is_plain_data(path, || self.reader.read(blob)),
                after => !matches!(after, Some(Entry::Link { .. })),
            };
            return (!is_harmless).then(|| kept(path, MAY_RUN, true));
        }
        let has_moved = self.head_now(change).is_some_and(|now| Some(now) != change.head);
        let moved = (has_moved && !self.force).then(|| kept(path, HEAD_MOVED, true));
        let is_in_use = || change.is_private && !self.force && self.open.has(self.root, path);
        let objection = self.reason_if_not_the_turns(path, change, step).or(moved);
        objection.or_else(|| is_in_use().then(|| kept(path, IN_USE, true)))
    }

    /// An objection if the step may remove work that is not the turn's. It is reported under
    /// `path`.
    fn reason_if_not_the_turns(
        &self,
        path: &str,
        change: &Change,
        step: &Change,
    ) -> Option<KeptFile> {
        let reason = match (change.uncertainty, &change.after) {
            _ if self.is_named(path) => return None,
            (Some(Uncertainty::Shared | Uncertainty::AfterTurn) | None, _) if self.force => {
                return None;
            }
            (Some(uncertainty), _) => uncertainty.explained(),
            (None, Some(Entry::Unsaved(why))) => why.explained(),
            (None, after) if step.before != *after => CHANGED_SINCE,
            (None, _) => return None,
        };
        Some(KeptFile {
            is_foreign: change.uncertainty == Some(Uncertainty::Foreign),
            ..kept(path, reason, true)
        })
    }

    fn keeps_repository_of(&self, path: &str) -> bool {
        repository_of(path).and_then(|git| self.repositories.get(git)).is_some_and(Option::is_some)
    }

    /// The current `HEAD` for the path. A repository created around the path since then takes
    /// precedence, if it has a new commit.
    fn head_now(&self, change: &Change) -> Option<Head> {
        let old = &*change.head.as_ref()?.top;
        let at = |top: &str| Some(Head { at: self.heads.get(top)?.clone()?, top: top.to_owned() });
        let mut newer = parent_folders(&change.path).take_while(|top| *top != old).filter_map(at);
        newer.find(|head| !self.earlier_heads.contains(&*head.at)).or_else(|| at(old))
    }

    fn is_named(&self, path: &str) -> bool {
        self.named.contains(&*display_path(main_file(path)))
    }
}

/// Whether `step` deletes a file with one of `contents`. The target of a rename must not be deleted
/// unless its source has been restored.
pub(super) fn removes(step: &Change, contents: &HashSet<&str>) -> bool {
    let content = step.before.as_ref().and_then(Entry::content);
    step.after.is_none() && content.is_some_and(|content| contents.contains(content))
}
