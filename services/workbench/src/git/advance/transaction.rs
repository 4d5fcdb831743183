//! Makes the files, the index and the branch change together. The merge has happened once the branch
//! has moved. Until then it is undone: at once after a failure, and by the next request after a kill.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use planck_protocol::git::{GitError, MERGE_FOLDER};
use serde::{Deserialize, Serialize};

use super::journal::{Journal, Modified};
use crate::git::repository::{Repository, remove_file};
use crate::git::{Result, failed_on};

/// In the git folder, for the length of a merge. It holds the three files below.
const STATE: &str = "planck-merge";
const JOURNAL: &str = "journal";
const NEW_INDEX: &str = "new-index";
const OLD_INDEX: &str = "old-index";
/// What `index.lock` holds, which tells a lock of ours from one of the user's git.
const OUR_LOCK: &str = "planck autopilot merge\n";
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// An editor's `git status` locks the index for a moment.
const INDEX_LOCK_ATTEMPTS: u32 = 100;

/// A merge that is under way. Dropping it removes its files and its lock.
pub struct Transaction<'a> {
    repository: &'a Repository<'a>,
    /// A lock on the git folder. It ends with its process, so its holder knows any other merge to be dead.
    _turn: File,
}

/// The stored form of a merge that has begun to change the checkout.
#[derive(Serialize, Deserialize)]
struct Stored<J> {
    journal: J,
    new_index: Option<Modified>,
}

/// Settles a merge that was killed, if there is one. If that fails, the next merge says why.
pub fn recover(repository: &Repository<'_>) {
    if repository.git_dir.join(STATE).exists()
        && let Ok(turn) = File::open(&repository.git_dir)
        // Where there are no locks, the merge may be alive. Only the next merge settles it.
        && turn.try_lock().is_ok()
    {
        let transaction = Transaction { repository, _turn: turn };
        let _ = transaction.settle_killed();
    }
}

impl<'a> Transaction<'a> {
    /// Waits for any other merge, locks the index, and copies it.
    pub async fn begin(repository: &'a Repository<'a>) -> Result<Self> {
        let transaction = loop {
            match Self::take_turn(repository)? {
                Some(transaction) => break transaction,
                None => tokio::time::sleep(RETRY_PAUSE).await,
            }
        };
        transaction.settle_killed()?;
        transaction.clean_up();
        let (state, index) = (repository.git_dir.join(STATE), transaction.index());
        fs::create_dir(&state).map_err(failed_on(&state))?;
        transaction.lock_index().await?;
        for copy in [NEW_INDEX, OLD_INDEX].map(|name| state.join(name)) {
            copy_index(&index, &copy).map_err(failed_on(&index))?;
        }
        Ok(transaction)
    }

    /// The index that git is to work on.
    pub fn new_index(&self) -> PathBuf {
        self.state(NEW_INDEX)
    }

    /// Nothing is awaited here, so no interrupt, time limit or shutdown can come between the steps.
    pub fn commit(self, journal: &Journal) -> Result<()> {
        let (stored, file) =
            (Stored { journal, new_index: Modified::of(&self.new_index()) }, self.state(JOURNAL));
        // After a power cut, this copy may become the index again.
        let moved = File::open(self.state(OLD_INDEX))
            .and_then(|copy| copy.sync_all())
            .and_then(|()| write_durably(&file, &stored))
            .map_err(failed_on(&file))
            .and_then(|()| journal.apply())
            .and_then(|()| {
                fs::rename(self.new_index(), self.index()).map_err(failed_on(&self.index()))
            })
            .and_then(|()| self.move_branch(journal));
        let Err(why) = moved else { return self.finish(journal) };
        match self.settle(journal, stored.new_index) {
            Ok(true) => Ok(()),
            Ok(false) => Err(why),
            Err(worse) => Err(GitError::Failed(format!("{why}. Then {worse}"))),
        }
    }

    /// None while another merge is under way.
    fn take_turn(repository: &'a Repository<'a>) -> Result<Option<Self>> {
        let turn = File::open(&repository.git_dir).map_err(failed_on(&repository.git_dir))?;
        // Some network file systems have no locks.
        let is_taken = matches!(turn.try_lock(), Err(TryLockError::WouldBlock));
        Ok((!is_taken).then(|| Self { repository, _turn: turn }))
    }

    async fn lock_index(&self) -> Result<()> {
        let lock = self.index_lock();
        for _ in 0..INDEX_LOCK_ATTEMPTS {
            match File::create_new(&lock) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(failed_on(&lock)(error)),
                Ok(mut file) => {
                    let written = file.write_all(OUR_LOCK.as_bytes());
                    return written
                        .or_else(|error| fs::remove_file(&lock).and(Err(error)))
                        .map_err(failed_on(&lock));
                }
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        let lock = lock.display();
        Err(GitError::Failed(format!("another git is at work here. If none is, remove {lock}")))
    }

    fn move_branch(&self, Journal { from, to, .. }: &Journal) -> Result<()> {
        let updates = format!("update HEAD {to} {from}\nupdate ORIG_HEAD {from}\n");
        let update = ["update-ref", "-m", "planck autopilot merge", "--stdin"];
        self.repository.git.command(&update).input(updates.as_bytes())?.blocking_text().map(drop)
    }

    fn settle_killed(&self) -> Result<()> {
        let file = self.state(JOURNAL);
        let Ok(text) = fs::read(&file) else { return Ok(()) };
        // No file moves before the journal is whole.
        let Ok(Stored::<Journal> { mut journal, new_index }) = serde_json::from_slice(&text) else {
            return remove_file(&file);
        };
        if !journal.stays_in_checkout() {
            return remove_file(&file);
        }
        journal.top = self.repository.top();
        if self.has_index_lock() {
            self.unlock_refs(&journal)?;
        }
        self.settle(&journal, new_index).map(drop)
    }

    /// Removes the locks of a git that was killed while it moved the branch.
    fn unlock_refs(&self, journal: &Journal) -> Result<()> {
        let Repository { git_dir, common_dir, .. } = self.repository;
        let locks = [
            (common_dir.join(format!("{}.lock", journal.branch)), &*journal.to),
            (git_dir.join("ORIG_HEAD.lock"), &*journal.from),
            (git_dir.join("HEAD.lock"), ""),
        ];
        for (lock, commit) in locks {
            if fs::read_to_string(&lock).is_ok_and(|text| commit.starts_with(text.trim_end())) {
                remove_file(&lock)?;
            }
        }
        Ok(())
    }

    /// Undoes a merge that has stopped halfway, unless the branch has moved. Returns whether it has.
    fn settle(&self, journal: &Journal, new_index: Option<Modified>) -> Result<bool> {
        let head = self.repository.git.command(&["rev-parse", "HEAD"]).blocking_text()?;
        let has_old_index = self.new_index().exists() || !self.state(OLD_INDEX).exists();
        let has_our_index = !has_old_index && Modified::of(&self.index()) == new_index;
        // After a kill, the user may have committed or staged what they found. Then that stays.
        if head != journal.from || !has_old_index && !has_our_index {
            return self.finish(journal).map(|()| head == journal.to);
        }
        let index = match has_our_index {
            true => {
                fs::rename(self.state(OLD_INDEX), self.index()).map_err(failed_on(&self.index()))
            }
            false => Ok(()),
        };
        index.and_then(|()| journal.undo()).map_err(|why| {
            GitError::Failed(format!(
                "a half-done merge could not be undone: {why}. Mend that, and merge again"
            ))
        })?;
        self.forget(journal).map(|()| false)
    }

    fn finish(&self, journal: &Journal) -> Result<()> {
        journal.remove_empty_folders();
        self.forget(journal)
    }

    /// The lock goes before the files, which can take a while to remove.
    fn forget(&self, journal: &Journal) -> Result<()> {
        remove_file(&self.state(JOURNAL))?;
        self.unlock_index();
        let _ = fs::remove_dir_all(journal.staging());
        Ok(())
    }

    /// What a journal needs stays until that is settled.
    fn clean_up(&self) {
        self.unlock_index();
        if !self.state(JOURNAL).exists() {
            let _ = fs::remove_dir_all(self.repository.git.folder.join(MERGE_FOLDER));
            let _ = fs::remove_dir_all(self.repository.git_dir.join(STATE));
        }
    }

    fn has_index_lock(&self) -> bool {
        fs::read(self.index_lock()).is_ok_and(|text| text == OUR_LOCK.as_bytes())
    }

    fn unlock_index(&self) {
        if self.has_index_lock() {
            let _ = fs::remove_file(self.index_lock());
        }
    }

    fn index(&self) -> PathBuf {
        self.repository.git_dir.join("index")
    }

    fn index_lock(&self) -> PathBuf {
        self.repository.git_dir.join("index.lock")
    }

    fn state(&self, name: &str) -> PathBuf {
        self.repository.git_dir.join(STATE).join(name)
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.clean_up();
    }
}

/// Git goes by the index's time to find the files that changed just as it was written.
fn copy_index(index: &Path, copy: &Path) -> io::Result<()> {
    fs::copy(index, copy)?;
    File::open(copy)?.set_modified(index.metadata()?.modified()?)
}

fn write_durably(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.sync_all()
}
