//! The tools that this crate adds to those of the core.

pub(crate) mod classify;
mod known_files;
pub(crate) mod mcp;
mod names;
mod outside;
mod propose;
pub(crate) mod skills;
pub(crate) mod workbench;
pub(crate) mod write_skill;
