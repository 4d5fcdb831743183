//! `search_workspace` and `session_search`.

use std::sync::Arc;

use planck_sidecar_kit::Tool;

use crate::Settings;
use crate::documents::Documents;
use crate::index::Index;
use crate::meaning::Meaning;

pub fn tools(
    _settings: &Arc<Settings>,
    _index: &Arc<Index>,
    _documents: &Arc<Documents>,
    _meaning: &Arc<Meaning>,
) -> Vec<Tool> {
    Vec::new()
}
