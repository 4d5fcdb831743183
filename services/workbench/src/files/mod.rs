//! The `read`, `write` and `edit` tools.

mod document;
pub mod edit;
mod encoding;
mod image;
pub mod known;
pub mod open;
pub mod read;
mod replace;
mod save;
pub mod write;
pub mod write_queue;
