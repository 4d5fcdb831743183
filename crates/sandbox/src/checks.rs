//! Which guarantees of docs/reference/security.md hold for a running workbench.

use std::path::PathBuf;

use planck_config::REINSTALL;
use planck_protocol::check::Area::Confinement;
use planck_protocol::check::Check;

use crate::container::Container;
use crate::launch::{AUTO, INSTALL};
use crate::routes::Egress;
use crate::sandbox::{Downgrade, Mechanism, Sandbox};

/// Landlock's first versions that guard the truncation of files, and ports.
const GUARDS_TRUNCATION: u8 = 3;
const GUARDS_PORTS: u8 = 4;

impl Sandbox {
    pub fn checks(&self) -> Vec<Check> {
        let fix = match &self.mechanism {
            Mechanism::Off => AUTO,
            Mechanism::Landlock(_, downgrade) | Mechanism::Unavailable(downgrade) => downgrade.fix,
            _ => INSTALL,
        };
        let mut checks = vec![match &self.mechanism {
            Mechanism::Bubblewrap(_) => Check::ok(Confinement, "sandbox", "bubblewrap"),
            Mechanism::Container(_) => self.container_check(),
            Mechanism::Landlock(version, Downgrade { reason: why, .. }) => {
                Check::warning(Confinement, "sandbox", format!("Landlock {version}, as {why}"))
                    .fix(fix)
            }
            Mechanism::Unavailable(Downgrade { reason: why, .. }) => Check::failed(
                Confinement,
                "sandbox",
                format!("none, so `bash` asks for approval: {why}"),
            )
            .fix(fix),
            Mechanism::Off => {
                Check::warning(Confinement, "sandbox", "off: agents can do all that you can")
                    .fix(fix)
            }
        }];
        checks.extend(self.guarantees().map(|(name, holds, kept, broken)| match holds {
            true => Check::ok(Confinement, name, kept),
            false => Check::warning(Confinement, name, broken),
        }));
        let mut warn = |name, detail: String, fix| {
            checks.push(Check::warning(Confinement, name, detail).fix(fix))
        };
        if let Some(detail) = self.exposed_dotenv() {
            warn("project keys", detail, "move them with `planck secret set`");
        }
        // Bubblewrap covers them at the next call.
        for path in self.uncovered().iter().filter(|_| self.gateway.is_none()) {
            let detail = format!(
                "commands can read those in {}, which are only masked in results",
                path.display()
            );
            warn("application's secrets", detail, self.container().map_or(fix, |_| REINSTALL));
        }
        for name in self.project.config().sidecars_in(self.workspace().root()) {
            warn(
                "sidecars",
                format!(
                    "`{name}` runs unconfined in the workspace, so a file that it loads from there may be an agent's"
                ),
                "keep all its code in .planck/sidecar, or give it a `cwd` elsewhere",
            );
        }
        for why in &self.layout.ignored {
            warn("paths", why.clone(), "correct or remove it in config.json");
        }
        if self.container().is_some() && !self.project.config().expose_ports.is_empty() {
            warn(
                "ports",
                "`expose_ports` has no effect in the stack".to_owned(),
                "run the server outside, to open it in a browser",
            );
        }
        if self.mechanism.has_mounts() {
            for link in &self.layout.unguardable {
                warn(
                    "links",
                    format!(
                        "{} is a link or is missing, so a command can put its own there",
                        link.display()
                    ),
                    "put the folder or file itself there",
                );
            }
        }
        if let Some(gateway) = &self.gateway {
            for port in self
                .project
                .config()
                .expose_ports
                .iter()
                .filter(|port| !gateway.exposes(port.get()))
            {
                warn(
                    "ports",
                    format!("{port} of `expose_ports` is in use"),
                    "choose another, unless it is Planck that has it",
                );
            }
        }
        checks
    }

    /// Why its commands are not confined, though the configuration asks for that.
    pub fn unconfined_because(&self) -> Option<String> {
        if let Mechanism::Unavailable(Downgrade { reason, .. }) = &self.mechanism {
            return Some(format!("commands cannot be confined here: {reason}"));
        }
        let path = self.unguarded().first()?.display();
        Some(format!("the workbench's container does not guard {path}; {REINSTALL}"))
    }

    fn container_check(&self) -> Check {
        let detail = match self.unguarded().first() {
            Some(path) => format!("{} is not guarded, so `bash` asks for approval", path.display()),
            None if self.has_new_repository() => "the new repository is not guarded".to_owned(),
            None => return Check::ok(Confinement, "sandbox", "a container"),
        };
        Check::failed(Confinement, "sandbox", format!("a container, in which {detail}"))
            .fix(REINSTALL)
    }

    fn has_new_repository(&self) -> bool {
        self.repository.folders.is_empty() && self.workspace().root().join(".git").is_dir()
    }

    /// The warning for a project's `.env` that commands can read.
    pub fn exposed_dotenv(&self) -> Option<String> {
        let file = self.workspace().planck_dir().join(".env");
        let is_open = matches!(self.mechanism, Mechanism::Landlock(..) | Mechanism::Unavailable(_));
        (is_open && file.metadata().is_ok_and(|file| file.len() > 0)).then(|| {
            format!("without bubblewrap, commands can read the keys in {}", file.display())
        })
    }

    /// Each guarantee's name, whether it holds, and the texts for when it does and does not.
    fn guarantees(&self) -> [(&'static str, bool, &'static str, &'static str); 8] {
        let isolated = self.gateway.is_some();
        let inside = |holds: &dyn Fn(&Container) -> bool| self.container().is_some_and(holds);
        let since = |first: u8| {
            isolated
                || matches!(self.mechanism, Mechanism::Landlock(version, _) if version >= first)
        };
        let [global, project] = self.workspace().layers();
        let is_guarded = |of_project: bool| {
            let mut open =
                self.layout.unguardable.iter().map(PathBuf::as_path).chain(self.unguarded());
            self.mechanism.has_mounts() && open.all(|path| (path == project) != of_project)
        };
        [
            (
                "file tools",
                self.mechanism != Mechanism::Off,
                "stay in the workspace, skills and scratch space",
                "reach all your files",
            ),
            (
                "secrets",
                since(0) || inside(&|it| !it.may_show(&global)),
                "commands cannot read ~/.planck, folders of credentials or Planck's memory",
                "commands can read your keys",
            ),
            (
                "writes",
                since(GUARDS_TRUNCATION) || inside(&Container::is_read_only),
                "commands write only to the workspace and folders of their own",
                "commands can damage files outside the workspace",
            ),
            (
                ".planck",
                is_guarded(true),
                "is read-only, and shows no .env",
                "commands can change its teams and settings, and read its .env",
            ),
            (
                "git",
                is_guarded(false) && !inside(&|_| self.has_new_repository()),
                "the repository's hooks and configuration are read-only",
                "commands can write hooks, which run when you use git",
            ),
            (
                "processes",
                isolated || inside(&|it| it.has_own("pid")),
                "others are invisible",
                "commands can list yours, with their arguments",
            ),
            (
                "network",
                isolated || inside(&|it| it.egress() != Egress::Open),
                match inside(&|it| it.egress() == Egress::Unanswered) {
                    true => {
                        "no way out is known but the proxy: its default gateway has never answered"
                    }
                    false => "the only way out is the proxy",
                },
                "commands can go round the proxy, to any host",
            ),
            (
                "API",
                since(GUARDS_PORTS) || inside(&|it| !it.may_reach_harness()),
                "commands cannot connect to it",
                "commands can connect to it",
            ),
        ]
    }
}
