//! The bundled sidecar.

mod agents;
mod documents;
mod meaning;
mod memory;
mod reflector;
mod search;
mod web;
