//! The shared backlog: in SQLite, or in Beads if its address is set. One never stands in for the
//! other, since two boards would diverge.

mod backlog;
mod beads;
mod card;
mod graph;
mod issue;
mod jsonl;
mod requests;
mod sqlite;
mod store;
mod tools;
mod watch;
mod widget;

use std::sync::Arc;

use planck_sidecar_kit::Sidecar;

use self::backlog::Backlog;
use self::beads::Beads;
use self::sqlite::Sqlite;
use self::store::Store;
use crate::Settings;

/// Nothing is opened before the first call.
pub fn add_to(sidecar: Sidecar, settings: &Settings) -> Sidecar {
    let store: Arc<dyn Store> = match &settings.beads {
        Some(beads) => Arc::new(Beads::new(beads, settings.stack_advice("beads"))),
        None => Arc::new(Sqlite::new(&settings.state_dir)),
    };
    let backlog = Arc::new(Backlog { store, widget: widget::kanban(), watch: Default::default() });
    let tools = tools::tools(&backlog).into_iter().chain([requests::tool(&backlog)]);
    tools.fold(sidecar.widget(backlog.widget.clone()), Sidecar::tool)
}
