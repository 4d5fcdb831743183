//! The confinement of one workbench, for as long as it runs.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, Weak};

use planck_config::{
    Config, ConfigSnapshot, Covers, Project, SandboxSettings, UnguardedFolder, Workspace, files,
    home_of, private,
};
use serde_json::{Value, json};

use crate::clones::View;
use crate::container::Container;
use crate::gateway::{Gateway, SOCKET};
use crate::git::Repository;
use crate::guard_watch::GuardWatch;
use crate::launch::Failure;
use crate::layout::{Access, Layout};
use crate::run_folder::RunFolder;
use crate::{Vault, WorkbenchSetup, bubblewrap, mirror, mounts, toolchains};

/// What `planck_workbench::serve_stdio` reads.
const SETUP: &str = "PLANCK_WORKBENCH";

#[derive(Clone, PartialEq)]
pub(crate) enum Mechanism {
    /// With the path of its program.
    Bubblewrap(PathBuf),
    /// With the kernel's version of it.
    Landlock(u8, Downgrade),
    /// The stack's workbench container.
    Container(Container),
    /// Only the file tools are restricted, and commands are not.
    Unavailable(Downgrade),
    Off,
}

/// Why bubblewrap is not in use.
#[derive(Clone, PartialEq)]
pub(crate) struct Downgrade {
    pub reason: String,
    pub fix: &'static str,
}

impl Mechanism {
    pub fn has_mounts(&self) -> bool {
        matches!(self, Self::Bubblewrap(_) | Self::Container(_))
    }
}

pub(crate) struct Sandbox {
    pub mechanism: Mechanism,
    pub project: Arc<Project>,
    pub vault: Arc<Vault>,
    pub(crate) layout: Layout,
    pub(crate) repository: Repository,
    pub(crate) gateway: Option<Gateway>,
    pub(crate) folder: RunFolder,
    /// What the certificates and git settings in the run folder were last made from.
    pub(crate) config_source: Mutex<String>,
    /// The covers that were needed when the sandbox started. Only bubblewrap is sure to have
    /// mounted them.
    pub(crate) covers: Covers,
    /// The files that need no cover, since a clone's commands have replaced them.
    pub(crate) replaced: Vec<PathBuf>,
    /// The settings that the sandbox was built from.
    pub(crate) settings: SandboxSettings,
    pub(crate) home: PathBuf,
    pub(crate) mirror: PathBuf,
    /// Held during a refresh, so that calls made together all wait for it.
    pub(crate) mirrored: tokio::sync::Mutex<Weak<ConfigSnapshot>>,
    pub(crate) watch: GuardWatch,
    pub(crate) unguarded_folders: Vec<UnguardedFolder>,
    /// Set in the sandbox of a bead or a check.
    pub(crate) view: Option<View>,
}

impl Sandbox {
    pub(crate) async fn build(
        setup: &WorkbenchSetup,
        mechanism: Mechanism,
        program: Option<&Path>,
    ) -> Result<Self, Failure> {
        let (workspace, config) = (&setup.project.workspace, setup.project.config());
        let settings = config.sandbox.clone();
        let has_gateway = matches!(mechanism, Mechanism::Bubblewrap(_));
        let has_mounts = mechanism.has_mounts();
        let project = workspace.planck_dir();
        if has_mounts {
            // Only what exists can be made read-only. If the project is read-only, agents cannot
            // create it either.
            let _ = fs::create_dir(&project);
        }
        let folder = RunFolder::create(workspace)?;
        let own = |name: &str| {
            let path = workspace.state_dir().join("workbench").join(name);
            private::folder(&path).and_then(|()| path.canonicalize())
        };
        let (home, mirror) = match (&mechanism, workspace.stack()) {
            (Mechanism::Container(inside), Some(stack)) => {
                (inside.home.clone(), mounts::mirror(stack))
            }
            _ => (own("home")?, own("project")?),
        };
        let (mut layout, mut repository) = (Layout::default(), Repository::default());
        let mut unguarded_folders = Vec::new();
        if mechanism != Mechanism::Off {
            unguarded_folders = workspace.note_unguarded_folders()?;
            repository = Repository::of(workspace).await;
            layout = Layout::of(workspace, &settings, &repository);
            if !matches!(mechanism, Mechanism::Container(_)) {
                layout.paths.extend([home.clone(), folder.scratch()].map(|it| (it, Access::Write)));
            }
            layout.paths.insert(folder.config_dir(), Access::Read);
            // The launcher may be a script that runs this program.
            let programs = std::env::current_exe().into_iter().chain(program.map(Path::to_owned));
            programs.for_each(|program| layout.open_to_commands(&program));
            if matches!(mechanism, Mechanism::Landlock(..)) {
                // Cargo looks for these above the project, and stops at one that it sees but cannot read.
                settings.cargo_settings.iter().for_each(|file| layout.open_to_commands(file));
            }
            if has_gateway {
                bubblewrap::hide_tmp_ancestors(&mut layout);
            }
            layout.ignored.iter().for_each(|notice| tracing::warn!("{notice}"));
        }
        let skills = workspace.personal_folders().map(|folder| folder.join("skills"));
        let watched = [project, workspace.root().join(".git")].into_iter().chain(skills);
        setup.project.app_secrets.refresh(config).await;
        let covers = layout.visible_covers(setup.project.app_secrets.covers());
        let mut excluded = mounted(&mechanism, &covers);
        excluded.extend(layout.hidden_files_of_other_tools(&settings));
        repository.exclude(&excluded, &layout, &folder)?;
        let watched = watched.chain(layout.guards()).chain(covers.keys().cloned());
        let watch = GuardWatch::over(watched.filter(|_| has_mounts));
        let gateway = has_gateway.then(|| Gateway::open(&folder.config_dir())).transpose()?;
        let sandbox = Self {
            mechanism,
            project: setup.project.clone(),
            vault: setup.vault.clone(),
            layout,
            repository,
            gateway,
            folder,
            config_source: Mutex::default(),
            covers,
            replaced: Vec::new(),
            settings,
            home,
            mirror,
            mirrored: tokio::sync::Mutex::default(),
            watch,
            unguarded_folders,
            view: None,
        };
        sandbox.exposed_dotenv().iter().for_each(|warning| tracing::warn!("{warning}"));
        sandbox.update().await;
        Ok(sandbox)
    }

    pub fn workspace(&self) -> &Workspace {
        &self.project.workspace
    }

    /// The folder that the workbench starts in, and that its commands may write to.
    pub fn top(&self) -> &Path {
        self.view.as_ref().map_or(self.workspace().root(), |view| &view.top)
    }

    pub fn confines_commands(&self) -> bool {
        self.mechanism.has_mounts() || matches!(self.mechanism, Mechanism::Landlock(..))
    }

    /// The command that runs `workbench` in this sandbox.
    pub(crate) fn wrap_command(&self, mut workbench: Command) -> Command {
        if let Some(view) = self.view.as_ref().filter(|_| !self.confines_commands()) {
            workbench.envs(view.environment(&planck_sidecar_kit::inherited_environment()));
        }
        let (mut command, scratch) = match &self.mechanism {
            Mechanism::Off | Mechanism::Container(_) => return workbench,
            Mechanism::Unavailable(_) => {
                workbench.env("TMPDIR", self.folder.scratch()).env(SETUP, self.setup().to_string());
                return workbench;
            }
            Mechanism::Landlock(..) => {
                (Command::new(workbench.get_program()), self.folder.scratch())
            }
            Mechanism::Bubblewrap(program) => {
                let mirrored = self.mirrored_folder();
                let mut command = Command::new(program);
                command.args(bubblewrap::arguments(
                    &self.layout,
                    mirrored.as_deref().map(|project| (project, &*self.mirror)),
                    &self.covers,
                    &self.folder.scratch(),
                ));
                let inner = Path::new(workbench.get_program());
                let inner = self.view.as_ref().map_or(inner.into(), |view| view.program(inner));
                // In its own process group, so that only the harness gets Ctrl-C.
                command.arg("--").arg(inner).process_group(0);
                (command, bubblewrap::SCRATCH.into())
            }
        };
        let own = workbench.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let inherited = planck_sidecar_kit::inherited_environment();
        let own = own.filter(|(name, _)| inherited.iter().all(|(inherited, _)| inherited != name));
        command.args(workbench.get_args()).env_clear().envs(own);
        let variables = toolchains::environment(&self.layout, &self.home, &scratch);
        let of_clone = self.view.iter().flat_map(|view| view.environment(&variables));
        command.envs(variables.iter().cloned()).envs(of_clone);
        command.env(SETUP, self.setup().to_string());
        command
    }

    /// None if `.planck` is hidden, as it is in a folder of dotfiles that `~/.planck` links to.
    fn mirrored_folder(&self) -> Option<PathBuf> {
        let real =
            self.workspace().planck_dir().canonicalize().ok().filter(|_| self.view.is_none())?;
        (self.layout.paths.get(&real) == Some(&Access::Read)).then_some(real)
    }

    pub(crate) fn setup(&self) -> Value {
        let (mut reach, users) = (self.layout.file_tool_access(), home_of(self.workspace()));
        if self.gateway.is_some() {
            reach.insert(bubblewrap::SCRATCH.as_ref(), Access::Write);
        }
        for own in self.container().iter().flat_map(|it| [&it.home, &it.scratch]) {
            reach.insert(own, Access::Write);
        }
        let mut setup = json!({"reach": reach, "relays_tracking": self.relays_tracking()});
        if self.confines_commands() {
            let links = self.layout.home_links.iter().filter_map(|path| {
                let link = self.home.join(path.strip_prefix(&users).ok()?);
                Some((link.to_str()?.to_owned(), path.canonicalize().ok()?.to_str()?.to_owned()))
            });
            setup["links"] = json!(links.collect::<Vec<_>>());
            setup["files"] = serde_json::to_value(toolchains::python_paths(&users, &self.home))
                .unwrap_or(json!([]));
            setup["gateway"] = json!(
                self.gateway.as_ref().map(|_| self
                    .folder
                    .config_dir()
                    .join(SOCKET)
                    .to_string_lossy()
                    .into_owned())
            );
        }
        setup
    }

    /// Why the sandbox must be rebuilt, if it must.
    pub fn outdated_by(&self) -> Option<String> {
        if self.project.config().sandbox != self.settings {
            return Some("its settings have changed".to_owned());
        }
        let uncovered = self.uncovered().pop().filter(|_| self.gateway.is_some());
        self.replaced_guarded_file()
            .or(uncovered.map(|path| format!("the secrets in {} had to be hidden", path.display())))
    }

    /// A message naming a read-only or hidden file that lost its mount by being replaced.
    pub fn replaced_guarded_file(&self) -> Option<String> {
        let changed = self.watch.changed()?;
        Some(format!("{} has changed, and had to be guarded anew", changed.display()))
    }

    /// The files whose secrets its commands can read, and which are only masked in results.
    pub(crate) fn uncovered(&self) -> Vec<PathBuf> {
        let due = self.project.app_secrets.covers();
        let due = if self.mechanism.has_mounts() { self.layout.visible_covers(due) } else { due };
        let due = if let Some(view) = &self.view { view.covers(due) } else { due };
        let mounted = mounted(&self.mechanism, &self.covers);
        due.into_keys().filter(|it| !mounted.contains(it) && !self.replaced.contains(it)).collect()
    }

    /// The mechanism that the next sandbox must use, since it is known to work here.
    pub fn known_good(&self) -> Option<Mechanism> {
        let is_wanted = self.project.config().sandbox.mode == self.settings.mode;
        (is_wanted && self.confines_commands()).then(|| self.mechanism.clone())
    }

    /// Brings its exposed ports and its copy of `.planck` up to date with the configuration.
    pub async fn update(&self) {
        let mut mirrored = self.mirrored.lock().await;
        let snapshot = self.project.snapshot();
        let known = std::mem::replace(&mut *mirrored, Arc::downgrade(&snapshot));
        let is_needed = self.mechanism.has_mounts() && self.view.is_none();
        if !is_needed || known.as_ptr() == Arc::as_ptr(&snapshot) {
            return;
        }
        let ports: Vec<_> = snapshot.config.expose_ports.iter().map(|port| port.get()).collect();
        for port in self.gateway.iter().flat_map(|gateway| gateway.expose(&ports)) {
            tracing::warn!("port {port} of `expose_ports` is in use on this machine");
        }
        let Some(project) = self.mirrored_folder() else { return };
        let (workspace, copy) = (self.workspace().clone(), self.mirror.clone());
        let refresh = move || {
            let holds_secret = |path: &Path| {
                path == project.join("config.json") && may_hold_secret(path, &snapshot.config)
            };
            // The lock is not beside the copy, where a command in the stack could hold it.
            let _lock = private::lock(&workspace.state_dir().join("workbench/project.lock"));
            if let Err(error) = mirror::refresh(&project, &copy, holds_secret) {
                tracing::warn!("the workbench's view of .planck is out of date: {error}");
            }
        };
        let _ = tokio::task::spawn_blocking(refresh).await;
    }

    /// Cleans up after the workbench has ended, and frees its ports for the next one.
    pub(crate) fn close(&self) {
        self.remove_forbidden_files();
        self.gateway.iter().for_each(|gateway| drop(gateway.expose(&[])));
        self.folder.remove();
        // In a container, a daemon outlives the workbench that started it.
        if self.container().is_none() {
            self.unguarded_folders.iter().for_each(UnguardedFolder::close);
        }
    }

    /// Call after each tool call. Removes the git files that no mount can forbid, and returns a
    /// note.
    pub fn remove_forbidden_files(&self) -> Option<String> {
        // A repository that a command has just created is its own work, with nothing to protect
        // yet.
        self.watch.accept_new(&self.workspace().root().join(".git"));
        let removed = self.repository.remove_forbidden_files().pop()?;
        Some(format!(
            "[{} was removed: it would lead git to other hooks and settings.]",
            removed.display()
        ))
    }
}

/// The files that show placeholders, given the covers that were `due` at the start.
fn mounted(mechanism: &Mechanism, due: &Covers) -> Vec<PathBuf> {
    match mechanism {
        Mechanism::Bubblewrap(_) => due.keys().cloned().collect(),
        Mechanism::Container(inside) => inside.covered.clone(),
        _ => Vec::new(),
    }
}

fn may_hold_secret(file: &Path, config: &Config) -> bool {
    files::read_text(file).ok().flatten().is_none_or(|text| config.may_hold_secret(&text))
}
