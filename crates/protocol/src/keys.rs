//! The keys that Planck adds to the `_meta` of MCP messages.

/// On a call: a [`SidecarCall`](crate::call::SidecarCall) or a
/// [`WorkbenchCall`](crate::call::WorkbenchCall).
pub const CALL: &str = "planck/call";

/// On a tool, `true`: it waits for the calls before it in a reply, and holds back those after it.
pub const ORDERED: &str = "planck/ordered";
/// On a tool, a [`HookKind`](crate::hooks::HookKind): the tool is a hook.
pub const HOOK: &str = "planck/hook";
/// On a hook, a boolean: whether it also serves the agents that do not name it.
pub const AUTOMATIC: &str = "planck/automatic";
/// On a persistence hook, `true`: it is called only when its sidecar needs the messages.
pub const ON_DEMAND: &str = "planck/on_demand";
/// On a tool, `true`: its sidecar's persistence hooks are brought up to date before each call.
pub const AFTER_PERSISTENCE: &str = "planck/after_persistence";

/// On a sidecar's result, `true`: the built-in that the tool replaces is to answer the call.
pub const PASS: &str = "planck/pass";
/// On a result of the workbench or of the bundled `read`, [`KnownFiles`](crate::call::KnownFiles):
/// the entries that the call added or changed.
pub const FILES: &str = "planck/files";
/// On the workbench's result, an id: the call started this background job.
pub const JOB: &str = "planck/job";
/// On the workbench's result, `true`: the job was stopped on purpose.
pub const STOPPED: &str = "planck/stopped";
