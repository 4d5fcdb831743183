//! Lets a client send a request again when its reply was lost.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use ring::digest::{SHA256, digest};
use tokio::sync::OnceCell;

const REMEMBERED: usize = 1_000;

/// Set once the work has succeeded.
type Outcome = Arc<OnceCell<()>>;

/// By a hash of their keys, oldest first.
static RECENT: Mutex<VecDeque<(Vec<u8>, Outcome)>> = Mutex::new(VecDeque::new());

/// Does `work`, unless it has lately succeeded under this key.
pub async fn once<E>(
    key: Option<String>,
    work: impl Future<Output = Result<(), E>>,
) -> Result<(), E> {
    match key {
        Some(key) => outcome(&key).get_or_try_init(|| work).await.copied(),
        None => work.await,
    }
}

fn outcome(key: &str) -> Outcome {
    let hash = digest(&SHA256, key.as_bytes()).as_ref().to_vec();
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, outcome)) = recent.iter().find(|(known, _)| *known == hash) {
        return outcome.clone();
    }
    if recent.len() == REMEMBERED {
        recent.pop_front();
    }
    let outcome = Outcome::default();
    recent.push_back((hash, outcome.clone()));
    outcome
}
