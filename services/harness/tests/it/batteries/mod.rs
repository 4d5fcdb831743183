//! The bundled sidecar.

mod documents;
mod meaning;
mod search;
mod web;
