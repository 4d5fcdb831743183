//! `web_fetch` and `search_web`.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use planck_sidecar_kit::Tool;

use crate::Settings;
use crate::documents::Documents;
use crate::helper::Helper;
use crate::index::Index;

pub fn tools(
    _settings: &Arc<Settings>,
    _helper: &Helper,
    _index: &Arc<Index>,
    _documents: &Arc<Documents>,
) -> Vec<Tool> {
    Vec::new()
}

pub fn run_helper(_arguments: &[OsString]) -> ExitCode {
    ExitCode::FAILURE
}
