//! The operations that move commits between the user's repository and the harness.
//!
//! The harness talks to the forge from a repository of its own, so that the token never comes near
//! the workbench. The two share no folder that both can write, so a pack travels in pieces.

use serde::{Deserialize, Serialize};

/// The most bytes of a pack that one request or answer holds.
pub const PACK_PIECE_BYTES: usize = 512 * 1024;

/// Returns the first of these commits that the repository has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FindCommit {
    /// Their hashes.
    pub candidates: Vec<String>,
}

/// Writes a piece of the pack that [`ImportPack`] will take, and drops all that follows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WritePack {
    /// Where the piece starts.
    pub offset: u64,
    /// Its bytes.
    pub base64: String,
}

/// Stores the objects of the pack that has been written, and keeps `commit` from being pruned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImportPack {
    /// The commit that is complete with the pack.
    pub commit: String,
}

/// Packs what `commit` has and `base` lacks, for [`ReadPack`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExportPack {
    /// The commit that the receiver has.
    pub base: String,
    /// The commit that it wants.
    pub commit: String,
}

/// Returns a piece of the exported pack, in base64. At the end it returns no text, and removes the pack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadPack {
    /// Where the piece starts.
    pub offset: u64,
}
