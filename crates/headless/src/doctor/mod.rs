//! `planck doctor`: what works on this machine, and how to fix what does not.

mod batteries;
mod library;
mod live;
mod models;

use std::sync::Arc;

use futures::future::OptionFuture;
use planck_config::Project;
use planck_protocol::check::{Area, Check};
use planck_sandbox::{Vault, Workbench};
use planck_store::Database;

use crate::board::Board;
use crate::forge::Forge;
use crate::sidecars::Sidecars;
use crate::tools::ToolNames;

pub(crate) use self::batteries::of_batteries;
pub use self::live::LiveCheck;

/// The commands that advice may name, and that the stack has under another name.
const ADVISED_COMMANDS: [&str; 5] = ["credential", "database", "doctor", "secret", "trust"];

/// Checks each part of a running Planck.
pub struct Doctor<'a> {
    pub(crate) project: &'a Arc<Project>,
    pub(crate) database: &'a Arc<Database>,
    pub(crate) vault: &'a Vault,
    pub(crate) workbench: Option<&'a Workbench>,
    pub(crate) sidecars: &'a Arc<Sidecars>,
    pub(crate) board: &'a Board,
    pub(crate) tool_names: &'a ToolNames,
    pub(crate) forge: Forge,
}

impl Doctor<'_> {
    /// Checks the configuration, the models, the batteries and the confinement. It starts the
    /// workbench and the sidecars, and asks each provider for its list of models, which is free.
    pub async fn check_all(&self) -> Vec<Check> {
        let snapshot = self.project.refresh().await;
        let stack = self.project.workspace.stack();
        let warning = |name| move |notice| Check::warning(Area::Configuration, name, notice);
        let mut checks: Vec<_> = snapshot.notices().into_iter().map(warning("files")).collect();
        if checks.is_empty() {
            checks.push(Check::ok(Area::Configuration, "files", "all load"));
        }
        checks.extend(snapshot.config.mirror_checks());
        checks.push(match self.database.describe().await {
            Ok(detail) => Check::ok(Area::Configuration, "database", detail),
            Err(error) => Check::failed(Area::Configuration, "database", error.to_string()),
        });
        checks
            .extend(self.database.notices(self.project).await.into_iter().map(warning("database")));
        let (forge, models, batteries, confinement) = tokio::join!(
            Box::pin(self.forge.check()),
            models::check(&snapshot, stack.is_some()),
            self.check_batteries(),
            self.check_confinement()
        );
        let names = self.tool_names;
        let of_teams = snapshot.teams().flat_map(|team| names.unknown_in_team(&team.alias, true));
        checks.extend(names.unknown_in_config().into_iter().chain(of_teams).map(warning("tools")));
        checks.extend(library::check(&self.project.workspace, &snapshot, names));
        checks.extend([forge, models, batteries, confinement].concat());
        self.for_reader(checks)
    }

    /// `checks` without secrets, and with the commands that this user has.
    fn for_reader(&self, mut checks: Vec<Check>) -> Vec<Check> {
        let config = self.project.config();
        for check in &mut checks {
            check.detail = config.credentials.mask(&check.detail).into_owned();
            if self.project.workspace.stack().is_some() {
                check.detail = with_stack_commands(&check.detail);
                check.fix = check.fix.as_deref().map(with_stack_commands);
            }
        }
        checks
    }

    /// The part of [`check_all`](Self::check_all) that says which confinement guarantees hold. It
    /// contacts no server.
    pub async fn check_confinement(&self) -> Vec<Check> {
        OptionFuture::from(self.workbench.map(Workbench::checks)).await.unwrap_or_default()
    }
}

/// `advice` with `planck` commands changed to `planck-stack`, as the stack's user has no `planck`.
fn with_stack_commands(advice: &str) -> String {
    ADVISED_COMMANDS.iter().fold(advice.to_owned(), |advice, command| {
        advice.replace(&format!("`planck {command}"), &format!("`planck-stack {command}"))
    })
}
