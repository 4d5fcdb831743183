//! The board: the `bd_*` tools, the rules for who may do what, and the client through which they
//! reach the beads. The bundled sidecar stores those, and knows nothing of roles.

mod client;
mod rules;
mod tools;
mod update;

pub use client::Board;
pub(crate) use client::BoardChanges;
pub(crate) use planck_protocol::board::assignee_id;
pub use planck_protocol::board::{Bead, BeadEdit, BoardError, Imported, NewBead, Status, Work};
pub(crate) use rules::Verifier;
pub use tools::board_mcp_tools;
pub(crate) use tools::{DONE, call_as_guest, role_of, specs, tool_names, tools};
