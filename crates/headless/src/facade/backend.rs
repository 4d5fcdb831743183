//! All that Planck's own server and command line need beyond the stable API.

use std::ops::Deref;
use std::sync::Arc;

use planck_agent::{ModelChoice, ModelEntry, TeamState};
use planck_config::{Error, PromptFile, TeamDefinition, Workspace};
use planck_vault::AuditEntry;

use super::parts::Parts;
use super::{Builder, Planck};
use crate::autopilot::{self, AutopilotStatus, NewRun, Preflight};
use crate::board::Board;
use crate::budget::Budget;
use crate::doctor::Doctor;
use crate::forge::Forge;
use crate::guest::GuestTools;
use crate::inbox::Inbox;
use crate::monitor::Monitor;
use crate::notifications::Notifications;
use crate::schedules::Schedules;
use crate::session::{Session, SessionSearch, SlashCommand};
use crate::settings::Settings;
use crate::sidecars::{ArgumentCompletion, McpServers, Scope};
use crate::usage::UsageReports;
use crate::{path_completion, undo};

/// A [`Planck`] with access to its internals. Cheap to clone.
#[derive(Clone)]
pub struct Backend(Planck);

impl Deref for Backend {
    type Target = Planck;

    fn deref(&self) -> &Planck {
        &self.0
    }
}

impl Backend {
    /// As [`Builder::build`].
    pub async fn open(builder: Builder) -> Result<Self, Error> {
        builder.build().await.map(Self)
    }

    /// As [`open`](Self::open), telling `monitor` of every request to a model and call of a tool.
    pub async fn open_monitored(
        builder: Builder,
        monitor: Arc<dyn Monitor>,
    ) -> Result<Self, Error> {
        Self::open(Builder { monitor: Some(monitor), ..builder }).await
    }

    pub(super) fn parts(&self) -> &Parts {
        &self.0.0
    }

    /// The workspace that it serves.
    pub fn workspace(&self) -> &Workspace {
        &self.parts().project.workspace
    }

    /// Puts changed files into force now, and not only at the next prompt.
    pub async fn reload(&self) {
        self.parts().project.refresh().await;
    }

    /// The teams that load, by alias.
    pub async fn teams(&self) -> Vec<Arc<TeamDefinition>> {
        self.parts().project.refresh().await.teams().cloned().collect()
    }

    /// The team with this alias, or the default one.
    pub async fn team(&self, alias: Option<&str>) -> Result<Arc<TeamDefinition>, Error> {
        self.parts().project.refresh().await.team_or_default(alias)
    }

    /// The skills that load, by name.
    pub async fn skills(&self) -> Vec<Arc<PromptFile>> {
        self.parts().project.refresh().await.skills.by_name.values().cloned().collect()
    }

    /// All that can be typed after a `/`.
    pub async fn commands(&self) -> Vec<SlashCommand> {
        self.parts().sessions.commands(&*self.parts().project.refresh().await).await
    }

    /// What an MCP server suggests for the last word of `typed`, which starts with its prompt.
    pub async fn complete_argument(&self, typed: &str) -> Vec<ArgumentCompletion> {
        self.parts().sidecars.complete_argument(typed).await.unwrap_or_default()
    }

    /// The configured models.
    pub async fn models(&self) -> Vec<ModelEntry> {
        self.parts().project.refresh().await.config.models.list()
    }

    /// The model that `choice` names, if it can be used.
    pub fn model(&self, choice: &ModelChoice) -> Result<ModelEntry, Error> {
        self.parts().project.config().models.resolve(choice).map_err(Error::Config)
    }

    /// What in the configuration was skipped or ignored, each with its place and its fix, and
    /// what is wrong with the sidecars that have been started.
    pub async fn notices(&self) -> Vec<String> {
        let Parts { project, database, sidecars, .. } = self.parts();
        [project.refresh().await.notices(), database.notices(project).await, sidecars.problems()]
            .concat()
    }

    /// Up to 50 paths in the workspace that match `query`, best first.
    pub async fn files(&self, query: &str) -> Vec<String> {
        path_completion::complete_path(self.workspace().root(), query).await
    }

    /// Up to `limit` sessions with `text` in their name, a prompt or a reply.
    pub async fn search_sessions(&self, text: &str, limit: u32) -> Result<SessionSearch, Error> {
        self.parts().sessions.search(text, limit).await
    }

    /// The session that `planck undo` acts on by default.
    pub async fn last_prompted(&self) -> Result<Session, Error> {
        undo::last_prompted(&self.parts().sessions).await
    }

    /// The session that `planck redo` acts on by default.
    pub async fn last_undone(&self) -> Result<Session, Error> {
        undo::last_undone(&self.parts().sessions).await
    }

    /// The state of each team that is working in this process.
    pub async fn busy_teams(&self) -> Vec<TeamState> {
        self.parts().sessions.busy_teams().await
    }

    /// The board. It needs [`Builder::batteries`].
    pub fn board(&self) -> Board {
        self.parts().board.clone()
    }

    /// Where autopilot runs, and what waits to be merged.
    pub async fn autopilot(&self) -> Result<AutopilotStatus, Error> {
        self.parts().autopilot.status(&self.parts().sessions).await
    }

    /// The unified diff of what has landed for a bead, or else of the work that is kept for it.
    pub async fn bead_diff(&self, id: &str) -> Result<String, Error> {
        self.parts().autopilot.bead_diff(id).await
    }

    /// Tries autopilot's set-up and every check, and lists what would go wrong in a run.
    pub async fn preflight(&self) -> Result<Preflight, Error> {
        self.parts().autopilot.preflight().await
    }

    /// For a long-running program: starts the sidecars now, in the background, and gives their
    /// persistence hooks what they have missed. Otherwise they start with the first turn.
    pub fn start_sidecars(&self) {
        let sidecars = self.parts().sidecars.clone();
        self.parts().background.spawn(async move {
            sidecars.deliver_now(Scope::All).await;
        });
    }

    /// The MCP servers that the user has added, and the sign-ins to them.
    pub fn mcp_servers(&self) -> McpServers {
        McpServers(self.parts().sidecars.clone())
    }

    /// Pull requests and issues.
    pub fn forge(&self) -> Forge {
        let Parts { autopilot, notifications, background, .. } = self.parts();
        let (autopilot, notifications) = (autopilot.clone(), notifications.clone());
        Forge { autopilot, notifications, stop: background.stop.clone() }
    }

    /// The tools for outside agents.
    pub fn guest_tools(&self) -> GuestTools<'_> {
        let Parts { permissions, sidecars, board, .. } = self.parts();
        GuestTools { permissions, sidecars, board }
    }

    /// Starts a run in a session of its own, or gives the run that is on these options.
    pub async fn switch_autopilot_on(&self, new: NewRun) -> Result<Session, Error> {
        autopilot::switch_workspace_on(&self.parts().sessions, new).await
    }

    /// Has every run finish its beads, and take no more.
    pub async fn switch_autopilot_off(&self) -> Result<(), Error> {
        autopilot::switch_all_off(&self.parts().sessions).await
    }

    /// Carries on, in this process, the run of a session whose process has died.
    pub async fn resume_autopilot(&self, session: &str) -> Result<(), Error> {
        let session = self.parts().sessions.open(session).await?;
        let no_run = || Error::NotFound(format!("session {} has no run to resume", session.id()));
        session.state().await?.autopilot.ok_or_else(no_run)?;
        session.resume().await
    }

    /// All that waits for a person, and the reports of the latest runs.
    pub async fn inbox(&self) -> Result<Inbox, Error> {
        Inbox::read(&self.parts().sessions, &self.parts().autopilot, &self.forge(), true).await
    }

    /// As [`inbox`](Self::inbox), but cheap enough to poll. It runs no git, and so does not notice
    /// work that a person has merged by hand.
    pub async fn inbox_without_git(&self) -> Result<Inbox, Error> {
        Inbox::read(&self.parts().sessions, &self.parts().autopilot, &self.forge(), false).await
    }

    /// Takes a run's report out of the inbox. Its session keeps it.
    pub async fn dismiss_report(&self, id: u64) -> Result<(), Error> {
        let found = self.parts().database.dismiss_report(id).await?;
        found.then_some(()).ok_or_else(|| Error::NotFound(format!("there is no report {id}")))
    }

    /// The webhook.
    pub fn notifications(&self) -> &Arc<Notifications> {
        &self.parts().notifications
    }

    /// The schedules and their runs.
    pub fn schedules(&self) -> &Arc<Schedules> {
        &self.parts().schedules
    }

    /// The editor of the configuration.
    pub fn settings(&self) -> Settings {
        let Parts { project, database, tool_names, .. } = self.parts();
        Settings {
            project: project.clone(),
            database: database.clone(),
            tool_names: tool_names.clone(),
        }
    }

    /// The workspace's budget.
    pub async fn budget(&self) -> Result<Budget, Error> {
        Budget::of(&self.parts().project, &self.parts().database).await
    }

    /// Reports on which usage has no known price.
    pub fn usage_reports(&self) -> UsageReports<'_> {
        UsageReports { project: &self.parts().project, database: &self.parts().database }
    }

    /// Up to `limit` of the requests that agents made through the vault, newest first.
    pub async fn audit(&self, limit: usize) -> Result<Vec<AuditEntry>, Error> {
        self.parts().vault.audit(limit).await
    }

    /// The checks of `planck doctor`.
    pub fn doctor(&self) -> Doctor<'_> {
        let Parts { project, database, vault, workbench, sidecars, board, tool_names, .. } =
            self.parts();
        Doctor {
            project,
            database,
            vault,
            workbench: workbench.as_deref(),
            sidecars,
            board,
            tool_names,
            forge: self.forge(),
        }
    }
}
