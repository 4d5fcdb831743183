//! The parts of a clone's folder that the harness makes and the bundled sidecar reads.

/// The clone's work tree. An agent's root is the project's folder in it.
pub const TREE: &str = "tree";
/// The changes to the ignored folders that are shown copy-on-write, at the same paths as in [`TREE`].
pub const UPPER: &str = "upper";
