//! Reads PDF and office documents as text.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use planck_sidecar_kit::Tool;

use crate::Settings;
use crate::helper::Helper;

pub struct Documents;

impl Documents {
    pub fn new(_settings: &Arc<Settings>, _helper: &Helper) -> Arc<Self> {
        Arc::new(Self)
    }

    /// Whether the indexer should take a file of this name for a document.
    pub fn is_indexed(&self, _path: &Path) -> bool {
        false
    }

    /// The text of the document `content`, whose file is called `name`.
    pub async fn text(&self, _name: &str, _content: Vec<u8>) -> Result<String, Unreadable> {
        Err(Unreadable { reason: "it cannot be read".to_owned(), lasting: true })
    }
}

#[derive(Debug)]
pub struct Unreadable {
    /// A clause that follows "Cannot read `name`: ".
    pub reason: String,
    /// The fault is in the document, so another try would end the same way.
    pub lasting: bool,
}

pub fn tools(_settings: &Arc<Settings>, _documents: &Arc<Documents>) -> Vec<Tool> {
    Vec::new()
}

pub fn run_helper(_arguments: &[OsString]) -> ExitCode {
    ExitCode::FAILURE
}
