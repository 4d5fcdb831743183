//! `planck autopilot pr`: chooses which pull requests to open, and which to update.

use jiff::Timestamp;
use planck_config::Error;
use planck_protocol::board::{Stage, one_line};

use super::Failure;
use super::connection::Connection;
use super::ledger::{Cards, Need, Setback, landing};
use super::push::Base;
use crate::autopilot::PlannedCard;

/// The pause after a failed push of rework doubles so many times, from one poll's.
const MAX_DOUBLINGS: u32 = 10;

/// What [`Forge::publish`](super::Forge::publish) has done.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Published {
    /// A line for each pull request, and for each card that is left out.
    pub message: String,
    /// The pull requests that now have the work.
    pub urls: Vec<String>,
}

#[derive(Default)]
struct Progress {
    lines: Vec<String>,
    urls: Vec<String>,
    has_failed: bool,
}

impl Connection {
    pub(super) async fn publish(
        &mut self,
        ids: &[String],
        each: bool,
    ) -> Result<Published, Failure> {
        let mut progress = Progress::default();
        let outcome = self.publish_all(ids, each, &mut progress).await;
        let Progress { mut lines, urls, has_failed } = progress;
        match outcome {
            Err(error) if lines.is_empty() => return Err(error),
            Err(ref error) => lines.push(error.to_string()),
            Ok(()) if lines.is_empty() => {
                lines.push("no landed work waits for a pull request".into())
            }
            Ok(()) => {}
        }
        let message = self.clean(&lines.join("\n"));
        match outcome {
            Err(_) => Err(message.into()),
            Ok(()) if has_failed || urls.is_empty() => Err(Failure::Unfit(message)),
            Ok(()) => Ok(Published { message, urls }),
        }
    }

    async fn publish_all(
        &mut self,
        ids: &[String],
        each: bool,
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        self.identify().await?;
        if let Err(error) = self.follow_pulls().await {
            // Until every earlier push is accounted for, a card could get a second pull request.
            let mut pulls = self.ledger.pulls.values();
            if error.is_outage() || pulls.any(|it| it.unconfirmed.is_some()) {
                return Err(error);
            }
            progress.lines.push(format!("A pull request cannot be followed: {error}"));
        }
        let cards = Cards::new(self.autopilot.cards().await?);
        if let Some(id) = ids.iter().find(|id| cards.get(id).is_none()) {
            return Err(Error::NotFound(format!("there is no card `{}`", one_line(id))).into());
        }
        for (branch, pull) in self.ledger.pulls.clone() {
            let is_named = pull.cards().iter().any(|card| ids.contains(&card.id));
            if !pull.is_closed() && (is_named || ids.is_empty()) {
                self.update(&branch, pull.need(&cards), is_named, progress).await?;
            }
        }
        let is_new = |id: &&String| self.ledger.pull_of(id).is_none_or(|pull| pull.is_closed());
        let mut new: Vec<_> = ids.iter().filter(is_new).cloned().collect();
        if new.is_empty() && !ids.is_empty() {
            return Ok(());
        }
        let base = self.fetch_base(None).await?;
        if ids.is_empty() {
            new = self.unpublished(&base, &cards, progress).await?;
        }
        for group in new.chunks(if each { 1 } else { usize::MAX }) {
            self.open(group, &base, !ids.is_empty(), progress).await?;
        }
        Ok(())
    }

    /// The cards that need no person's decision, and are in no pull request.
    async fn unpublished(
        &self,
        base: &Base,
        cards: &Cards,
        progress: &mut Progress,
    ) -> Result<Vec<String>, Failure> {
        let plan = self.autopilot.merge_plan(&[], Some(&base.commit)).await?;
        let is_free = |card: &&PlannedCard| self.ledger.pull_of(&card.id).is_none();
        let left = plan.left.iter().filter(is_free).filter(|it| it.stage != Some(Stage::Merged));
        progress.lines.extend(left.map(PlannedCard::excuse));
        let mut ids = Vec::new();
        // A commit that a person has put on the integration branch has no card.
        for PlannedCard { id, .. } in plan.taken.iter().filter(|it| cards.get(&it.id).is_some()) {
            match self.ledger.pull_of(id) {
                None => ids.push(id.clone()),
                Some(pull) if pull.is_closed() => progress.lines.push(format!(
                    "{id} is left out: its pull request was closed. Name it to open another."
                )),
                Some(_) => {}
            }
        }
        Ok(ids)
    }

    async fn open(
        &mut self,
        ids: &[String],
        base: &Base,
        is_named: bool,
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        let plan = self.autopilot.merge_plan(ids, Some(&base.commit)).await?;
        let taken: Vec<_> = plan.taken.into_iter().map(|card| card.id).collect();
        for id in ids.iter().filter(|id| !taken.contains(id)) {
            let excuse = plan.left.iter().find(|it| it.id == *id).map(PlannedCard::excuse);
            progress.lines.push(excuse.unwrap_or_else(|| format!("{id} has no work that waits.")));
            progress.has_failed |= is_named;
        }
        if taken.is_empty() || is_named && ids.iter().any(|id| !taken.contains(id)) {
            return Ok(());
        }
        let names = taken.join(", ");
        match self.push_new(&taken, base).await {
            Ok(Some(branch)) => {
                let url = self.announce(&branch).await?;
                progress.lines.push(format!("Opened {url} for {names}."));
                progress.urls.push(url);
            }
            Ok(None) => {
                progress.lines.push(format!("{names} would change nothing in {}.", base.name))
            }
            Err(Failure::Unfit(why)) => {
                progress.lines.push(format!("Nothing was pushed for {names}: {why}"));
                progress.has_failed = true;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn update(
        &mut self,
        branch: &str,
        need: Need,
        is_named: bool,
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        let Some(url) = self.ledger.pull(branch).link.clone().map(|link| link.url) else {
            progress.lines.push(format!("{branch} is pushed, and has no pull request yet."));
            progress.has_failed = true;
            return Ok(());
        };
        let line = match &need {
            Need::Nothing => format!("{url} is up to date."),
            Need::Push(ids) => match self.push_update(branch, ids, true).await {
                Ok(true) => format!("Updated {url}."),
                Ok(false) => format!("{url} is up to date: the rework changed no file."),
                Err(Failure::Unfit(why)) => {
                    progress.lines.push(format!("{url} is not updated: {why}"));
                    progress.has_failed = true;
                    return Ok(());
                }
                Err(error) => return Err(error),
            },
            Need::Rework(_) | Need::Acceptance(_) | Need::Close => {
                progress.lines.push(format!("{url} is not updated: {need}."));
                progress.has_failed |= is_named;
                return Ok(());
            }
        };
        progress.lines.push(line);
        progress.urls.push(self.announce(branch).await?);
        Ok(())
    }

    /// Gives the forge the text for what has just been pushed, and the cards its address.
    async fn announce(&mut self, branch: &str) -> Result<String, Failure> {
        let link = self.send_description(branch).await?;
        self.show_on_cards(branch, &self.cards().await?).await?;
        Ok(link.url)
    }

    /// What `forge.push_rework` allows: it updates pull requests, and opens none.
    /// One that fails holds up no other.
    pub(super) async fn push_rework(&mut self) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for branch in Vec::from_iter(self.ledger.pulls.keys().cloned()) {
            let pushed = Box::pin(self.push_rework_to(&branch)).await;
            if pushed.as_ref().is_err_and(Failure::is_outage) {
                return pushed;
            }
            outcome = outcome.and(pushed);
        }
        outcome
    }

    /// Whether a failure will last cannot be told. So the same work is always tried again, but ever
    /// more seldom, since each try runs its checks.
    async fn push_rework_to(&mut self, branch: &str) -> Result<(), Failure> {
        let (pull, cards) = (self.ledger.pull(branch).clone(), self.cards().await?);
        let Need::Push(ids) = pull.need(&cards) else { return Ok(()) };
        let states = ids.iter().filter_map(|id| cards.get(id));
        let work = String::from_iter(states.map(|it| format!("{} {:?} ", landing(it), it.stage)));
        let earlier = pull.setback.as_ref().filter(|it| it.work == work);
        let is_paused = earlier.is_some_and(|it| {
            let pause = self.settings.poll_interval * (1 << it.count.min(MAX_DOUBLINGS));
            Timestamp::now().duration_since(it.at).unsigned_abs() < pause
        });
        if is_paused || pull.link.is_none() || pull.is_closed() || pull.unconfirmed.is_some() {
            return Ok(());
        }
        let why = match self.push_update(branch, &ids, false).await {
            Ok(_) => return self.announce(branch).await.map(drop),
            Err(error) if error.is_outage() => return Err(error),
            Err(why) => self.clean(&why.to_string()),
        };
        for id in ids.iter().filter(|_| earlier.is_none()) {
            self.note(id, &format!("Its pull request is not updated: {why}")).await?;
        }
        let count = earlier.map_or(0, |it| it.count) + 1;
        self.ledger.pull(branch).setback = Some(Setback { work, count, at: Timestamp::now() });
        Ok(self.save()?)
    }
}
