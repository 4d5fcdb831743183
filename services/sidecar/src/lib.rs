//! Planck's batteries as an MCP server: workspace, session and web search, page fetching, document
//! reading, memory, the skill reflector and the board's storage. Each works with no server, and
//! uses the real one when its address is set.
#![warn(missing_docs)]

mod board;
mod clone;
mod confine;
mod documents;
#[doc(hidden)]
pub mod fuzzing;
mod helper;
mod housekeeping;
mod http;
mod index;
mod memory;
mod reflector;
mod search;
mod semantic;
mod settings;
mod state;
mod web;

use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use helper::run_helper;
pub use memory::Memory;
use planck_protocol::board::BoardService;
use planck_sidecar_kit::{Sidecar, Tool, Widget};
pub use settings::Settings;

use crate::documents::Documents;
use crate::helper::Helper;
use crate::index::Index;
use crate::semantic::SemanticSearch;

/// The bundled sidecar. Its background work ends when it is dropped.
///
/// Documents are parsed and passages embedded in child processes. `helper` makes the command for
/// one; it is given more arguments, which that program must hand to [`run_helper`].
pub fn batteries(
    settings: Settings,
    helper: impl Fn() -> Command + Send + Sync + 'static,
) -> Sidecar {
    batteries_with_board_tools(settings, helper, |_, _| Vec::new())
}

/// As [`batteries`], for clients other than Planck's harness, which has the `bd_*` tools itself.
/// `board_tools` makes them from the board's storage and its kanban; pass
/// `planck_headless::unstable::board_mcp_tools`.
pub fn batteries_with_board_tools(
    settings: Settings,
    helper: impl Fn() -> Command + Send + Sync + 'static,
    board_tools: impl FnOnce(Arc<dyn BoardService>, &Widget) -> Vec<Tool>,
) -> Sidecar {
    let (settings, helper) = (Arc::new(settings), Helper::new(helper));
    let index = Index::new(&settings);
    let documents = Documents::new(&settings, &helper);
    let semantic = SemanticSearch::new(&settings, &helper);
    let tools = [
        documents::tools(&settings, &documents),
        search::tools(&settings, &index, &documents, &semantic),
        web::tools(&settings, &helper, &index, &documents),
        memory::tools(&settings),
        reflector::tools(&settings),
        housekeeping::tools(&index, &documents),
    ];
    let sidecar = Sidecar::new(env!("CARGO_PKG_NAME"));
    board::add_to(tools.into_iter().flatten().fold(sidecar, Sidecar::tool), &settings, board_tools)
}

/// Ignores poisoning: a panic in one call must not make the later calls panic too.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// Runs file or CPU work off the runtime's threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|_| "it crashed; the log says where")?
}

/// The start of `text`, within `max_bytes`.
fn head(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}
