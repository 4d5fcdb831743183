//! Which promises of docs/security.md hold for a running workbench.

use std::path::PathBuf;

use super::routes::WayOut;
use super::{Cell, Container, Mechanism};
use crate::checkup::Area::Confinement;
use crate::checkup::Check;
use crate::planck::Core;
use crate::stack::REINSTALL;

const INSTALL: &str =
    "install bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`), then restart Planck";
const AUTO: &str = "set `sandbox` to \"auto\" in config.json";
/// Landlock's first versions that guard the truncation of files, and ports.
const GUARDS_TRUNCATION: u8 = 3;
const GUARDS_PORTS: u8 = 4;

impl Cell {
    pub fn checks(&self, core: &Core) -> Vec<Check> {
        let fix = match &self.mechanism {
            Mechanism::Off => AUTO,
            Mechanism::Landlock(_, why) | Mechanism::Unavailable(why)
                if why.starts_with("`sandbox`") =>
            {
                AUTO
            }
            Mechanism::Landlock(_, why) | Mechanism::Unavailable(why)
                if why.contains("does not work") =>
            {
                "let bubblewrap make user namespaces (docs/security.md says how), then restart Planck"
            }
            _ => INSTALL,
        };
        let mut checks = vec![match &self.mechanism {
            Mechanism::Bubblewrap(_) => Check::ok(Confinement, "sandbox", "bubblewrap"),
            Mechanism::Container(_) => self.container_check(),
            Mechanism::Landlock(version, why) => {
                Check::warning(Confinement, "sandbox", format!("Landlock {version}, as {why}"))
                    .fix(fix)
            }
            Mechanism::Unavailable(why) => Check::failed(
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
        checks.extend(self.promises().map(|(name, holds, kept, broken)| match holds {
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
        for path in self.uncovered(core).iter().filter(|_| self.gateway.is_none()) {
            let detail = format!(
                "commands can read those in {}, which are only masked in results",
                path.display()
            );
            warn("application's secrets", detail, self.container().map_or(fix, |_| REINSTALL));
        }
        for name in core.library.current().config.sidecars_in(self.workspace.root()) {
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
        if self.container().is_some() && !core.library.current().config.expose_ports.is_empty() {
            warn(
                "ports",
                "`expose_ports` has no effect in the stack".to_owned(),
                "run the server outside, to open it in a browser",
            );
        }
        if self.mechanism.has_mounts() {
            for link in &self.layout.loose {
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
            for port in core
                .library
                .current()
                .config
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
        self.repository.folders.is_empty() && self.workspace.root().join(".git").is_dir()
    }

    /// The warning for a project's `.env` that commands can read.
    pub fn exposed_dotenv(&self) -> Option<String> {
        let file = self.workspace.layers()[1].join(".env");
        let is_open = matches!(self.mechanism, Mechanism::Landlock(..) | Mechanism::Unavailable(_));
        (is_open && file.metadata().is_ok_and(|file| file.len() > 0)).then(|| {
            format!("without bubblewrap, commands can read the keys in {}", file.display())
        })
    }

    /// Each with its name, whether it holds, and how that reads when it does and when it does not.
    fn promises(&self) -> [(&'static str, bool, &'static str, &'static str); 8] {
        let isolated = self.gateway.is_some();
        let inside = |holds: &dyn Fn(&Container) -> bool| self.container().is_some_and(holds);
        let since = |first: u8| {
            isolated
                || matches!(self.mechanism, Mechanism::Landlock(version, _) if version >= first)
        };
        let [global, project] = self.workspace.layers();
        let is_guarded = |of_project: bool| {
            let mut open = self.layout.loose.iter().map(PathBuf::as_path).chain(self.unguarded());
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
                isolated || inside(&|it| it.way_out() != WayOut::Open),
                match inside(&|it| it.way_out() == WayOut::Unanswered) {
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
