//! Stand-ins for servers that tests cannot have, each as strict as the real one. None of them ships.
#![allow(clippy::unwrap_used, reason = "only tests run this")]

pub mod agent_vault;
pub mod beads;
pub mod forge;
pub mod tika;

use serde_json::Value;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
