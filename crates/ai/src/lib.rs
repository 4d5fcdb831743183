//! One message model and one stream of events over Anthropic Messages, OpenAI-compatible chat
//! completions, OpenAI Responses and Gemini.
//!
//! ```no_run
//! use planck_ai::{Event, Message, Model, Protocol, Provider, Request};
//!
//! # async fn ask() -> Result<(), planck_ai::Error> {
//! let provider = Provider::new("local", Protocol::Chat).with_base_url("http://localhost:11434")?;
//! let model = Model::new(provider, "qwen3");
//! let messages = [Message::user("Why is the sky blue?")];
//! let mut stream = model.stream(&Request::new("Be brief.", &[], &messages));
//! while let Some(event) = stream.next().await? {
//!     if let Event::Text(text) = event {
//!         print!("{text}");
//!     }
//! }
//! println!("\n{} tokens", stream.into_reply().usage.output_tokens);
//! # Ok(())
//! # }
//! ```
#![warn(missing_docs)]

mod attempt;
mod auth;
mod catalog;
mod classify;
mod cloud;
mod concessions;
mod deadline;
mod effort;
mod error;
mod error_parsing;
mod host;
mod http;
mod limits;
mod lineage;
mod listing;
mod message;
mod model;
mod nesting;
mod protocol;
mod provider;
mod reasoning;
mod replay;
mod request;
mod retry;
mod stream;
mod tokens;
mod unambiguous;
mod usage;

pub use attempt::{AttemptOutcome, AttemptReport};
pub use auth::KeySource;
pub use classify::{Answer, Classification, Question, QuestionKind};
pub use cloud::Cloud;
pub use effort::Effort;
pub use error::{Error, ErrorKind, Outage};
pub use http::Gateway;
pub use listing::ListedModel;
pub use message::{
    Block, Content, Defect, Image, Message, Reply, Seal, Stop, ToolCall, ToolResult,
};
pub use model::{Model, ModelOptions};
pub use nesting::nests_too_deeply;
pub use provider::{Protocol, Provider};
pub use request::{Request, ToolSpec};
pub use stream::{Event, ReplyStream};
pub use tokens::TokenCount;
pub use unambiguous::parse_unambiguous;
pub use usage::{Price, Usage};
