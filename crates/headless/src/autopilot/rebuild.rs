//! Makes some commits of the integration branch again on another base. It moves no branch.

use std::collections::HashSet;
use std::fmt;

use planck_protocol::git::{FilePath, ListChanges, PICKED_FROM, Replay, Replayed, Resolve};

use super::git::Repository;
use super::landed::{Branch, LandedWork};

/// A new line of commits, and the work that is not in it.
pub(super) struct Rebuild<'a> {
    repository: &'a Repository,
    branch: &'a Branch,
    /// Whether each copy names its original, as `git cherry-pick -x` does.
    pub names_originals: bool,
    /// Whether the base has all the merged work, once that has been asked.
    has_all_merged: Option<bool>,
    /// The last commit so far.
    pub tip: String,
    pub taken: Vec<&'a LandedWork>,
    pub left: Vec<(&'a LandedWork, Reason)>,
}

/// Why work is left out.
pub(super) enum Reason {
    /// A person has named other beads.
    NotNamed,
    /// Something about the work itself, in words.
    Own(&'static str),
    /// It depends on this bead, which is left out.
    BuildsOn(String),
    /// It changes lines of this bead, which is left out.
    ConflictsWithout(String, Vec<FilePath>),
    /// It conflicts with the new base in these files.
    Conflicts(Vec<FilePath>),
}

impl<'a> Rebuild<'a> {
    pub fn onto(repository: &'a Repository, branch: &'a Branch, base: &str) -> Self {
        let (taken, left) = (Vec::new(), Vec::new());
        Self {
            repository,
            branch,
            names_originals: false,
            has_all_merged: None,
            tip: base.to_owned(),
            taken,
            left,
        }
    }

    /// Adds `work`, unless it builds on what is left out, or conflicts.
    pub async fn add(&mut self, work: &'a LandedWork) -> Result<(), String> {
        match work.id.as_deref().and_then(|id| self.lacking_for(id)) {
            Some(needed) => self.left.push((work, Reason::BuildsOn(needed))),
            None => self.add_alone(work).await?,
        }
        Ok(())
    }

    /// Adds `work` whatever it depends on, unless it conflicts.
    pub async fn add_alone(&mut self, work: &'a LandedWork) -> Result<(), String> {
        self.tip = match self.copy(work).await? {
            Ok(commit) => commit,
            Err(files) => {
                let reason = self.explain_conflict(files).await?;
                self.left.push((work, reason));
                return Ok(());
            }
        };
        self.taken.push(work);
        Ok(())
    }

    /// For work that is merged elsewhere: whether the commits so far lack it. A conflict counts as
    /// having it, since its lines may have been changed again after the merge, unless the cause is
    /// other merged work that they lack.
    pub async fn lacks(&mut self, work: &LandedWork) -> Result<bool, String> {
        let files = match self.copy(work).await? {
            Ok(commit) => return Ok(commit != self.tip && !self.has_all_merged().await?),
            Err(files) => files,
        };
        let Reason::ConflictsWithout(cause, _) = self.explain_conflict(files).await? else {
            return Ok(false);
        };
        Ok(self.left.iter().any(|(other, _)| other.is_merged && other.id.as_ref() == Some(&cause)))
    }

    /// Whether all the merged work together changes nothing. One commit alone may seem to be
    /// missing, because a later one has removed its file.
    async fn has_all_merged(&mut self) -> Result<bool, String> {
        if let Some(known) = self.has_all_merged {
            return Ok(known);
        }
        let mut trial = Self::onto(self.repository, self.branch, &self.tip);
        for work in self.branch.commits.iter().filter(|work| work.is_merged) {
            if let Ok(commit) = trial.copy(work).await? {
                trial.tip = commit;
            }
        }
        let resolve = |name: &String| self.repository.ask(Resolve { name: name.clone() });
        let (before, after) = tokio::try_join!(resolve(&self.tip), resolve(&trial.tip))?;
        Ok(*self.has_all_merged.insert(before.tree == after.tree))
    }

    /// The bead that is left out and that this one cannot go without, if there is one.
    pub fn lacking_for(&self, id: &str) -> Option<String> {
        let left = self.left.iter().filter_map(|(it, _)| it.id.as_ref());
        let left: HashSet<_> = left.chain(&self.branch.rejected).map(String::as_str).collect();
        self.branch.needs(id, &left).map(str::to_owned)
    }

    /// The commit with `work` on the tip, or else the files that conflict.
    async fn copy(&self, work: &LandedWork) -> Result<Result<String, Vec<FilePath>>, String> {
        let (base, commit) = (work.git.parent.clone(), work.git.commit.clone());
        if base == self.tip {
            return Ok(Ok(commit));
        }
        let mut message = work.git.message.clone();
        message.extend(self.names_originals.then(|| format!("\n{PICKED_FROM}{commit})")));
        match self.repository.ask(Replay { base, commit, onto: self.tip.clone(), message }).await? {
            Replayed::Clean { change, .. } => Ok(Ok(change.commit)),
            Replayed::Conflict(files) if files.is_empty() => {
                Err("moving work to another base needs git 2.38".to_owned())
            }
            Replayed::Conflict(files) => Ok(Err(files)),
        }
    }

    /// Blames the latest bead that is left out and has changed one of these files.
    async fn explain_conflict(&self, files: Vec<FilePath>) -> Result<Reason, String> {
        for (other, _) in self.left.iter().rev() {
            let Some(id) = &other.id else { continue };
            let (base, commit) = (other.git.parent.clone(), other.git.commit.clone());
            let changed = self.repository.ask(ListChanges { base, commit }).await?.files;
            if changed.iter().any(|(file, _)| files.contains(file)) {
                return Ok(Reason::ConflictsWithout(id.clone(), files));
            }
        }
        Ok(Reason::Conflicts(files))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |files| FilePath::join_all(files, ", ");
        match self {
            Self::NotNamed => f.write_str("it was not named"),
            Self::Own(why) => f.write_str(why),
            Self::BuildsOn(id) => write!(f, "it builds on {id}"),
            Self::ConflictsWithout(id, files) => {
                write!(f, "it changes lines of {id} in {}", list(files))
            }
            Self::Conflicts(files) => {
                write!(f, "it conflicts with newer commits in {}", list(files))
            }
        }
    }
}
