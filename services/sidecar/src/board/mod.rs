//! The board's storage, and its kanban. The beads are in SQLite, or in Beads if its address is set.
//! Neither is a fallback for the other, since two boards would diverge.
//!
//! The tools for agents, and the rules for who may use them, are in `planck-headless`.

mod beads;
mod comments;
mod graph;
mod history;
mod issue;
mod jsonl;
mod requests;
mod service;
mod sqlite;
mod store;
mod untrusted;
mod view;
mod watch;
mod widget;

use std::sync::Arc;

use planck_protocol::board::{BoardService, CHANGES_URI};
use planck_sidecar_kit::{Sidecar, Tool, Widget};

use self::beads::Beads;
use self::service::Service;
use self::sqlite::Sqlite;
use self::store::Store;
use crate::Settings;

/// Nothing is opened before the first call.
pub fn add_to(
    sidecar: Sidecar,
    settings: &Settings,
    more_tools: impl FnOnce(Arc<dyn BoardService>, &Widget) -> Vec<Tool>,
) -> Sidecar {
    let store: Arc<dyn Store> = match &settings.beads {
        Some(beads) => Arc::new(Beads::new(beads, settings.stack_advice("beads"))),
        None => Arc::new(Sqlite::new(&settings.state_dir)),
    };
    let service = Arc::new(Service { store, kanban: widget::kanban(), watch: Default::default() });
    let mut tools = more_tools(service.clone(), &service.kanban);
    tools.push(requests::tool(&service));
    let sidecar = sidecar.widget(service.kanban.clone()).topic(CHANGES_URI, &service.kanban);
    tools.into_iter().fold(sidecar, Sidecar::tool)
}
