//! Drives the workbench through a real MCP client.

// Helpers are test code too, though clippy only knows that of `#[test]` functions.
#![allow(clippy::unwrap_used)]

mod advance;
mod bash;
mod contract;
mod documents;
mod edit;
mod encodings;
mod git;
mod images;
mod interrupt;
mod jobs;
mod patch;
mod process;
mod read;
mod save;
mod search;
mod support;
