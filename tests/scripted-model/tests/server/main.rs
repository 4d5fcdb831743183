//! The server's own tests, over real connections.

mod client;
mod conversation;
mod exchanges;
mod pacing;
mod rejections;
mod scripts;
