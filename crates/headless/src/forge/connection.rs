//! One process's turn at the forge.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use planck_config::{Error, ForgeSettings, files, private, sha256_hex};
use planck_forge::User;
use planck_forge::text::without_controls;

use super::ledger::{Cards, Ledger};
use super::mirror::Mirror;
use super::{Failure, Forge};
use crate::autopilot::Autopilot;
use crate::board::{Board, BoardError};
use crate::notifications::Notifications;

const NO_FORGE: &str = "no forge is set up. For github.com or gitlab.com, run `planck secret set \
    GITHUB_TOKEN` or `GITLAB_TOKEN`; for any other, set `forge` in config.json";

/// While it exists, no other process talks to the forge or changes the ledger.
pub(super) struct Connection {
    pub autopilot: Arc<Autopilot>,
    pub notifications: Arc<Notifications>,
    /// Its changes are recorded as the forge's.
    pub board: Board,
    pub settings: ForgeSettings,
    pub client: Box<dyn planck_forge::Forge>,
    pub mirror: Mirror,
    pub ledger: Ledger,
    pub folder: PathBuf,
    /// Who may push, by their ids, as far as that has been asked.
    writers: HashMap<i64, bool>,
}

impl Forge {
    pub(super) async fn connect(&self) -> Result<Connection, Failure> {
        let project = &self.autopilot.project;
        project.refresh().await;
        let settings = self.settings().map_err(Error::Config)?;
        let settings = settings.ok_or_else(|| Error::Config(NO_FORGE.to_owned()))?;
        self.require_same_origin(&settings)?;
        let folder = self.folder(&settings);
        let lock = private::try_lock(&folder.join("lock"), u32::MAX).await?;
        let lock = lock.ok_or_else(|| "the forge's lock is never let go".to_owned())?;
        let ForgeSettings { kind, url, repository, token, .. } = &settings;
        Ok(Connection {
            autopilot: self.autopilot.clone(),
            notifications: self.notifications.clone(),
            board: self.autopilot.board.acting_as(kind.name().to_owned()),
            client: planck_forge::connect(*kind, url, repository, token)?,
            mirror: Mirror::open(folder.join("git"), project.workspace.root(), &settings, lock)?,
            ledger: Ledger::read(&folder)?,
            settings,
            folder,
            writers: HashMap::new(),
        })
    }

    /// Each repository has its own, since the numbers of one mean nothing in another.
    pub(super) fn folder(&self, settings: &ForgeSettings) -> PathBuf {
        let name = sha256_hex(address(settings).to_lowercase().as_bytes());
        self.autopilot.project.workspace.state_dir().join("forge").join(&name[..16])
    }

    /// An agent may be able to point `origin` at another repository. So the first one counts.
    pub(super) fn require_same_origin(&self, settings: &ForgeSettings) -> Result<(), Error> {
        let file = self.autopilot.project.workspace.state_dir().join("forge/origin");
        let now = address(settings);
        match files::read_text(&file).map_err(Error::Storage)? {
            _ if !settings.is_from_origin => Ok(()),
            None => private::save(&file, &now),
            Some(first) if first.eq_ignore_ascii_case(&now) => Ok(()),
            Some(first) => Err(Error::Config(format!(
                "the remote `origin` was {first}, and is now {now}. If you have changed it \
                 yourself, name the repository in `forge.repository`"
            ))),
        }
    }
}

/// The repository's page.
pub(super) fn address(settings: &ForgeSettings) -> String {
    format!("{}/{}", settings.url.as_str().trim_end_matches('/'), settings.repository)
}

impl Connection {
    /// Records its outcome, for the inbox.
    pub async fn catch_up(&mut self, may_push: bool) -> Result<(), Failure> {
        let outcome = self.take_all_steps(may_push).await;
        let problem = outcome.as_ref().err().map(|error| self.clean(&error.to_string()));
        if problem != self.ledger.problem {
            self.ledger.problem = problem;
            self.save()?;
        }
        outcome
    }

    async fn take_all_steps(&mut self, may_push: bool) -> Result<(), Failure> {
        self.identify().await?;
        let followed = self.follow_pulls().await;
        if followed.as_ref().is_err_and(Failure::is_outage) {
            return followed;
        }
        let imported = self.import_issues().await;
        if may_push && self.settings.push_rework {
            self.push_rework().await?;
        }
        followed.and(imported)
    }

    pub fn save(&self) -> Result<(), Error> {
        self.ledger.save(&self.folder)
    }

    /// The board, without its long texts.
    pub async fn cards(&self) -> Result<Cards, BoardError> {
        self.board.list_briefly().await.map(Cards::new)
    }

    /// Comments on a card, unless it has been deleted.
    pub async fn note(&self, id: &str, text: &str) -> Result<(), BoardError> {
        match self.board.comment(id, text).await {
            Err(BoardError::NotFound(_)) => Ok(()),
            other => other.map(drop),
        }
    }

    pub async fn can_write(&mut self, user: &User) -> Result<bool, Failure> {
        if !self.writers.contains_key(&user.id) {
            self.writers.insert(user.id, self.client.can_write(user).await?);
        }
        Ok(self.writers[&user.id])
    }

    /// Text that comes from the forge or goes there, with no secret and nothing hidden in it.
    pub fn clean(&self, text: &str) -> String {
        self.autopilot.project.mask(&without_controls(text)).into_owned()
    }
}

/// Marks each line as another's words.
pub(super) fn quoted(text: &str) -> String {
    Vec::from_iter(text.trim().lines().map(|line| format!("> {line}"))).join("\n")
}

/// At most the first `bytes` of a text.
pub(super) fn start_of(text: &str, bytes: usize) -> String {
    let end = text.floor_char_boundary(bytes);
    if end == text.len() { text.to_owned() } else { format!("{}…", &text[..end]) }
}

/// At most the last `bytes` of a text.
pub(super) fn end_of(text: &str, bytes: usize) -> String {
    let start = text.ceil_char_boundary(text.len().saturating_sub(bytes));
    if start == 0 { text.to_owned() } else { format!("…{}", &text[start..]) }
}
