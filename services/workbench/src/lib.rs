//! Planck's file and shell tools (`read`, `write`, `edit`, `bash`, `grep`, `glob`) as an MCP server.
//!
//! The workbench is the only place where an agent's commands run. It owns every process that they
//! start, and ends them all when its client goes away.
#![warn(missing_docs)]

mod call;
mod catalog;
mod container;
mod files;
mod gateway;
mod git;
mod home_files;
mod interrupts;
mod lifecycle;
mod path_policy;
mod paths;
mod pool;
mod scratch;
mod search;
mod server;
mod setup;
mod shell;
mod text;

pub use catalog::listing;
pub use container::serve_container;
pub use lifecycle::{serve, serve_stdio};
pub use planck_sidecar_kit::inherited_environment;
pub use pool::serve_pool_container;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: a panic in one call must not take the later ones with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
