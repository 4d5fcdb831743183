//! How a host program sets Planck up.

use std::io;
use std::sync::Arc;

use planck_agent::{Event, Tool};
use serde_json::Value;
use tokio::io::DuplexStream;

use crate::confinement::Launcher;
use crate::sidecars::InProcess;
use crate::{BlockingPlanck, Error, Planck, Workspace};

pub(crate) type Sink = Box<dyn Fn(&str, &Event) + Send + Sync>;

/// What a host adds to the workspace's own files.
#[derive(Default)]
pub(crate) struct Host {
    pub tools: Vec<Arc<dyn Tool>>,
    pub instructions: Vec<String>,
    pub sinks: Vec<Sink>,
    pub attended: bool,
    pub exits_at_rest: bool,
    pub approves_all: bool,
    pub lacks_approver: bool,
    pub api_port: Option<u16>,
    pub workbench_tools: Option<fn() -> Value>,
    pub batteries: Option<InProcess>,
}

/// Sets up a [`Planck`]. Start from [`Planck::builder`].
#[must_use]
pub struct Builder {
    pub(crate) workspace: Workspace,
    pub(crate) host: Host,
    pub(crate) config: String,
    pub(crate) launcher: Option<Launcher>,
}

impl Builder {
    /// Settings in the form of `config.json`, which win over the files and the environment.
    pub fn config(mut self, config: Value) -> Self {
        self.config = format!("{config:#}");
        self
    }

    /// A tool that teams can list. The default team has it, and it replaces a built-in of its name.
    pub fn tool(mut self, tool: Arc<dyn Tool>) -> Self {
        self.host.tools.push(tool);
        self
    }

    /// Text for the end of every agent's system prompt.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.host.instructions.push(text.into());
        self
    }

    /// Is given every event with its session's id, on the team's own task: it must not block.
    /// [`Session::events`](crate::Session::events) may be read at any pace.
    pub fn on_event(mut self, sink: impl Fn(&str, &Event) + Send + Sync + 'static) -> Self {
        self.host.sinks.push(Box::new(sink));
        self
    }

    /// Says that a person follows the events. `ask_user` then waits for
    /// [`Session::answer`](crate::Session::answer), and the end of a background command wakes a
    /// team that is at rest.
    pub fn attended(mut self, attended: bool) -> Self {
        self.host.attended = attended;
        self
    }

    /// For a host that exits once its team is at rest, and so ends the background commands. An
    /// agent that starts one is told to wait for it.
    pub fn exits_at_rest(mut self) -> Self {
        self.host.exits_at_rest = true;
        self
    }

    /// Grants every tool approval without asking. What `permissions` denies stays denied.
    pub fn approve_all(mut self, approve: bool) -> Self {
        self.host.approves_all = approve;
        self
    }

    /// For a host that is [`attended`](Self::attended) by a program, which may answer questions but
    /// not decide for a person: a call that needs approval is refused, and does not wait.
    pub fn without_approver(mut self) -> Self {
        self.host.lacks_approver = true;
        self
    }

    /// A port on which this program takes orders. Agents are kept from it, whatever `allow_hosts` says.
    pub fn api_port(mut self, port: u16) -> Self {
        self.host.api_port = Some(port);
        self
    }

    /// Gives agents the file and shell tools. `command` makes the command that serves them on its
    /// standard streams: `planck workbench`, or any that calls `planck_workbench::serve_stdio`. It
    /// runs confined, unless `sandbox` is `"off"`.
    pub fn workbench(
        mut self,
        command: impl Fn() -> std::process::Command + Send + Sync + 'static,
    ) -> Self {
        self.launcher = Some(Box::new(command));
        self
    }

    /// Says which tools the workbench has, as `planck_workbench::listing` does. It is then started
    /// at the first call, and a turn that makes none goes on even if it cannot be.
    pub fn workbench_tools(mut self, listing: fn() -> Value) -> Self {
        self.host.workbench_tools = Some(listing);
        self
    }

    /// Gives agents the bundled sidecar's tools. `serve` is given its settings and a stream, on which
    /// it is to serve `planck_sidecar::batteries`. It is called again when those settings change.
    pub fn batteries<F>(
        mut self,
        serve: impl Fn(Value, DuplexStream) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        self.host.batteries =
            Some(Arc::new(move |settings, stream| Box::pin(serve(settings, stream))));
        self
    }

    /// Reads the configuration and opens the store.
    pub async fn build(self) -> Result<Planck, Error> {
        Planck::open(self).await
    }

    /// As [`build`](Self::build), for a program with no async runtime.
    pub fn build_blocking(self) -> Result<BlockingPlanck, Error> {
        BlockingPlanck::open(self)
    }
}
