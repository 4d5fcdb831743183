//! `planck autopilot pr`: chooses which pull requests to open, and which to update.

use planck_config::Error;
use planck_protocol::board::{Stage, one_line};

use super::Failure;
use super::connection::Connection;
use super::ledger::{Cards, Need, landing};
use super::push::Base;
use crate::autopilot::PlannedCard;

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
        if let Err(error) = self.follow_pulls().await {
            // Until every earlier push is accounted for, a card could get a second pull request.
            let mut pulls = self.ledger.pulls.values();
            if error.is_outage() || pulls.any(|it| it.link.is_none() || it.unconfirmed.is_some()) {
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
        let plan = self.autopilot.plan_onto(&[], &base.commit).await?;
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
        let plan = self.autopilot.plan_onto(ids, &base.commit).await?;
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
        let url = self.ledger.pull(branch).link.clone().map(|link| link.url).unwrap_or_default();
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
    pub(super) async fn push_rework(&mut self) -> Result<(), Failure> {
        for (branch, pull) in self.ledger.pulls.clone() {
            let cards = self.cards().await?;
            let Need::Push(ids) = pull.need(&cards) else { continue };
            let states = ids.iter().filter_map(|id| cards.get(id));
            let states = states.map(|card| format!(" {} {:?}", landing(card), card.stage));
            // The checks are not run at every poll for work that has failed them.
            let key = format!("unfit:{}", String::from_iter(states));
            if pull.is_closed() || pull.unconfirmed.is_some() || pull.handled.contains(&key) {
                continue;
            }
            match self.push_update(&branch, &ids, false).await {
                Ok(_) => drop(self.announce(&branch).await?),
                Err(Failure::Unfit(why)) => {
                    for id in &ids {
                        self.note(id, &format!("Its pull request is not updated: {why}")).await?;
                    }
                    self.ledger.pull(&branch).handled.insert(key);
                    self.save()?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
