//! Records a merge on the forge, for a card whose work the forge's branch really has.

use planck_protocol::board::{CommitRange, DecisionKind, Review, Stage};
use planck_protocol::git::{MoveBranch, Moved, Replay, Replayed, Resolve};

use super::git::{Change, Repository};
use super::{Autopilot, card, landed};
use crate::board::{Bead, BeadEdit, BoardError, Status};

/// A pull request that was merged, as it concerns one card.
pub(crate) struct ForgeMerge<'a> {
    /// The card's work when it was pushed. None if it changed no file.
    pub pushed: Option<&'a CommitRange>,
    /// The card as it was last read, if it had not been reopened since the push.
    pub current: Option<&'a Bead>,
    /// The forge's branch.
    pub into: &'a str,
    /// None unless others have changed the pull request, and so may have taken work out.
    pub versions: Option<&'a MergedVersions>,
    pub by: &'a str,
}

/// Two commits in the user's repository.
pub(crate) struct MergedVersions {
    /// The work of all the pull request's cards, and nothing by others.
    pub own: String,
    /// The forge's branch after the merge.
    pub tip: String,
}

/// What has become of the card. Only the first changes it.
pub(crate) enum MergeOutcome {
    /// It is merged, or has been deleted.
    Merged,
    /// It has other work than what was pushed, a worker is on it, or it waits for such a card.
    Superseded,
    /// The forge's branch lacks some of its work.
    TakenOut,
    /// It had left the integration branch, and now conflicts with what is there.
    Conflicts,
}

impl Autopilot {
    pub(crate) async fn record_forge_merge(
        &self,
        id: &str,
        merge: ForgeMerge<'_>,
    ) -> Result<MergeOutcome, String> {
        let repository = &self.repository().await.map_err(|error| error.to_string())?;
        let read = || async {
            match self.board.get(id).await {
                Err(BoardError::NotFound(_)) => Ok(None),
                Ok(card) => Ok(Some(card).filter(|card| !card.review.is_merged_on_forge)),
                Err(error) => Err(error.to_string()),
            }
        };
        // Only work that is to be put back has to wait for the batch that is landing.
        let mut landing = None;
        if read().await?.is_some_and(|card| has_left(&card)) {
            self.prepare_branch(repository).await?;
            landing = Some(repository.landing_lock().await?);
        }
        let _decisions = repository.decision_lock().await?;
        let Some(card) = read().await? else { return Ok(MergeOutcome::Merged) };
        let change = card::change_of(&card.work);
        let is_worked_on = matches!(card.stage, Some(Stage::Working | Stage::Verifying));
        let is_current =
            merge.current.is_some_and(|it| card.is_closed() && it.closed_at == card.closed_at);
        if is_worked_on || !is_current && !is_same(repository, merge.pushed, change.as_ref()).await
        {
            return Ok(MergeOutcome::Superseded);
        }
        if let Some((change, versions)) = change.as_ref().zip(merge.versions)
            && is_taken_out(repository, &card, change, versions).await?
        {
            return Ok(MergeOutcome::TakenOut);
        }
        // It must not be put back without what it builds on.
        if has_left(&card) && !card.blocked_by.is_empty() {
            return Ok(MergeOutcome::Superseded);
        }
        let mut edit = BeadEdit::default();
        // Closing the card lets its dependants start, and they start from the integration branch.
        if let Some(change) = change.filter(|_| has_left(&card)) {
            if landing.is_none() {
                return Err(format!("{id} was sent back just now"));
            }
            let Some(copy) = put_back(repository, &card, &change).await? else {
                return Ok(MergeOutcome::Conflicts);
            };
            let mut work = card.work.clone();
            (work.branch, work.needs_person) = (Some(repository.branch.clone()), None);
            if copy.base != copy.commit {
                card::record_change(&mut work, copy, repository.branch.clone());
            }
            edit.work = Some(work);
        }
        // The merge overrules whatever was decided while the pull request was open.
        let decision = card.review.decision.clone().filter(|it| it.kind == DecisionKind::Accept);
        let merged_into = Some(merge.into.to_owned());
        edit.review =
            Some(Review { decision, merged_into, is_merged_on_forge: true, ..Review::default() });
        edit.status = (!card.is_closed()).then_some(Status::Closed);
        let board = self.board.acting_as(merge.by.to_owned());
        board.update(id, edit).await.map_err(|error| error.to_string())?;
        Ok(MergeOutcome::Merged)
    }
}

fn has_left(card: &Bead) -> bool {
    matches!(card.stage, Some(Stage::Kept | Stage::Rejected))
}

/// Whether the forge's branch lacks more of `change` than the pull request's later cards have undone.
async fn is_taken_out(
    repository: &Repository,
    card: &Bead,
    change: &Change,
    MergedVersions { own, tip }: &MergedVersions,
) -> Result<bool, String> {
    let with_all = match replay(repository, change, tip, "Trial").await? {
        Replayed::Clean { change, .. } if change.base == change.commit => return Ok(false),
        Replayed::Clean { tree, .. } => tree,
        // A reviewer may have improved its lines, unless the work was not wanted.
        Replayed::Conflict(_) => return Ok(card.review.is(DecisionKind::Reject)),
    };
    let Replayed::Clean { change: undone, .. } = replay(repository, change, own, "Trial").await?
    else {
        return Ok(true);
    };
    let with_undone = replay(repository, &undone, tip, "Trial").await?;
    Ok(!matches!(with_undone, Replayed::Clean { tree, .. } if tree == with_all))
}

/// Whether the two make the same change, whatever their bases. If git cannot tell, they do not.
async fn is_same(
    repository: &Repository,
    then: Option<&CommitRange>,
    now: Option<&Change>,
) -> bool {
    let (Some(CommitRange { base, commit }), Some(now)) = (then.cloned(), now) else {
        return then.is_none() && now.is_none();
    };
    let then = Change { base, commit, summary: String::new() };
    let Ok(Replayed::Clean { tree, .. }) = replay(repository, &then, &now.base, "Trial").await
    else {
        return false;
    };
    repository.ask(Resolve { name: now.commit.clone() }).await.is_ok_and(|it| it.tree == tree)
}

/// Adds `change` to the integration branch, and returns its copy there. None if it conflicts.
async fn put_back(
    repository: &Repository,
    card: &Bead,
    change: &Change,
) -> Result<Option<Change>, String> {
    let branch = repository.branch.clone();
    let from = repository.ask(Resolve { name: format!("refs/heads/{branch}") }).await?.commit;
    let message = landed::message(card, &card.work.proof.clone().unwrap_or_default());
    let Replayed::Clean { change, .. } = replay(repository, change, &from, &message).await? else {
        return Ok(None);
    };
    match repository.ask(MoveBranch { branch, from, to: change.commit.clone() }).await? {
        Moved::Done => Ok(Some(change)),
        Moved::Overtaken => Err(format!("{} was moved meanwhile", repository.branch)),
    }
}

async fn replay(
    repository: &Repository,
    change: &Change,
    onto: &str,
    message: &str,
) -> Result<Replayed, String> {
    let (base, commit) = (change.base.clone(), change.commit.clone());
    repository.ask(Replay { base, commit, onto: onto.into(), message: message.into() }).await
}
