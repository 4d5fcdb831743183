//! Which branch tracks which. Git keeps that in a configuration that commands cannot write, so the
//! workbench's git writes to a copy, and the harness is asked to make the same change.

use serde::{Deserialize, Serialize};

/// The workbench's tool that takes a [`Poll`]. It is not listed, so no model can call it. It waits
/// for the next [`Change`], which is its structured content.
pub const TOOL: &str = "planck_tracking";

/// Asks for the next change.
#[derive(Default, Serialize, Deserialize)]
pub struct Poll {
    /// Why the previous change was not made, if it was not.
    pub refusal: Option<String>,
}

/// What git did to its copy. Any command can forge this.
#[derive(Serialize, Deserialize)]
pub struct Change {
    /// The path of the real file.
    pub config: String,
    /// The copy's settings at first, as `git config --list --null` prints them.
    pub before: String,
    /// Its settings afterwards.
    pub after: String,
}
