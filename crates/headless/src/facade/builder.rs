//! How a host program sets Planck up.

use std::io;
use std::sync::Arc;

use planck_agent::{Event, Tool};
use planck_config::{Error, Workspace};
use planck_sandbox::Launcher;
use serde_json::Value;
use tokio::io::DuplexStream;

use super::parts::Parts;
use super::{BlockingPlanck, Planck};
use crate::host::HostOptions;
use crate::monitor::Monitor;
use crate::session::EventSink;
use crate::sidecars::InProcess;

/// Sets up a [`Planck`]. Start from [`Planck::builder`].
#[must_use]
pub struct Builder {
    pub(super) workspace: Workspace,
    pub(super) config: String,
    pub(super) host: HostOptions,
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) instructions: Vec<String>,
    pub(super) sinks: Vec<EventSink>,
    pub(super) monitor: Option<Arc<dyn Monitor>>,
    pub(super) launcher: Option<Launcher>,
    pub(super) workbench_tools: Option<fn() -> Value>,
    pub(super) batteries: Option<InProcess>,
}

impl Builder {
    pub(super) fn new(workspace: Workspace) -> Self {
        Self {
            workspace,
            config: String::new(),
            host: HostOptions::default(),
            tools: Vec::new(),
            instructions: Vec::new(),
            sinks: Vec::new(),
            monitor: None,
            launcher: None,
            workbench_tools: None,
            batteries: None,
        }
    }

    /// Settings in the form of `config.json`, which win over the files and the environment.
    pub fn config(mut self, config: Value) -> Self {
        self.config = format!("{config:#}");
        self
    }

    /// A tool that teams can list. The default team has it, and it replaces a built-in of its name.
    pub fn tool(mut self, tool: Arc<dyn Tool>) -> Self {
        self.tools.push(tool);
        self
    }

    /// Text for the end of every agent's system prompt.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.instructions.push(text.into());
        self
    }

    /// Is given every event with its session's id, on the team's own task: it must not block.
    /// [`Session::events`](crate::Session::events) may be read at any pace.
    pub fn on_event(mut self, sink: impl Fn(&str, &Event) + Send + Sync + 'static) -> Self {
        self.sinks.push(Box::new(sink));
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

    /// The port of this program's own API. Agents cannot reach it, whatever `allow_hosts` says.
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

    /// Lists the workbench's tools, as `planck_workbench::listing` does. The workbench then starts
    /// at the first tool call, so a turn without one works even if the workbench cannot start.
    pub fn workbench_tools(mut self, listing: fn() -> Value) -> Self {
        self.workbench_tools = Some(listing);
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
        self.batteries = Some(Arc::new(move |settings, stream| Box::pin(serve(settings, stream))));
        self
    }

    /// Reads the configuration and opens the store.
    pub async fn build(self) -> Result<Planck, Error> {
        Parts::assemble(self).await.map(|parts| Planck(Arc::new(parts)))
    }

    /// As [`build`](Self::build), for a program with no async runtime.
    pub fn build_blocking(self) -> Result<BlockingPlanck, Error> {
        BlockingPlanck::open(self)
    }
}
