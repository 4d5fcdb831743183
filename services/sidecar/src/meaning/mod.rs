//! Finds passages by what they mean.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use tokio::time::Instant;

use crate::Settings;
use crate::helper::Helper;

/// A hash of the words of a passage that are embedded, so it lasts as long as they do.
pub type Digest = u64;

/// The passages of one collection. Its methods block.
pub trait Corpus: Send + Sync {
    /// Those of every passage, the most recently written first. One may occur twice.
    fn digests(&self) -> Result<Vec<Digest>, String>;

    /// The words to embed for each of `digests`; `None` for one that has gone.
    fn texts(&self, digests: &[Digest]) -> Result<Vec<Option<String>>, String>;
}

pub struct Meaning;

/// The vectors of one collection. Its background work ends when it is dropped.
pub struct Vectors;

pub struct Nearest {
    /// Best first, without those too far away to be of use. Some may have gone from the corpus.
    pub digests: Vec<Digest>,
    /// A sentence for the model, if meaning was not used or covers only part of the collection.
    pub note: Option<String>,
}

impl Meaning {
    /// Loads and starts nothing yet.
    pub fn new(_settings: &Arc<Settings>, _helper: &Helper) -> Arc<Self> {
        Arc::new(Self)
    }

    /// `name` is `workspace` or `sessions`. Reads nothing yet.
    pub fn vectors(self: &Arc<Self>, _name: &str, _corpus: Arc<dyn Corpus>) -> Vectors {
        Vectors
    }
}

impl Vectors {
    /// Says that the corpus may have changed. What is new is embedded in the background.
    pub fn changed(&self) {}

    /// Erases, on disk too, the vectors of passages that have gone.
    pub async fn forget_removed(&self) -> Result<(), String> {
        Ok(())
    }

    /// Waits for the model and for pending passages until `deadline` at the latest.
    pub async fn nearest(&self, _query: &str, _limit: usize, _deadline: Instant) -> Nearest {
        Nearest { digests: Vec::new(), note: Some("Searched by keyword only.".to_owned()) }
    }
}

pub fn run_helper(_arguments: &[OsString]) -> ExitCode {
    ExitCode::FAILURE
}
