//! Tells a bead's work from its changes to what judges that work: tests, runners' settings, and
//! the build files and scripts that a check goes through.
//!
//! The answer is two trees to run a check on. One has the work and the old judges, and the other
//! has the new judges and none of the work.

mod conventions;
mod mixed;
mod rust;
mod shell;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use planck_protocol::git::{
    Changes, Compose, FileChange, FilePath, ListChanges, ListFiles, ReadFiles,
};

use self::conventions::{
    build_files_of, has_extension, is_discovered, is_named_as_test, is_runner_setting, is_test,
    matches_name, name_of,
};
use self::mixed::Separated;
use super::git::{Change, Repository};
use super::trials::Check;

/// How many scripts and build files are read for one check.
const MAX_FOLLOWED: usize = 50;
/// With files of up to 1 MB, an answer stays within the size of one message.
const FILES_PER_REQUEST: usize = 12;
/// These are programs, and not lists of commands.
const NOT_SHELL: &[&str] =
    &["py", "js", "mjs", "cjs", "ts", "rb", "pl", "php", "lua", "toml", "xml"];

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

/// What a check goes through.
#[derive(Default)]
struct Reach {
    /// The ends of the paths of its scripts.
    scripts: BTreeSet<PathBuf>,
    /// The names of its build files.
    build_files: BTreeSet<&'static str>,
    /// The words of the check, and of the scripts and build files.
    words: BTreeSet<String>,
    /// Whether the check is one command, which goes through no script and no build file.
    is_one_step: bool,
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
        let (mut reach, mut followed) = (Reach::default(), BTreeSet::new());
        let mut texts = vec![check.to_owned()];
        while let Some(text) = texts.pop() {
            reach.add(&text);
            if reach.scripts.is_empty() && reach.build_files.is_empty() {
                break;
            }
            let files = self.listing().await?.iter().filter(|file| reach.goes_through(file));
            let mut next: Vec<_> =
                files.filter(|it| !has_extension(it, NOT_SHELL)).cloned().collect();
            next.sort_by_key(|file| file.components().count());
            for file in next {
                if followed.len() < MAX_FOLLOWED && followed.insert(file.clone()) {
                    texts.extend(self.old_text(&file).await?.map(|text| commands_in(&file, text)));
                }
            }
        }
        reach.is_one_step = followed.is_empty() && shell::steps(check).len() == 1;
        Ok(reach)
    }

    pub async fn plan(&mut self, check: &Check) -> Result<Plan, String> {
        let reach = self.reach_of(&check.command).await?;
        let adds_tests = self.changed.iter().any(|(path, how)| {
            *how == FileChange::Added && (is_test(self.local(path)) || reach.goes_through(path))
        });
        if adds_tests {
            self.listing().await?;
        }
        let only_new_tests = self.runs_only_new_tests(&check.command).await?;
        let (base, commit) = (&self.change.base, &self.change.commit);
        let compose = |onto: &str, from: &str| Compose {
            onto: onto.to_owned(),
            from: from.to_owned(),
            take: Vec::new(),
            write: Vec::new(),
        };
        let (mut original, mut without) = (compose(commit, base), compose(base, commit));
        for (path, how) in &self.changed {
            let local = self.local(path);
            let is_protected = self.protected.matched_path_or_any_parents(local, false).is_ignore();
            let is_setting = is_runner_setting(local);
            let is_judge = is_setting || is_test(local) || reach.goes_through(path);
            // A manifest judges only through a tool that reads it. A source may hold tests anyway.
            let is_source = has_extension(path, &["rs", "py"]);
            let mixed = self.mixed.get(path).filter(|_| !is_protected && is_source != is_judge);
            let is_restored = match mixed {
                Some(Separated::OnlyWork) => continue,
                Some(Separated::Entangled) => !only_new_tests,
                Some(Separated::Apart { original_tests, without_work }) => {
                    let restored = (path.into(), original_tests.clone());
                    original.write.extend((!only_new_tests).then_some(restored));
                    without.write.extend(without_work.clone().map(|text| (path.into(), text)));
                    continue;
                }
                None if is_protected => true,
                None if !is_judge => continue,
                None if only_new_tests => false,
                None => *how != FileChange::Added || is_setting || self.can_mask(path, &reach),
            };
            original.take.extend(is_restored.then(|| path.into()));
            without.take.push(path.into());
        }
        let differs = !original.take.is_empty() || !original.write.is_empty();
        Ok(Plan { original_tests: differs.then_some(original), without_work: without })
    }

    /// Whether a new test or build file could hide the failure of an old one. If so, the check must
    /// pass without it too. It cannot if the check has nothing else to run.
    fn can_mask(&self, added: &Path, reach: &Reach) -> bool {
        let old_files = self.listing.as_deref().unwrap_or_default();
        if !is_test(self.local(added)) {
            let is_rival =
                |old: &&PathBuf| old.parent() == added.parent() && reach.is_build_file(old);
            return reach.is_build_file(added) && old_files.iter().any(|old| is_rival(&old));
        }
        if !is_discovered(added) || reach.words.iter().any(|word| shell::names_file(word, added)) {
            return false;
        }
        // A check that names its test files runs no others.
        let is_named = |word: &String| {
            let name = name_of(word.as_ref());
            is_named_as_test(name.as_ref())
                && name.contains('.')
                && !name.contains('*')
                && !name.starts_with("run")
        };
        let names_its_tests = reach.is_one_step && reach.words.iter().any(is_named);
        if names_its_tests && name_of(added) != "__init__.py" {
            return false;
        }
        let folders = reach.words.iter().filter_map(|word| shell::names_folder_of(word, added));
        let scope = folders.max_by_key(|folder| folder.as_os_str().len()).unwrap_or(&self.prefix);
        old_files.iter().any(|old| {
            old.starts_with(scope)
                && old.extension() == added.extension()
                && name_of(old) != "__init__.py"
                && is_test(self.local(old))
                && is_discovered(old)
        })
    }

    /// Whether the check is one command that names only tests which the change has added. No goal
    /// was there before, so none can have been moved.
    async fn runs_only_new_tests(&mut self, check: &str) -> Result<bool, String> {
        let mut steps = shell::steps(check);
        steps.retain(|step| !step.is_preparation());
        let [step] = &steps[..] else { return Ok(false) };
        let tests = self.changed.iter().filter(|(path, _)| is_test(self.local(path)));
        let (selected, tests): (_, Vec<_>) = (step.selected_tests(), tests.cloned().collect());
        let is_added = |word: &&str| {
            tests
                .iter()
                .any(|(path, how)| *how == FileChange::Added && shell::names_file(word, path))
        };
        let is_a_test = |word: &&str| {
            let path = Path::new(word);
            is_added(word) || is_test(path) && !matches!(*word, "test" | "--test")
        };
        let named: Vec<_> = step.words().iter().copied().filter(is_a_test).collect();
        if !named.is_empty() && named.iter().all(is_added) {
            return Ok(true);
        }
        let is_whole_file = |word: &&str| !selected.iter().any(|name| word.ends_with(name));
        if selected.is_empty() || !step.words().contains(&"-k") && named.iter().any(is_whole_file) {
            return Ok(false);
        }
        let paths = tests.into_iter().map(|(path, _)| path).filter(|path| is_named_as_test(path));
        let paths: Vec<_> = paths.collect();
        let has = |texts: &[Option<String>], name: &str| {
            texts.iter().flatten().any(|it| it.contains(name))
        };
        let old = self.read(&self.change.base, &paths).await?;
        let new = self.read(&self.change.commit, &paths).await?;
        Ok(selected.iter().all(|name| has(&new, name) && !has(&old, name)))
    }
}

impl Reach {
    fn add(&mut self, commands: &str) {
        for step in shell::steps(commands) {
            self.scripts.extend(step.judging_script());
            let programs = step.words().iter().map(|word| name_of(word.as_ref()));
            self.build_files.extend(programs.flat_map(build_files_of));
            self.words.extend(step.words().iter().map(|word| (*word).to_owned()));
        }
    }

    fn is_build_file(&self, file: &Path) -> bool {
        self.build_files.iter().any(|name| matches_name(file, name))
    }

    fn goes_through(&self, file: &Path) -> bool {
        self.is_build_file(file) || self.scripts.iter().any(|script| shell::can_mean(script, file))
    }
}

/// The shell commands in a script or a build file.
fn commands_in(file: &Path, text: String) -> String {
    if name_of(file) != "package.json" {
        return text;
    }
    let package: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
    // `start` and its like run the program itself, which is the work.
    let is_a_check = |name: &str| !matches!(name, "start" | "dev" | "serve");
    let scripts = package["scripts"].as_object().into_iter().flatten();
    let scripts = scripts.filter(|(name, _)| is_a_check(name));
    scripts.filter_map(|(_, script)| script.as_str()).collect::<Vec<_>>().join("\n")
}
