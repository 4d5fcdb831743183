//! Skills, commands and agents: Markdown files with front matter.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::AgentProfile;
use super::front_matter::Document;
use super::search::{Kind, MAX_ENTRIES, Naming, find};
use crate::{Workspace, files, sha256_hex};

pub const MAX_NAME_CHARS: usize = 64;
pub const MAX_DESCRIPTION_CHARS: usize = 1_024;

/// A skill, a custom slash command, or the definition of an agent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PromptFile {
    /// The name by which it is loaded or typed.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// How a command is used.
    pub help: Option<String>,
    /// Whether every agent's prompt lists the skill.
    pub always_present: bool,
    /// Who wrote the skill, if it says.
    pub creator: Option<String>,
    /// Its file; none for one that is built in.
    pub path: Option<PathBuf>,
    #[doc(hidden)]
    pub body: String,
    /// No agent can load it.
    #[doc(hidden)]
    pub hidden: bool,
    /// Set if it defines an agent.
    #[doc(hidden)]
    pub agent: Option<AgentProfile>,
    /// No person can type it as a command.
    only_for_agents: bool,
    /// Why the file cannot be used at all.
    refusal: Option<String>,
    pub(crate) modified: SystemTime,
    /// Changes with its text.
    pub(crate) version: String,
}

impl PromptFile {
    pub(super) fn parse(kind: Kind, naming: &Naming, text: &str) -> Result<Self, String> {
        let document = Document::parse(text)?;
        let name = match naming {
            Naming::Default(name) => document.text("name").unwrap_or_else(|| name.clone()),
            Naming::Fixed(name) => name.clone(),
        };
        if name.chars().count() > MAX_NAME_CHARS {
            return Err(format!("shorten `name` to {MAX_NAME_CHARS} characters"));
        }
        let first_line =
            || Some(document.body.lines().next()?.trim_start_matches(['#', ' ']).to_owned());
        let description = document
            .text("description")
            .or_else(first_line)
            .ok_or("it is empty; add a `description` and a body")?;
        // Not an error, because the loader would then keep an earlier version without the
        // restriction.
        let (agent, refusal) = match kind {
            Kind::Agent => (AgentProfile::of(&document), AgentProfile::refusal(&name, &document)),
            _ => (None, document.unapplied_restriction(&[])),
        };
        Ok(Self {
            name,
            description: description.chars().take(MAX_DESCRIPTION_CHARS).collect(),
            help: document.text("help").or_else(|| document.text("argument-hint")),
            always_present: document.flag("always_present") == Some(true),
            creator: document.text("creator"),
            path: None,
            hidden: document.flag("disable-model-invocation") == Some(true) || refusal.is_some(),
            only_for_agents: document.flag("user-invocable") == Some(false),
            agent,
            refusal,
            modified: SystemTime::UNIX_EPOCH,
            version: sha256_hex(text.as_bytes())[..8].to_owned(),
            body: document.body,
        })
    }

    /// Why it cannot be used at all.
    #[doc(hidden)]
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// Why a person cannot type it as a command.
    #[doc(hidden)]
    pub fn why_not_typed(&self) -> Option<&str> {
        self.refusal.as_deref().or(self.only_for_agents.then_some("it has `user-invocable: false`"))
    }
}

/// What one scan found.
#[derive(Default)]
pub struct PromptFiles {
    pub by_name: BTreeMap<String, Arc<PromptFile>>,
    /// Files that were skipped, and files whose last good version is in use.
    pub skipped: Vec<String>,
    pub broken_edits: Vec<String>,
    /// Files that are not used though nothing is wrong with them, each with the reason.
    pub passed_over: Vec<String>,
    /// Lets the next scan read only what has changed.
    by_path: HashMap<PathBuf, (Stamp, Arc<PromptFile>)>,
}

/// The inode, size and change time of a file.
type Stamp = (u64, u64, i64, i64);

impl PromptFiles {
    /// Loads the files of one kind from the project's folders, other than the `held` ones, and then
    /// from the user's. The first file of a name wins, and any file wins over `bundled`.
    pub(super) fn scan(
        workspace: &Workspace,
        held: &[&str],
        kind: Kind,
        bundled: &[Arc<PromptFile>],
        previous: &Self,
    ) -> Self {
        let personal = workspace.personal_folders().map(|folder| (folder, None));
        let of_project = workspace.project_folders().map(|folder| (folder, Some(workspace.root())));
        let is_read = |(folder, _): &(PathBuf, _)| !held.iter().any(|name| folder.ends_with(name));
        let folders = personal.into_iter().chain(of_project.into_iter().filter(is_read));
        // People link `.claude/skills` to `.agents/skills`.
        let leads_to_held = |path: &Path| {
            let mut held = held.iter().map(|name| workspace.root().join(name));
            held.any(|folder| path.canonicalize().is_ok_and(|real| real.starts_with(folder)))
        };
        let mut found = Self::default();
        for (folder, project) in folders.rev() {
            let root = folder.join(kind.folder_name());
            let (paths, complete) = find(&root, kind);
            if !complete {
                found.skipped.push(format!(
                    "{}: only the first {MAX_ENTRIES} entries were searched; move the rest out",
                    root.display()
                ));
            }
            for (path, naming) in paths.into_iter().filter(|(path, _)| !leads_to_held(path)) {
                let parse = |text: &str| PromptFile::parse(kind, &naming, text);
                if let Some(file) = found.load(&path, project, parse, previous) {
                    found.add(file, &path, &root, kind);
                }
            }
        }
        for file in bundled {
            found.by_name.entry(file.name.clone()).or_insert_with(|| file.clone());
        }
        found
    }

    fn add(&mut self, file: Arc<PromptFile>, path: &Path, root: &Path, kind: Kind) {
        let (path, name) = (path.display(), &file.name);
        let winner = self.by_name.get(name).and_then(|it| Some((it.path.as_ref()?, &it.version)));
        match winner {
            _ if kind == Kind::Agent && file.agent.is_none() => self.passed_over.push(format!(
                "{path}: an agent's file starts with front matter that has `name` or `description`"
            )),
            Some((other, _)) if other.starts_with(root) => {
                self.skipped.push(format!("{path}: the name `{name}` is taken; give it another"));
            }
            // People link or copy one file into each tool's folder.
            Some((_, version)) if *version == file.version => {}
            Some((other, _)) => {
                self.passed_over.push(format!("{path}: {} is used in its place", other.display()));
            }
            None => {
                let refusal = file.refusal.iter();
                self.skipped.extend(refusal.map(|it| format!("{path}: {it} (it cannot be used)")));
                self.by_name.insert(name.clone(), file.clone());
            }
        }
    }

    fn load(
        &mut self,
        path: &Path,
        project: Option<&Path>,
        parse: impl Fn(&str) -> Result<PromptFile, String>,
        previous: &Self,
    ) -> Option<Arc<PromptFile>> {
        let file = path.metadata().ok()?;
        let stamp = (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        let read = || {
            let text = project
                .map_or_else(|| files::read_text(path), |top| files::read_for_models(path, top));
            let parsed = parse(&text?.unwrap_or_default());
            let parsed = parsed.map_err(|problem| format!("{}:1: {problem}", path.display()))?;
            Ok::<_, String>(PromptFile {
                path: Some(path.to_owned()),
                modified: file.modified().unwrap_or(parsed.modified),
                ..parsed
            })
        };
        let entry = match previous.by_path.get(path) {
            Some(known) if known.0 == stamp => known.clone(),
            known => match (read(), known) {
                (Ok(file), _) => (stamp, Arc::new(file)),
                (Err(problem), Some(last_good)) => {
                    self.broken_edits.push(super::kept_last_good(problem.into()).message);
                    last_good.clone()
                }
                (Err(problem), None) => {
                    self.skipped.push(format!("{problem} (it is left out)"));
                    return None;
                }
            },
        };
        self.by_path.insert(path.to_owned(), entry.clone());
        Some(entry.1)
    }

    /// Finds a file by its exact name, else by its name in any case with `-` for spaces, or its
    /// folder.
    pub fn get(&self, wanted: &str) -> Option<&Arc<PromptFile>> {
        let word = |name: &str| name.trim().to_lowercase().replace(' ', "-");
        let in_folder = |file: &PromptFile| {
            let Some((path, name)) = file.path.as_ref().and_then(|it| Some((it, it.file_name()?)))
            else {
                return false;
            };
            ["SKILL.md", "COMMAND.md"].iter().any(|main| name.eq_ignore_ascii_case(main))
                && !wanted.is_empty()
                && path.with_file_name("").ends_with(wanted)
        };
        self.by_name.get(wanted).or_else(|| {
            self.by_name.values().find(|r| word(&r.name) == word(wanted) || in_folder(r))
        })
    }
}
