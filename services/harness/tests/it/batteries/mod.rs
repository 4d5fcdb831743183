//! The bundled sidecar.

mod agents;
pub mod documents;
mod meaning;
mod memory;
mod reflector;
mod search;
mod web;
