//! A model server for tests and benchmarks. It speaks Anthropic Messages, OpenAI chat completions,
//! OpenAI Responses and Gemini, plays back a script, and refuses what the real providers refuse.
//!
//! It shares no code with the product, so the two cannot agree on a mistake by construction.

mod delivery;
mod events;
mod handler;
mod protocols;
mod reading;
mod reply;
mod request;
mod seals;
mod server;
mod wire;

pub use axum::http::HeaderMap;
pub use reply::{Gate, Reply, calls, fails, raw, says};
pub use request::{Item, Protocol, Request};
pub use server::ScriptedModel;
