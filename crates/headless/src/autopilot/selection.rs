//! Chooses the landed work that a merge or a pull request takes, and builds the result.

use planck_protocol::board::{ConcernKind, DecisionKind, Proof, Stage, one_line};
use planck_protocol::git::{BuildMerge, FilePath, Resolve, Snapshot};
use serde::Serialize;

use super::git::Repository;
use super::landed::{Branch, LandedWork};
use super::rebuild::{Reason, Rebuild};
use crate::board::Bead;

/// What a merge would do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct MergePlan {
    /// The branch that is checked out.
    pub target: Option<String>,
    /// What it takes, in the order of landing.
    pub taken: Vec<PlannedCard>,
    /// What it leaves out.
    pub left: Vec<PlannedCard>,
}

/// One card of a [`MergePlan`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlannedCard {
    /// For a commit that a person has put on the integration branch, its hash.
    pub id: String,
    /// One line.
    pub title: String,
    /// None if there is no card.
    pub stage: Option<Stage>,
    /// The commit with its work. Empty if it has changed no file.
    pub commit: String,
    /// Its level of proof and its concerns, in words.
    pub proof: String,
    /// Why it is left out.
    pub why: Option<String>,
    /// The files in which it conflicts with newer commits. Such a conflict stops the whole merge.
    pub conflicts: Vec<String>,
}

/// Where the work is to go.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    /// The branch that is checked out.
    Head,
    /// A commit that may lack what `HEAD` has, such as the tip of the forge's branch.
    Other,
}

pub(super) struct Selection<'a> {
    branch: &'a Branch,
    ids: &'a [String],
    /// The commit with all that is taken.
    pub goal: Snapshot,
    pub taken: Vec<&'a LandedWork>,
    /// The cards that are taken and have changed no file.
    unchanged: Vec<&'a Bead>,
    left: Vec<(&'a LandedWork, Reason)>,
    /// The commits that the base has already.
    pub present: Vec<&'a LandedWork>,
}

impl<'a> Selection<'a> {
    /// Of the beads with these ids, or with none, of all that needs no person's decision.
    pub async fn build(
        repository: &'a Repository,
        branch: &'a Branch,
        ids: &'a [String],
        (base, destination): (&str, Destination),
    ) -> Result<Self, String> {
        let mut rebuild = Rebuild::onto(repository, branch, base);
        rebuild.names_originals = destination == Destination::Head;
        let (mut present, mut goal) = (Vec::new(), None);
        if destination == Destination::Head
            && let Some(merge) = merge_whole(repository, branch, ids, base).await?
        {
            (present, rebuild.taken) = branch.commits.iter().partition(|it| it.is_in_head());
            goal = Some(merge);
        } else {
            for work in &branch.commits {
                if destination == Destination::Head && work.is_in_head()
                    || (work.is_merged || work.is_in_head()) && !rebuild.lacks(work).await?
                {
                    present.push(work);
                } else if let Some(why) = left_out_because(work, ids) {
                    rebuild.left.push((work, why));
                } else {
                    rebuild.add(work).await?;
                }
            }
        }
        let is_taken_unchanged = |card: &&Bead| {
            let is_wanted = ids.contains(&card.id) || ids.is_empty() && doubt(card, &[]).is_none();
            matches!(card.stage, Some(Stage::Landed | Stage::Accepted))
                && card.work.commit.is_none()
                && is_wanted
                && rebuild.lacking_for(&card.id).is_none()
        };
        let mut unchanged: Vec<_> = branch.cards.values().filter(is_taken_unchanged).collect();
        unchanged.sort_by_key(|card| card.rank);
        let Rebuild { tip, taken, left, .. } = rebuild;
        let goal = match goal {
            Some(merge) => merge,
            None => repository.ask(Resolve { name: tip }).await?,
        };
        Ok(Self { branch, ids, goal, taken, unchanged, left, present })
    }

    /// Each card that is taken, once.
    pub fn cards(&self) -> Vec<&'a Bead> {
        let mut cards: Vec<&Bead> = Vec::new();
        let landed = self.taken.iter().filter_map(|work| work.card.as_ref());
        for card in landed.chain(self.unchanged.iter().copied()) {
            cards.extend(cards.iter().all(|it| it.id != card.id).then_some(card));
        }
        cards
    }

    /// Fails if a bead that was named cannot be taken, or if any conflicts with the base.
    pub fn require_all(&self, integration: &str) -> Result<(), String> {
        let plan = self.plan();
        let is_known = |id: &String| {
            let mut planned = plan.taken.iter().chain(&plan.left);
            planned.any(|it| it.id == *id)
                || self.branch.cards.get(id).is_some_and(|it| it.stage == Some(Stage::Merged))
        };
        if let Some(id) = self.ids.iter().find(|id| !is_known(id)) {
            return Err(format!("{integration} has no work of `{id}`"));
        }
        let stops = |card: &&PlannedCard| self.ids.contains(&card.id) || !card.conflicts.is_empty();
        let mut lines: Vec<_> = plan.left.iter().filter(stops).map(PlannedCard::excuse).collect();
        if plan.left.iter().any(|card| !card.conflicts.is_empty()) {
            lines.push("`planck autopilot update` hands the conflict to a worker.".to_owned());
        }
        if lines.is_empty() { Ok(()) } else { Err(lines.join("\n")) }
    }

    /// A line for each bead that is left out, unless that is only because it was not named.
    pub fn describe_left(&self) -> String {
        let left = if self.ids.is_empty() { self.plan().left } else { Vec::new() };
        let mut lines: Vec<_> = left.iter().map(PlannedCard::excuse).collect();
        if left.iter().any(|card| card.stage == Some(Stage::Landed)) {
            lines.push("`planck review` lists the work that waits for your decision.".to_owned());
        }
        lines.join("\n")
    }

    pub fn plan(&self) -> MergePlan {
        let by_hand = self.taken.iter().filter(|work| work.card.is_none());
        let taken = self.cards().into_iter().map(PlannedCard::of_card);
        let taken = taken.chain(by_hand.map(|work| PlannedCard::of_commit(work))).collect();
        let mut left: Vec<PlannedCard> = Vec::new();
        for (work, why) in &self.left {
            let mut card = PlannedCard::of_commit(work);
            card.why = Some(match why {
                Reason::BuildsOn(_) | Reason::ConflictsWithout(..) => {
                    format!("{why}, which is left out")
                }
                _ => why.to_string(),
            });
            if let Reason::Conflicts(files) = why {
                card.conflicts = files.iter().map(FilePath::to_string).collect();
            }
            if left.iter().all(|it| it.id != card.id) {
                left.push(card);
            }
        }
        let mut off_branch: Vec<_> = self.branch.cards.values().collect();
        off_branch.sort_by_key(|card| card.rank);
        for card in off_branch {
            let why = match (card.stage, &card.review.held_back) {
                (Some(Stage::Kept), Some(why)) => why,
                _ if !self.ids.contains(&card.id) => continue,
                (Some(Stage::Rejected), _) => "it was rejected",
                (Some(Stage::Kept), _) => "its work is kept, and has not landed",
                _ => continue,
            };
            if left.iter().all(|it| it.id != card.id) {
                left.push(PlannedCard { why: Some(why.to_owned()), ..PlannedCard::of_card(card) });
            }
        }
        MergePlan { target: self.branch.target.clone(), taken, left }
    }
}

/// A fast-forward or a merge commit, if all of the branch is to be taken and git can do that.
async fn merge_whole(
    repository: &Repository,
    branch: &Branch,
    ids: &[String],
    head: &str,
) -> Result<Option<Snapshot>, String> {
    // Once the person has copies of some commits, a merge would bring those in twice.
    let goes = |work: &LandedWork| {
        let is_new = !work.is_merged && !work.git.is_copied;
        let needs_rejected = work.id.iter().any(|id| branch.needs_rejected(id));
        work.git.is_merged || is_new && !needs_rejected && left_out_because(work, ids).is_none()
    };
    let last = branch.commits.last().filter(|last| !last.is_in_head());
    let Some(last) = last.filter(|_| branch.commits.iter().all(goes)) else { return Ok(None) };
    let (tip, head) = (last.git.commit.clone(), head.to_owned());
    repository.ask(BuildMerge { branch: repository.branch.clone(), tip, head }).await
}

fn left_out_because(work: &LandedWork, ids: &[String]) -> Option<Reason> {
    let is_named = ids.contains(work.id.as_ref().unwrap_or(&work.git.commit));
    if !is_named && !ids.is_empty() {
        return Some(Reason::NotNamed);
    }
    let concerns = [ConcernKind::TestsChanged, ConcernKind::ReviewerObjects];
    let concerns = Vec::from_iter(concerns.into_iter().filter(|kind| work.has_concern(*kind)));
    let why = match &work.card {
        _ if work.withdrawn_because().is_some() => work.withdrawn_because(),
        _ if is_named => None,
        _ if work.is_in_head() => Some("it is merged into your branch, so push that"),
        None => work.id.as_ref().map(|_| "it has no card on this board"),
        Some(card) if card.review.is_merged_on_forge => {
            Some("it is merged on the forge, so pull that")
        }
        Some(card) => doubt(card, &concerns),
    };
    why.map(Reason::Own)
}

/// Why a person has to accept or name this work. `concerns` are those that its commit records.
fn doubt(card: &Bead, concerns: &[ConcernKind]) -> Option<&'static str> {
    if card.review.is(DecisionKind::Accept) {
        None
    } else if concerns.contains(&ConcernKind::TestsChanged) {
        Some("it changed what judges it")
    } else if concerns.contains(&ConcernKind::ReviewerObjects) {
        Some("the reviewer has not approved it")
    } else {
        card.work.replaced_check.as_ref().map(|_| "an agent has changed its check")
    }
}

impl PlannedCard {
    fn of_card(card: &Bead) -> Self {
        Self {
            id: card.id.clone(),
            title: card.title.clone(),
            stage: card.stage,
            commit: card.work.commit.clone().unwrap_or_default(),
            proof: card.work.proof.clone().unwrap_or_default().in_words(),
            why: None,
            conflicts: Vec::new(),
        }
    }

    fn of_commit(work: &LandedWork) -> Self {
        work.card.as_ref().map(Self::of_card).unwrap_or_else(|| Self {
            id: work.id.clone().unwrap_or_else(|| work.git.commit.clone()),
            title: one_line(work.git.message.lines().next().unwrap_or_default()),
            stage: None,
            commit: work.git.commit.clone(),
            proof: Proof::default().in_words(),
            why: None,
            conflicts: Vec::new(),
        })
    }

    pub(crate) fn excuse(&self) -> String {
        let (title, why) = (one_line(&self.title), self.why.as_deref().unwrap_or_default());
        format!("{} ({title}) is left out: {why}.", self.id)
    }
}
