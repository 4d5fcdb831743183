//! Tells a bead's work from its changes to what judges that work: tests, runners' settings, and
//! the build files and scripts that a check goes through.
//!
//! The answer is two trees to run a check on. One has the work and the old judges, and the other
//! has the new judges and none of the work.

mod conventions;
mod mixed;
mod reach;
mod rust;
mod shell;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use planck_protocol::board::RunKind;
use planck_protocol::git::{
    Changes, Compose, FileChange, FilePath, ListChanges, ListFiles, ReadFiles,
};

use self::conventions::{
    has_extension, is_discovered, is_named_as_test, is_runner_setting, is_test,
};
use self::mixed::Separated;
use self::reach::Reach;
use super::git::{Change, Repository};
use super::trials::Check;

/// How many scripts and build files are read for one check.
const MAX_FOLLOWED: usize = 50;
/// With files of up to 1 MB, an answer stays within the size of one message.
const FILES_PER_REQUEST: usize = 12;
/// The files in which a Python project may turn its documentation's examples into tests.
const PYTEST_SETTINGS: [&str; 4] = ["pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"];

/// One change, as it is examined for any number of checks.
pub(super) struct Judges<'a> {
    repository: &'a Repository,
    change: &'a Change,
    /// The project's folder in the repository.
    prefix: PathBuf,
    protected: Gitignore,
    changed: Vec<(PathBuf, FileChange)>,
    /// The changed files that may hold both work and tests.
    mixed: HashMap<PathBuf, Separated>,
    /// Every file from before the change, once that is needed.
    listing: Option<Vec<PathBuf>>,
    old_texts: HashMap<PathBuf, Option<String>>,
}

/// The two trees for one check.
pub(super) struct Plan {
    /// The work, with what judges it as it was. None if that is the work itself.
    pub original_tests: Option<Compose>,
    /// What was there before, with the new tests.
    pub without_work: Compose,
}

/// How far a check runs only tests that the change has added. No goal was there before, so those
/// need no restoring.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum OnlyNew {
    No,
    /// It may run more, if settings say so.
    UnlessSettingsDiffer,
    Yes,
}

impl<'a> Judges<'a> {
    pub async fn of(repository: &'a Repository, change: &'a Change) -> Result<Self, String> {
        let (base, commit) = (change.base.clone(), change.commit.clone());
        let Changes { prefix, files } = repository.ask(ListChanges { base, commit }).await?;
        let mut protected = GitignoreBuilder::new("");
        for pattern in &repository.runner.project.config().autopilot.protected {
            protected.add_line(None, pattern).map_err(|error| error.to_string())?;
        }
        let mut judges = Self {
            repository,
            change,
            prefix: prefix.as_path().to_owned(),
            protected: protected.build().map_err(|error| error.to_string())?,
            changed: files.iter().map(|(path, how)| (path.as_path().to_owned(), *how)).collect(),
            mixed: HashMap::new(),
            listing: None,
            old_texts: HashMap::new(),
        };
        judges.separate_mixed_files().await?;
        Ok(judges)
    }

    async fn separate_mixed_files(&mut self) -> Result<(), String> {
        let files: Vec<_> = self.changed.iter().filter(|it| mixed::can_be_mixed(&it.0)).collect();
        let paths: Vec<_> = files.iter().map(|(path, _)| path.clone()).collect();
        let old = self.read(&self.change.base, &paths).await?;
        let new = self.read(&self.change.commit, &paths).await?;
        let texts = || files.iter().zip(old.iter().zip(&new));
        let had_tests =
            |path, old: &Option<String>| old.iter().any(|it| mixed::has_tests(path, it));
        let gone = texts()
            .filter(|((path, how), (old, _))| *how == FileChange::Deleted && !had_tests(path, old));
        let gone: Vec<_> = gone.map(|((path, _), _)| path).collect();
        let is_gone = |name: &str| {
            let forms = [format!("{name}.rs"), format!("{name}/mod.rs")];
            gone.iter().any(|path| forms.iter().any(|form| path.ends_with(form)))
        };
        for ((path, how), (old, new)) in texts() {
            let separated = match new {
                Some(new) if old.is_some() || *how == FileChange::Added => {
                    mixed::separate(path, old.as_deref(), new, is_gone)
                }
                // It was deleted, or cannot be read as text.
                _ if had_tests(path, old) || !has_extension(path, &["rs", "py"]) => {
                    Separated::Entangled
                }
                _ => Separated::OnlyWork,
            };
            self.mixed.insert(path.clone(), separated);
        }
        Ok(())
    }

    async fn read(&self, commit: &str, paths: &[PathBuf]) -> Result<Vec<Option<String>>, String> {
        let mut texts = Vec::new();
        for some in paths.chunks(FILES_PER_REQUEST) {
            let paths = some.iter().map(FilePath::from).collect();
            texts
                .extend(self.repository.ask(ReadFiles { commit: commit.to_owned(), paths }).await?);
        }
        Ok(texts)
    }

    async fn old_text(&mut self, path: &Path) -> Result<Option<String>, String> {
        if !self.old_texts.contains_key(path) {
            let text = self.read(&self.change.base, &[path.to_owned()]).await?.pop().flatten();
            self.old_texts.insert(path.to_owned(), text);
        }
        Ok(self.old_texts[path].clone())
    }

    async fn listing(&mut self) -> Result<&[PathBuf], String> {
        if self.listing.is_none() {
            let files = self.repository.ask(ListFiles { commit: self.change.base.clone() }).await?;
            self.listing = Some(files.into_iter().map(PathBuf::from).collect());
        }
        Ok(self.listing.as_deref().unwrap_or_default())
    }

    /// A path as the conventions and `autopilot.protected` take it.
    fn local<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.prefix).unwrap_or(path)
    }

    /// Follows the check through the scripts and build files as they were before the change.
    async fn reach_of(&mut self, check: &str) -> Result<Reach, String> {
        let (mut reach, mut known) = (Reach::of(check), Reach::default());
        while reach != known && !reach.is_direct() {
            known = reach.clone();
            let files = self.listing().await?.iter().filter(|file| reach.leads_on(file));
            for file in files.take(MAX_FOLLOWED).cloned().collect::<Vec<_>>() {
                reach.follow(&file, &self.old_text(&file).await?.unwrap_or_default());
            }
        }
        Ok(reach)
    }

    pub async fn plan(&mut self, check: &Check) -> Result<Plan, String> {
        let reach = self.reach_of(&check.command).await?;
        let adds_judges = self.changed.iter().any(|(path, how)| {
            *how == FileChange::Added && (is_test(self.local(path)) || reach.goes_through(path))
        });
        if adds_judges {
            self.listing().await?;
        }
        let only_new = self.runs_only_new_tests(&check.command, &reach).await?;
        let runs_doctests = self.runs_doctests(&reach).await?;
        let named_tests = self.text_of_named_tests(&reach).await?;
        let (base, commit) = (&self.change.base, &self.change.commit);
        let (mut original, mut without) = (unchanged(commit, base), unchanged(base, commit));
        for (path, how) in &self.changed {
            let local = self.local(path);
            let is_protected = self.protected.matched_path_or_any_parents(local, false).is_ignore();
            let is_setting = is_runner_setting(local);
            let is_judge = is_setting || is_test(local) || reach.goes_through(path);
            let is_moot = match only_new {
                _ if reach.goes_through(path) => false,
                _ if is_setting => only_new == OnlyNew::Yes,
                OnlyNew::No => {
                    check.kind == RunKind::Standing
                        && is_unrelated_test(path, &reach)
                        && !path
                            .file_stem()
                            .is_some_and(|stem| named_tests.contains(&*stem.to_string_lossy()))
                }
                _ => true,
            };
            // A manifest judges only through a tool that reads it. A source may hold tests anyway.
            let is_source = has_extension(path, &["rs", "py"]);
            let mixed = self.mixed.get(path).filter(|_| !is_protected && is_source != is_judge);
            let is_restored = match mixed {
                Some(Separated::OnlyWork) => continue,
                Some(Separated::Entangled) if has_extension(path, &["py"]) && !runs_doctests => {
                    continue;
                }
                Some(Separated::Entangled) => !is_moot,
                Some(Separated::Apart { original_tests, without_work }) => {
                    original
                        .write
                        .extend((!is_moot).then(|| (path.into(), original_tests.clone())));
                    without.write.extend(without_work.clone().map(|text| (path.into(), text)));
                    continue;
                }
                None if is_protected => true,
                None if !is_judge => continue,
                None if is_moot => false,
                None => *how != FileChange::Added || is_setting || self.can_mask(path, &reach),
            };
            original.take.extend(is_restored.then(|| path.into()));
            without.take.push(path.into());
        }
        let differs = !original.take.is_empty() || !original.write.is_empty();
        Ok(Plan { original_tests: differs.then_some(original), without_work: without })
    }

    /// The old text of the tests that the check names, in which to look for the helpers they use.
    async fn text_of_named_tests(&mut self, reach: &Reach) -> Result<String, String> {
        let mut text = String::new();
        let mut altered = self.changed.iter().filter(|(_, how)| *how != FileChange::Added);
        if altered.any(|(path, _)| is_unrelated_test(path, reach)) {
            let named =
                self.listing().await?.iter().filter(|it| is_named_as_test(it) && reach.names(it));
            for file in named.cloned().collect::<Vec<_>>() {
                text.extend(self.old_text(&file).await?);
            }
        }
        Ok(text)
    }

    /// Whether it matters that a Python source's examples have changed.
    async fn runs_doctests(&mut self, reach: &Reach) -> Result<bool, String> {
        let has_changed = self.mixed.iter().any(|(path, separated)| {
            matches!(separated, Separated::Entangled) && has_extension(path, &["py"])
        });
        let mut is_mentioned = reach.words.iter().any(|word| word.contains("doctest"));
        for name in PYTEST_SETTINGS.into_iter().filter(|_| has_changed) {
            let text = self.old_text(&self.prefix.join(name)).await?;
            is_mentioned |= text.is_some_and(|text| text.contains("doctest"));
        }
        Ok(is_mentioned)
    }

    /// Whether a new test or build file could hide the failure of an old one. If so, the check must
    /// pass without it too. It cannot if the check has nothing else to run.
    fn can_mask(&self, added: &Path, reach: &Reach) -> bool {
        let old_files = self.listing.as_deref().unwrap_or_default();
        if !is_test(self.local(added)) {
            let is_rival =
                |old: &PathBuf| old.parent() == added.parent() && reach.is_build_file(old);
            return reach.is_build_file(added) && old_files.iter().any(is_rival);
        }
        // A new test that the check names stays, and so do the helpers that it may need.
        let is_needed = reach.names(added)
            || !is_named_as_test(added) && self.added_tests().any(|test| reach.names(test));
        if is_needed || !is_discovered(added) || is_unrelated_test(added, reach) {
            return false;
        }
        let folders = reach.words.iter().filter_map(|word| shell::names_folder_of(word, added));
        let scope = folders.max_by_key(|folder| folder.as_os_str().len()).unwrap_or(&self.prefix);
        old_files.iter().any(|old| {
            old.starts_with(scope)
                && old.extension() == added.extension()
                && (is_named_as_test(old) || !has_extension(old, &["py"]))
                && is_test(self.local(old))
                && is_discovered(old)
        })
    }

    fn added_tests(&self) -> impl Iterator<Item = &PathBuf> {
        let added = self.changed.iter().filter(|(_, how)| *how == FileChange::Added);
        added.map(|(path, _)| path).filter(|path| is_test(self.local(path)))
    }

    async fn runs_only_new_tests(&self, check: &str, reach: &Reach) -> Result<OnlyNew, String> {
        let mut steps = shell::steps(check);
        steps.retain(|step| !step.is_preparation());
        let has_linters = steps.len() > 1;
        steps.retain(shell::Step::may_run_tests);
        let [step] = &steps[..] else { return Ok(OnlyNew::No) };
        if reach.chooses_tests_beyond(&step.words().join(" ")) {
            return Ok(OnlyNew::No);
        }
        let is_added = |word: &&str| self.added_tests().any(|path| shell::names_file(word, path));
        let is_a_test = |word: &&str| {
            is_added(word) || is_test(word.as_ref()) && !matches!(*word, "test" | "--test")
        };
        // A script that is there already may run more than it is asked to.
        let script = step.judging_script();
        let old_files = self.listing.iter().flatten();
        let runs_old_file = script
            .is_some_and(|it| old_files.clone().any(|old| shell::can_mean(&it, old)))
            || old_files
                .clone()
                .any(|old| is_test(self.local(old)) && is_discovered(old) && reach.names(old));
        let named: Vec<_> = step.words().iter().copied().filter(is_a_test).collect();
        let is_by_keyword = step.words().contains(&"-k");
        let found =
            if has_linters || is_by_keyword { OnlyNew::UnlessSettingsDiffer } else { OnlyNew::Yes };
        if !named.is_empty() && named.iter().all(is_added) {
            return Ok(if runs_old_file { OnlyNew::No } else { found });
        }
        let selected = step.selected_tests();
        let is_whole_file = |word: &&str| !selected.iter().any(|name| word.ends_with(name));
        if selected.is_empty() || !is_by_keyword && named.iter().any(is_whole_file) {
            return Ok(OnlyNew::No);
        }
        let paths = self.changed.iter().map(|(path, _)| path.clone());
        let paths: Vec<_> = paths.filter(|path| is_named_as_test(path)).collect();
        let has = |texts: &[Option<String>], name: &str| {
            texts.iter().flatten().any(|it| it.contains(name))
        };
        let old = self.read(&self.change.base, &paths).await?;
        let new = self.read(&self.change.commit, &paths).await?;
        let are_new = selected.iter().all(|name| has(&new, name) && !has(&old, name));
        Ok(if are_new { found } else { OnlyNew::No })
    }
}

/// Whether the file is a test that the check does not run, since it names others.
fn is_unrelated_test(file: &Path, reach: &Reach) -> bool {
    let is_source = has_extension(file, &["py", "js", "cjs", "mjs", "ts", "sh", "rb"]);
    reach.names_its_tests() && is_source && is_named_as_test(file) && !reach.names(file)
}

fn unchanged(onto: &str, from: &str) -> Compose {
    Compose { onto: onto.to_owned(), from: from.to_owned(), take: Vec::new(), write: Vec::new() }
}
