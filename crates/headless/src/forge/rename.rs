//! Finds the ledger of a repository that has been renamed or transferred. Without it, each open
//! pull request would get a second, and each issue another card.

use std::path::{Path, PathBuf};
use std::{fs, io};

use planck_config::private;

use super::Failure;
use super::connection::Connection;
use super::ledger::{self, Ledger};

impl Connection {
    /// At the first use of an address, asks the forge which repository is there.
    pub(super) async fn identify(&mut self) -> Result<(), Failure> {
        if self.ledger.repository.is_some() {
            return Ok(());
        }
        let id = self.client.repository().await?.id;
        let repository = format!("{} {id}", self.settings.url);
        match self.folder.parent().and_then(|all| folder_of(all, &repository)) {
            Some(former) => {
                let _lock = private::try_lock(&former.join("lock"), u32::MAX).await?;
                let moved = take_over(&former, &self.folder);
                moved.map_err(|error| format!("{} cannot be moved: {error}", former.display()))?;
                self.ledger = Ledger::read(&self.folder)?;
                Ok(())
            }
            None => {
                self.ledger.repository = Some(repository);
                Ok(self.save()?)
            }
        }
    }
}

fn folder_of(all: &Path, repository: &str) -> Option<PathBuf> {
    let is_its = |ledger: Ledger| ledger.repository.as_deref() == Some(repository);
    let mut folders = fs::read_dir(all).ok()?.flatten().map(|entry| entry.path());
    folders.find(|folder| Ledger::read(folder).is_ok_and(is_its))
}

/// The ledger names trees in the mirror, and moves last, so that this can be repeated after a kill.
fn take_over(former: &Path, folder: &Path) -> io::Result<()> {
    if former.join("git").exists() {
        fs::remove_dir_all(folder.join("git"))?;
        fs::rename(former.join("git"), folder.join("git"))?;
    }
    fs::rename(former.join(ledger::FILE), folder.join(ledger::FILE))
}
