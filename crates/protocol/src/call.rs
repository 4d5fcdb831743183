//! The metadata that the harness sends with an MCP call, under [`keys::CALL`](crate::keys::CALL).
//! A model cannot set it. Every field is optional, since other MCP clients send none.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

const DEFAULT_MAX_BYTES: usize = 50_000;
/// Escaped as JSON, text of this size still fits in the 16 MiB that rmcp accepts as one message.
const LARGEST_MAX_BYTES: usize = 2_000_000;

/// The most text that a server may put in a result, given the `max_bytes` of the call.
pub fn result_limit(max_bytes: Option<usize>) -> usize {
    max_bytes.unwrap_or(DEFAULT_MAX_BYTES).min(LARGEST_MAX_BYTES)
}

/// What a sidecar is told about a call of one of its tools or hooks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SidecarCall {
    /// The id of the calling agent's session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The alias of the agent's team.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<String>,
    /// The agent's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The agent's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    /// The agent's type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// Where the agent's relative paths start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    /// The harness cuts a longer result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<usize>,
    /// Whether the agent's model can be shown images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub images: Option<bool>,
    /// Whether the tool replaces a built-in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadows: Option<bool>,
    /// Whether the agent is its team's orchestrator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leads: Option<bool>,
    /// Whether the caller may run commands. It is sent to a tool that replaces a built-in, and is
    /// true for an action that a person calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub may_run: Option<bool>,
    /// For a tool that replaces a built-in: what the orchestrator has asked the agent to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The dollars that the agent has spent on `task`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_cost: Option<f64>,
}

/// What the workbench is told about a call.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkbenchCall {
    /// A unique name, by which the call can be interrupted.
    pub id: Option<String>,
    /// Where relative paths start, if not in the workspace.
    pub root: Option<String>,
    /// The most text that the result may hold.
    pub max_bytes: Option<usize>,
    /// Whether `read` may return an image. It may if this is absent.
    pub images: Option<bool>,
    /// More environment variables for a command.
    pub env: BTreeMap<String, String>,
    /// The ports of the sandbox's localhost that are forwarded to the harness.
    pub forward: Option<Vec<u16>>,
    /// The settings files that the workbench's own home is to have, by their paths in it.
    pub home_files: Option<BTreeMap<PathBuf, String>>,
    /// What the calling agent has seen of the files that the call names.
    pub known: Known,
}

/// What an agent has seen of some files, so that `write` replaces nothing that it has not seen.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Known {
    /// Identifies the agent, across sessions.
    pub agent: String,
    /// When the agent's turn began. Without it, `write` does not look for changes by others.
    pub since: Option<SystemTime>,
    /// The files.
    pub files: KnownFiles,
}

/// Files by their real paths.
pub type KnownFiles = BTreeMap<PathBuf, KnownFile>;

/// A file as an agent last saw it. Its JSON is a stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownFile {
    /// A hash of the content. None if the file was missing, or the agent has not seen its content.
    pub version: Option<u64>,
    /// The encoding that the agent gave `read`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
}

/// A larger file is identified by its size and modification time, so that reading a page of it
/// stays quick.
pub const MAX_HASHED_BYTES: u64 = 4_000_000;

/// The [`version`](KnownFile::version) of a file that has this content.
pub fn version_of(content: &[u8], metadata: &Metadata) -> u64 {
    let mut hasher = DefaultHasher::new();
    if metadata.len() > MAX_HASHED_BYTES {
        let stamp = [metadata.len() as i64, metadata.mtime(), metadata.mtime_nsec()];
        stamp.into_iter().for_each(|number| hasher.write_i64(number));
    } else {
        hasher.write(content);
    }
    // 53 bits, which any JSON parser reads exactly.
    hasher.finish() >> 11
}
