//! Finds what would go wrong in a run, before it spends anything.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use planck_agent::Permission;
use planck_config::{Error, files, lock};
use planck_protocol::board::{RunKind, one_line};
use planck_protocol::git::{Readiness, Resolve, Snapshot};
use planck_sandbox::WORKBENCH_TOOLS;

use super::git::Repository;
use super::trials::{Check, Trial, Trials};
use super::{Autopilot, messages};
use crate::board::{Bead, DONE};
use crate::session::Session;

const MAX_NAMED: usize = 10;
const MAX_OUTPUT_LINES: usize = 6;
/// Beside a run, the other slots are left to the beads.
const CHECKS_AT_ONCE: usize = 2;

/// What [`Backend::preflight`](crate::unstable::Backend::preflight) has found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Preflight {
    /// What will stop beads from landing.
    pub problems: Vec<String>,
    /// What will let them land with less proof than they could have.
    pub warnings: Vec<String>,
    /// How many checks fail now, as they should until their work is done.
    pub failing: usize,
}

impl fmt::Display for Preflight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problems.iter().try_for_each(|problem| writeln!(f, "Problem: {problem}"))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "Weak: {warning}"))?;
        let ready =
            if self.problems.is_empty() { "Nothing stands in the way of a run. " } else { "" };
        write!(
            f,
            "{ready}Failing until the work is done, as a check should: {}.",
            messages::counted(self.failing, "check")
        )
    }
}

impl Autopilot {
    /// For a person who asks. In a plain folder the checks run in the workspace.
    pub async fn preflight(&self) -> Result<Preflight, Error> {
        self.project.refresh().await;
        self.sidecars.ready().await;
        let (mut repository, mut warning) = (Repository::find(&self.runner), None);
        if let Some(found) = &repository {
            let readiness = self.prepare_branch(found).await.map_err(Error::Failed)?;
            warning = messages::start_warning(&readiness, &found.branch);
            repository.take_if(|_| !matches!(readiness, Readiness::Ready | Readiness::Diverged));
        }
        let beads = self.unfinished_beads().await?;
        let mut found = self.look_over(&beads, repository.as_ref()).await;
        found.warnings.extend(warning.map(|warning| format!("{warning}.")));
        let trials = repository.map(|repository| Trials::new(repository, &self.trials));
        self.try_checks(&beads, trials.as_ref(), &mut found).await.map_err(Error::Failed)?;
        Ok(found)
    }

    /// For a run that has just been switched on, and goes ahead meanwhile. What needs no command is
    /// told at once. In a plain folder no check is tried, as it could disturb the work.
    pub(super) async fn announce_preflight(self, session: Session, branch: Option<String>) {
        lock(&self.trials.timed_out).clear();
        let Ok(beads) = self.unfinished_beads().await else { return };
        let repository = branch.map(|branch| Repository { runner: self.runner.clone(), branch });
        self.look_over(&beads, repository.as_ref()).await.announce(&session).await;
        if let Some(repository) = repository {
            let (trials, mut found) = (Trials::new(repository, &self.trials), Preflight::default());
            // If the checks cannot be run, the first bead will say why.
            let _ = self.try_checks(&beads, Some(&trials), &mut found).await;
            found.announce(&session).await;
        }
    }

    async fn unfinished_beads(&self) -> Result<Vec<Bead>, Error> {
        let mut beads = self.board.list_briefly().await?;
        beads.retain(|bead| bead.status.is_active());
        Ok(beads)
    }

    /// What can be told without running anything.
    async fn look_over(&self, beads: &[Bead], repository: Option<&Repository>) -> Preflight {
        let mut found = Preflight::default();
        let config = self.project.config();
        let others = self.sidecars.user_tool_names();
        let tools =
            WORKBENCH_TOOLS.into_iter().chain([DONE]).chain(others.iter().map(String::as_str));
        let mut asked = BTreeMap::<_, Vec<_>>::new();
        for tool in tools {
            match self.runner.permissions.of(tool).await {
                Permission::Ask(why) => asked.entry(why).or_default().push(tool),
                Permission::Deny(why) if matches!(tool, "bash" | DONE) => {
                    found.problems.push(format!("no check can run, since {why}."));
                }
                _ => {}
            }
        }
        found.problems.extend(asked.iter().map(|(why, tools)| {
            format!(
                "each call of {} will wait for a person's approval, since {why}.",
                tools.join(", ")
            )
        }));
        let unchecked: Vec<_> = beads.iter().filter(|bead| bead.check.is_none()).collect();
        if !unchecked.is_empty() {
            found.warnings.push(format!(
                "no check, so no proof, for {}. Add one with `planck board edit ID --check COMMAND`.",
                names(&unchecked)
            ));
        }
        if config.autopilot.awaits_trust {
            found.problems.push("the project's `autopilot.setup` and `autopilot.check` are ignored until you run `planck trust`.".to_owned());
        } else if config.autopilot.check.is_none()
            && let Some(command) = suggested_check(self.project.workspace.root())
        {
            found.warnings.push(format!(
                "there is no project check, so a bead can break what its own check leaves out. Try \
                 `\"autopilot\": {{\"check\": \"{command}\"}}` in config.json."
            ));
        }
        if let Some(repository) = repository
            && let Some(why) = repository.shared_because().await
        {
            found.warnings.push(format!("no bead can be proven, because {why}."));
        }
        found
    }

    /// Runs set-up and each check on what the beads will start from.
    async fn try_checks(
        &self,
        beads: &[Bead],
        trials: Option<&Trials>,
        found: &mut Preflight,
    ) -> Result<(), String> {
        let mut start = None;
        if let Some(trials) = trials {
            let name = format!("refs/heads/{}", trials.repository.branch);
            start = Some((trials, trials.repository.ask(Resolve { name }).await?));
        }
        let has_setup = trials.is_some() && self.project.config().autopilot.setup.is_some();
        let setup = Check { kind: RunKind::Project, bead: String::new(), command: ":".to_owned() };
        if has_setup && let failed @ Trial { exit: None, .. } = self.try_one(&start, &setup).await?
        {
            found.problems.push(format!("no bead can start.\n{}", failed.output.trim_end()));
            return Ok(());
        }
        if self.check_permission().await != Permission::Allow {
            return Ok(());
        }
        let mut by_command = BTreeMap::<_, Vec<_>>::new();
        for bead in beads {
            bead.check.iter().for_each(|check| by_command.entry(check).or_default().push(bead));
        }
        let own = by_command.iter().map(|(command, beads)| {
            let check = Check {
                kind: RunKind::Bead,
                bead: beads[0].id.clone(),
                command: (*command).clone(),
            };
            (check, names(beads))
        });
        let checks: Vec<_> =
            self.project_check("").map(|it| (it, String::new())).into_iter().chain(own).collect();
        let runs: Vec<_> = checks.iter().map(|(check, _)| self.try_one(&start, check)).collect();
        let at_once = if trials.is_some() { CHECKS_AT_ONCE } else { 1 };
        let results: Vec<_> = stream::iter(runs).buffered(at_once).try_collect().await?;
        checks
            .iter()
            .zip(results)
            .for_each(|((check, beads), trial)| found.add(check, beads, &trial));
        Ok(())
    }

    async fn try_one(
        &self,
        start: &Option<(&Trials, Snapshot)>,
        check: &Check,
    ) -> Result<Trial, String> {
        match start {
            Some((trials, commit)) => trials.run_once(commit, check).await,
            None => Trial::in_place(&self.runner, check, None).await,
        }
    }
}

impl Preflight {
    async fn announce(&self, session: &Session) {
        let findings = [&self.problems[..], &self.warnings].concat().join("\n");
        if !findings.is_empty() {
            session.notify(&format!("preflight: {findings}")).await;
        }
    }

    fn add(&mut self, check: &Check, beads: &str, trial: &Trial) {
        let lines: Vec<_> = trial.output.trim_end().lines().collect();
        let end = lines[lines.len().saturating_sub(MAX_OUTPUT_LINES)..].join("\n  ");
        let shown = format!("\n  $ {}\n  {end}", one_line(&check.command));
        match (check.kind, trial.has_failed()) {
            (RunKind::Project, false) => {}
            (RunKind::Project, true) => self.problems.push(format!(
                "the project's check fails already, so it cannot show what a bead breaks.{shown}"
            )),
            (_, false) => self.warnings.push(format!(
                "the check of {beads} passes already, so it proves nothing unless the work adds a test that it runs."
            )),
            (_, true) if trial.is_broken() => self.problems.push(format!("the check of {beads} looks broken.{shown}")),
            (_, true) => self.failing += 1,
        }
    }
}

fn names(beads: &[&Bead]) -> String {
    let named = beads.iter().take(MAX_NAMED).map(|bead| format!("{} ({})", bead.id, bead.title));
    let more = beads.len().checked_sub(MAX_NAMED).filter(|more| *more > 0);
    named.chain(more.map(|more| format!("and {more} more"))).collect::<Vec<_>>().join(", ")
}

/// The command that runs the project's tests, going by the files in its folder.
fn suggested_check(root: &Path) -> Option<String> {
    let has = |name: &str| root.join(name).exists();
    let text = |name: &str| files::read_text(&root.join(name)).ok().flatten().unwrap_or_default();
    let has_target = |name| text(name).lines().any(|line| line.starts_with("test:"));
    let package =
        serde_json::from_str::<serde_json::Value>(&text("package.json")).unwrap_or_default();
    let has_script =
        package["scripts"]["test"].as_str().is_some_and(|it| !it.contains("no test specified"));
    let python =
        [".venv/bin/python", "venv/bin/python"].into_iter().find(|it| has(it)).unwrap_or("python3");
    let uses_pytest =
        ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"]
            .into_iter()
            .any(|name| text(name).contains("pytest"))
            || ["pytest.ini", "conftest.py", "tests/conftest.py"].into_iter().any(has);
    let candidates = [
        (has_target("Makefile"), "make test".to_owned()),
        (has_target("justfile"), "just test".to_owned()),
        (has("Cargo.toml"), "cargo test --workspace".to_owned()),
        (has_script && has("pnpm-lock.yaml"), "pnpm test".to_owned()),
        (has_script && has("yarn.lock"), "yarn test".to_owned()),
        (has_script, "npm test".to_owned()),
        (has("go.mod"), "go test ./...".to_owned()),
        (uses_pytest, format!("{python} -m pytest")),
        (has("tests/__init__.py"), format!("{python} -m unittest")),
        (has("pom.xml"), "mvn -q test".to_owned()),
        (has("gradlew"), "./gradlew test".to_owned()),
        (has("mix.exs"), "mix test".to_owned()),
    ];
    candidates.into_iter().find_map(|(fits, command)| fits.then_some(command))
}
