//! Write a Planck sidecar: an MCP server whose tools, hooks and widgets extend the harness.
//!
//! ```no_run
#![doc = include_str!("../examples/hello.rs")]
//! ```
#![warn(missing_docs)]

mod call;
mod cut;
mod environment;
mod hooks;
#[cfg(feature = "http")]
mod http;
mod look_alike;
#[doc(hidden)]
pub mod meter;
mod page;
mod server;
mod tool;
mod widget;

pub use call::{Call, Output};
pub use cut::{head, tail};
pub use environment::inherited_environment;
pub use look_alike::as_stored;
pub use page::Page;
pub use planck_protocol::hooks::{Compaction, Delivery, Message, SideAgent, TurnEnd, TurnStart};
pub use server::Sidecar;
pub use tool::{Tool, parse_arguments, schema};
pub use widget::{Widget, escape};
