//! Builds each part of Planck, from the lowest layer up, and hands it the parts that it needs.
//!
//! Only this folder sees them all together.

use std::sync::Arc;

use futures::future::OptionFuture;
use planck_agent::FOCUS_TOOLS;
use planck_config::{Error, Project};
use planck_sandbox::{Vault, WORKBENCH_TOOLS, Workbench, WorkbenchSetup};
use planck_store::Database;

use super::Builder;
use crate::autopilot::{Autopilot, Runner};
use crate::background::Background;
use crate::board::Board;
use crate::checkpoints::Checkpoints;
use crate::jobs::Jobs;
use crate::monitor::Monitoring;
use crate::notifications::Notifications;
use crate::permissions::Permissions;
use crate::schedules::Schedules;
use crate::session::{Extension, Sessions, SessionsSetup};
use crate::sidecars::Sidecars;
use crate::team::{PersistenceExtension, SideAgents, TeamServices};
use crate::tools::ToolNames;
use crate::undo::UndoExtension;

pub(super) struct Parts {
    pub project: Arc<Project>,
    pub database: Arc<Database>,
    pub vault: Arc<Vault>,
    pub workbench: Option<Arc<Workbench>>,
    pub background: Background,
    pub permissions: Permissions,
    pub sidecars: Arc<Sidecars>,
    pub board: Board,
    pub notifications: Arc<Notifications>,
    pub tool_names: ToolNames,
    pub jobs: Arc<Jobs>,
    pub autopilot: Arc<Autopilot>,
    pub sessions: Arc<Sessions>,
    pub schedules: Arc<Schedules>,
}

impl Parts {
    pub async fn assemble(builder: Builder) -> Result<Self, Error> {
        let Builder { workspace, host, launcher, .. } = builder;
        let of_host: Arc<[_]> = builder.tools.iter().map(|it| it.spec().name.clone()).collect();
        let built_in = launcher.iter().flat_map(|_| WORKBENCH_TOOLS).chain(FOCUS_TOOLS);
        let default_tools = built_in.map(str::to_owned).chain(of_host.iter().cloned()).collect();
        let project = Project::open(workspace.clone(), builder.config, default_tools)?;
        let url = project.config().database_url.clone();
        let database = Arc::new(Box::pin(Database::open(&workspace, url)).await?);
        let vault = Vault::new(project.clone(), host.api_port);
        let workbench = launcher.map(|launcher| {
            Workbench::new(WorkbenchSetup {
                project: project.clone(),
                vault: vault.clone(),
                launcher,
                listing: builder.workbench_tools,
                api_port: host.api_port,
            })
        });

        let background = Background::new();
        let permissions = Permissions {
            project: project.clone(),
            workbench: workbench.clone(),
            approves_all: host.approves_all,
        };
        let checkpoints = Checkpoints::new(workspace.clone(), database.clone());
        let sidecars = Sidecars::new(
            project.clone(),
            database.clone(),
            background.clone(),
            vault.clone(),
            builder.batteries,
        );
        let board = Board::new(&sidecars);
        let stop = background.stop.clone();
        let notifications =
            Notifications::new(project.clone(), database.clone(), board.clone(), stop);
        let (mut sinks, listener) = (builder.sinks, notifications.clone());
        sinks.push(Box::new(move |_, event| listener.note_event(event)));
        let tool_names =
            ToolNames { project: project.clone(), sidecars: sidecars.clone(), of_host };

        let jobs = Jobs::new(&workspace, workbench.clone(), checkpoints.clone());
        let autopilot = Arc::new(Autopilot {
            project: project.clone(),
            runner: Runner {
                project: project.clone(),
                workbench: workbench.clone(),
                permissions: permissions.clone(),
            },
            board: board.acting_as("planck".to_owned()),
            sidecars: sidecars.clone(),
            jobs: jobs.clone(),
            notifications: notifications.clone(),
            trials: Arc::default(),
            queue: Arc::default(),
            unknown_commits: Arc::default(),
        });
        let extensions: Vec<Arc<dyn Extension>> = vec![
            jobs.clone(),
            autopilot.clone(),
            Arc::new(UndoExtension {
                project: project.clone(),
                database: database.clone(),
                checkpoints: checkpoints.clone(),
                jobs: jobs.clone(),
            }),
            Arc::new(PersistenceExtension(sidecars.clone())),
        ];
        let team_services = Arc::new(TeamServices {
            project: project.clone(),
            database: database.clone(),
            workbench: workbench.clone(),
            vault: vault.clone(),
            jobs: jobs.clone(),
            sidecars: sidecars.clone(),
            side_agents: SideAgents::new(
                database.clone(),
                sidecars.clone(),
                permissions.clone(),
                tool_names.clone(),
                vault.clone(),
            ),
            background: background.clone(),
            board: board.clone(),
            verifier: autopilot.clone(),
            permissions: permissions.clone(),
            tool_names: tool_names.clone(),
            host_tools: builder.tools,
            host_instructions: builder.instructions,
        });
        let sessions = Sessions::start(SessionsSetup {
            project: project.clone(),
            database: database.clone(),
            sidecars: sidecars.clone(),
            host,
            background: background.clone(),
            monitoring: Monitoring { project: project.clone(), monitor: builder.monitor },
            sinks,
            resources: Box::new(move |session, alias| team_services.resources(session, alias)),
            extensions,
        });
        let schedules = Schedules::new(
            project.clone(),
            database.clone(),
            sessions.clone(),
            notifications.clone(),
            sidecars.clone(),
            checkpoints,
        );
        Ok(Self {
            project,
            database,
            vault,
            workbench,
            background,
            permissions,
            sidecars,
            board,
            notifications,
            tool_names,
            jobs,
            autopilot,
            sessions,
            schedules,
        })
    }

    /// Stops the parts, from the top down.
    pub async fn shut_down(&self) {
        self.schedules.stop();
        let stop_processes = async {
            self.sessions.stop().await;
            let workbench = OptionFuture::from(self.workbench.as_deref().map(Workbench::stop));
            tokio::join!(workbench, self.sidecars.stop());
        };
        self.jobs.shut_down(stop_processes).await;
        self.vault.stop();
    }
}
