//! A provider's `key_command`: a program of the user's that prints a key.

mod files;
mod process;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use planck_ai::KeySource;
use planck_vault::Scrubber;
use serde_json::Value;

pub(super) use self::files::named_files;
use self::process::Program;
use super::Sources;
use super::schema::ProviderEntry;
use crate::lock;

/// What stands for a fetched key in masked text.
pub(super) const SECRET_NAME: &str = "KEY_COMMAND";
const SHAPE: &str =
    "`key_command` must be a shell command, or a list of a program and its arguments";
const TIME_LIMIT: Duration = Duration::from_secs(20);
/// How long a key is used if it does not say when it expires.
const USUAL_LIFE: Duration = Duration::from_secs(15 * 60);
/// A key that says when it expires is replaced this much earlier, as clocks differ.
const MARGIN: Duration = Duration::from_secs(60);
const REMEMBERED_KEYS: usize = 32;

/// The latest keys, and what masks them. They belong to the process and not to one configuration,
/// since a key stays valid after the configuration that fetched it has been replaced.
static FETCHED: Mutex<(VecDeque<String>, Option<Arc<Scrubber>>)> =
    Mutex::new((VecDeque::new(), None));

/// Where a command runs.
#[derive(Clone)]
pub(super) struct Place {
    /// That of its `config.json`. Not the workspace, whose files agents can change.
    folder: PathBuf,
    root: PathBuf,
    home: PathBuf,
    /// For a project's command: its `config.json`, and the trusted digest of the files it names.
    trusted_as: Option<(String, String)>,
}

impl Place {
    pub fn of_user(sources: &Sources) -> Self {
        let folder = sources.global.json_path.with_file_name("");
        Self { folder, root: sources.root.clone(), home: sources.home.clone(), trusted_as: None }
    }

    pub fn of_project(sources: &Sources) -> Self {
        let Sources { project, programs, .. } = sources;
        let trusted_as = Some((project.json.clone(), programs.digest.clone()));
        Self { folder: project.json_path.with_file_name(""), trusted_as, ..Self::of_user(sources) }
    }
}

pub(super) struct KeyCommand {
    program: Arc<Program>,
    /// Agents that ask together wait for the same run.
    latest: Mutex<Option<Run>>,
}

type Run = Shared<BoxFuture<'static, Result<Key, String>>>;

#[derive(Clone)]
struct Key {
    text: String,
    /// By the wall clock, which goes on while the machine sleeps.
    expires: SystemTime,
}

impl KeyCommand {
    /// None if `entry` has no command.
    pub fn of(entry: &ProviderEntry, place: &Place) -> Result<Option<Self>, String> {
        let words = match &entry.key_command {
            Value::Null => return Ok(None),
            Value::String(line) if !line.trim().is_empty() => {
                vec!["/bin/sh".to_owned(), "-c".to_owned(), line.clone()]
            }
            list => serde_json::from_value(list.clone()).map_err(|_| SHAPE)?,
        };
        if words.is_empty() {
            return Err(SHAPE.to_owned());
        }
        // Otherwise the request would time out first, and the server would get the blame.
        let patience = entry.idle_timeout_ms.map(|millis| Duration::from_millis(millis / 2));
        let time_limit = patience.map_or(TIME_LIMIT, |patience| patience.min(TIME_LIMIT));
        let program = Arc::new(Program { words, place: place.clone(), time_limit });
        Ok(Some(Self { program, latest: Mutex::default() }))
    }

    fn current_run(&self) -> Run {
        let mut latest = lock(&self.latest);
        let is_good = |outcome: &Result<Key, String>| {
            outcome.as_ref().is_ok_and(|key| SystemTime::now() < key.expires)
        };
        if let Some(run) = latest.as_ref().filter(|run| run.peek().is_none_or(is_good)) {
            return run.clone();
        }
        let program = self.program.clone();
        let run = async move { program.run().await.map(Key::new) }.boxed().shared();
        // It goes on if its caller gives up, so that the next caller does not start it again.
        tokio::spawn(run.clone());
        latest.insert(run).clone()
    }
}

impl KeySource for KeyCommand {
    fn key(&self) -> BoxFuture<'_, Result<String, String>> {
        async { self.current_run().await.map(|key| key.text) }.boxed()
    }

    fn forget(&self, key: &str) {
        lock(&self.latest).take_if(|run| matches!(run.peek(), Some(Ok(it)) if it.text == key));
    }

    fn mask(&self, text: &str) -> String {
        scrubber().map_or_else(|| text.to_owned(), |scrubber| scrubber.mask(text).into_owned())
    }
}

impl Key {
    /// From here on, `text` is masked.
    fn new(text: String) -> Self {
        let (keys, scrubber) = &mut *lock(&FETCHED);
        keys.retain(|known| *known != text);
        keys.push_front(text.clone());
        keys.truncate(REMEMBERED_KEYS);
        *scrubber = Some(Arc::new(Scrubber::new(keys.iter().map(|key| (SECRET_NAME, &**key)))));
        Self { expires: stated_expiry(&text).unwrap_or(SystemTime::now() + USUAL_LIFE), text }
    }
}

/// When to replace a JSON Web Token, such as Entra's.
fn stated_expiry(key: &str) -> Option<SystemTime> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(key.split('.').nth(1)?).ok()?;
    let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_u64()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds).saturating_sub(MARGIN))
}

/// Masks the keys that commands have printed. None until one has.
pub(super) fn scrubber() -> Option<Arc<Scrubber>> {
    lock(&FETCHED).1.clone()
}
