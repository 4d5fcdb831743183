//! The data that Planck's processes and crates pass to each other. Each shape is defined here
//! once, for the side that writes it and the side that reads it. This crate does no I/O.
#![warn(missing_docs)]

mod actor;
pub mod batteries;
pub mod board;
pub mod call;
pub mod changes;
pub mod check;
#[cfg(feature = "tls")]
pub mod failure;
pub mod forge;
pub mod git;
pub mod guarded;
pub mod hooks;
pub mod keys;
pub mod patch;
pub mod sandbox;
pub mod shell;
pub mod tracking;

pub use actor::Actor;
