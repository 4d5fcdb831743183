//! Follows each pull request from its push to its merge, and keeps its cards true.

use std::collections::BTreeSet;

use planck_forge::Pull;
use planck_forge::text::inline;
use planck_protocol::board::{PullRequest, PullRequestState, Stage, one_line};

use super::Failure;
use super::connection::Connection;
use super::description::with_own_part;
use super::ledger::{Cards, Need, PushedCard, Version};
use crate::autopilot::{ForgeMerge, MergeOutcome, MergedVersions};
use crate::board::BeadEdit;

impl Connection {
    /// One that fails holds up no other. The first failure is returned.
    pub(super) async fn follow_pulls(&mut self) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for branch in Vec::from_iter(self.ledger.pulls.keys().cloned()) {
            let followed = Box::pin(self.follow(&branch)).await;
            if followed.as_ref().is_err_and(Failure::is_outage) {
                return followed;
            }
            outcome = outcome.and(followed);
        }
        outcome
    }

    async fn follow(&mut self, branch: &str) -> Result<(), Failure> {
        self.confirm_push(branch).await?;
        let (tracked, cards) = (self.ledger.pull(branch).clone(), self.cards().await?);
        let is_unwanted = tracked.link.is_none() && tracked.need(&cards) == Need::Close;
        if is_unwanted && self.client.find_pull(branch, &tracked.base).await?.is_none() {
            return self.forget(branch);
        }
        let link = match tracked.link {
            Some(link) if link.state == PullRequestState::Merged => {
                return self.follow_closed(branch, link, &cards).await;
            }
            Some(link) => link,
            None => match self.send_description(branch).await {
                Err(error) if !error.is_outage() => {
                    return self.follow_unopened(branch, error).await;
                }
                link => link?,
            },
        };
        let pull = match self.client.pull(link.number).await {
            // If the repository can still be read, the pull request has been deleted.
            Err(planck_forge::Error::NotFound(_)) if self.client.repository().await.is_ok() => {
                return self.follow_closed(branch, link, &cards).await;
            }
            pull => pull?,
        };
        match pull.state {
            PullRequestState::Merged => self.finish_merged(branch, &pull, &cards).await,
            PullRequestState::Closed => self.follow_closed(branch, link, &cards).await,
            PullRequestState::Open => self.follow_open(branch, &pull, &cards).await,
        }
    }

    /// A pull request that the forge will not open is tried again for as long as both its branches
    /// are there. So a token that lacks a right does not leave a new branch at each try.
    async fn follow_unopened(&mut self, branch: &str, error: Failure) -> Result<(), Failure> {
        let tracked = self.ledger.pull(branch).clone();
        for name in [branch, &tracked.base] {
            let is_gone = self.mirror.fetch(name).await.is_ok_and(|head| head.is_none());
            // A merge may have deleted the branch of one whose opening was never confirmed.
            if is_gone && self.client.find_pull(branch, &tracked.base).await?.is_none() {
                let text = format!(
                    "No pull request was opened, and the forge's branch {name} is gone. \
                     `planck autopilot pr` pushes the work again."
                );
                for card in tracked.cards() {
                    self.note(&card.id, &text).await?;
                }
                return self.forget(branch);
            }
        }
        Err(format!(
            "no pull request can be opened for {branch}: {error}. To start anew, delete that branch"
        )
        .into())
    }

    /// Finds out whether a push that was cut short has arrived.
    async fn confirm_push(&mut self, branch: &str) -> Result<(), Failure> {
        let Some(version) = self.ledger.pull(branch).unconfirmed.clone() else { return Ok(()) };
        let has_arrived = match self.mirror.fetch(branch).await.map_err(|it| self.clean(&it))? {
            Some(head) => self.mirror.is_ancestor(&version.head, &head).await?,
            None => false,
        };
        let pull = self.ledger.pull(branch);
        pull.versions.extend(pull.unconfirmed.take().filter(|_| has_arrived));
        Ok(self.save()?)
    }

    /// Opens the pull request unless it exists, or else gives it the text of the latest push.
    pub(super) async fn send_description(&mut self, branch: &str) -> Result<PullRequest, Failure> {
        let tracked = self.ledger.pull(branch).clone();
        let description = tracked.versions.last().and_then(|it| it.description.clone());
        let pull = match (tracked.link, description) {
            (Some(link), None) => return Ok(link),
            (Some(link), Some((_, body))) => {
                let pull = self.client.pull(link.number).await?;
                self.client.set_body(pull.number, &with_own_part(&pull.body, &body)).await?;
                pull
            }
            (None, description) => match self.client.find_pull(branch, &tracked.base).await? {
                Some(pull) => pull,
                None => {
                    let (title, body) = description.unwrap_or_default();
                    self.client.open_pull(branch, &tracked.base, &title, &body).await?
                }
            },
        };
        let link = self.link_to(&pull, PullRequestState::Open);
        let tracked = self.ledger.pull(branch);
        tracked.versions.iter_mut().for_each(|version| version.description = None);
        tracked.link = Some(link.clone());
        self.save()?;
        Ok(link)
    }

    async fn follow_open(
        &mut self,
        branch: &str,
        pull: &Pull,
        cards: &Cards,
    ) -> Result<(), Failure> {
        let link = self.link_to(pull, PullRequestState::Open);
        let tracked = self.ledger.pull(branch);
        if (tracked.link.as_ref(), &tracked.base) != (Some(&link), &pull.base) {
            (tracked.link, tracked.base) = (Some(link.clone()), pull.base.clone());
            self.save()?;
        }
        self.send_description(branch).await?;
        self.show_on_cards(branch, cards).await?;
        let tracked = self.ledger.pull(branch).clone();
        // A closed pull request that has lost its cards to another is only a person's to reopen.
        if tracked.cards().is_empty() {
            return self.forget(branch);
        }
        let is_over = tracked.need(cards) == Need::Close;
        for card in tracked.cards().iter().filter(|card| cards.is_given_up(&card.id)) {
            let key = format!("withdrawn:{} {}", card.id, card.landing);
            if !tracked.handled.contains(&key) {
                let advice = if is_over { "" } else { " Do not merge this until it is taken out." };
                let text =
                    format!("The work of {} is withdrawn in Planck.{advice}", inline(&card.id));
                self.client.comment(pull.number, &text).await?;
                self.ledger.pull(branch).handled.insert(key);
                self.save()?;
            }
        }
        if is_over {
            self.client.close_pull(pull.number).await?;
            return self.follow_closed(branch, link, cards).await;
        }
        self.gather_feedback(branch, pull, cards).await?;
        self.deliver_feedback(branch).await
    }

    /// It is followed while a card still has the same work, since a person may reopen it.
    async fn follow_closed(
        &mut self,
        branch: &str,
        link: PullRequest,
        cards: &Cards,
    ) -> Result<(), Failure> {
        let tracked = self.ledger.pull(branch).clone();
        if !tracked.is_closed() {
            for card in tracked.cards() {
                let text =
                    format!("{} was closed without a merge. The work is still here.", link.url);
                self.note(&card.id, &text).await?;
            }
            self.ledger.pull(branch).link =
                Some(PullRequest { state: PullRequestState::Closed, ..link });
            self.save()?;
        }
        self.show_on_cards(branch, cards).await?;
        let mut own = tracked.cards().iter().filter_map(|it| Some((it, cards.get(&it.id)?)));
        match own.any(|(pushed, card)| pushed.is_current(card) && card.stage != Some(Stage::Merged))
        {
            true => Ok(()),
            false => self.forget(branch),
        }
    }

    /// The cards that others have taken out of it are then followed as those of a closed one.
    async fn finish_merged(
        &mut self,
        branch: &str,
        pull: &Pull,
        cards: &Cards,
    ) -> Result<(), Failure> {
        let link = self.link_to(pull, PullRequestState::Merged);
        let mut versions = self.ledger.pull(branch).versions.clone();
        // It may have been merged just before the last push arrived.
        if let Some(place) = versions.iter().rposition(|it| it.head == pull.head) {
            versions.truncate(place + 1);
        }
        let Some(mut merged) = versions.pop() else { return self.forget(branch) };
        let changed = self.versions_if_changed(&merged, pull).await?;
        let (forge, url) = (self.settings.kind.name(), &link.url);
        let by = pull.merged_by.as_ref().map_or(forge.to_owned(), |name| self.on_forge(name));
        let mut taken_out = Vec::new();
        for pushed in &merged.cards {
            let merge = ForgeMerge {
                pushed: pushed.change.as_ref(),
                current: cards.get(&pushed.id).filter(|card| pushed.is_current(card)),
                into: &pull.base,
                versions: changed.as_ref(),
                by: &by,
            };
            let outcome = Box::pin(self.autopilot.record_forge_merge(&pushed.id, merge)).await?;
            let remark = match outcome {
                MergeOutcome::Merged => None,
                MergeOutcome::Superseded => Some(format!(
                    "{url} was merged with an earlier version of this work. For the rest, pull, \
                     then run `planck autopilot update` and `planck autopilot pr`."
                )),
                MergeOutcome::Conflicts => Some(format!(
                    "{url} was merged with this work, which conflicts with what has landed since. \
                     Pull, run `planck autopilot update`, and close this card."
                )),
                MergeOutcome::TakenOut => Some(format!(
                    "{url} was merged, but {} lacks some or all of this work, which others have \
                     taken out. Reject the card, or name it for another pull request.",
                    pull.base
                )),
            };
            if let Some(remark) = remark {
                self.note(&pushed.id, &remark).await?;
            }
            match outcome {
                MergeOutcome::TakenOut => taken_out.push(pushed.clone()),
                _ => self.close_issues_of(&pushed.id).await?,
            }
        }
        self.show_link(branch, &merged.cards, &link, cards).await?;
        if taken_out.is_empty() {
            return self.forget(branch);
        }
        merged.cards = taken_out;
        let tracked = self.ledger.pull(branch);
        (tracked.link, tracked.versions) = (Some(link), vec![merged]);
        Ok(self.save()?)
    }

    /// If others have changed what was `pushed`, gives the user's repository both versions.
    async fn versions_if_changed(
        &self,
        pushed: &Version,
        pull: &Pull,
    ) -> Result<Option<MergedVersions>, Failure> {
        if pushed.head == pull.head && self.mirror.tree_of(&pushed.head).await? == pushed.own_tree {
            return Ok(None);
        }
        let author = ["Planck", "planck@planck.invalid", "2000-01-01T00:00:00Z"].map(str::to_owned);
        let own = self.mirror.commit(&pushed.own_tree, &[&pushed.base], &author, "Trial").await?;
        self.mirror.send(&self.autopilot.runner, &own).await?;
        // A branch that was merged in its turn may have been deleted.
        let name = self.mirror.fetch(&pull.base).await?.map(|_| &*pull.base);
        Ok(Some(MergedVersions { own, tip: self.fetch_base(name).await?.commit }))
    }

    /// A forge closes them itself only at a merge into its default branch.
    async fn close_issues_of(&self, card: &str) -> Result<(), Failure> {
        use planck_forge::Error::{Forbidden, NotFound};
        for number in self.ledger.issues_of(card) {
            match self.client.close_issue(number).await {
                Ok(()) | Err(Forbidden(_) | NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub(super) async fn show_on_cards(&self, branch: &str, cards: &Cards) -> Result<(), Failure> {
        let tracked = self.ledger.pulls.get(branch);
        match tracked.and_then(|it| Some((it.cards(), it.link.as_ref()?))) {
            Some((inside, link)) => self.show_link(branch, inside, link, cards).await,
            None => Ok(()),
        }
    }

    /// Gives `link` to the cards that are `inside` it. For those that have left it, it is closed.
    async fn show_link(
        &self,
        branch: &str,
        inside: &[PushedCard],
        link: &PullRequest,
        cards: &Cards,
    ) -> Result<(), Failure> {
        let versions = self.ledger.pulls.get(branch).into_iter().flat_map(|it| &it.versions);
        let ever = BTreeSet::from_iter(versions.flat_map(|it| &it.cards).map(|it| &it.id));
        for card in Vec::from_iter(ever.into_iter().filter_map(|id| cards.get(id))) {
            let mut link = link.clone();
            if inside.iter().all(|it| it.id != card.id) {
                // It may be in another by now.
                if card.pull_request.as_ref().is_none_or(|it| it.number != link.number) {
                    continue;
                }
                link.state = PullRequestState::Closed;
            }
            if card.pull_request.as_ref() != Some(&link) {
                let edit = BeadEdit { pull_request: Some(link), ..BeadEdit::default() };
                self.board.update(&card.id, edit).await?;
            }
        }
        Ok(())
    }

    fn forget(&mut self, branch: &str) -> Result<(), Failure> {
        self.ledger.pulls.remove(branch);
        Ok(self.save()?)
    }

    fn link_to(&self, pull: &Pull, state: PullRequestState) -> PullRequest {
        PullRequest { number: pull.number, url: self.page(&pull.url), state }
    }

    /// An address that the forge has given, if a page can safely link to it.
    pub(super) fn page(&self, url: &str) -> String {
        let url =
            reqwest::Url::parse(url).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        url.map_or_else(|| super::connection::address(&self.settings), String::from)
    }

    /// Such as `ann on GitHub`.
    pub(super) fn on_forge(&self, name: &str) -> String {
        format!("{:.100} on {}", one_line(name), self.settings.kind.name())
    }
}
