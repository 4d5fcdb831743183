//! Keeps a Typesense collection equal to a tantivy index, and searches it while it is.
//!
//! A passage's id changes with its content, so catching up is a difference of two sets of ids. No
//! list of pending changes exists that a crash or an outage could lose.

mod ranking;
mod server;

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use self::server::{Contents, Server};
use super::keyword::KeywordSearch;
use super::passage::{Id, hash};
use super::store::{Store, random};
use super::words::{QueryTerm, TermSplitter};
use crate::settings::Typesense;
use crate::state::lock_file;
use crate::{Settings, blocking};

/// How long after a change searches wait for Typesense to have it.
const MAX_WAIT_AFTER_CHANGE: Duration = Duration::from_secs(1);
const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const LOCK_RETRY: Duration = Duration::from_millis(50);
const PASSAGES_PER_IMPORT: usize = 500;
const BEHIND: &str = "is catching up";

/// The copy of an index in Typesense. Its background task starts when first needed, and ends when
/// this is dropped.
pub struct Replica {
    syncer: Arc<Syncer>,
    task: OnceLock<AbortOnDropHandle<()>>,
}

struct Syncer {
    address: Typesense,
    name: &'static str,
    /// A file with the random part of the collection's name. A process locks it while it writes to
    /// the collection. It is kept outside the index, so that a rebuild does not leave behind a
    /// collection that nothing can purge.
    identity: PathBuf,
    store: Arc<Store>,
    state: watch::Sender<State>,
    wake: Notify,
}

#[derive(Clone)]
enum State {
    Unknown,
    Behind { since: Instant },
    Has { version: u64, server: Arc<Server> },
    Failed(String),
}

/// What the server held when this process last finished writing to it.
struct Known {
    version: u64,
    ids: Vec<Id>,
}

impl Replica {
    pub fn new(settings: &Settings, name: &'static str, store: &Arc<Store>) -> Option<Self> {
        let syncer = Syncer {
            address: settings.typesense.clone()?,
            name,
            identity: settings.state_dir.join("typesense").join(name),
            store: store.clone(),
            state: watch::Sender::new(State::Unknown),
            wake: Notify::new(),
        };
        Some(Self { syncer: Arc::new(syncer), task: OnceLock::new() })
    }

    pub fn changed(&self) {
        self.syncer.state.send_if_modified(|state| {
            let was_at_rest = matches!(state, State::Unknown | State::Has { .. });
            if was_at_rest {
                *state = State::Behind { since: Instant::now() };
            }
            was_at_rest
        });
        self.syncer.wake.notify_one();
        let start = || AbortOnDropHandle::new(tokio::spawn(self.syncer.clone().run()));
        self.task.get_or_init(start);
    }

    pub async fn wait_until_synced(&self, deadline: Instant) {
        // What fails now is tried again in the background.
        let _ = timeout_at(deadline, self.current(deadline - Instant::now())).await;
    }

    /// Waits for the server to have the last commit, and returns the server and that version. It
    /// gives up once the server has been behind for `max_wait`.
    async fn current(&self, max_wait: Duration) -> Result<(Arc<Server>, u64), String> {
        let mut states = self.syncer.state.subscribe();
        loop {
            let (store, state) = (self.syncer.store.clone(), states.borrow_and_update().clone());
            let wanted = blocking(move || store.read(|snapshot| Ok(snapshot.commit.version)));
            let wanted = wanted.await?;
            match state {
                State::Has { version, server } if version == wanted => {
                    return Ok((server, version));
                }
                State::Has { .. } | State::Unknown => self.changed(),
                State::Behind { since } => {
                    let _ = timeout_at(since + max_wait, states.changed()).await.or(Err(BEHIND))?;
                }
                State::Failed(why) => {
                    self.changed();
                    return Err(why);
                }
            }
        }
    }
}

#[async_trait]
impl KeywordSearch for Replica {
    async fn search(&self, query_terms: &[QueryTerm]) -> Result<Vec<Id>, String> {
        let (server, version) = timeout(MAX_WAIT_AFTER_CHANGE, self.current(MAX_WAIT_AFTER_CHANGE))
            .await
            .or(Err(BEHIND))??;
        let answer = timeout(SEARCH_TIMEOUT, ranking::best(&server, version, query_terms)).await;
        let why = match answer.unwrap_or_else(|_| Err(server::TOO_SLOW.to_owned())) {
            Ok(Some(ids)) => return Ok(ids),
            Ok(None) => BEHIND.to_owned(),
            Err(why) => {
                self.syncer.state.send_replace(State::Failed(why.clone()));
                why
            }
        };
        self.changed();
        Err(why)
    }
}

impl Syncer {
    async fn run(self: Arc<Self>) {
        let (mut known, mut server, mut pause) = (None, None, FIRST_RETRY);
        loop {
            self.wake.notified().await;
            while let Err(why) = self.catch_up(&mut server, &mut known).await {
                if pause == FIRST_RETRY {
                    tracing::warn!("Typesense {why}; the built-in index answers meanwhile");
                }
                self.state.send_replace(State::Failed(why));
                // A search ends the pause early. This minimum keeps many searches from flooding the
                // server with retries.
                tokio::time::sleep(FIRST_RETRY / 4).await;
                let _ = timeout(pause, self.wake.notified()).await;
                pause = LONGEST_RETRY.min(pause * 2);
            }
            pause = FIRST_RETRY;
        }
    }

    async fn catch_up(
        &self,
        server: &mut Option<Arc<Server>>,
        known: &mut Option<Known>,
    ) -> Result<(), String> {
        let (_lock, collection) = self.lock_collection().await?;
        let server = match server {
            Some(server) if server.collection == collection => server.clone(),
            _ => server.insert(Arc::new(Server::new(&self.address, collection)?)).clone(),
        };
        let contents = server.contents().await?;
        let store = self.store.clone();
        let read = move || store.read(|snapshot| Ok((snapshot.commit.version, snapshot.ids()?)));
        let (version, ids) = blocking(read).await?;
        let is = |version, ids: &[Id]| contents == Some(Contents { version, count: ids.len() });
        if !is(version, &ids) {
            self.state.send_modify(|state| {
                if !matches!(state, State::Behind { .. }) {
                    *state = State::Behind { since: Instant::now() };
                }
            });
            let held = match known.take() {
                Some(known) if is(known.version, &known.ids) => known.ids,
                _ if contents.is_some() => server.ids().await?,
                _ => server.recreate().await.map(|()| Vec::new())?,
            };
            // Set a random version first, so that an interrupted update matches no real commit.
            server.set_version(random()).await?;
            server.remove(&lacking(&held, &ids)).await?;
            self.send(&server, &lacking(&ids, &held)).await?;
            server.set_version(version).await?;
        }
        *known = Some(Known { version, ids });
        self.state.send_replace(State::Has { version, server });
        Ok(())
    }

    /// A passage that has gone meanwhile is left out, and the next round counts it as missing.
    async fn send(&self, server: &Server, ids: &[Id]) -> Result<(), String> {
        for ids in ids.chunks(PASSAGES_PER_IMPORT) {
            let (store, ids) = (self.store.clone(), ids.to_vec());
            let lines = blocking(move || {
                store.read(|snapshot| {
                    let (mut splitter, mut lines) = (TermSplitter::default(), Vec::new());
                    for id in &ids {
                        let passage = snapshot.passage(*id)?;
                        lines.extend(passage.map(|it| server::line(*id, &it, &mut splitter)));
                    }
                    Ok(lines)
                })
            });
            server.import(&lines.await?).await?;
        }
        Ok(())
    }

    /// Waits for the write lock, and returns it with the collection's name.
    async fn lock_collection(&self) -> Result<(File, String), String> {
        loop {
            let path = self.identity.clone();
            let failed = |error| format!("is not used, as its name cannot be kept ({error})");
            match blocking(move || locked_identity(&path).map_err(failed)).await? {
                Some((file, id)) => return Ok((file, format!("planck_{id:016x}_{}", self.name))),
                None => tokio::time::sleep(LOCK_RETRY).await,
            }
        }
    }
}

fn locked_identity(path: &std::path::Path) -> io::Result<Option<(File, u64)>> {
    let (mut file, mut identity) = (lock_file(path)?, Vec::new());
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(None),
        other => other?,
    }
    if file.read_to_end(&mut identity)? == 0 {
        identity = random().to_string().into_bytes();
        file.write_all(&identity)?;
        file.sync_all()?;
    }
    Ok(Some((file, hash(&[&identity]))))
}

/// Those of `ids` that are not in `sorted`.
fn lacking(ids: &[Id], sorted: &[Id]) -> Vec<Id> {
    ids.iter().filter(|id| sorted.binary_search(id).is_err()).copied().collect()
}
