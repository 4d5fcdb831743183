//! Notes that tools keep about an agent from one call to the next.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Map, Value};

use crate::record::Entry;
use crate::{ToolContext, ToolOutput};

/// An agent's notes, as they were when a call began.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    pub entries: Arc<Map<String, Value>>,
    pub turn_began: Option<SystemTime>,
}

impl ToolContext {
    /// What tools have [noted](ToolOutput::with_notes) in the caller's earlier calls. Notes outlast
    /// restarts and summaries, and go when the conversation is cleared. No model sees them.
    pub fn notes(&self) -> &Map<String, Value> {
        &self.link.notes.entries
    }

    /// When the caller's turn began, or was resumed.
    pub fn turn_began(&self) -> Option<SystemTime> {
        self.link.notes.turn_began
    }
}

impl ToolOutput {
    /// Adds to the caller's [notes](ToolContext::notes), replacing those with the same keys.
    pub fn with_notes(self, notes: Map<String, Value>) -> Self {
        if notes.is_empty() {
            self
        } else {
            Self { effect: Some(Entry::NotesUpdated(notes)), ..self }
        }
    }
}
