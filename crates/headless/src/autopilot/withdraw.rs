//! Takes work off the integration branch, with all that cannot go without it. Each bead's work is
//! put on its own branch first, so none is lost.

use std::collections::BTreeMap;

use planck_config::Error;
use planck_protocol::board::{DecisionKind, Review};
use planck_protocol::git::{MoveBranch, Moved, Replay, Replayed, Resolve, SetStart};

use super::git::{self, Change, Repository};
use super::landed::{Branch, LandedWork};
use super::rebuild::{Reason, Rebuild};
use super::{Autopilot, card};
use crate::board::{Bead, BeadEdit, Status, Work};

impl Autopilot {
    /// Moves the integration branch onto the person's latest commit. Cards that conflict with that
    /// are reopened, so that a worker resolves the conflict.
    pub async fn update_branch(&self) -> Result<String, Error> {
        let repository = self.repository().await?;
        let updated = Box::pin(self.rebuild_on_head(&repository)).await;
        updated.map_err(|why| Error::InUse(format!("{} was not updated: {why}", repository.branch)))
    }

    async fn rebuild_on_head(&self, repository: &Repository) -> Result<String, String> {
        let (landing, name) = (repository.landing_lock().await?, &repository.branch);
        self.reconcile(repository, &landing).await?;
        let decisions = repository.decision_lock().await?;
        let branch = Branch::read(repository, &self.board).await?;
        let target = branch.target.as_ref().ok_or("check out the branch that it is to follow")?;
        if branch.commits.iter().all(LandedWork::is_in_head) {
            return Ok(format!(
                "{target} has all of {name}, and the next run starts from {target}."
            ));
        }
        if !branch.is_own {
            return Err(format!("you made that branch, so merge {target} into it yourself"));
        }
        let head = repository.ask(Resolve { name: "HEAD".to_owned() }).await?.commit;
        let mut rebuild = Rebuild::onto(repository, &branch, &head);
        for work in branch.commits.iter().filter(|work| !work.is_in_head()) {
            if !work.is_merged || rebuild.lacks(work).await? {
                place(&mut rebuild, work).await?;
            }
        }
        self.replace_branch(repository, &branch, &rebuild).await?;
        repository.ask(SetStart { branch: name.clone(), commit: head }).await?;
        repository.set_home_branch(target)?;
        drop(decisions);
        self.reconcile(repository, &landing).await?;
        let mut lines = vec![format!("{name} now starts from the latest commit of {target}.")];
        let reopened = |(work, why): &(&LandedWork, Reason)| {
            format!("{} is reopened for autopilot: {why}.", work.name())
        };
        lines.extend(rebuild.left.iter().map(reopened));
        Ok(lines.join("\n"))
    }

    /// Rebuilds the branch without the work of rejected, reopened and deleted cards. Says whether
    /// there was any.
    pub(super) async fn take_off_withdrawn(
        &self,
        repository: &Repository,
        branch: &Branch,
    ) -> Result<bool, String> {
        // A rejected bead that changed no file has no commit, but may have dependants.
        let is_stranded = |work: &LandedWork| {
            may_leave(work) && work.id.iter().any(|id| branch.needs_rejected(id))
        };
        let first =
            branch.commits.iter().position(|it| must_leave(it).is_some() || is_stranded(it));
        let Some(first) = first else { return Ok(false) };
        let mut rebuild = Rebuild::onto(repository, branch, &branch.commits[first].git.parent);
        for work in &branch.commits[first..] {
            place(&mut rebuild, work).await?;
        }
        self.replace_branch(repository, branch, &rebuild).await.map(|()| true)
    }

    /// The branch moves last. Until then it shows what is still to do, should this be killed.
    async fn replace_branch(
        &self,
        repository: &Repository,
        branch: &Branch,
        rebuild: &Rebuild<'_>,
    ) -> Result<(), String> {
        let mut leaving = BTreeMap::<_, (Vec<_>, _)>::new();
        for (work, why) in &rebuild.left {
            let Some(id) = work.id.as_ref().filter(|_| may_leave(work)) else {
                return Err(format!("{} must stay, but {why}", work.name()));
            };
            let (base, commit) = (work.git.parent.clone(), work.git.commit.clone());
            let change = Change { base, commit, summary: String::new() };
            leaving.entry(id).or_insert((Vec::new(), why)).0.push(change);
        }
        for (id, (changes, why)) in leaving {
            // The listed card lacks the output of its checks, which an edit would then erase.
            let card = match branch.cards.get(id) {
                Some(_) => Some(self.board.get(id).await.map_err(|error| error.to_string())?),
                None => None,
            };
            let mut work = card.as_ref().map(|card| card.work.clone()).unwrap_or_default();
            let has_more = self.keep(repository, id, changes, &mut work).await?;
            if let Some(mut card) = card {
                // Nobody has accepted the rest.
                card.review.decision.take_if(|it| has_more && it.kind == DecisionKind::Accept);
                self.edit_card(id, hold_back(branch, card, work, why)).await?;
            }
        }
        let from = branch.commits.last().map(|last| last.git.commit.clone()).unwrap_or_default();
        let (branch, to) = (repository.branch.clone(), rebuild.tip.clone());
        match repository.ask(MoveBranch { branch, from, to }).await? {
            Moved::Done => Ok(()),
            Moved::Overtaken => Err("it was moved meanwhile".to_owned()),
        }
    }

    /// Puts `changes` on the bead's own branch, with any work that is there already, and records
    /// that in `work`. Says whether the branch then has more than the first change.
    pub(super) async fn keep(
        &self,
        repository: &Repository,
        id: &str,
        changes: Vec<Change>,
        work: &mut Work,
    ) -> Result<bool, String> {
        let worktree = repository.worktree(id, "");
        let mut changes = changes.into_iter().chain(worktree.kept_change().await?);
        let Some(mut all) = changes.next() else { return Ok(false) };
        let first = all.commit.clone();
        for next in changes {
            let (base, commit, onto) = (next.base.clone(), next.commit.clone(), all.commit.clone());
            let message = git::message(id, "Keep later work");
            match repository.ask(Replay { base, commit, onto, message }).await? {
                Replayed::Clean { change, .. } => all.commit = change.commit,
                // The earlier work is then in the history of the later.
                Replayed::Conflict(_) => all = next,
            }
        }
        worktree.keep_change(&all).await?;
        let has_more = all.commit != first;
        (work.base, work.commit) = (Some(all.base), Some(all.commit));
        work.branch = Some(worktree.branch());
        Ok(has_more)
    }
}

fn may_leave(work: &LandedWork) -> bool {
    work.is_ours && !work.is_merged && !work.is_worked_on()
}

fn must_leave(work: &LandedWork) -> Option<&'static str> {
    work.withdrawn_because().filter(|_| may_leave(work))
}

async fn place<'a>(rebuild: &mut Rebuild<'a>, work: &'a LandedWork) -> Result<(), String> {
    match must_leave(work) {
        Some(why) => rebuild.left.push((work, Reason::Own(why))),
        // A copy would lose its author, its signature and any second parent.
        None if work.id.is_none() => {
            return Err(format!("a rebuild would rewrite your commit {}", work.name()));
        }
        None if work.is_merged => rebuild.add_alone(work).await?,
        None => rebuild.add(work).await?,
    }
    Ok(())
}

/// The edit for a card whose work has left the branch. If that was for another's sake, the card is
/// reopened to wait for that one. If that one will not come back by itself, it needs a person.
fn hold_back(branch: &Branch, card: Bead, work: Work, why: &Reason) -> BeadEdit {
    let needed = match why {
        Reason::NotNamed | Reason::Own(_) => return work.into(),
        Reason::BuildsOn(id) | Reason::ConflictsWithout(id, _) => Some(id),
        Reason::Conflicts(_) => None,
    };
    let other = needed.map(|id| branch.cards.get(id));
    let is_rejected = other.flatten().is_some_and(|it| it.review.is(DecisionKind::Reject));
    let held_back = match other {
        None => why.to_string(),
        Some(None) => format!("{why}, which was deleted"),
        Some(_) if is_rejected => format!("{why}, which was rejected"),
        Some(_) => format!("{why}, which has to land again"),
    };
    let review = Some(Review { held_back: Some(held_back.clone()), ..card.review });
    let work = work.reopened();
    if matches!(other, Some(None)) || is_rejected && matches!(why, Reason::ConflictsWithout(..)) {
        let reason = format!("It is held back: {held_back}. Reopen it to have it done without.");
        return BeadEdit { review, ..card::leave_to_person(work, &reason) };
    }
    let added = needed.filter(|id| !card.depends_on.contains(id) && branch.can_wait(&card.id, id));
    let depends_on = added.map(|id| card.depends_on.iter().chain([id]).cloned().collect());
    BeadEdit { status: Some(Status::Open), depends_on, review, ..work.into() }
}
