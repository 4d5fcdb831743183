//! Runs agents' file and shell tools where they cannot reach what they must not have.
//!
//! [`Workbench`] is the client of the process that runs those tools. That process lives in a
//! sandbox: bubblewrap, Landlock or a container of the stack. Its requests leave through the
//! [`Vault`]. Each bead and each check has a [`CloneSandbox`], with a workbench of its own.
//! This crate is internal to Planck, and any release may change it.

mod advice;
mod bubblewrap;
mod checks;
mod clones;
mod container;
mod cookie;
mod file_guards;
mod folder_instructions;
mod gateway;
mod git;
mod guard_watch;
mod known_files;
#[cfg(target_os = "linux")]
mod landlock;
mod launch;
mod layout;
mod link;
pub mod mcp;
mod mirror;
mod mounts;
mod network;
mod other_tools;
mod refusals;
mod routes;
mod run_folder;
mod sandbox;
mod situation;
mod toolchains;
mod tools;
mod tracking;
mod vault;
mod workbench;

pub use clones::{CloneSandbox, Contents, Outbox};
pub use link::{Link, probe_socket};
pub use mounts::prepare_mounts;
pub use tools::{ToolHost, WORKBENCH_TOOLS};
pub use vault::{Vault, claim_vault};
pub use workbench::{Launcher, Workbench, WorkbenchSetup};
