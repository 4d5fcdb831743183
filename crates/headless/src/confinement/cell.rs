//! The confinement of one workbench, for as long as it runs.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, Weak};

use serde_json::{Value, json};

use super::folder::RunFolder;
use super::gateway::{Gateway, SOCKET};
use super::git::Repository;
use super::launch::Failure;
use super::layout::{Access, Layout, home_of};
use super::watch::Watch;
use super::{Mechanism, bubblewrap, mirror, mounts, toolchains};
use crate::app_secrets::Covers;
use crate::config::{Config, Sandbox, looks_secret};
use crate::library::Shelf;
use crate::planck::Core;
use crate::{Stack, Workspace, files};

/// What `planck_workbench::serve_stdio` reads.
const SETUP: &str = "PLANCK_WORKBENCH";

pub(crate) struct Cell {
    pub mechanism: Mechanism,
    pub(super) workspace: Workspace,
    pub(super) layout: Layout,
    pub(super) repository: Repository,
    pub(super) gateway: Option<Gateway>,
    pub(super) folder: RunFolder,
    /// The files last put in the folder were made from this.
    pub(super) given: Mutex<String>,
    /// Those that were due at its start. Only bubblewrap is sure to have mounted them.
    covers: Covers,
    sandbox: Sandbox,
    home: PathBuf,
    mirror: PathBuf,
    /// Held during a refresh, so that calls made together all wait for it.
    mirrored: tokio::sync::Mutex<Weak<Shelf>>,
    pub(super) watch: Watch,
}

impl Cell {
    pub(super) async fn build(
        core: &Core,
        mechanism: Mechanism,
        program: Option<&Path>,
    ) -> Result<Self, Failure> {
        let (workspace, sandbox) =
            (core.workspace.clone(), core.library.current().config.sandbox.clone());
        let has_gateway = matches!(mechanism, Mechanism::Bubblewrap(_));
        let has_mounts = mechanism.has_mounts();
        let [global, project] = workspace.layers();
        if has_mounts {
            // Only what exists can be made read-only. In a read-only project, no agent can make it.
            let _ = fs::create_dir(&project);
        }
        let folder = RunFolder::create(&workspace)?;
        let own = |name: &str| {
            let path = workspace.state_dir().join("workbench").join(name);
            workspace.private_folder(&path).and_then(|()| path.canonicalize())
        };
        let (home, mirror) = match (&mechanism, Stack::current()) {
            (Mechanism::Container(inside), Some(stack)) => {
                (inside.home.clone(), mounts::mirror(&stack))
            }
            _ => (own("home")?, own("project")?),
        };
        let (mut layout, mut repository) = (Layout::default(), Repository::default());
        if mechanism != Mechanism::Off {
            repository = Repository::of(&workspace).await;
            layout = Layout::of(&workspace, &sandbox, &repository);
            if !matches!(mechanism, Mechanism::Container(_)) {
                layout.paths.extend([home.clone(), folder.scratch()].map(|it| (it, Access::Write)));
            }
            layout.paths.insert(folder.given(), Access::Read);
            // A launcher may be a script that leads back to this program.
            let programs = std::env::current_exe().into_iter().chain(program.map(Path::to_owned));
            programs.for_each(|program| layout.open_to_commands(&program));
            if has_gateway {
                bubblewrap::cover_surroundings(&mut layout);
            }
            layout.ignored.iter().for_each(|notice| tracing::warn!("{notice}"));
        }
        let watched = [project, workspace.root().join(".git"), global.join("skills")];
        core.update_app_secrets().await;
        let covers = layout.in_view(core.library.app_secrets.covers());
        repository.exclude(&mounted(&mechanism, &covers), &layout, &folder)?;
        let watched = watched.into_iter().chain(layout.guards()).chain(covers.keys().cloned());
        let watch = Watch::over(watched.filter(|_| has_mounts));
        let gateway = has_gateway.then(|| Gateway::open(&folder.given())).transpose()?;
        let (given, mirrored) = Default::default();
        let cell = Self {
            mechanism,
            workspace,
            layout,
            repository,
            gateway,
            folder,
            given,
            covers,
            sandbox,
            home,
            mirror,
            mirrored,
            watch,
        };
        cell.exposed_dotenv().iter().for_each(|warning| tracing::warn!("{warning}"));
        cell.update(core).await;
        Ok(cell)
    }

    pub fn confines_commands(&self) -> bool {
        self.mechanism.has_mounts() || matches!(self.mechanism, Mechanism::Landlock(..))
    }

    /// The command that runs `workbench` in it.
    pub(super) fn enclose(&self, mut workbench: Command) -> Command {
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
                // Out of reach of Ctrl-C, which is the harness's to handle.
                command.arg("--").arg(workbench.get_program()).process_group(0);
                (command, bubblewrap::SCRATCH.into())
            }
        };
        let own = workbench.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let inherited = planck_sidecar_kit::inherited_environment();
        let own = own.filter(|(name, _)| inherited.iter().all(|(inherited, _)| inherited != name));
        command.args(workbench.get_args()).env_clear().envs(own);
        command.envs(toolchains::environment(&self.layout, &self.home, &scratch));
        command.env(SETUP, self.setup().to_string());
        command
    }

    /// None if `.planck` is hidden, as it is in a folder of dotfiles that `~/.planck` links to.
    fn mirrored_folder(&self) -> Option<PathBuf> {
        let real = self.workspace.layers()[1].canonicalize().ok()?;
        (self.layout.paths.get(&real) == Some(&Access::Read)).then_some(real)
    }

    pub(super) fn setup(&self) -> Value {
        let (mut reach, users) = (self.layout.reach(), home_of(&self.workspace));
        if self.gateway.is_some() {
            reach.insert(bubblewrap::SCRATCH.as_ref(), Access::Write);
        }
        for own in self.container().iter().flat_map(|it| [&it.home, &it.scratch]) {
            reach.insert(own, Access::Write);
        }
        let mut setup = json!({"reach": reach});
        if self.confines_commands() {
            let links = self.layout.borrowed.iter().filter_map(|path| {
                let link = self.home.join(path.strip_prefix(&users).ok()?);
                Some((link.to_str()?.to_owned(), path.canonicalize().ok()?.to_str()?.to_owned()))
            });
            setup["links"] = json!(links.collect::<Vec<_>>());
            setup["files"] = serde_json::to_value(toolchains::python_paths(&users, &self.home))
                .unwrap_or(json!([]));
            setup["gateway"] = json!(
                self.gateway.as_ref().map(|_| self
                    .folder
                    .given()
                    .join(SOCKET)
                    .to_string_lossy()
                    .into_owned())
            );
        }
        setup
    }

    /// Why it must be built anew, if it must.
    pub fn outdated_by(&self, core: &Core) -> Option<String> {
        if core.library.current().config.sandbox != self.sandbox {
            return Some("its settings have changed".to_owned());
        }
        let uncovered = self.uncovered(core).pop().filter(|_| self.gateway.is_some());
        self.fallen_guard()
            .or(uncovered.map(|path| format!("the secrets in {} had to be hidden", path.display())))
    }

    /// Which guard no longer holds, if any.
    pub fn fallen_guard(&self) -> Option<String> {
        let changed = self.watch.changed()?;
        Some(format!("{} has changed, and had to be guarded anew", changed.display()))
    }

    /// The files whose secrets its commands can read, and which are only masked in results.
    pub(super) fn uncovered(&self, core: &Core) -> Vec<PathBuf> {
        let due = core.library.app_secrets.covers();
        let due = if self.mechanism.has_mounts() { self.layout.in_view(due) } else { due };
        let mounted = mounted(&self.mechanism, &self.covers);
        due.into_keys().filter(|path| !mounted.contains(path)).collect()
    }

    /// The mechanism that its successor must have.
    pub fn proven(&self, core: &Core) -> Option<Mechanism> {
        let is_wanted = core.library.current().config.sandbox.mode == self.sandbox.mode;
        (is_wanted && self.confines_commands()).then(|| self.mechanism.clone())
    }

    /// Follows what has been loaded since the last call.
    pub async fn update(&self, core: &Core) {
        let mut mirrored = self.mirrored.lock().await;
        let shelf = core.library.current();
        let known = std::mem::replace(&mut *mirrored, Arc::downgrade(&shelf));
        if !self.mechanism.has_mounts() || known.as_ptr() == Arc::as_ptr(&shelf) {
            return;
        }
        let ports: Vec<_> = shelf.config.expose_ports.iter().map(|port| port.get()).collect();
        for port in self.gateway.iter().flat_map(|gateway| gateway.expose(&ports)) {
            tracing::warn!("port {port} of `expose_ports` is in use on this machine");
        }
        let Some(project) = self.mirrored_folder() else { return };
        let (workspace, copy) = (self.workspace.clone(), self.mirror.clone());
        let refresh = move || {
            let holds_secret = |path: &Path| {
                path == project.join("config.json") && may_hold_secret(path, &shelf.config)
            };
            // Not beside the copy, where a command in the stack could hold it.
            let _alone = workspace.lock(&workspace.state_dir().join("workbench/project.lock"));
            if let Err(error) = mirror::refresh(&project, &copy, holds_secret) {
                tracing::warn!("the workbench's view of .planck is out of date: {error}");
            }
        };
        let _ = tokio::task::spawn_blocking(refresh).await;
    }

    /// Its workbench has ended. Frees its ports for the next one.
    pub(super) fn close(&self) {
        self.sweep();
        self.gateway.iter().for_each(|gateway| drop(gateway.expose(&[])));
        self.folder.remove();
    }

    /// After a call. Undoes what no mount can prevent, and says so.
    pub fn sweep(&self) -> Option<String> {
        // A repository that a command has made is that command's work, with nothing to guard yet.
        self.watch.accept_new(&self.workspace.root().join(".git"));
        let removed = self.repository.sweep().pop()?;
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

/// A sidecar's variables and headers are not among the known secrets until it is trusted.
fn may_hold_secret(file: &Path, config: &Config) -> bool {
    let Ok(Some(text)) = files::read_text(file) else { return true };
    let Ok(settings) = serde_json::from_str::<Value>(&text) else { return true };
    let sidecars =
        ["sidecars", "mcpServers"].into_iter().filter_map(|name| settings[name].as_object());
    let given = sidecars
        .flatten()
        .flat_map(|(_, sidecar)| ["env", "headers"].map(|part| (part, sidecar[part].as_object())));
    let mut given = given
        .flat_map(|(part, entries)| entries.into_iter().flatten().map(move |entry| (part, entry)));
    config.credentials.mask(&text) != text
        || given.any(|(part, (name, value))| {
            (part == "headers" || looks_secret(name)) && !value.to_string().contains("${")
        })
}
