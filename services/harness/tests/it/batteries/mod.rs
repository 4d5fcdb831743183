//! The bundled sidecar.

mod documents;
mod meaning;
mod memory;
mod reflector;
mod search;
mod web;
