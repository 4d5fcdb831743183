//! A session's events, for any number of listeners at their own pace. A listener that keeps up
//! reads from memory. One that falls behind reads from the store, and slows nobody down.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use planck_agent::Event;
use planck_config::Error;
use tokio::sync::watch;

use super::Slot;

/// How many events stay in memory after they are stored.
const KEPT: usize = 32;
/// How often a listener polls for another process's events, in the absence of a signal.
const POLL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Feed(watch::Sender<Recent>);

#[derive(Default)]
struct Recent {
    /// Every event of this process with an id above `from`.
    events: VecDeque<Event>,
    from: u64,
    stored_through: u64,
    /// This process works in the session, so no other can add events.
    owned: bool,
    erased: bool,
}

impl Feed {
    pub fn own(&self, last_stored: u64) {
        self.0.send_replace(Recent {
            from: last_stored,
            stored_through: last_stored,
            owned: true,
            ..Recent::default()
        });
    }

    pub fn disown(&self) {
        self.0.send_modify(|recent| recent.owned = false);
    }

    pub fn erase(&self) {
        self.0.send_modify(|recent| recent.erased = true);
    }

    pub fn mark_stored(&self, id: u64) {
        self.0.send_if_modified(|recent| {
            recent.stored_through = id;
            false
        });
    }

    pub fn publish(&self, event: Event) {
        self.0.send_modify(|recent| {
            recent.events.push_back(event);
            let stored = recent.stored_through;
            while recent.events.len() > KEPT
                && let Some(dropped) = recent.events.pop_front_if(|event| event.id <= stored)
            {
                recent.from = dropped.id;
            }
        });
    }

    /// Wakes the listeners, because another process has stored events.
    pub fn nudge(&self) {
        self.0.send_if_modified(|recent| !recent.owned);
    }

    pub async fn has_unstored(&self) {
        let is_behind = |recent: &Recent| {
            recent.events.back().is_some_and(|last| last.id > recent.stored_through)
        };
        let _ = self.0.subscribe().wait_for(is_behind).await;
    }

    /// The next events to store, as far as their ids are consecutive.
    pub fn unstored(&self) -> Vec<Event> {
        let recent = self.0.borrow();
        let events = recent.events.iter().skip_while(|event| event.id <= recent.stored_through);
        let first = events.clone().next().map_or(0, |event| event.id);
        events
            .zip(first..)
            .take_while(|(event, id)| event.id == *id)
            .map(|it| it.0.clone())
            .collect()
    }

    pub fn latest(&self) -> u64 {
        self.0.borrow().events.back().map_or(0, |event| event.id)
    }
}

/// The events of a [`Session`](crate::Session), in order, with none missed or doubled.
pub struct Events {
    slot: Arc<Slot>,
    recent: watch::Receiver<Recent>,
    cursor: u64,
    backlog: VecDeque<Event>,
}

impl Events {
    pub(super) fn after(slot: &Arc<Slot>, cursor: u64) -> Self {
        Self {
            slot: slot.clone(),
            recent: slot.feed.0.subscribe(),
            cursor,
            backlog: VecDeque::new(),
        }
    }

    /// Waits for the next event; `None` once the session is erased. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        loop {
            if let Some(event) = self.backlog.pop_front() {
                self.cursor = event.id;
                return Ok(Some(event));
            }
            let is_current = {
                let recent = self.recent.borrow_and_update();
                if recent.erased {
                    return Ok(None);
                }
                let covered = self.cursor >= recent.from;
                let delivered = recent.events.iter().rposition(|event| event.id <= self.cursor);
                let next = delivered.map_or(0, |delivered| delivered + 1);
                self.backlog.extend(recent.events.range(next..).filter(|_| covered).cloned());
                covered && recent.owned
            };
            match (self.backlog.is_empty(), is_current) {
                (false, _) => {}
                (true, true) => drop(self.recent.changed().await),
                // Boxed, since a stream moves this future once for each event.
                (true, false) => Box::pin(self.read_stored()).await?,
            }
        }
    }

    /// Reads events from the store. If there are none, waits a while.
    async fn read_stored(&mut self) -> Result<(), Error> {
        self.backlog =
            self.slot.sessions.database().events(self.slot.key, self.cursor).await?.into();
        if self.backlog.is_empty() {
            let _ = tokio::time::timeout(POLL, self.recent.changed()).await;
        }
        Ok(())
    }

    /// The id of the last event returned, or else the id that the stream started after.
    pub fn position(&self) -> u64 {
        self.cursor
    }
}
