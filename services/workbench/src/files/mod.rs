//! The `read`, `write` and `edit` tools.

mod document;
pub mod edit;
mod encoding;
mod hunks;
mod image;
mod indentation;
pub mod known;
mod loose;
mod nearest;
pub mod open;
pub mod patch;
pub mod read;
mod replace;
mod save;
mod spacing;
pub mod write;
pub mod write_queue;
