//! The `read`, `write` and `edit` tools.

pub mod changes;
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
