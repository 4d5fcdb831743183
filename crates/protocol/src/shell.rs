//! A shell command that the harness runs in the workbench for itself, such as a bead's check.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The workbench's tool that takes a [`Request`]. It is not listed, so no model can call it. Its
/// structured content is a [`Finished`].
pub const TOOL: &str = "planck_shell";

/// Runs a command as the `bash` tool would.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// The script.
    pub command: String,
    /// Where it runs, if not in the workspace.
    pub folder: Option<String>,
    /// Variables to add to its environment.
    pub variables: BTreeMap<String, String>,
    /// It is killed after this long.
    pub timeout: Duration,
    /// Longer output loses its middle, and says where to read the rest.
    pub max_bytes: usize,
}

/// A command that has ended.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    /// How it ended.
    pub exit: Exit,
    /// Its standard output and standard error, in the order written.
    pub output: String,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    /// It exited with this code.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
    /// It was killed at its time limit.
    TimedOut,
    /// It was killed because its call was interrupted.
    Interrupted,
}
