//! The tools that this crate adds to those of `planck-agent`, the workbench and the board.

pub(crate) mod classify;
mod host_approval;
mod names;
mod outside;
mod propose;
pub(crate) mod skills;
mod workbench;
pub(crate) mod write_skill;

pub(crate) use host_approval::with_host_approval;
pub(crate) use names::ToolNames;
pub(crate) use workbench::SessionToolHost;
